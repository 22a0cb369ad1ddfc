"""The limits that take too long for the test suite, each at the limit and one past it."""

from collections.abc import Callable

from fuzz import capped
from memd import limits
from memd.errors import TooLarge
from tests.sandbox import Sandbox


def _assert_too_large(action: Callable[[], object]) -> None:
    try:
        action()
    except TooLarge:
        return
    raise AssertionError("one past the limit was taken")


def adds_in_one_commit(box: Sandbox) -> None:
    root = box.make_store()
    client = box.client(root, timeout=600)
    adds = [
        {"op": "add", "id": f"n{number}", "title": f"Note {number}", "hook": f"fact {number}"}
        for number in range(limits.REQUEST_CHANGES + 1)
    ]
    _assert_too_large(lambda: client.commit(adds))
    assert not client.list()["records"]
    client.commit(adds[:-1])
    assert len(list(root.glob("n*.md"))) == limits.REQUEST_CHANGES
    assert not [each for each in client.audit()["findings"] if each["severity"] != "note"]


def files_in_a_store(box: Sandbox) -> None:
    root = box.make_store()
    for number in range(limits.STORE_FILES + 1):
        (root / f"n{number}.md").write_text(f"fact {number}\n")
    client = box.client(root, timeout=600)
    _assert_too_large(client.list)
    (root / "n0.md").unlink()
    assert len(client.list()["records"]) == limits.STORE_FILES
    _assert_too_large(lambda: client.add("more", title="More", hook="one too many"))
    client.remove("n1")
    client.add("more", title="More", hook="there is room again")


def try_all() -> None:
    for trial in (adds_in_one_commit, files_in_a_store):
        with Sandbox() as box:
            capped.start(box, cpu_seconds=300)
            trial(box)
            used = f"{capped.cpu_seconds(box):.0f} s, {capped.peak_megabytes(box)} MB"
            print(f"{trial.__name__.replace('_', ' ')}: holds ({used})", flush=True)
