"""The daemon's main loop: listen, keep the socket and the list of stores up to date, drain, and exit."""

import asyncio
import contextlib
import os
import signal
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING

from memd import limits, paths
from memd.config.loader import Config
from memd.daemon import activation
from memd.daemon.connection import Connection
from memd.daemon.context import Services
from memd.daemon.endpoint import Endpoint, identity
from memd.daemon.log import capture_strays, open_log
from memd.daemon.methods import table
from memd.daemon.registry import Registry
from memd.daemon.scheduler import Scheduler
from memd.daemon.syncer import Syncer
from memd.errors import MemdError, Unavailable
from memd.search.engine import Engine
from memd.store import wake_writers_if_stuck
from memd.times import Clock
from memd.version import __version__

if TYPE_CHECKING:
    from structlog.typing import FilteringBoundLogger

_READ_THREADS = 8
_CHECK_SECONDS = 2.0
"""How often the socket and the state directory are checked for still being there."""
_DISCOVERY_SECONDS = 15.0
_GRACE_SECONDS = 2.0
"""How long a stopping daemon waits for reads to finish, and then for clients to take their answers."""


def serve(config: Config, endpoint: Endpoint) -> None:
    """Run the daemon until it is told to stop."""
    log = open_log(paths.log_file())
    capture_strays(log)

    async def run() -> None:
        await Daemon(config, endpoint, log).run()

    asyncio.run(run())


class Daemon:
    def __init__(self, config: Config, endpoint: Endpoint, log: "FilteringBoundLogger") -> None:
        self._endpoint = endpoint
        self._log = log
        registry, scheduler = Registry(config, log), Scheduler(log, Clock())
        engine = Engine(config.settings.recall, log)
        registry.on_open += [scheduler.add, lambda slot: engine.watch(slot.open_store())]
        registry.on_close.append(scheduler.remove)
        readers = ThreadPoolExecutor(_READ_THREADS, "memd-read")
        self._loop = asyncio.get_running_loop()
        self._loop.set_default_executor(readers)
        self._services = Services(
            registry, engine, scheduler, Syncer(registry, log), log, endpoint.path, readers
        )
        self._handlers = table.handlers(self._services)
        self._connections: set[Connection] = set()
        self._server: asyncio.Server | None = None
        self._exit_error: MemdError | None = None

    async def run(self) -> None:
        services = self._services
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # Honour nohup.
                self._loop.add_signal_handler(number, services.stop, number.name)
        await self._listen()
        self._log.info("started", pid=os.getpid(), version=__version__, socket=self._endpoint.path)
        activation.notify("READY=1")
        loops = self._keep_listening(), self._keep_discovering(), services.syncer.keep_syncing()
        tasks = [asyncio.create_task(loop) for loop in loops]
        await services.stop_requested.wait()
        activation.notify("STOPPING=1")
        for task in tasks:
            task.cancel()
        services.scheduler.stop()
        await self._drain()
        self._endpoint.remove()
        self._log.info("stopped", pid=os.getpid())
        if self._exit_error:
            raise self._exit_error

    async def _listen(self) -> None:
        listener = self._endpoint.listen()
        if self._server:
            self._server.close()
        # Not `create_unix_server`: from Python 3.13 it unlinks the path on closing, even systemd's socket.
        self._server = await self._loop.create_server(
            lambda: Connection(self._services, self._handlers, self._connections),
            sock=listener,
            backlog=limits.CONNECTIONS,
        )

    async def _keep_listening(self) -> None:
        """Bind the socket again if it is deleted, or else stop. Nobody could reach or replace this daemon."""
        endpoint, stop = self._endpoint, self._services.stop
        state_dir = paths.state_dir()
        held = os.open(state_dir, os.O_RDONLY)  # Keeps a new folder from getting the same inode.
        status = os.fstat(held)
        reported = False
        while True:
            await asyncio.sleep(_CHECK_SECONDS)
            # These three are called from here, since this loop wakes anyway.
            self._services.scheduler.notice_clock()
            wake_writers_if_stuck()
            activation.notify("WATCHDOG=1")
            if identity(state_dir) != (status.st_dev, status.st_ino):
                # The journals were deleted with it. A fresh daemon adopts the stores again.
                message = f"the state directory {state_dir} was removed"
                self._exit_error = Unavailable(message, "Start memd again.")
                return stop("state directory removed")
            if endpoint.is_ours():
                continue
            if endpoint.inherited:  # The next client makes the service manager bind it again.
                return stop("socket removed")
            try:
                if endpoint.answers() or not endpoint.try_lock():
                    return stop("replaced")
                await self._listen()
                self._log.warning("socket_restored")
                reported = False
            except MemdError as error:
                if not reported:
                    self._log.error("socket_lost", kind=error.kind)
                reported = True

    async def _keep_discovering(self) -> None:
        while True:
            try:
                await self._services.registry.refresh_if_changed()
            except Exception as error:
                self._log.error("internal", exc_info=error)
            await asyncio.sleep(_DISCOVERY_SECONDS)

    async def _drain(self) -> None:
        """Finish the requests that have started, close the stores, and then close the connections."""
        if self._server:
            self._server.close()
        # Reads need their stores open. Writes need no grace period, since closing a store drains its queue.
        await _until(lambda: all(connection.idle for connection in self._connections))
        await self._services.registry.close()
        await asyncio.to_thread(self._services.engine.close)
        await asyncio.sleep(0.01)  # Lets each watch send its `dropped` notification.
        for connection in list(self._connections):
            connection.finish()
        await _until(lambda: not self._connections)


async def _until(condition: Callable[[], bool]) -> None:
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(_GRACE_SECONDS):
            while not condition():
                await asyncio.sleep(0.005)
