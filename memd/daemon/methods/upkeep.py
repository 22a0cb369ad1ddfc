"""The methods that check, repair and review a store."""

from functools import partial

from memd import protocol, results
from memd.daemon.handlers import Handler, long_run, queued
from memd.store import Store
from memd.upkeep import review
from memd.upkeep.audit import run as audit
from memd.upkeep.repair import run as repairs
from memd.upkeep.repair.restore_lost import restore_lost
from memd.upkeep.snapshot import Progress


def _report(store: Store, params: protocol.Report, progress: Progress | None) -> results.Report:
    from memd.upkeep.report.collect import report  # Imported late, since most daemons never need it.

    return report(store, params, progress)


HANDLERS: dict[str, Handler] = {
    "audit": long_run(audit.audit),
    "dismiss": long_run(lambda store, params, _: audit.dismiss(store, params)),
    **{name: long_run(partial(repairs.repair, name)) for name in repairs.PLANNERS},
    "restore_lost": long_run(restore_lost),
    "review": long_run(lambda store, params, _: review.review(store, params)),
    "renew": queued(review.renew),
    "report": long_run(_report),
}
