"""What the tests of this folder share: a small store, and questions to ask of it."""

import os
import re

from memd.errors import MemdError
from memd.store.journal import versions

FILES = {
    "MEMORY.md": "# Memory\n- [A](a.md) — about a\n- [B](b.md) — about b\n- [C](c.md) — about c\n",
    "a.md": "alpha one\nalpha two\n",
    "b.md": "beta\n",
    "c.md": "gamma\n",
}


def answer(future):
    """Its result, or its error's kind."""
    try:
        return future.result()
    except MemdError as error:
        return error.kind


def temporaries(rig):
    return [name for _, _, names in os.walk(rig.root) for name in names if name.startswith(".memd-")]


def dead_pointers(root):
    targets = re.findall(r"\]\((.*?)\)", (root / "MEMORY.md").read_text())
    return [target for target in targets if not (root / target).exists()]


def journal_files(rig):
    """The store as the journal has it."""
    return {doc.path: doc.data for doc in versions.Archive(rig.state.journal).at(rig.store.seq).docs()}


def clobbered(rig):
    """The text of each version that `status` warns of, fetched as its warning says."""
    messages = (problem["message"] for problem in rig.status()["problems"])
    shown = (re.search(r"lost a race.*memctl show (\S+) --seq (\d+)", message) for message in messages)
    return [rig.get(match[1], seq=int(match[2]))["text"] for match in shown if match]


def assert_at_rest(rig):
    rig.idle(6)
    assert rig.state.failure is None
    assert temporaries(rig) == []
    assert journal_files(rig) == rig.files()
    assert [line for line in rig.log if line["event"] == "internal"] == []
