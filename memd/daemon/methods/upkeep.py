"""The methods that check, repair and review a store."""

from functools import partial
from typing import cast

from memd import protocol, results
from memd.daemon import progress
from memd.daemon.context import Context
from memd.daemon.handlers import Handler, Ordered, long_run, queued
from memd.daemon.threads import in_own_thread
from memd.upkeep import review
from memd.upkeep.audit import run as audit
from memd.upkeep.repair import run as repairs
from memd.upkeep.repair.restore_lost import restore_lost


async def _audit(context: Context, params: protocol.Audit) -> results.Audit:
    notices = await context.registry.notices(params)
    with audit.explaining_missing(notices):
        result = cast(results.Audit, await long_run(audit.audit).run(context, params))
    return audit.with_notices(result, notices)


async def _report(context: Context, params: protocol.Report) -> object:
    from memd.upkeep.report import collect  # Imported late, since most daemons never need it.

    if not params.everywhere:
        return await long_run(collect.report).run(context, params)
    with progress.relayed(context, params, "opening stores") as report:
        stores = await context.registry.everywhere(params)
        return await in_own_thread(lambda: collect.report_all(stores, params, report))


HANDLERS: dict[str, Handler] = {
    "audit": Ordered(_audit),
    "dismiss": long_run(lambda store, params, _: audit.dismiss(store, params)),
    **{name: long_run(partial(repairs.repair, name)) for name in repairs.PLANNERS},
    "restore_lost": long_run(restore_lost),
    "review": long_run(lambda store, params, _: review.review(store, params)),
    "renew": queued(review.renew),
    "report": Ordered(_report),
}
