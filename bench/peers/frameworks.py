"""Concurrent edits to one file through the frameworks' stock backends, and through memd's adapters.

`python -m bench.peers.frameworks FOLDER EDITS [BACKEND ...]` prints the counts as JSON. It is run under a
throw-away home, since the adapters find the daemon through the environment.
"""

import json
import multiprocessing
import sqlite3
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

WRITERS = 8
_END = "END\n"
"""Each edit puts its line before this one, which it names as the text to replace."""


class Memory(NamedTuple):
    create: Callable[[str], object]
    replace: Callable[[str, str], bool]
    """Returns whether the edit was acknowledged."""
    read: Callable[[], str]


def _memory_tool(tool: Any) -> Memory:
    from anthropic.lib.tools import ToolError

    def call(command: str, **fields: str) -> str:
        return tool.call({"command": command, "path": "/memories/notes.txt", **fields})

    def replace(old: str, new: str) -> bool:
        try:
            call("str_replace", old_str=old, new_str=new)
        except ToolError:
            return False
        return True

    return Memory(lambda text: call("create", file_text=text), replace, lambda: call("view"))


def _backend(backend: Any) -> Memory:
    return Memory(
        lambda text: backend.write("/notes.md", text),
        lambda old, new: not backend.edit("/notes.md", old, new).error,
        lambda: backend.download_files(["/notes.md"])[0].content.decode(),
    )


def _stock_tool(folder: Path) -> Memory:
    from anthropic.tools.memory import BetaLocalFilesystemMemoryTool

    return _memory_tool(BetaLocalFilesystemMemoryTool(str(folder)))


def _memd_tool(folder: Path) -> Memory:
    from memd.integrations.anthropic import MemoryTool

    return _memory_tool(MemoryTool(folder))


def _stock_files(folder: Path) -> Memory:
    from deepagents.backends import FilesystemBackend

    return _backend(FilesystemBackend(folder))


def _stock_sqlite(folder: Path) -> Memory:
    from deepagents.backends import StoreBackend
    from langgraph.store.sqlite import SqliteStore

    db = sqlite3.connect(folder / "store.db", timeout=60, isolation_level=None, check_same_thread=False)
    store = SqliteStore(db)
    store.setup()
    return _backend(StoreBackend(store=store, namespace=lambda _: ("memories",)))


def _memd_backend(folder: Path) -> Memory:
    from memd.integrations.deepagents import Backend

    return _backend(Backend(folder))


BACKENDS = {
    "Anthropic: stock tool": _stock_tool,
    "Anthropic: memd": _memd_tool,
    "Deep Agents: stock files": _stock_files,
    "Deep Agents: stock SQLite": _stock_sqlite,
    "Deep Agents: memd": _memd_backend,
}


def race(connect: Callable[[Path], Memory], folder: Path, edits: int) -> dict[str, float]:
    """Each writer is a process that waits for each answer, and never tries again."""
    folder.mkdir()
    connect(folder).create(_END)
    # Forked, so that the writers need not import a framework each.
    processes = multiprocessing.get_context("fork")
    start, done = processes.Barrier(WRITERS + 1), processes.Queue()

    def write(writer: int) -> None:
        memory, lines = connect(folder), [f"[edit {number} of writer {writer}]\n" for number in range(edits)]
        start.wait(120)
        done.put([line for line in lines if memory.replace(_END, line + _END)])

    writers = [processes.Process(target=write, args=(number,), daemon=True) for number in range(WRITERS)]
    for writer in writers:
        writer.start()
    start.wait(120)
    started = time.monotonic()
    acknowledged = [line for _ in writers for line in done.get(timeout=120)]
    seconds, text = time.monotonic() - started, connect(folder).read()
    return {
        "refused": WRITERS * edits - len(acknowledged),
        "acknowledged": len(acknowledged),
        "kept": sum(text.count(line) == 1 for line in acknowledged),
        "seconds": seconds,
    }


if __name__ == "__main__":
    root, edits, *names = sys.argv[1:]
    folders = {name: Path(root, f"backend-{number}") for number, name in enumerate(names or BACKENDS)}
    print(json.dumps({name: race(BACKENDS[name], folder, int(edits)) for name, folder in folders.items()}))
