"""Get one request answered: connect, start the daemon if need be, and repeat what is safe to repeat.

1. A new connection begins with `hello`. So no write is ever left in the socket of a hung daemon, to land
   after its caller was told `unavailable`, and none goes to a daemon that speaks another protocol.
   A daemon that is older is replaced first, if this client may start one.
2. Once a write may have arrived, only the store's own verdict on its key ends the doubt. Every other
   ending is `outcome_unknown`. A request without a key is taken for a read, and simply asked again.
"""

from __future__ import annotations

import os
import time
from typing import TYPE_CHECKING, Any

from memd import errors
from memd.client.connection import Connection, Lost, NoDaemon, encode, unanswered
from memd.version import PROTOCOL, __version__

if TYPE_CHECKING:
    from memd.client.connection import OnProgress

HELLO_SECONDS = 10.0
RETRY_SECONDS = 10.0

# These speak of the daemon's state now, not of what became of an earlier try.
_NO_VERDICT = (errors.Unavailable, errors.Busy, errors.IoFailure, errors.Internal)
# Any memd understands these, and they are the way out of a version mismatch.
_ANY_PROTOCOL = frozenset({"hello", "status", "stop"})


class Transport:
    """Each request has a connection to itself, so a thread that waits for a lease holds up no other."""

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
        frame = encode(method, params)
        key = params.get("key")
        in_doubt = False
        give_up: float | None = None
        pause = 0.01
        while True:
            connection = None
            fault: errors.MemdError
            try:
                connection = self._reuse() or self.connect(method)
                return self._exchange(connection, method, frame, give_up, progress)
            except Lost as lost:
                fault = unanswered(self.socket, lost)
                in_doubt |= key is not None and connection is not None and lost.sent
                if lost.silent and not in_doubt:
                    raise fault from None
            except errors.OutcomeUnknown as error:
                fault, in_doubt = error, True
            except errors.MemdError as error:
                if not in_doubt or (connection is not None and not isinstance(error, _NO_VERDICT)):
                    raise
                fault = error
            give_up = give_up or time.monotonic() + min(self.timeout, RETRY_SECONDS)
            if time.monotonic() + pause >= give_up:
                raise _unknown(fault, key) if in_doubt else fault
            time.sleep(pause)
            pause = min(2 * pause, 1.0)

    def connect(self, method: str) -> Connection:
        """A new connection, fit for `method`. The caller closes it."""
        patience = min(self.timeout, HELLO_SECONDS)
        try:
            connection = Connection(self.socket, time.monotonic() + patience)
        except NoDaemon:
            if not self.autostart or method == "stop":
                raise
            from memd.client import autostart

            connection = autostart.start(self.socket)
        try:
            hello = connection.request(encode("hello", {}), time.monotonic() + patience)
            hello = hello if isinstance(hello, dict) else {}
            release = hello.get("version"), hello.get("protocol")
            if method not in _ANY_PROTOCOL and release != (__version__, PROTOCOL):
                from memd.client import upgrade

                if self.autostart and upgrade.is_older(hello):
                    connection.close()
                    connection, hello = upgrade.replace(self.socket, patience)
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
        give_up: float | None,
        progress: OnProgress | None,
    ) -> Any:
        # Even the last retry gets time to be answered.
        wait = self.timeout if give_up is None else min(self.timeout, RETRY_SECONDS)
        in_step = False
        try:
            result = connection.request(frame, time.monotonic() + wait, progress)
            in_step = True
        except errors.MemdError as error:
            in_step = not isinstance(error, errors.Unavailable)
            raise
        finally:
            if in_step and method not in _ANY_PROTOCOL:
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


def _unknown(fault: errors.MemdError, key: str | None) -> errors.OutcomeUnknown:
    return errors.OutcomeUnknown(
        f"the write may or may not have landed: {fault.message}",
        f"Send it again under the key {key} (`--key {key}`): it is then applied at most once.",
        key=key,
    )
