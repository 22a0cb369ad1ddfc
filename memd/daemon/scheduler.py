"""Runs each store's periodic jobs: sweep, review, prune and sync.

APScheduler starts each job when its trigger fires, and never while the job's previous run is still going.
This module adds and removes the jobs as stores open and close, runs each in a thread, and saves its result
and next time in the store's journal. Only the event loop's thread may use a `Scheduler`.
"""

import asyncio
import contextlib
import logging
import sqlite3
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC
from typing import TYPE_CHECKING, Any

from apscheduler.schedulers.asyncio import AsyncIOScheduler  # type: ignore[import-untyped]
from msgspec.structs import replace

from memd import results, times
from memd.config.settings import DAY, HOUR
from memd.daemon import timetable
from memd.daemon.registry import StoreSlot
from memd.daemon.threads import in_own_thread
from memd.daemon.timetable import JitteredInterval
from memd.errors import MemdError, explain
from memd.session import trace
from memd.store import Store, Timing, metadata, writes
from memd.sync import run as sync
from memd.times import Clock
from memd.upkeep import review
from memd.upkeep.repair import scheduled_sweep

if TYPE_CHECKING:
    from structlog.typing import FilteringBoundLogger

_MAX_STARTING = 2
"""After a night's sleep every job is due. Only this many start at once."""
_STARTING_SECONDS = 2.0
"""A run counts against `_MAX_STARTING` only this long, so that slow jobs cannot block the others."""
_HUNG_SECONDS = (5.0, 600.0)
"""A run counts as hung after three periods, within these bounds."""
_OFFLINE_RETRY_SECONDS = 60.0
_CLOCK_JUMP_SECONDS = 1.0
# APScheduler uses datetimes, which cannot tell nanoseconds apart or pass the year 9999.
_SHORTEST_PERIOD, _LONGEST_PERIOD = 0.001, 36500 * DAY


@dataclass(eq=False)
class _Job:
    name: str
    store: Store
    work: Callable[[], str]
    """Does the job, and returns a one-line result."""
    timing: Timing
    """What `status` shows and the journal keeps. It stays due during a run, so a restart repeats that run."""
    scheduled: Any = None
    """APScheduler's handle for this job, or None once the job is removed."""
    task: asyncio.Task[Any] | None = None
    """The current or latest run."""

    def upcoming(self) -> Timing:
        """Return `timing` with the trigger's next time, which advances as soon as a run starts."""
        return replace(self.timing, beat=self.scheduled.trigger.beat, next=self.scheduled.trigger.next)

    def remove(self) -> None:
        self.scheduled.remove()
        self.scheduled = None
        if self.task:
            self.task.cancel()


class Scheduler:
    """The jobs of all open stores."""

    def __init__(self, log: "FilteringBoundLogger", clock: Clock) -> None:
        self._log = log
        self._clock = clock
        self._clock_offset = clock.now() - clock.monotonic()
        self._jobs: dict[StoreSlot, list[_Job]] = {}
        self._loading: dict[StoreSlot, asyncio.Task[None]] = {}
        self._starting = asyncio.Semaphore(_MAX_STARTING)
        self._stopped = False
        # APScheduler warns each time that it skips a job that is still running. `job_hung` says so once.
        logging.getLogger("apscheduler.scheduler").setLevel(logging.ERROR)
        self._apscheduler = AsyncIOScheduler(
            timezone=UTC,  # Its own detection of the time zone fails on values such as TZ=UTC0.
            # With no grace time, a run starts however late it is. The default skips a run that is 1 s late.
            job_defaults={"coalesce": True, "max_instances": 1, "misfire_grace_time": None},
        )
        self._apscheduler.start()

    def add(self, slot: StoreSlot) -> None:
        """Schedule the jobs of a store that has just opened."""
        if slot.store and not self._stopped:
            self._loading[slot] = asyncio.create_task(self._load(slot, slot.store))

    def follow_sync(self, slot: StoreSlot) -> None:
        """Add or remove the sync job, after the store's remote was set or cleared."""
        if slot.store and slot in self._jobs and not self._stopped:
            self._loading[slot] = asyncio.create_task(self._update_jobs(slot, slot.store, {}))

    def remove(self, slot: StoreSlot) -> None:
        """Remove a store's jobs. A running job's thread is not waited for: it fails on the closed store."""
        if loading := self._loading.pop(slot, None):
            loading.cancel()
        for job in self._jobs.pop(slot, ()):
            job.remove()

    def stop(self) -> None:
        self._stopped = True
        for slot in list(self._loading):
            self.remove(slot)

    def notice_clock(self) -> None:
        """Adjust to a jump of the wall clock. Call this often.

        APScheduler waits on the monotonic clock, which stops during sleep and ignores a change of date.
        """
        now = self._clock.now()
        jump = now - self._clock.monotonic() - self._clock_offset
        if abs(jump) <= _CLOCK_JUMP_SECONDS:
            return
        self._clock_offset += jump
        if jump < 0:
            for job in (job for jobs in self._jobs.values() for job in jobs):
                upcoming = job.upcoming()
                if (timing := timetable.corrected(upcoming, upcoming.every, now)) != upcoming:
                    job.timing = timing
                    job.scheduled.reschedule(JitteredInterval(timing))
                    _save([job])
        self._apscheduler.wakeup()

    async def status(self, slot: StoreSlot) -> list[results.Job]:
        """Return the last result and the next time of each of a store's jobs."""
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

    async def _load(self, slot: StoreSlot, store: Store) -> None:
        saved = await in_own_thread(lambda: _saved_timings(store))
        self._jobs[slot] = []
        await self._update_jobs(slot, store, saved)

    async def _update_jobs(self, slot: StoreSlot, store: Store, saved: dict[str, Timing]) -> None:
        """Remove the jobs that the store no longer needs, and add missing ones from their `saved` timings."""
        wanted = await in_own_thread(lambda: _wanted_jobs(slot, store))
        jobs, changed = self._jobs[slot], []
        for job in list(jobs):
            if not wanted.pop(job.name, None):
                jobs.remove(job)
                job.remove()
        for name, (period, work) in wanted.items():
            every, now = min(max(_SHORTEST_PERIOD, period), _LONGEST_PERIOD), self._clock.now()
            if name in saved:
                timing = timetable.corrected(saved[name], every, now)
            else:
                timing = timetable.first_timing(every, now)
            job = _Job(name, store, work, timing)
            job.scheduled = self._apscheduler.add_job(self._on_due, JitteredInterval(timing), [job])
            jobs.append(job)
            if timing != saved.get(name):
                changed.append(job)
        _save(changed)

    async def _on_due(self, job: _Job) -> None:
        """Run a job whose trigger has fired, or postpone it while its store is offline.

        This is a coroutine because APScheduler runs plain functions in a thread pool, where a hung job would
        keep the daemon from exiting.
        """
        if not job.scheduled:  # Removed just after the trigger fired.
            return
        if job.store.offline:
            retry = self._clock.now() + min(job.timing.every, _OFFLINE_RETRY_SECONDS)
            job.scheduled.reschedule(JitteredInterval(replace(job.timing, next=retry)))
            return
        job.task = asyncio.current_task()
        with contextlib.suppress(asyncio.CancelledError):  # APScheduler would log it as a failure.
            self._record(job, await self._run(job))

    async def _run(self, job: _Job) -> str | Exception:
        """Run the job in a thread, and return its result or error. Meanwhile, report the job if it hangs."""
        store = job.store
        shortest, longest = _HUNG_SECONDS
        timeout = min(max(shortest, 3 * job.timing.every), longest)
        async with self._starting:
            started = self._clock.now()
            work = in_own_thread(lambda: _result_or_error(job.work))
            await asyncio.wait([work], timeout=_STARTING_SECONDS)
        await asyncio.wait([work], timeout=timeout - _STARTING_SECONDS)
        if not work.done():
            result = f"has been running for over {timeout:g} s; `memctl stop` ends it"
            job.timing = replace(job.timing, last=started, ok=False, result=result)
            self._log.warning("job_hung", store=store.info.name, job=job.name, actor="memd", seq=store.seq)
        return await work

    def _record(self, job: _Job, outcome: str | Exception) -> None:
        """Save and log how a run ended."""
        store = job.store
        fields: dict[str, object]
        if isinstance(outcome, str):
            ok, result, fields = True, outcome, {"result": outcome}
        else:
            error = explain(outcome, f"run the {job.name}")
            ok, result = False, error.message
            fields = {"kind": error.kind, "exc_info": None if error is outcome else outcome}
        job.timing = replace(job.upcoming(), last=self._clock.now(), ok=ok, result=result)
        _save([job])
        fields |= {"ok": ok, "next": times.iso(job.timing.next)}
        log = self._log.info if ok else self._log.warning
        log("job", store=store.info.name, job=job.name, actor="memd", seq=store.seq, **fields)


def _wanted_jobs(slot: StoreSlot, store: Store) -> dict[str, tuple[float, Callable[[], str]]]:
    """Return each job's period and work, by name. A read-only store gets no sweep or review."""
    settings = store.info.settings
    jobs: dict[str, tuple[float, Callable[[], str]]] = {}
    if not settings.read_only:
        jobs["sweep"] = settings.sweep.every, lambda: scheduled_sweep.sweep_job(store, slot.managed)
        jobs["review"] = settings.review.every, lambda: review.job(store)
    with contextlib.suppress(MemdError, sqlite3.Error):
        if sync.is_set_up(store):
            jobs["sync"] = settings.sync.every, lambda: sync.job(store)
    jobs["prune"] = HOUR, lambda: _prune(store)
    return jobs


def _result_or_error(work: Callable[[], str]) -> str | Exception:
    try:
        return work()
    except Exception as error:
        return error


def _prune(store: Store) -> str:
    trace.prune(store)
    return f"old versions dropped: {writes.prune(store).result()}"


def _saved_timings(store: Store) -> dict[str, Timing]:
    """Return the timings by job name, or none if the journal cannot be read."""
    try:
        return store.metadata(metadata.JOBS)
    except (MemdError, sqlite3.Error):
        return {}


def _save(jobs: list[_Job]) -> None:
    """Save the timings of one store's jobs, without waiting: a lost timing only makes a job run early."""
    if jobs:
        with contextlib.suppress(MemdError):
            jobs[0].store.save_metadata(metadata.JOBS, {job.name: job.timing for job in jobs})
