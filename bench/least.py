"""The least that a server in memd's place could do, for the benchmark's edits alone.

It batches, stages, journals, swaps and syncs as memd does. It checks nothing, knows of no header, index,
lease or outside write, keeps no log, and cannot recover.
"""

import asyncio
import contextlib
import os
import sqlite3
import threading
from collections import Counter
from queue import Empty, SimpleQueue
from typing import Any

from msgspec import json

from memd import paths
from memd.store.files.closer import Closer
from memd.store.files.disk import Disk
from memd.store.model.document import digest
from memd.version import PROTOCOL, __version__

_GATHER_SECONDS = 0.001
_SCHEMA = """
PRAGMA journal_mode = WAL;
PRAGMA synchronous = FULL;
PRAGMA fullfsync = ON;
CREATE TABLE commits (key TEXT UNIQUE, id TEXT, hash TEXT, new TEXT);
CREATE INDEX commits_by_id ON commits (id);
"""

Waiting = tuple[asyncio.Transport, dict[str, Any]]
_queue: SimpleQueue[Waiting] = SimpleQueue()
_seqs: Counter[str] = Counter()


class _Connection(asyncio.Protocol):
    def connection_made(self, transport: Any) -> None:
        self._transport = transport

    def data_received(self, data: bytes) -> None:
        request = json.decode(data)
        if request["method"] == "commit":
            _queue.put((self._transport, request["params"]))
        else:
            seq = _seqs[request.get("params", {}).get("store")]
            hello = {"version": __version__, "protocol": PROTOCOL, "pid": os.getpid(), "seq": seq}
            _answer([(self._transport, hello)])


def _answer(answers: list[Waiting]) -> None:
    for transport, result in answers:
        transport.write(b'{"jsonrpc":"2.0","id":1,"result":%b}\n' % json.encode(result))


def _gather(expected: int) -> list[Waiting]:
    batch = [_queue.get()]
    with contextlib.suppress(Empty):
        while len(batch) < expected or not _queue.empty():
            batch.append(_queue.get(timeout=_GATHER_SECONDS))
    return batch


def _work(loop: asyncio.AbstractEventLoop) -> None:
    journal = sqlite3.connect(os.path.join(paths.state_dir(), "journal.db"))
    journal.executescript(_SCHEMA)
    disk, closer, expected = Disk(), Closer(), 1
    while batch := _gather(expected):
        files: dict[str, bytes] = {}
        rows, answers = [], []
        for transport, params in batch:
            root, [change] = params["store"], params["changes"]
            path, words = f"{root}/{change['id']}.md", change["replace"]
            if path not in files:
                with open(path, "rb", buffering=0) as file:
                    files[path] = file.read()
            files[path] = files[path].replace(words["old"].encode(), words["new"].encode())
            _seqs[root] += 1
            rows.append((params["key"], change["id"], rev := digest(files[path]), words["new"]))
            answers.append((transport, {"seq": _seqs[root], "records": [{"id": change["id"], "rev": rev}]}))
        for path, data in files.items():
            disk.write(f"{path}.tmp", data, None, 0)
            if len(files) > 1:
                disk.start_writeback(f"{path}.tmp")
        for path in files:
            disk.sync(f"{path}.tmp")
        with journal:
            journal.executemany("INSERT INTO commits VALUES (?, ?, ?, ?)", rows)
        for path in files:
            disk.exchange(f"{path}.tmp", path)
        disk.sync(root)
        for path in files:
            backup = os.open(f"{path}.tmp", os.O_RDONLY)
            os.unlink(f"{path}.tmp")
            closer.add(backup)
        expected = len(batch) + _queue.qsize()
        loop.call_soon_threadsafe(_answer, answers)


async def _serve() -> None:
    paths.make_private_dir(paths.state_dir())
    loop = asyncio.get_running_loop()
    threading.Thread(target=_work, args=[loop], daemon=True).start()
    server = await loop.create_unix_server(_Connection, paths.socket_path())
    await server.serve_forever()


if __name__ == "__main__":
    asyncio.run(_serve())
