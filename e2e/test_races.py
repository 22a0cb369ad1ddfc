"""Two Claude Code processes add a line to the index at the same moment, again and again."""

import itertools

import pytest

from e2e.model import tool
from e2e.sessions import together

RACES = 60
HEAD = "# Memory\n"

pytestmark = pytest.mark.timeout(600)


def write(index, seen, line):
    return tool("Write", file_path=str(index), content=seen + line)


def edit(index, seen, line):
    return tool("Edit", file_path=str(index), old_string=HEAD, new_string=HEAD + line)


def race(user):
    """For each race, the lines whose sessions were told "success"; and those of them that did not last."""
    sessions = user.claude(), user.claude()
    pairs = itertools.cycle([(write, write), (edit, edit), (write, edit), (edit, write)])
    races, lost = [], set()
    for number, ways in zip(range(RACES), pairs, strict=False):
        reads = together(*((each, tool("Read", file_path=str(user.index))) for each in sessions))
        assert all(read.ok for read in reads), reads
        seen = user.index.read_text()
        lines = [f"- [{side}{number}]({side}{number}.md) — a note\n" for side in "ab"]
        calls = [way(user.index, seen, line) for way, line in zip(ways, lines, strict=True)]
        results = together(*zip(sessions, calls, strict=True))
        races.append(
            {line: each.id for line, each, got in zip(lines, sessions, results, strict=True) if got.ok}
        )
        now = user.index.read_text()
        lost |= {line for acknowledged in races for line in acknowledged if line not in now}
    for session in sessions:
        session.finish()
    return races, lost


def counts(races, lost):
    return f"{RACES} races, {sum(map(len, races))} writes acknowledged, {len(lost)} of them lost"


def test_without_hooks_acknowledged_writes_are_lost(user, report):
    user.remember({"MEMORY.md": HEAD})
    races, lost = race(user)
    report(f"without hooks: {counts(races, lost)}")
    assert lost, "the sessions never collided, so the races with hooks show nothing on this machine"


def test_with_hooks_none_is_lost_and_history_names_each_writer(user, report):
    user.remember({"MEMORY.md": HEAD})
    user.set_up()
    races, lost = race(user)
    report(f"with hooks: {counts(races, lost)}")
    assert not lost
    assert all(races), "in some race both sessions were refused"

    client, added = user.client(user.memory), {}
    for commit in user.history()[1:]:
        for file in client.call("diff", seq=commit["seq"])["files"]:
            lines = file["diff"].splitlines(keepends=True)
            added |= {
                line[1:]: (commit["actor"], commit["source"]) for line in lines if line.startswith("+-")
            }
    assert added == {line: (id, "agent") for acknowledged in races for line, id in acknowledged.items()}
