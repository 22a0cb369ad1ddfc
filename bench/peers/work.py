"""The work that every product is given."""

import asyncio
import contextlib
import itertools
import os
import signal
import time
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable
from dataclasses import dataclass
from statistics import median

from mcp import Client, MCPError, StdioServerParameters, stdio_client
from mcp.client.stdio import DEFAULT_INHERITED_ENV_VARS

from bench import machine, notes
from bench.groups.command import process_ms
from bench.measure import BenchError, expect
from bench.peers import processes
from bench.peers.products import Call, Product
from tests.sandbox import Sandbox, is_running, wait_for

WRITERS = 8
_WARM_UP = 3
_EDITS = 15
_ONE_SHOTS = 5
_ONE_SHOTS_MS = 5000  # No further shot is begun once they have taken this long.
_numbers = itertools.count()


@dataclass(frozen=True)
class Race:
    acknowledged: int
    kept: int
    """Acknowledged, and in the file exactly once."""
    readable: int
    """Acknowledged, and in the answer of the product's own read tool exactly once."""
    seconds: float
    refusals: dict[str, int]


@dataclass(frozen=True)
class Result:
    name: str
    version: str
    edit_ms: float
    beside_ms: float
    """One shot while another session is open."""
    one_shot_ms: float
    one_shot_cold_ms: float | None
    command_ms: float | None
    server_mb: float
    daemon_mb: float | None
    total_mb: float
    total_many_mb: float
    one_more_mb: float
    one_server: Race
    many_servers: Race


async def run(box: Sandbox, product: Product, appends: int) -> Result:
    async with _session(box, product) as first:
        edit_ms = await _edit_ms(box, product, first)
        memory = {pid: machine.resident_mb(pid) for pid in processes.started(box)}
        beside_ms = await _median(_one_shot_ms, box, product)
        one_server = await _race(box, product, [first] * WRITERS, notes.note_id(198), appends)
        async with _warm_sessions(box, product, WRITERS - 1) as others:
            # Before the race, whose work would count as the sessions' own.
            one_more_mb = (
                sum(map(machine.resident_mb, processes.started(box))) - sum(memory.values())
            ) / len(others)
            many_servers = await _race(box, product, [first, *others], notes.note_id(199), appends)
            total_many_mb = sum(map(machine.resident_mb, processes.started(box)))
    daemon_mb = memory[box.daemon.pid] if box.daemon else None
    return Result(
        product.name,
        product.version,
        edit_ms=edit_ms,
        beside_ms=beside_ms,
        one_shot_ms=await _median(_first_ms, box, product),
        one_shot_cold_ms=await _median(_cold_ms, box, product) if box.daemon else None,
        command_ms=await _median(_command_ms, box, product) if product.command else None,
        server_mb=sum(memory.values()) - (daemon_mb or 0),
        daemon_mb=daemon_mb,
        total_mb=sum(memory.values()),
        total_many_mb=total_many_mb,
        one_more_mb=one_more_mb,
        one_server=one_server,
        many_servers=many_servers,
    )


async def _median(
    shot: Callable[[Sandbox, Product], Awaitable[float]], box: Sandbox, product: Product
) -> float:
    times: list[float] = []
    while len(times) < _ONE_SHOTS and sum(times) < _ONE_SHOTS_MS:
        times.append(await shot(box, product))
    return median(times)


@contextlib.asynccontextmanager
async def _warm_sessions(box: Sandbox, product: Product, count: int) -> AsyncIterator[list[Client]]:
    """Started side by side. Each is held by a task, since the task that opens a client must close it."""
    ready: asyncio.Queue[Client] = asyncio.Queue()
    finished = asyncio.Event()
    turn = asyncio.Lock()

    async def hold(number: int) -> None:
        async with _session(box, product) as client:
            async with turn:
                await _call(client, product.append(notes.note_id(100 + number), _line()))
            ready.put_nowait(client)
            await finished.wait()

    async with asyncio.TaskGroup() as group:
        for number in range(count):
            group.create_task(hold(number))
        clients = [await ready.get() for _ in range(count)]
        await processes.settle(box)
        yield clients
        finished.set()


@contextlib.asynccontextmanager
async def _session(box: Sandbox, product: Product) -> AsyncIterator[Client]:
    program, *arguments = map(str, product.server)
    # The SDK would fill these in from our own environment.
    env = dict.fromkeys(DEFAULT_INHERITED_ENV_VARS, "") | box.env
    server = StdioServerParameters(command=program, args=arguments, env=env, cwd=box.home)
    with open(box.home / "server.err", "a") as log:
        # The `initialize` handshake is the one that all three speak.
        async with Client(stdio_client(server, log), mode="legacy", read_timeout_seconds=300) as client:
            await client.list_tools()
            yield client


async def _edit_ms(box: Sandbox, product: Product, client: Client) -> float:
    await processes.settle(box)
    edits = [(notes.note_id(3 * number), _line()) for number in range(_WARM_UP + _EDITS)]
    times = []
    for note, line in edits:
        began = time.perf_counter()
        await _call(client, product.append(note, line))
        times.append(_ms_since(began))
        # Or the work that one edit put off would be charged to the next.
        await processes.settle(box, 0.1)
    await processes.settle(box)
    for note, line in edits:
        _expect_stored(product, note, line)
    return median(times[_WARM_UP:])


async def _race(box: Sandbox, product: Product, clients: list[Client], note: str, appends: int) -> Race:
    acknowledged: list[str] = []
    refusals: Counter[str] = Counter()

    async def write(client: Client) -> None:
        for _ in range(appends):
            line = _line()
            try:
                await _call(client, product.append(note, line))
            except BenchError as refusal:
                refusals[" ".join(str(refusal).split())[:300]] += 1
            else:
                acknowledged.append(line)

    began = time.perf_counter()
    await asyncio.gather(*map(write, clients))
    seconds = time.perf_counter() - began
    await processes.settle(box)
    stored = product.stored(note)
    read = await _call(clients[0], product.read(note))
    return Race(
        len(acknowledged),
        kept=sum(stored.count(line) == 1 for line in acknowledged),
        readable=sum(read.count(line) == 1 for line in acknowledged),
        seconds=seconds,
        refusals=dict(refusals),
    )


async def _one_shot_ms(box: Sandbox, product: Product) -> float:
    note, line = notes.note_id(1), _line()
    began = time.perf_counter()
    async with _session(box, product) as client:
        await _call(client, product.append(note, line))
    taken = _ms_since(began)
    _expect_stored(product, note, line)
    return taken


async def _first_ms(box: Sandbox, product: Product) -> float:
    """One shot with nothing running but the daemon. memd's host would stay for a minute."""
    for pid in processes.started(box):
        if box.daemon and pid != box.daemon.pid:
            os.kill(pid, signal.SIGKILL)
            wait_for(lambda pid=pid: not is_running(pid))
    return await _one_shot_ms(box, product)


async def _cold_ms(box: Sandbox, product: Product) -> float:
    box.stop()
    began = time.perf_counter()
    box.start()
    return _ms_since(began) + await _first_ms(box, product)


async def _command_ms(box: Sandbox, product: Product) -> float:
    assert product.command
    note, line = notes.note_id(1), _line()
    taken = process_ms(box, *product.command(note, line))
    _expect_stored(product, note, line)
    return taken


async def _call(client: Client, call: Call) -> str:
    try:
        result = await client.call_tool(*call)
    except MCPError as error:
        raise BenchError(f"{call[0]}: {error}") from error
    text = "\n".join(part.text for part in result.content if part.type == "text")
    if result.is_error:
        raise BenchError(f"{call[0]}: {text}")
    return text


def _line() -> str:
    """Never the same twice, since the reference server drops an observation that it already has."""
    return f"fact {next(_numbers):06} holds"


def _expect_stored(product: Product, note: str, line: str) -> None:
    expect(f"the count of {line!r} in {product.name}'s {note}", product.stored(note).count(line), 1)


def _ms_since(began: float) -> float:
    return 1000 * (time.perf_counter() - began)
