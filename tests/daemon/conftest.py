import pytest

from tests.daemon.wire import Wire


@pytest.fixture
def store(box):
    """A module may share one `box` among its tests. Each then gets a new store in it."""
    name = f"mem{taken}" if (taken := len(list(box.home.glob("mem*")))) else "mem"
    return box.make_store(name, {"MEMORY.md": "- [Note](note.md) — a note\n", "note.md": "first\n"})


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
    if not box.daemon:
        box.start()
    return connect()
