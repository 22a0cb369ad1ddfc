"""Preview and apply the plans of `fix`, `sweep`, `compact` and `migrate`.

A plan is made on a snapshot, outside the writer's queue, and is committed if what it relied on is unchanged.
Otherwise it is made again, the last time on the writer. So a repair neither overwrites an edit nor is starved
by a stream of edits.
"""

import contextlib
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

from msgspec import structs

from memd import protocol, results
from memd.errors import Conflict, Invalid, MemdError
from memd.markdown import credentials
from memd.phrases import Hint
from memd.store import CommitJob, Store, reads, writes
from memd.store.draft import Draft
from memd.store.index import keep_budget
from memd.store.model import layout
from memd.store.model.commit import Version
from memd.upkeep.repair import compact, guards, loading, migrate, proposal, sweep
from memd.upkeep.snapshot import Progress, UpkeepSnapshot, live_snapshot, take_snapshot

Planner = Callable[[UpkeepSnapshot], list[str]]
"""Makes its changes on the snapshot's draft, and returns a description of each step."""


def within_budget(planner: Planner) -> Planner:
    """Return a planner that also keeps the index within its budget, as a commit does."""

    def plan(snapshot: UpkeepSnapshot) -> list[str]:
        steps = planner(snapshot)
        if snapshot.draft.differences():
            # An index that is over its limit must still take the line that links the overflow pages.
            keep_budget(snapshot.draft, refuse=False)
        return steps

    return plan


PLANNERS: dict[str, Planner] = {
    "fix": compact.plan_fix,
    "sweep": within_budget(sweep.plan),
    "compact": compact.plan,
    "migrate": within_budget(migrate.plan),
}
_PLANS_OUTSIDE_QUEUE = 2


def repair(
    name: str, store: Store, params: protocol.Repair, progress: Progress | None = None
) -> results.Repaired:
    planner, request = _planner(name, params), None
    if params.apply:
        request = request_for(store, params, name, name)
    repaired = run(store, planner, request, params.store, progress, by_file=name == "migrate")
    if repaired["changed"]:
        with contextlib.suppress(MemdError):  # The commit has succeeded even if this fails.
            store.mark_managed().result()
    return repaired


def request_for(store: Store, params: protocol.Write, intent: object, reason: str) -> CommitJob:
    """Return the request that `run` commits a repair as. Raises Denied for a read-only store."""
    writes.check_writable(store)
    request = writes.job_for(params, lambda _: None, intent, reason)
    request.author = structs.replace(request.author, source="upkeep")
    return request


def _planner(name: str, params: protocol.Repair) -> Planner:
    if not isinstance(params, protocol.Compact) or (params.index is None and params.if_rev is None):
        return PLANNERS[name]
    if params.index is None:
        raise Invalid("if_rev is only for a proposed index", "Give the index too, or leave if_rev out.")
    if params.apply and params.if_rev is None:
        raise Invalid(
            "a proposed index needs the rev of the index that it was written from",
            Hint("Read the index with ", ["show", "MEMORY"], ", and give its rev as if_rev."),
        )
    return partial(proposal.plan, params.index, params.if_rev)


def run(
    store: Store,
    planner: Planner,
    request: CommitJob | None,
    store_argument: str | None = None,
    progress: Progress | None = None,
    *,
    by_file: bool = False,
) -> results.Repaired:
    """Plan a repair, and commit it as `request`. Without a request, only return the plan.

    `by_file` says that each file's change stands alone, so that only outdated ones need planning again.
    """
    is_retry = request is not None and _is_retry(store, request)
    plan: _Plan

    def plan_on_writer(may_give_up: bool, live: Draft) -> None:
        nonlocal plan
        outdated = guards.outdated(preview.draft, live)
        if outdated and may_give_up and not by_file:
            raise _Outdated("the store changed while the repair was planned")
        if by_file or not outdated:
            guards.carry_over(preview.draft, live, skip=outdated)
        if outdated:
            again = _plan(planner, live_snapshot(store, live, store_argument, progress))
            plan = again._replace(steps=plan.steps) if by_file else again
        if progress:
            progress("writing", 0, len(plan.changed))

    for tries_left in reversed(range(_PLANS_OUTSIDE_QUEUE)):
        preview = take_snapshot(store, store_argument, progress)
        # A retry gets the first reply. Planning it again could fail, as when its `if_rev` is out of date.
        plan = _Plan([], [], [], []) if is_retry else _plan(planner, preview)
        result = _unchanged(preview)
        with contextlib.suppress(_Outdated):
            if request and (plan.changed or is_retry):
                job = replace(
                    request, plan=partial(plan_on_writer, tries_left > 0), future=Future(), may_be_long=True
                )
                result = store.commit(job).result()
            break
    return _repaired(plan, result, applied=request is not None)


def plan_only(planner: Planner, snapshot: UpkeepSnapshot) -> results.Repaired:
    """Return a plan for a snapshot that is of no open store."""
    return _repaired(_plan(planner, snapshot), _unchanged(snapshot), applied=False)


def _unchanged(snapshot: UpkeepSnapshot) -> results.Committed:
    warnings, overflow = snapshot.draft.warnings, list(snapshot.draft.overflowed)
    return {"seq": snapshot.seq, "records": [], "changed": False, "warnings": warnings, "overflow": overflow}


def _repaired(plan: "_Plan", result: Any, *, applied: bool) -> results.Repaired:
    files = [reads.file_change(v.old and structs.replace(v.old, data=v.base), v.new) for v in plan.changed]
    for file in files:
        file["diff"] = credentials.redact(file["diff"])
    result = result | {"stops_loading": plan.stops_loading, "starts_loading": plan.starts_loading}
    return {**result, "applied": applied, "steps": plan.steps if files else [], "files": files}  # type: ignore[typeddict-item]


class _Outdated(Conflict):
    """Never reaches a client: the repair is planned again."""


def _is_retry(store: Store, request: CommitJob) -> bool:
    return bool(request.key and store.history().has_key(request.key))


class _Plan(NamedTuple):
    steps: list[str]
    changed: list[Version]
    """With the old bytes of each file, for the diff."""
    stops_loading: list[str]
    starts_loading: list[str]


def _plan(planner: Planner, snapshot: UpkeepSnapshot) -> _Plan:
    draft = snapshot.draft
    if generator := draft.read_cache.folder.generator:
        draft.warnings.append(f"{generator} generates this folder, so memd does not repair it")
        return _Plan([], [], [], [])
    steps = planner(snapshot)
    differences = draft.differences()
    stops, starts, warnings = loading.compare(draft) if differences else ([], [], [])
    draft.warnings[:] = dict.fromkeys(warnings + draft.warnings)
    # Include the index's id, so that an undo reverts all of its lines or none.
    draft.affected_ids = dict.fromkeys(id for id, _, _ in differences if layout.is_record_or_index(id))
    changed = [Version(id, old, new, draft.read(old) if old else None) for id, old, new in differences]
    return _Plan(steps, changed, stops, starts)
