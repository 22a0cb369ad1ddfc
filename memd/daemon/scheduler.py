"""Each store's jobs: sweep, review, prune and sync.

The due times are in the store's journal. APScheduler holds one alarm, for the earliest of them: its own
intervals start afresh at each restart, and its jitter only delays. All state here belongs to the event loop.
"""

import asyncio
import contextlib
import sqlite3
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING, Any

import msgspec
from apscheduler.jobstores.base import JobLookupError  # type: ignore[import-untyped]
from apscheduler.schedulers.asyncio import AsyncIOScheduler  # type: ignore[import-untyped]
from apscheduler.triggers.date import DateTrigger  # type: ignore[import-untyped]

from memd import results, times
from memd.config.settings import DAY, HOUR
from memd.daemon import timetable
from memd.daemon.registry import StoreSlot
from memd.daemon.threads import in_own_thread
from memd.daemon.timetable import Timing
from memd.errors import Internal, MemdError, from_os
from memd.session import trace
from memd.store.journal import retention
from memd.store.writer.jobs import Task
from memd.store.writer.loop import Writer
from memd.sync import run as sync
from memd.times import Clock
from memd.upkeep import review
from memd.upkeep.repair import scheduled_sweep

if TYPE_CHECKING:
    from structlog.typing import FilteringBoundLogger

_AT_ONCE = 2
_TURN_SECONDS = 2.0
"""After a night's sleep every job is due. They take turns, but a slow one keeps its turn only this long."""
_HUNG_SECONDS = (5.0, 600.0)
"""A run counts as hung after three periods, within these bounds."""
_OFFLINE_SECONDS = 60.0
_JUMP_SECONDS = 1.0
_LONGEST_PERIOD = 36500 * DAY  # A date ends with the year 9999.


@dataclass(eq=False)
class _Job:
    name: str
    writer: Writer
    work: Callable[[], str]
    timing: Timing
    running: asyncio.Task[None] | None = None


class Scheduler:
    def __init__(self, log: "FilteringBoundLogger", clock: Clock) -> None:
        self._log = log
        self._clock = clock
        self._offset = clock.now() - clock.monotonic()
        self._jobs: dict[StoreSlot, list[_Job]] = {}
        self._loading: dict[StoreSlot, asyncio.Task[None]] = {}
        self._turns = asyncio.Semaphore(_AT_ONCE)
        self._stopped = False
        self._alarm: Any = None
        # Left to find the zone itself, it fails on one such as TZ=UTC0.
        self._ticker = AsyncIOScheduler(timezone=UTC)
        self._ticker.start()

    def add(self, slot: StoreSlot) -> None:
        if slot.writer and not self._stopped:
            self._loading[slot] = asyncio.create_task(self._load(slot, slot.writer))

    def remove(self, slot: StoreSlot) -> None:
        """A job's thread is not waited for. Its next step fails on the closed store, and it is due again."""
        for task in (self._loading.pop(slot, None), *(job.running for job in self._jobs.pop(slot, ()))):
            if task:
                task.cancel()

    def stop(self) -> None:
        self._stopped = True
        for slot in list(self._loading):
            self.remove(slot)
        self._ticker.pause()

    def notice_clock(self) -> None:
        """Call this often. The alarm's timer stands still while a laptop sleeps, and knows of no reset."""
        offset = self._clock.now() - self._clock.monotonic()
        if abs(offset - self._offset) > _JUMP_SECONDS:
            self._offset = offset
            self._tick()

    async def status(self, slot: StoreSlot) -> list[results.Job]:
        if loading := self._loading.get(slot):
            await asyncio.wait([loading])
        return [
            {
                "name": job.name,
                "next": times.iso(job.timing.next),
                "last": None if job.timing.last is None else times.iso(job.timing.last),
                "ok": job.timing.ok,
                "result": job.timing.result,
            }
            for job in self._jobs.get(slot, ())
        ]

    async def _load(self, slot: StoreSlot, writer: Writer) -> None:
        notes = await in_own_thread(lambda: _notes(writer))
        self._jobs[slot] = []
        await self._add_jobs(slot, writer, notes)
        in_own_thread(lambda: self._note_head(writer))

    def follow_sync(self, slot: StoreSlot) -> None:
        """The store has been given a remote, or has lost it."""
        if slot.writer and slot in self._jobs and not self._stopped:
            self._loading[slot] = asyncio.create_task(self._add_jobs(slot, slot.writer, {}))

    async def _add_jobs(self, slot: StoreSlot, writer: Writer, notes: dict[str, Any]) -> None:
        wanted = await in_own_thread(lambda: _wanted(slot, writer))
        jobs = self._jobs[slot]
        jobs[:] = [job for job in jobs if wanted.pop(job.name, None)]
        known = len(jobs)
        for name, (period, work) in wanted.items():
            every, now = min(period, _LONGEST_PERIOD), self._clock.now()
            try:
                timing = timetable.checked(msgspec.convert(notes.get(name), Timing), every, now)
            except msgspec.ValidationError:
                timing = timetable.first(every, now)
            jobs.append(_Job(name, writer, work, timing))
        _save([job for job in jobs[known:] if msgspec.to_builtins(job.timing) != notes.get(job.name)])
        self._tick()

    def _note_head(self, writer: Writer) -> None:
        try:
            scheduled_sweep.note_head(writer)
        except MemdError:  # The store is offline or closed. Its first sweep notes the head too.
            return
        except Exception as error:
            self._log.error("internal", store=writer.store.name, exc_info=error)

    def _tick(self) -> None:
        """Start what is due, and set the alarm for what comes next."""
        now, waits = self._clock.now(), []
        for job in (job for jobs in self._jobs.values() for job in jobs if not job.running):
            if (timing := timetable.checked(job.timing, job.timing.every, now)) is not job.timing:
                job.timing = timing
                _save([job])
            if timing.next > now:
                waits.append(timing.next - now)
            elif job.writer.store.offline:
                waits.append(min(timing.every, _OFFLINE_SECONDS))
            else:
                job.running = asyncio.create_task(self._run(job))
        if self._alarm:
            with contextlib.suppress(JobLookupError):  # It has rung.
                self._alarm.remove()
        if waits:
            when = DateTrigger(datetime.now(UTC) + timedelta(seconds=min(waits)), UTC)
            self._alarm = self._ticker.add_job(self._ring, when, misfire_grace_time=None)

    async def _ring(self) -> None:
        """A coroutine, so that APScheduler calls it on the loop."""
        self._tick()

    async def _run(self, job: _Job) -> None:
        store = job.writer.store
        shortest, longest = _HUNG_SECONDS
        patience = min(max(shortest, 3 * job.timing.every), longest)
        async with self._turns:
            started = self._clock.now()
            work = in_own_thread(lambda: _attempt(job.work))
            await asyncio.wait([work], timeout=_TURN_SECONDS)
        await asyncio.wait([work], timeout=patience - _TURN_SECONDS)
        if not work.done():
            result = f"has been running for over {patience:g} s; `memctl stop` ends it"
            job.timing = msgspec.structs.replace(job.timing, last=started, ok=False, result=result)
            self._log.warning("job_hung", store=store.name, job=job.name, actor="memd", seq=store.seq)

        outcome, now = await work, self._clock.now()
        fields: dict[str, object]
        if isinstance(outcome, str):
            job.timing, fields = timetable.after_run(job.timing, now, True, outcome), {"result": outcome}
        else:
            error = _explain(job.name, outcome)
            job.timing = timetable.after_run(job.timing, now, False, error.message)
            fields = {"kind": error.kind, "exc_info": None if error is outcome else outcome}
        _save([job])
        fields |= {"ok": job.timing.ok, "next": times.iso(job.timing.next)}
        log = self._log.info if job.timing.ok else self._log.warning
        log("job", store=store.name, job=job.name, actor="memd", seq=store.seq, **fields)
        job.running = None
        self._tick()


def _wanted(slot: StoreSlot, writer: Writer) -> dict[str, tuple[float, Callable[[], str]]]:
    """By name, each job's period and work. A read-only store gets no upkeep."""
    settings = writer.store.settings
    jobs: dict[str, tuple[float, Callable[[], str]]] = {}
    if not settings.read_only:
        jobs["sweep"] = settings.sweep.every, lambda: scheduled_sweep.sweep_job(writer, slot.managed)
        jobs["review"] = settings.review.every, lambda: review.job(writer)
    with contextlib.suppress(MemdError, sqlite3.Error):
        if sync.is_set_up(writer.store):
            jobs["sync"] = settings.sync.every, lambda: sync.job(writer)
    if jobs:
        jobs["prune"] = HOUR, lambda: _prune(writer)
    return jobs


def _attempt(work: Callable[[], str]) -> str | Exception:
    try:
        return work()
    except Exception as error:
        return error


def _explain(name: str, cause: Exception) -> MemdError:
    if isinstance(cause, MemdError):
        return cause
    if isinstance(cause, OSError):
        return from_os(f"run the {name}", cause)
    return Internal(f"memd met an unexpected {type(cause).__name__}; `memctl log` has the details", "")


def _prune(writer: Writer) -> str:
    trace.prune(writer.store)
    return f"old versions dropped: {writer.submit(Task(run=retention.prune)).result()}"


def _notes(writer: Writer) -> dict[str, Any]:
    try:
        return writer.store.journal.notes("job")
    except (MemdError, sqlite3.Error, ValueError):
        return {}


def _save(jobs: list[_Job]) -> None:
    """For jobs of one store. Nothing waits for it: a note that is lost only brings a run forward."""
    if notes := {job.name: msgspec.to_builtins(job.timing) for job in jobs}:
        with contextlib.suppress(MemdError):
            jobs[0].writer.submit(Task(run=lambda store: store.journal.note("job", notes)))
