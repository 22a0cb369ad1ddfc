"""The methods that check, repair and review a store."""

import contextlib
from functools import partial
from typing import cast

from memd import protocol, results
from memd.daemon import progress
from memd.daemon.context import Context
from memd.daemon.handlers import Handler, Ordered, long_run, queued
from memd.daemon.methods import accept, oversight
from memd.daemon.threads import in_own_thread
from memd.errors import NotFound
from memd.store.model import layout
from memd.upkeep import losses, review
from memd.upkeep.audit import run as audit
from memd.upkeep.repair import run as repairs
from memd.upkeep.repair.restore_lost import restore_lost
from memd.upkeep.report import collect


async def _audit(context: Context, params: protocol.Audit) -> results.Audit:
    notices = await context.registry.notices(params)
    with audit.explaining_missing(notices):
        result = cast(results.Audit, await long_run(audit.audit).run(context, params))
    notices += await accept.notices(context.registry, params)
    return audit.with_notices(result, notices + await oversight.notices(context.registry, params))


async def _dismiss(context: Context, params: protocol.Dismiss) -> object:
    slot, run = await context.slot(params), long_run(lambda store, *_: audit.dismiss(store, params)).run
    if (params.kind, params.path) == (losses.KIND, layout.INDEX) and slot.open_store().missing:
        await context.registry.remake(slot)
        with contextlib.suppress(NotFound):  # The loss of a small store is no finding.
            await run(context, params)
        return {"kind": params.kind, "path": params.path}
    return await run(context, params)


async def _report(context: Context, params: protocol.Report) -> object:
    if not params.everywhere:
        return await long_run(collect.report).run(context, params)
    with progress.relayed(context, params, "opening stores") as report:
        stores = await context.registry.everywhere(params)
        return await in_own_thread(lambda: collect.report_all(stores, params, report))


HANDLERS: dict[str, Handler] = {
    "audit": Ordered(_audit),
    "dismiss": Ordered(_dismiss),
    **{name: long_run(partial(repairs.repair, name)) for name in repairs.PLANNERS},
    "restore_lost": long_run(restore_lost),
    "review": long_run(lambda store, params, _: review.review(store, params)),
    "renew": queued(review.renew),
    "report": Ordered(_report),
}
