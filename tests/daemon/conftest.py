import pytest

from tests.daemon.wire import Wire


@pytest.fixture
def store(box):
    return box.make_store(files={"MEMORY.md": "- [Note](note.md) — a note\n", "note.md": "first\n"})


@pytest.fixture
def connect(box):
    wires = []

    def connect():
        wires.append(Wire(box.socket))
        return wires[-1]

    yield connect
    for wire in wires:
        wire.close()
    assert [line for line in box.log() if line["event"] == "internal" or "traceback" in line] == []


@pytest.fixture
def wire(box, connect):
    """A connection to a daemon that has just been started."""
    box.start()
    return connect()
