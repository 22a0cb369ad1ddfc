"""`kill -9` of a real daemon under load."""

import itertools
import json
import random
import socket
from concurrent.futures import ThreadPoolExecutor

from tests.durability.checks import dead_pointers
from tests.sandbox import wait_for

CLIENTS, ROUNDS = 6, 4


def changes_for(client, mark):
    """Two shared records, one of the client's own, and its entry: four files in each commit."""
    return [
        {"op": "edit", "id": "left", "append": mark},
        {"op": "edit", "id": f"own{client}", "append": mark, "hook": mark},
        {"op": "edit", "id": "right", "append": mark},
    ]


def commit_until_killed(box, root, client, round, acknowledged):
    """Gives the mark that got no answer. It uses a bare socket, since `memd.Client` would retry."""
    with socket.socket(socket.AF_UNIX) as line, line.makefile("rb") as replies:
        line.settimeout(30)
        line.connect(box.socket)
        for number in itertools.count():
            mark = f"c{client}r{round}n{number}"
            params = {"store": str(root), "key": mark, "changes": changes_for(client, mark)}
            request = {"jsonrpc": "2.0", "id": number, "method": "commit", "params": params}
            try:
                line.sendall(json.dumps(request).encode() + b"\n")
                reply = replies.readline()
            except ConnectionError:
                break
            if not reply.endswith(b"\n"):
                break
            acknowledged[mark] = json.loads(reply)["result"]["seq"]
    return mark


def marks_in(root):
    """In the order of their commits, each of which must be in all four files."""
    marks = (root / "left.md").read_text().split()
    assert (root / "right.md").read_text().split() == marks
    for client in range(CLIENTS):
        own = [mark for mark in marks if mark.startswith(f"c{client}r")]
        assert (root / f"own{client}.md").read_text().split() == own
        assert f"(own{client}.md) — {own[-1] if own else 'none'}\n" in (root / "MEMORY.md").read_text()
    assert dead_pointers(root) == []
    return marks


def test_kill_9_under_load_loses_nothing_acknowledged_and_leaves_no_half_commit(box):
    index = "".join(f"- [Own](own{client}.md) — none\n" for client in range(CLIENTS))
    names = ["left", "right", *(f"own{client}" for client in range(CLIENTS))]
    root = box.make_store(files={"MEMORY.md": index, **{f"{name}.md": "" for name in names}})
    seeded, acknowledged = random.Random(0), {}
    box.start()
    for round in range(ROUNDS):
        goal = len(acknowledged) + seeded.randrange(30, 90)
        with ThreadPoolExecutor(CLIENTS) as pool:
            loads = [
                pool.submit(commit_until_killed, box, root, c, round, acknowledged) for c in range(CLIENTS)
            ]
            try:
                wait_for(lambda goal=goal: len(acknowledged) >= goal, timeout=30)
            finally:
                box.kill()
            unanswered = [load.result() for load in loads]
        for name in ("left.md", "right.md"):
            assert acknowledged.keys() <= set((root / name).read_text().split())

        box.start()
        memory = box.client(root)
        assert memory.status()["problems"] == []
        assert acknowledged.keys() <= set(marks_in(root)) <= {*acknowledged, *unanswered}
        for client, mark in enumerate(unanswered):
            acknowledged[mark] = memory.commit(changes_for(client, mark), key=mark)["seq"]
        assert marks_in(root) == sorted(acknowledged, key=acknowledged.get)
        assert sorted(acknowledged.values()) == list(range(2, len(acknowledged) + 2))
    assert box.stop() == 0
    assert list(root.glob(".memd-*")) == []
