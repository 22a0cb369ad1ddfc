"""The one process that loads the MCP SDK, and serves every relay.

Its standard input is the listening socket, and its argument that socket's path.
It exits once it has no session, and either a minute has passed or the daemon has gone.
"""

import asyncio
import contextlib
import gc
import json
import os
import select
import socket
import sys
from collections.abc import AsyncIterator

from memd import limits, paths, preload
from memd.client import environment

_LINE_BYTES = 4 * limits.REQUEST_BYTES
"""Well above what a relay lets through, since that grows when it is encoded again."""


def main() -> None:
    listener, address = socket.socket(fileno=0), sys.argv[1]
    bound = os.stat(address)
    # Importing makes many objects and no garbage. So the collector is off meanwhile.
    gc.disable()
    _load()
    gc.freeze()
    gc.enable()
    with contextlib.suppress(OSError):
        os.utime(address)  # From now on, a relay takes silence for a hang.

    async def run() -> None:
        await _serve_until_idle(listener)
        with contextlib.suppress(OSError):
            if os.path.samestat(os.stat(address), bound):
                os.unlink(address)
        os._exit(0)  # A relay that has only just connected starts another host.

    asyncio.run(run())


def _load() -> None:
    from memd.mcp import server  # noqa: F401

    preload.load(preload.MCP_HOST)


def serve_one(connection: socket.socket) -> None:
    """Serve one relay on this thread."""

    async def run() -> None:
        await _serve(*await asyncio.open_unix_connection(sock=connection, limit=_LINE_BYTES))

    with connection:
        _load()
        asyncio.run(run())


async def _serve_until_idle(listener: socket.socket) -> None:
    sessions, is_over = 0, asyncio.Event()
    waiting: list[asyncio.Task[None]] = []

    async def linger() -> None:
        await _until_daemon_ends()
        is_over.set()

    async def serve(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        nonlocal sessions
        sessions += 1
        while waiting:
            waiting.pop().cancel()
        try:
            await _serve(reader, writer)
        finally:
            sessions -= 1
            if not sessions:
                waiting.append(asyncio.create_task(linger()))

    # The relay that started this host has connected already, so there is always a first session.
    await asyncio.start_unix_server(serve, sock=listener, limit=_LINE_BYTES)
    await is_over.wait()


async def _until_daemon_ends() -> None:
    """Wait out the idle time, or less if the daemon ends, so that `memctl stop` leaves no process."""
    with contextlib.suppress(OSError):  # A timeout is one too.
        async with asyncio.timeout(limits.MCP_IDLE_SECONDS):
            reader, writer = await asyncio.open_unix_connection(paths.socket_path())
            with contextlib.closing(writer):
                await reader.read()


async def _serve(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    from memd.mcp import server

    with contextlib.closing(writer):
        try:
            if not (first := await reader.readline()):
                return
            session = json.loads(first)
            environment.caller.set(environment.Caller(session["env"], session["cwd"]))
            writer.write(b"\n")
            await server.serve(_Stream(reader, writer), session["store"], session["scope"], session["agent"])
        except Exception as error:  # One session's fault must not end the others.
            paths.append_to_log("error", "mcp_fault", fault=type(error).__name__)


class _Stream:
    """A relay's connection, as the text file that the SDK's stdio transport reads and writes."""

    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._reader, self._writer = reader, writer

    def is_open(self) -> bool:
        """Return whether the relay is still there, though its last lines may be unread. For any thread."""
        descriptor, poll = self._writer.get_extra_info("socket").fileno(), select.poll()
        if descriptor < 0:
            return False
        poll.register(descriptor, select.POLLOUT)
        return not any(events & select.POLLHUP for _, events in poll.poll(0))

    async def __aiter__(self) -> AsyncIterator[str]:
        with contextlib.suppress(ConnectionError):
            async for line in self._reader:
                if line.strip():
                    yield line.decode(errors="replace")
                else:
                    await self.write("\n")

    async def write(self, text: str) -> None:
        if not self._writer.is_closing():
            self._writer.write(text.encode())

    async def flush(self) -> None:
        """Never waits. The relay may be busy sending, and would then wait for this host in turn."""


if __name__ == "__main__":
    main()
