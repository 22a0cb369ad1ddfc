"""One client's connection: reading its requests, running them in the right order, and sending the answers.

1. Writes reach their queue in the order sent, without waiting for each other's answers.
2. A read runs after the earlier requests are answered, and before later writes.
3. Rule 2 is relaxed while an earlier write is deferred: the request that frees it, such as the release of a
   lease, may come later on this same connection.
4. A write that has arrived whole is carried out, even if the client has gone.
5. Unread answers and unanswered requests are both bounded. At either bound, memd stops reading the socket.
6. A store's reads with large answers take turns across all connections, so that memory is bounded too.
"""

import asyncio
import contextlib
import os
from collections.abc import Coroutine, Mapping
from concurrent.futures import Future
from typing import Any, cast

from memd import errors, limits, protocol, system
from memd.daemon import jsonrpc
from memd.daemon.context import Context, Services
from memd.daemon.handlers import Handler, Instant, Ordered, Queued
from memd.daemon.jsonrpc import BadFrame, RpcRequest
from memd.daemon.registry import StoreSlot, stopping
from memd.errors import Busy, Denied, MemdError, NotFound, OutcomeUnknown
from memd.markdown.sanitize import sanitize_all
from memd.protocol import METHODS

_MAX_UNANSWERED = 512
_MAX_UNREAD_BYTES = 2**20
_MAX_BUFFERED_BYTES = 4 * 2**20
_FRAMES_PER_TURN = 64
"""How many requests one connection may start before the event loop serves the others."""
_DEFERRED_SECONDS = 0.5
"""A write that has taken this long counts as deferred, for rule 3."""
_TURN_SECONDS = 1.0
"""How long a client that does not take its large answer keeps the next one waiting, for rule 6."""
_PROBE_SECONDS = 2.0
"""How often a client that only watches, and has closed its sending half, is checked for still being there."""
_LINGER_SECONDS = 60.0
"""How long a finished connection may take to read its last answers."""


class Connection(asyncio.Protocol):
    _transport: asyncio.Transport

    def __init__(
        self, services: Services, handlers: Mapping[str, Handler], everyone: set["Connection"]
    ) -> None:
        """`everyone` is the daemon's set of open connections, which this one joins and leaves."""
        self._services = services
        self._handlers = handlers
        self._everyone = everyone
        self._context = Context(services, self)
        self._loop = asyncio.get_running_loop()
        self._buffer = bytearray()
        self._searched = 0  # How much of the buffer is known to hold no newline.
        self._discarding = False  # The rest of an oversized line is being dropped.
        self._ended = False  # Nothing more will be read.
        self._writable = asyncio.Event()
        self._writable.set()
        self._gate: asyncio.Task[None] | None = None  # A write that is not queued yet. Nothing may pass it.
        self._writes: set[asyncio.Future[None]] = set()
        self._reads: set[asyncio.Task[None]] = set()
        self._last_read: asyncio.Task[None] | None = None
        self._held_bytes = 0  # The size of the unanswered requests.
        self._feeds: dict[StoreSlot, asyncio.Task[None]] = {}
        self._probe: asyncio.Handle | None = None

    # asyncio's callbacks

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        self._transport.set_write_buffer_limits(_MAX_UNREAD_BYTES)
        if system.peer_uid(transport.get_extra_info("socket")) != os.geteuid():
            self._turn_away(Denied("this memd serves another user", "Run your own: unset MEMD_SOCKET."))
        elif len(self._everyone) >= limits.CONNECTIONS:
            self._turn_away(Busy(f"memd has {limits.CONNECTIONS} connections", "Close some, then try again."))
        else:
            self._everyone.add(self)

    def _turn_away(self, error: MemdError) -> None:
        self._refuse(jsonrpc.NO_ID, error)
        # Closing at once would make the client's first send fail, and it would never read the error.
        with contextlib.suppress(OSError):
            self._transport.write_eof()
        self._transport.set_protocol(asyncio.Protocol())
        self._loop.call_later(1, self._transport.abort)

    def data_received(self, data: bytes) -> None:
        if not self._ended:
            self._take(data)
            self._pump()

    def _take(self, data: bytes) -> None:
        if self._discarding:
            _, newline, data = data.partition(b"\n")
            self._discarding = not newline
        self._buffer += data

    def eof_received(self) -> bool:
        self._ended = True
        self._buffer += b"\n"  # The last line may lack its newline.
        self._pump()
        return True  # Keep the socket open: socat closes its sending half at once, and still reads.

    def connection_lost(self, exc: Exception | None) -> None:
        if exc and not self._ended:
            self._read_rest()
        self._ended = True
        self._end_feeds()
        self.resume_writing()  # Lets the buffered requests run, for rule 4.

    def _read_rest(self) -> None:
        """Take what is left in the socket. asyncio stops reading as soon as an answer cannot be sent."""
        with contextlib.suppress(OSError):
            while data := os.read(self._transport.get_extra_info("socket").fileno(), 2**20):
                self._take(data)
        self._buffer += b"\n"

    def pause_writing(self) -> None:
        self._writable.clear()

    def resume_writing(self) -> None:
        self._writable.set()
        self._loop.call_soon(self._pump)

    # Starting requests

    @property
    def idle(self) -> bool:
        """Whether every request that was started has been answered."""
        return not (self._gate or self._writes or self._reads)

    def _blocked(self) -> bool:
        return (
            self._gate is not None
            or not self._writable.is_set()
            or len(self._writes) + len(self._reads) >= _MAX_UNANSWERED
            or self._held_bytes >= limits.REQUEST_BYTES
        )

    def _pump(self) -> None:
        """Start the buffered requests, until the buffer is empty or the connection is blocked."""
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
                    self._start(frame)
        else:
            self._loop.call_soon(self._pump)
        if len(self._buffer) > _MAX_BUFFERED_BYTES and not self._ended:
            self._transport.pause_reading()

    def _start(self, frame: bytes) -> None:
        request: RpcRequest | None = None
        params: Any = None
        try:
            request = jsonrpc.parse(frame)
            if (method := METHODS.get(request.method)) is None:
                raise jsonrpc.unknown_method(request, METHODS)
            params, handler = jsonrpc.params(request, method.params), self._handlers[request.method]
            if isinstance(handler, Instant):
                self._answer(request, params, handler.run(self._context, params))
            elif self._services.stopping:
                raise stopping()
            elif isinstance(handler, Ordered):
                self._start_ordered(request, handler, params)
            elif not self._last_read and (slot := self._context.open_slot(params)):
                self._submit(request, handler, params, slot)
            else:
                self._gate = self._loop.create_task(self._submit_later(request, handler, params))
        except BadFrame as bad:
            self._reject(bad, request)
        except Exception as error:
            self._fail(request, params, error)

    async def _submit_later(self, request: RpcRequest, handler: Queued, params: protocol.InStore) -> None:
        """Queue a write once the read before it is done (rules 2 and 3), and its store is open."""
        try:
            if read := self._last_read:
                await asyncio.wait([read], timeout=_DEFERRED_SECONDS)
                if not self._writes:
                    await asyncio.wait([read])
                self._last_read = None
            self._submit(request, handler, params, await self._context.slot(params))
        except Exception as error:
            self._fail(request, params, error)
        self._gate = None
        self._pump()

    def _submit(self, request: RpcRequest, handler: Queued, params: object, slot: StoreSlot) -> None:
        outcome = handler.submit(self._context, slot.open_store(), params)
        answered: asyncio.Future[None] = self._loop.create_future()
        self._writes.add(answered)
        self._held_bytes += len(request.params)
        outcome.add_done_callback(
            lambda done: self._services.post(lambda: self._written(request, params, slot, done, answered))
        )

    def _written(
        self,
        request: RpcRequest,
        params: object,
        slot: StoreSlot,
        outcome: Future[object],
        answered: asyncio.Future[None],
    ) -> None:
        try:
            self._answer(request, params, outcome.result())
        except MemdError as error:  # The store has logged the refusal.
            if request.id is not None:
                self.send(jsonrpc.failure(request.id, _for_caller(error, params, slot)))
        except Exception as error:
            self._services.log.error("internal", method=request.method, exc_info=error)
            hint = "Retry with the same key. `memctl log` has the details."
            self._refuse(request.id, OutcomeUnknown("memd failed while it carried out the request", hint))
        answered.set_result(None)
        self._writes.remove(answered)
        self._held_bytes -= len(request.params)
        self._pump()

    def _start_ordered(self, request: RpcRequest, handler: Ordered, params: object) -> None:
        # Waiting for the last read covers all reads before it, unless a write has passed it under rule 3.
        earlier = [*self._writes, *([self._last_read] if self._last_read else self._reads)]
        self._last_read = self._loop.create_task(self._run_ordered(request, handler, params, earlier))
        self._reads.add(self._last_read)
        self._held_bytes += len(request.params)

    async def _run_ordered(
        self, request: RpcRequest, handler: Ordered, params: object, earlier: list[Any]
    ) -> None:
        try:
            if earlier:
                await asyncio.wait(earlier)
                earlier.clear()
            await self._writable.wait()
            if turns := await self._turns_for(handler, params):
                async with turns:
                    await self._read(request, handler, params)
                    with contextlib.suppress(TimeoutError):
                        await asyncio.wait_for(self._writable.wait(), _TURN_SECONDS)
            else:
                await self._read(request, handler, params)
        except Exception as error:
            self._fail(request, params, error)
        task = asyncio.current_task()
        self._reads -= {task}
        if self._last_read is task:
            self._last_read = None
        self._held_bytes -= len(request.params)
        self._pump()

    async def _turns_for(self, handler: Ordered, params: object) -> asyncio.Semaphore | None:
        """Return what a read must hold for rule 6, or None if its answer is small."""
        if not (handler.may_be_large and isinstance(params, protocol.InStore)):
            return None
        try:
            slot = await self._context.slot(params)
        except NotFound:  # The handler words this better.
            return None
        return slot.large_answers if handler.may_be_large(slot.open_store(), params) else None

    async def _read(self, request: RpcRequest, handler: Ordered, params: object) -> None:
        # A client that is gone may have left thousands of reads, which are skipped.
        has_effect = METHODS[request.method].has_effect(lambda name: getattr(params, name))
        if has_effect or not self._transport.is_closing():
            self._answer(request, params, await handler.run(self._context, params))

    # Answering

    def send(self, line: bytes) -> None:
        if not self._transport.is_closing():
            self._transport.write(line)

    def _answer(self, request: RpcRequest, params: object, value: object) -> None:
        # `read` gives a program a file's exact text, to change it. Its caller filters what a model sees.
        if _is_from_agent(params) and request.method != "read":
            value = sanitize_all(value)
        if request.id is not None:
            self.send(jsonrpc.result(request.id, value))

    def _reject(self, bad: BadFrame, request: RpcRequest | None = None) -> None:
        """Answer a line that is not a valid request."""
        method = request.method if request and request.method in METHODS else None
        self._refuse(bad.id, bad.error, bad.code, method=method)

    def _fail(self, request: RpcRequest | None, params: object, cause: Exception) -> None:
        """Answer a request whose handler raised `cause`."""
        slot = self._context.last_slot(params) if isinstance(params, protocol.InStore) else None
        self._refuse(
            request.id if request else jsonrpc.NO_ID,
            _for_caller(self._services.error_for(cause), params, slot),
            method=request.method if request else None,
            store=slot.known.name if slot else None,
            actor=getattr(params, "actor", None),
        )

    def _refuse(self, id: bytes | None, error: MemdError, code: int | None = None, **fields: object) -> None:
        """Log an error with `fields`, and send it unless the request was a notification."""
        self._services.log.info(
            "refusal", kind=error.kind, **{key: value for key, value in fields.items() if value}
        )
        if id is not None:
            self.send(jsonrpc.failure(id, error, code))

    # Watches, and closing

    def follow(self, slot: StoreSlot, feed: Coroutine[object, None, None]) -> None:
        """Run `feed` for as long as the client is connected. It replaces an earlier feed of that store."""
        if earlier := self._feeds.get(slot):
            earlier.cancel()
        self._feeds[slot] = self._loop.create_task(feed)

    async def keeps_up(self, seconds: float) -> bool:
        """Wait until the client has room for more. Returns False if it reads nothing for `seconds`."""
        while not self._writable.is_set():
            unread = self._transport.get_write_buffer_size()
            try:
                await asyncio.wait_for(self._writable.wait(), seconds)
            except TimeoutError:
                if self._transport.get_write_buffer_size() >= unread:
                    return False
        return True

    def finish(self) -> None:
        """Start no more requests, and close once those that were started are answered."""
        self._ended, self._buffer, self._searched = True, bytearray(), 0
        self._end_feeds()
        self._loop.call_later(_LINGER_SECONDS, self._transport.abort)
        self._pump()

    def _end_feeds(self) -> None:
        while self._feeds:
            self._feeds.popitem()[1].cancel()

    def _close(self) -> None:
        """Close the socket, unless the client is still reading a watch."""
        if self._probe:
            self._probe.cancel()
        if self._feeds and self.is_listening():
            self._probe = self._loop.call_later(_PROBE_SECONDS, self._pump)
            return
        self._end_feeds()
        self._transport.close()  # If output is left, `connection_lost` calls this again once it is sent.
        if not self._transport.get_write_buffer_size():
            self._everyone.discard(self)

    def is_listening(self) -> bool:
        """Return whether the client can still get an answer. Any thread may call this.

        Only a write tells a client that has gone from one that has closed just its sending half.
        """
        try:
            os.write(self._transport.get_extra_info("socket").fileno(), b"")
        except OSError as error:
            return isinstance(error, BlockingIOError)
        return True


def _is_from_agent(params: object) -> bool:
    return isinstance(params, protocol.InStore) and params.is_from_agent


def _for_caller(error: MemdError, params: object, slot: StoreSlot | None) -> MemdError:
    """Return the error with the request's store named in its hint, and sanitized for an agent."""
    fields = error.to_wire(slot.known.name if slot else None)
    return errors.from_json(sanitize_all(fields) if _is_from_agent(params) else fields)
