"""Many processes write at once, and every acknowledged change is there exactly once."""

import subprocess
import sys

import pytest

from tests.sandbox import BIN

PRELUDE = """
import sys, memd
client, me = memd.Client(sys.argv[1]), sys.argv[2]
print(client.hello()["pid"], flush=True)
sys.stdin.read()
"""
APPEND = """
for n in range(25):
    print(client.edit("log", append=f"writer {me} line {n}")["seq"])
"""
COUNT = """
from memd.errors import Conflict
record = client.get("counter")
rev, body = record["rev"], record["body"]
for _ in range(15):
    while True:
        try:
            client.edit("counter", body=f"{int(body) + 1}\\n", if_rev=rev)
            break
        except Conflict as conflict:
            rev, body = conflict.details["rev"], conflict.details["body"]
    print(int(body) + 1)
"""


def start(box, command):
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    return subprocess.Popen(command, env=box.env, cwd=box.home, text=True, **pipes)


def race(processes):
    """Each process says that it is ready, and goes when its stdin closes. Returns what each then prints."""
    try:
        for process in processes:
            assert process.stdout.readline(), process.stderr.read()
        for process in processes:
            process.stdin.close()
        outputs = [process.stdout.read() for process in processes]
        for process in processes:
            assert process.wait() == 0, process.stderr.read()
        return outputs
    finally:
        for process in processes:
            with process:
                process.kill()


def race_clients(box, root, count, script):
    outputs = race([start(box, [sys.executable, "-c", PRELUDE + script, root, str(n)]) for n in range(count)])
    return [[int(line) for line in output.split()] for output in outputs]


def test_16_processes_append_to_one_record(box):
    root = box.make_store(files={"log.md": "start\n"})
    box.start()

    seqs = race_clients(box, root, 16, APPEND)

    acknowledged = sorted(
        (seq, f"writer {me} line {n}") for me, own in enumerate(seqs) for n, seq in enumerate(own)
    )
    assert len(dict(acknowledged)) == 16 * 25
    assert (root / "log.md").read_text().splitlines() == ["start", *(line for _, line in acknowledged)]
    assert all(own == sorted(own) for own in seqs)
    commits = box.client(root).history("log", limit=1000)["commits"]
    assert [c["seq"] for c in commits if c["source"] == "client"] == [seq for seq, _ in acknowledged[::-1]]


@pytest.mark.slow
def test_8_processes_count_by_compare_and_swap(box):
    root = box.make_store(files={"counter.md": "0\n"})
    box.start()

    counts = race_clients(box, root, 8, COUNT)

    assert sorted(count for own in counts for count in own) == list(range(1, 8 * 15 + 1))
    assert (root / "counter.md").read_text() == f"{8 * 15}\n"


def test_20_shells_add_entries(box):
    prose = "# Memory\n\nProse is memory too.\n"
    root = box.make_store(files={"MEMORY.md": prose})
    box.start()
    add = (
        'echo ready; read go; "$0" add "n$1" --store "$2" --title "Note $1" --hook "hook $1" --body "body $1"'
    )

    race([start(box, ["sh", "-c", add, BIN / "memctl", str(n), root]) for n in range(20)])

    index = (root / "MEMORY.md").read_text(encoding="utf-8")
    assert index.startswith(prose)
    entries = [f"- [Note {n}](n{n}.md) — hook {n}" for n in range(20)]
    assert sorted(index.removeprefix(prose).strip().splitlines()) == sorted(entries)
    for n in range(20):
        assert (root / f"n{n}.md").read_text().endswith(f"\nbody {n}\n")
    assert len(box.json("list", "--store", root)["records"]) == 20
