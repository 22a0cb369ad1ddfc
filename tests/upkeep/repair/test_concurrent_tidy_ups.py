import itertools
import threading
from concurrent.futures import ThreadPoolExecutor

from tests.sandbox import wait_for


def test_two_compacts_under_a_stream_of_edits_lose_nothing(box):
    index = "".join(f"- [N{n}](n{n}.md) — {'filler ' * 40}last{n}.\n" for n in range(120))
    store = box.make_store(files={"MEMORY.md": index} | {f"n{n}.md": "" for n in range(120)})
    box.start()
    told, done = [], threading.Event()

    def stream():
        client = box.client(store)
        for number in itertools.takewhile(lambda _: not done.is_set(), itertools.count()):
            client.edit(f"n{number % 120}", append=f"edit {number}.")
            client.add(f"new{number}", title="New", hook=f"hook {number}")
            told.append(number)

    with ThreadPoolExecutor() as pool:
        streaming = pool.submit(stream)
        try:
            wait_for(lambda: told)
            compacts = list(pool.map(lambda _: box.json("compact", "--apply", "--store", store), range(2)))
        finally:
            done.set()
        streaming.result()

    assert all(compact["applied"] for compact in compacts) and any(compact["changed"] for compact in compacts)
    records = {record["id"]: record for record in box.client(store).list()["records"]}
    assert all(record["indexed"] for record in records.values())
    for number in told:
        assert (store / f"n{number % 120}.md").read_text().count(f"edit {number}.") == 1
        assert records[f"new{number}"]["hook"] == f"hook {number}"
    for n in range(120):
        assert f"last{n}." in records[f"n{n}"]["hook"] + (store / f"n{n}.md").read_text()
