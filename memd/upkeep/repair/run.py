"""Preview and apply the plans of `sweep`, `compact` and `migrate`.

A plan is first made on a snapshot, outside the writer's queue. If it changes anything, the writer plans it
again on the current files. So a repair neither overwrites an edit nor is starved by a stream of edits.
"""

import contextlib
from collections.abc import Callable
from typing import Any

from msgspec import structs

from memd import protocol, results
from memd.errors import MemdError
from memd.markdown import credentials
from memd.store import CommitJob, Store, reads, writes
from memd.store.model import layout
from memd.store.model.commit import Version
from memd.store.plan import budget
from memd.store.plan.draft import Draft
from memd.upkeep.repair import compact, migrate, sweep
from memd.upkeep.snapshot import Progress, UpkeepSnapshot, live_snapshot, take_snapshot

Planner = Callable[[UpkeepSnapshot], list[str]]
"""Makes its changes on the snapshot's draft, and returns a description of each step."""

PLANNERS: dict[str, Planner] = {"sweep": sweep.plan, "compact": compact.plan, "migrate": migrate.plan}


def repair(
    name: str, store: Store, params: protocol.Repair, progress: Progress | None = None
) -> results.Repaired:
    request = None
    if params.apply:
        writes.check_writable(store)
        request = writes.job_for(params, lambda _: None, name, name)
        request.author = structs.replace(request.author, source="upkeep")
    repaired = run(store, PLANNERS[name], request, params.store, progress)
    if repaired["changed"]:
        with contextlib.suppress(MemdError):  # The commit has succeeded even if this fails.
            store.mark_managed().result()
    return repaired


def run(
    store: Store,
    planner: Planner,
    request: CommitJob | None,
    store_argument: str | None = None,
    progress: Progress | None = None,
) -> results.Repaired:
    """Plan a repair, and commit it as `request`. Without a request, only return the plan."""
    preview = take_snapshot(store, store_argument, progress)
    draft, steps = preview.draft, _plan(planner, preview)
    result: Any = {"seq": preview.seq, "records": [], "changed": False}
    result |= {"warnings": draft.warnings, "overflow": list(draft.overflowed)}
    changed = _with_old_bytes(draft)

    if request and (changed or _is_retry(store, request)):
        changed, steps = [], []

        def plan_on_writer(live: Draft) -> None:
            nonlocal changed, steps
            steps = _plan(planner, live_snapshot(store, live, store_argument, progress))
            changed = _with_old_bytes(live)
            if progress:
                progress("writing", 0, len(changed))

        request.plan = plan_on_writer
        result = store.commit(request).result()
    files = [reads.file_change(v.old and structs.replace(v.old, data=v.base), v.new) for v in changed]
    for file in files:
        file["diff"] = credentials.redact(file["diff"])
    return {**result, "applied": request is not None, "steps": steps if files else [], "files": files}  # type: ignore[typeddict-item]


def _is_retry(store: Store, request: CommitJob) -> bool:
    return bool(request.key and store.history().has_key(request.key))


def _plan(planner: Planner, snapshot: UpkeepSnapshot) -> list[str]:
    draft = snapshot.draft
    steps = planner(snapshot)
    if draft.differences():
        budget.keep_budget(draft)
    draft.warnings[:] = dict.fromkeys(draft.warnings)
    # Include the index's id, so that an undo reverts all of its lines or none.
    changed = (id for id, _, _ in draft.differences() if layout.is_record_or_index(id))
    draft.affected_ids = dict.fromkeys(changed)
    return steps


def _with_old_bytes(draft: Draft) -> list[Version]:
    return [Version(id, old, new, draft.read(old) if old else None) for id, old, new in draft.differences()]
