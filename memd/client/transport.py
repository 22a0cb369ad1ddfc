"""Send a request: connect, start the daemon if needed, and retry when that is safe.

1. A new connection begins with `hello`. So a write is never left in a hung daemon's socket, to be applied
after its caller got `unavailable`, and never goes to a daemon with another protocol. An older daemon is
replaced first, if this client may start one.

2. Once a write may have arrived, only the store's answer for its idempotency key tells whether it was
applied. Any other failure is `outcome_unknown`. A request without a key is treated as a read, and retried.
"""

from __future__ import annotations

import os
import time
from typing import TYPE_CHECKING, Any

from memd import errors, paths
from memd.client import environment, project
from memd.client.connection import Connection, Lost, NoDaemon, encode, unanswered
from memd.version import PROTOCOL, __version__

if TYPE_CHECKING:
    from memd.client.connection import OnProgress

HELLO_SECONDS = 10.0
RETRY_SECONDS = 10.0

# These errors describe the daemon's current state, not the outcome of an earlier attempt.
_INCONCLUSIVE_ERRORS = (errors.Unavailable, errors.Busy, errors.IoFailure, errors.Internal)
# Every version supports these methods, which are needed to resolve a version mismatch.
_ANY_PROTOCOL = frozenset({"hello", "status", "stop"})


class Transport:
    """A pool of connections to the daemon.

    Each request has its own connection, so a thread that waits for a lease blocks no other.
    """

    def __init__(self, socket: str, *, autostart: bool, timeout: float) -> None:
        self.socket = socket
        self.autostart = autostart
        self.timeout = timeout
        self._idle: list[Connection] = []
        self._pid = os.getpid()

    def close(self) -> None:
        while connection := self._take_idle():
            connection.close()

    def call(self, method: str, params: dict[str, Any], progress: OnProgress | None = None) -> Any:
        try:
            return self._call(method, params, progress)
        except errors.Unavailable as error:
            if error.details.get("needs") != "project" or "cwd" not in params:
                raise
        return self._call(method, params | {"project": project.read(params["cwd"], params)}, progress)

    def _call(self, method: str, params: dict[str, Any], progress: OnProgress | None) -> Any:
        frame = encode(method, params)
        key = params.get("key")
        maybe_applied = False
        retry_deadline: float | None = None
        backoff = 0.01
        while True:
            connection = None
            failure: errors.MemdError
            try:
                connection = self._reuse() or self.connect(method)
                return self._exchange(connection, method, frame, retry_deadline, progress)
            except Lost as lost:
                failure = unanswered(self.socket, lost)
                maybe_applied |= key is not None and connection is not None and lost.sent
                if lost.silent and not maybe_applied:
                    raise failure from None
            except errors.OutcomeUnknown as error:
                failure, maybe_applied = error, True
            except errors.MemdError as error:
                if not maybe_applied or (
                    connection is not None and not isinstance(error, _INCONCLUSIVE_ERRORS)
                ):
                    raise
                failure = error
            retry_deadline = retry_deadline or time.monotonic() + min(self.timeout, RETRY_SECONDS)
            if time.monotonic() + backoff >= retry_deadline:
                raise _outcome_unknown(failure, key) if maybe_applied else failure
            time.sleep(backoff)
            backoff = min(2 * backoff, 1.0)

    def connect(self, method: str) -> Connection:
        """Return a new connection to a daemon that can serve `method`. The caller closes it."""
        if method != "stop":
            paths.check_no_stray_config(environment.variable("XDG_CONFIG_HOME"))
        hello_timeout = min(self.timeout, HELLO_SECONDS)
        try:
            connection = Connection(self.socket, time.monotonic() + hello_timeout)
        except NoDaemon:
            if not self.autostart or method == "stop":
                raise
            from memd.client import autostart

            connection = autostart.start(self.socket)
        try:
            hello = connection.request(encode("hello", {}), time.monotonic() + hello_timeout)
            hello = hello if isinstance(hello, dict) else {}
            release = hello.get("version"), hello.get("protocol")
            if method not in _ANY_PROTOCOL and release != (__version__, PROTOCOL):
                from memd.client import upgrade

                if self.autostart and upgrade.is_older(hello):
                    connection.close()
                    connection, hello = upgrade.replace(self.socket, hello_timeout)
                if hello.get("protocol") != PROTOCOL:
                    raise errors.Unavailable(*upgrade.mismatch(hello))
        except BaseException:
            connection.close()
            raise
        return connection

    def _exchange(
        self,
        connection: Connection,
        method: str,
        frame: bytes,
        retry_deadline: float | None,
        progress: OnProgress | None,
    ) -> Any:
        # Even the last retry gets time to be answered.
        wait = self.timeout if retry_deadline is None else min(self.timeout, RETRY_SECONDS)
        reusable = False
        try:
            result = connection.request(frame, time.monotonic() + wait, progress)
            reusable = True
        except errors.MemdError as error:
            reusable = not isinstance(error, errors.Unavailable)
            raise
        finally:
            if reusable and method not in _ANY_PROTOCOL:
                self._idle.append(connection)
            else:
                connection.close()
        return result

    def _reuse(self) -> Connection | None:
        if self._pid != os.getpid():
            # After a fork, parent and child would read each other's replies.
            self.close()
            self._pid = os.getpid()
        while connection := self._take_idle():
            if connection.is_usable():
                return connection
            connection.close()
        return None

    def _take_idle(self) -> Connection | None:
        try:
            return self._idle.pop()
        except IndexError:
            return None


def _outcome_unknown(failure: errors.MemdError, key: str | None) -> errors.OutcomeUnknown:
    return errors.OutcomeUnknown(
        f"the write may or may not have been applied: {failure.message}",
        f"Send it again under the key {key} (`--key {key}`): it is then applied at most once.",
        key=key,
    )
