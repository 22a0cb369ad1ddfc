"""One client: its lines in, its answers out.

1. Writes reach their queue in the order sent, without waiting for each other's answers.
2. A read runs after the earlier requests are answered, and before later writes.
3. Rule 2 yields when an earlier write is parked: what frees it may be further down this connection.
4. Whatever a client has not read, or memd has not done, is bounded. Past that, memd stops reading from it.
"""

import asyncio
import contextlib
import os
import time
from collections.abc import Coroutine
from concurrent.futures import Future
from typing import TYPE_CHECKING, Any, cast

from memd import limits, protocol
from memd.daemon import jsonrpc
from memd.daemon.endpoint import peer_uid
from memd.daemon.jsonrpc import BadFrame, RpcRequest
from memd.daemon.methods.table import METHODS, Instant, Ordered, Queued, makes_store
from memd.daemon.registry import StoreSlot, stopping
from memd.errors import Busy, Denied, Internal, MemdError, NotFound, OutcomeUnknown, from_os

if TYPE_CHECKING:
    from memd.daemon.server import Daemon

_UNANSWERED = 512
_UNREAD_BYTES = 2**20
_WAITING_BYTES = 4 * 2**20
_FRAMES_PER_TURN = 64
_PARKED_SECONDS = 0.5
_CHOICE_SECONDS = 1.0
_PROBE_SECONDS = 2.0
_LINGER_SECONDS = 60.0


class Connection(asyncio.Protocol):
    _transport: asyncio.Transport

    def __init__(self, daemon: "Daemon") -> None:
        self.daemon = daemon
        self._loop = asyncio.get_running_loop()
        self._buffer = bytearray()
        self._searched = 0
        self._discarding = False
        self._ended = False  # Nothing more will be read.
        self._writable = asyncio.Event()
        self._writable.set()
        self._gate: asyncio.Task[None] | None = None  # A write that later requests must not pass.
        self._writes: set[asyncio.Future[None]] = set()
        self._reads: set[asyncio.Task[None]] = set()
        self._last_read: asyncio.Task[None] | None = None
        self._held_bytes = 0
        self._feeds: dict[StoreSlot, asyncio.Task[None]] = {}
        self._chosen: tuple[tuple[object, ...], float, StoreSlot] | None = None
        self._timer: asyncio.Handle | None = None

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        self._transport.set_write_buffer_limits(_UNREAD_BYTES)
        if peer_uid(transport.get_extra_info("socket")) != os.geteuid():
            self._turn_away(Denied("this memd serves another user", "Run your own: unset MEMD_SOCKET."))
        elif len(self.daemon.connections) >= limits.CONNECTIONS:
            self._turn_away(Busy(f"memd has {limits.CONNECTIONS} connections", "Close some, then try again."))
        else:
            self.daemon.connections.add(self)

    def _turn_away(self, error: MemdError) -> None:
        self._refuse(jsonrpc.NO_ID, error)
        # Closing at once would fail the client's first send, and it would never read why.
        with contextlib.suppress(OSError):
            self._transport.write_eof()
        self._transport.set_protocol(asyncio.Protocol())
        self._loop.call_later(1, self._transport.abort)

    def data_received(self, data: bytes) -> None:
        if self._discarding:
            _, newline, data = data.partition(b"\n")
            self._discarding = not newline
        if not self._ended:
            self._buffer += data
            self._pump()

    def eof_received(self) -> bool:
        self._ended = True
        self._buffer += b"\n"  # The last line may have none.
        self._pump()
        return True  # socat closes its half as soon as it has sent, and still reads.

    def connection_lost(self, exc: Exception | None) -> None:
        self._ended = True
        self._end_feeds()
        self.resume_writing()  # Writes that arrived whole are still carried out.

    def pause_writing(self) -> None:
        self._writable.clear()

    def resume_writing(self) -> None:
        self._writable.set()
        self._loop.call_soon(self._pump)

    @property
    def idle(self) -> bool:
        return not (self._gate or self._writes or self._reads)

    def _blocked(self) -> bool:
        return (
            self._gate is not None
            or not self._writable.is_set()
            or len(self._writes) + len(self._reads) >= _UNANSWERED
            or self._held_bytes >= limits.REQUEST_BYTES
        )

    def _pump(self) -> None:
        """Take requests from the buffer for as long as they can be taken."""
        for _ in range(_FRAMES_PER_TURN):
            if self._blocked():
                break
            end = self._buffer.find(b"\n", self._searched)
            if (len(self._buffer) if end < 0 else end) > limits.REQUEST_BYTES:
                self._reject(jsonrpc.too_large(bytes(self._buffer[:256])))
                self._discarding = end < 0
                self._buffer, self._searched = bytearray() if end < 0 else self._buffer[end + 1 :], 0
            elif end < 0:
                self._searched = len(self._buffer)
                self._transport.resume_reading()
                if self._ended and self.idle:
                    self._close()
                return
            else:
                frame = bytes(self._buffer[:end])
                del self._buffer[: end + 1]
                self._searched = 0
                if frame and not frame.isspace():
                    self._take(frame)
        else:
            self._loop.call_soon(self._pump)  # Other clients get their turn first.
        if len(self._buffer) > _WAITING_BYTES and not self._ended:
            self._transport.pause_reading()

    def _take(self, frame: bytes) -> None:
        request: RpcRequest | None = None
        params: Any = None
        try:
            request = jsonrpc.parse(frame)
            if (method := METHODS.get(request.method)) is None:
                raise jsonrpc.unknown_method(request, METHODS)
            params = jsonrpc.params(request, method.params)
            if isinstance(method, Instant):
                self._answer(request, method.run(self, params))
            elif self.daemon.stopping:
                raise stopping()
            elif isinstance(method, Ordered):
                self._start_read(request, method, params)
            elif not self._last_read and (slot := self._open_store(params)):
                self._submit(request, method, params, slot)
            else:
                self._gate = self._loop.create_task(self._submit_later(request, method, params))
        except BadFrame as bad:
            self._reject(bad, request)
        except Exception as error:
            self._fail(request, params, error)

    def _open_store(self, where: protocol.InStore) -> StoreSlot | None:
        if (
            where.store is not None
            and where.scope is None
            and (slot := self.daemon.registry.lookup(where.store))
        ):
            return slot
        if self._chosen and self._chosen[0] == self._choice_key(where) and time.monotonic() < self._chosen[1]:
            return self._chosen[2]
        return None

    def _choice_key(self, where: protocol.InStore) -> tuple[object, ...]:
        generation = self.daemon.registry.generation
        overrides = where.claude_config_dir, where.claude_project_dir_name
        return generation, where.store, where.cwd, where.scope, where.agent, overrides

    async def store(self, where: protocol.InStore) -> StoreSlot:
        """The store that `where` means, opened if need be."""
        if slot := self._open_store(where):
            return slot
        registry = self.daemon.registry
        choice = await registry.choose(where)
        try:
            slot = await registry.open(choice, cwd=where.cwd)
        except NotFound:
            read_only = registry.config.settings_for(choice.store.name).read_only
            if choice.made_by != "add" or read_only or not makes_store(where):
                raise
            slot = await registry.open(choice, make=True)
        self._chosen = self._choice_key(where), time.monotonic() + _CHOICE_SECONDS, slot
        return slot

    async def _submit_later(self, request: RpcRequest, method: Queued, params: protocol.InStore) -> None:
        try:
            if read := self._last_read:
                await asyncio.wait([read], timeout=_PARKED_SECONDS)
                if not self._writes:
                    await asyncio.wait([read])
                self._last_read = None
            self._submit(request, method, params, await self.store(params))
        except Exception as error:
            self._fail(request, params, error)
        self._gate = None
        self._pump()

    def _submit(self, request: RpcRequest, method: Queued, params: object, slot: StoreSlot) -> None:
        outcome = method.submit(self, slot.open_writer(), params)
        answered: asyncio.Future[None] = self._loop.create_future()
        self._writes.add(answered)
        self._held_bytes += len(request.params)
        outcome.add_done_callback(
            lambda done: self.daemon.post(lambda: self._written(request, done, answered))
        )

    def _written(
        self, request: RpcRequest, outcome: "Future[object]", answered: asyncio.Future[None]
    ) -> None:
        try:
            self._answer(request, outcome.result())
        except MemdError as error:  # The store has logged it.
            if request.id is not None:
                self.send(jsonrpc.failure(request.id, error))
        except Exception as error:
            self.daemon.log.error("internal", method=request.method, exc_info=error)
            hint = "Retry with the same key. `memctl log` has the details."
            self._refuse(request.id, OutcomeUnknown("memd failed while it carried out the request", hint))
        answered.set_result(None)
        self._writes.remove(answered)
        self._held_bytes -= len(request.params)
        self._pump()

    def _start_read(self, request: RpcRequest, method: Ordered, params: object) -> None:
        # The last read waited for all before it, unless a write has since given up on it.
        earlier = [*self._writes, *([self._last_read] if self._last_read else self._reads)]
        self._last_read = self._loop.create_task(self._read(request, method, params, earlier))
        self._reads.add(self._last_read)
        self._held_bytes += len(request.params)

    async def _read(self, request: RpcRequest, method: Ordered, params: object, earlier: list[Any]) -> None:
        try:
            if earlier:
                await asyncio.wait(earlier)
                earlier.clear()
            await self._writable.wait()
            if not self._transport.is_closing():  # A client that is gone may have left thousands.
                self._answer(request, await method.run(self, params))
        except Exception as error:
            self._fail(request, params, error)
        task = asyncio.current_task()
        self._reads -= {task}
        if self._last_read is task:
            self._last_read = None
        self._held_bytes -= len(request.params)
        self._pump()

    def send(self, line: bytes) -> None:
        if not self._transport.is_closing():
            self._transport.write(line)

    def _answer(self, request: RpcRequest, value: object) -> None:
        if request.id is not None:
            self.send(jsonrpc.result(request.id, value))

    def _reject(self, bad: BadFrame, request: RpcRequest | None = None) -> None:
        method = request.method if request and request.method in METHODS else None
        self._refuse(bad.id, bad.error, bad.code, method=method)

    def _fail(self, request: RpcRequest | None, params: object, cause: Exception) -> None:
        error = cause if isinstance(cause, MemdError) else self.explain(cause)
        slot = self._open_store(params) if isinstance(params, protocol.InStore) else None
        self._refuse(
            request.id if request else jsonrpc.NO_ID,
            error,
            method=request.method if request else None,
            store=slot.known.name if slot else None,
            actor=getattr(params, "actor", None),
        )

    def explain(self, cause: Exception) -> MemdError:
        """The error to send for an exception that nothing expected."""
        if self.daemon.stopping:  # The store was closed under a read.
            return stopping()
        self.daemon.log.error("internal", exc_info=cause)
        if isinstance(cause, OSError):
            return from_os("carry out the request", cause)
        return Internal(f"memd met an unexpected {type(cause).__name__}", "`memctl log` has the details.")

    def _refuse(self, id: bytes | None, error: MemdError, code: int | None = None, **fields: object) -> None:
        self.daemon.log.info(
            "refusal", kind=error.kind, **{key: value for key, value in fields.items() if value}
        )
        if id is not None:
            self.send(jsonrpc.failure(id, error, code))

    def follow(self, slot: StoreSlot, feed: Coroutine[object, None, None]) -> None:
        """Run `feed` for as long as the client is there, in place of an earlier one of that store."""
        if earlier := self._feeds.get(slot):
            earlier.cancel()
        self._feeds[slot] = self._loop.create_task(feed)

    async def keeps_up(self, seconds: float) -> bool:
        """Wait until the client has room for more. False if it read nothing for `seconds`."""
        while not self._writable.is_set():
            unread = self._transport.get_write_buffer_size()
            try:
                await asyncio.wait_for(self._writable.wait(), seconds)
            except TimeoutError:
                if self._transport.get_write_buffer_size() >= unread:
                    return False
        return True

    def finish(self) -> None:
        """Take no more requests, and close once those taken are answered."""
        self._ended, self._buffer, self._searched = True, bytearray(), 0
        self._end_feeds()
        self._loop.call_later(_LINGER_SECONDS, self._transport.abort)
        self._pump()

    def _end_feeds(self) -> None:
        while self._feeds:
            self._feeds.popitem()[1].cancel()

    def _close(self) -> None:
        if self._timer:
            self._timer.cancel()
        if self._feeds and self._still_listens():
            self._timer = self._loop.call_later(_PROBE_SECONDS, self._pump)
            return
        self._end_feeds()
        self._transport.close()  # Once the rest is sent, `connection_lost` leads back here.
        if not self._transport.get_write_buffer_size():
            self.daemon.connections.discard(self)

    def _still_listens(self) -> bool:
        """A closed peer and a half-closed one both read as EOF. Only a write tells them apart."""
        try:
            os.write(self._transport.get_extra_info("socket").fileno(), b"")
        except OSError as error:
            return isinstance(error, BlockingIOError)
        return True
