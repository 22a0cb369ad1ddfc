"""The daemon's life: listen, keep the socket and the list of stores fresh, drain, exit."""

import asyncio
import contextlib
import os
import signal
from collections import deque
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING

from memd import limits, paths
from memd.config.loader import Config
from memd.daemon import activation
from memd.daemon.connection import Connection
from memd.daemon.endpoint import Endpoint, identity
from memd.daemon.log import capture_strays, open_log
from memd.daemon.methods.hook import Hooks
from memd.daemon.registry import Registry
from memd.daemon.scheduler import Scheduler
from memd.errors import MemdError, Unavailable
from memd.search.engine import Engine
from memd.times import Clock
from memd.version import __version__

if TYPE_CHECKING:
    from structlog.typing import FilteringBoundLogger

_READ_THREADS = 8
_CHECK_SECONDS = 1.0
_DISCOVERY_SECONDS = 15.0
_GRACE_SECONDS = 2.0


def serve(config: Config, endpoint: Endpoint) -> None:
    """Returns once the daemon has been told to stop, and has."""
    log = open_log(paths.log_file())
    capture_strays(log)

    async def run() -> None:
        await Daemon(config, endpoint, log).run()

    asyncio.run(run())


class Daemon:
    def __init__(self, config: Config, endpoint: Endpoint, log: "FilteringBoundLogger") -> None:
        self.endpoint = endpoint
        self.log = log
        self.registry = Registry(config, log)
        self.scheduler = Scheduler(log, Clock())
        self.registry.on_open.append(self.scheduler.add)
        self.registry.on_close.append(self.scheduler.remove)
        self.engine = Engine(config.settings.recall, log)
        self.registry.on_open.append(lambda slot: self.engine.watch(slot.open_writer()))
        self.hooks = Hooks(self.registry, self.engine)
        self._readers = ThreadPoolExecutor(_READ_THREADS, "memd-read")
        self.connections: set[Connection] = set()
        self.stopping = False
        self._loop = asyncio.get_running_loop()
        self._stop = asyncio.Event()
        self._server: asyncio.Server | None = None
        self._fault: MemdError | None = None
        self._posted: deque[Callable[[], None]] = deque()
        self._woken = False

    def stop(self, cause: str) -> None:
        if not self.stopping:
            self.stopping = True
            self.log.info("stopping", cause=cause)
            self._stop.set()

    def post(self, callback: Callable[[], None]) -> None:
        """Run `callback` on the loop, from any thread. A whole batch of answers costs one wake-up."""
        self._posted.append(callback)
        if not self._woken:
            self._woken = True
            self._loop.call_soon_threadsafe(self._run_posted)

    def in_background(self, work: Callable[[], None]) -> None:
        """From any thread."""
        self._readers.submit(work)

    def _run_posted(self) -> None:
        self._woken = False
        while self._posted:
            try:
                self._posted.popleft()()
            except Exception as error:
                self.log.error("internal", exc_info=error)

    async def run(self) -> None:
        self._loop.set_default_executor(self._readers)
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # Honour nohup.
                self._loop.add_signal_handler(number, self.stop, number.name)
        await self._listen()
        self.log.info("started", pid=os.getpid(), version=__version__, socket=self.endpoint.path)
        activation.notify("READY=1")
        chores = [asyncio.create_task(self._keep_listening()), asyncio.create_task(self._keep_discovering())]
        await self._stop.wait()
        activation.notify("STOPPING=1")
        for chore in chores:
            chore.cancel()
        self.scheduler.stop()
        await self._drain()
        self.endpoint.remove()
        self.log.info("stopped", pid=os.getpid())
        if self._fault:
            raise self._fault

    async def _listen(self) -> None:
        listener = self.endpoint.listen()
        if self._server:
            self._server.close()
        # From Python 3.13, `create_unix_server` unlinks the path on closing, even a manager's.
        self._server = await self._loop.create_server(
            lambda: Connection(self), sock=listener, backlog=limits.CONNECTIONS
        )

    async def _keep_listening(self) -> None:
        """Cleaners of /tmp, and people, delete sockets. Nobody could then reach this daemon or replace it."""
        state = paths.state_dir()
        held = os.open(state, os.O_RDONLY)  # Keeps a new folder from getting the same inode.
        status = os.fstat(held)
        reported = False
        while True:
            await asyncio.sleep(_CHECK_SECONDS)
            self.scheduler.notice_clock()  # Here, since this wakes anyway.
            if identity(state) != (status.st_dev, status.st_ino):
                # The journals went with it. A fresh daemon adopts the stores again.
                self._fault = Unavailable(f"the state directory {state} was removed", "Start memd again.")
                return self.stop("state directory removed")
            if self.endpoint.is_ours():
                continue
            if self.endpoint.inherited:  # The next client has the manager bind it again.
                return self.stop("socket removed")
            try:
                if self.endpoint.answers() or not self.endpoint.try_lock():
                    return self.stop("replaced")
                await self._listen()
                self.log.warning("socket_restored")
                reported = False
            except MemdError as error:
                if not reported:
                    self.log.error("socket_lost", kind=error.kind)
                reported = True

    async def _keep_discovering(self) -> None:
        while True:
            try:
                await self.registry.refresh()
            except Exception as error:
                self.log.error("internal", exc_info=error)
            await asyncio.sleep(_DISCOVERY_SECONDS)

    async def _drain(self) -> None:
        if self._server:
            self._server.close()
        # Reads need their stores open. Writes need no grace: closing a store waits for its queue.
        await _until(lambda: all(connection.idle for connection in self.connections))
        await self.registry.close()
        await asyncio.to_thread(self.engine.close)
        await asyncio.sleep(0.01)  # Each watch tells its reader.
        for connection in list(self.connections):
            connection.finish()
        await _until(lambda: not self.connections)


async def _until(condition: Callable[[], bool]) -> None:
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(_GRACE_SECONDS):
            while not condition():
                await asyncio.sleep(0.005)
