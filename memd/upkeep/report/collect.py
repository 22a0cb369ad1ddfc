"""`report`: collect the data for a store's HTML report, which `page` renders. Read-only."""

import contextlib
import time
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from datetime import date

from memd import protocol, results
from memd.errors import MemdError
from memd.markdown.budget import measure
from memd.markdown.text import decode
from memd.projects.known_stores import Known
from memd.store import Corrupt, Erased, History, Store, reads
from memd.store.index import Index
from memd.store.model import layout, validity
from memd.upkeep import news, review
from memd.upkeep.audit import run as audit
from memd.upkeep.audit.everywhere import audit_each
from memd.upkeep.citations.checker import Checker
from memd.upkeep.report import index_view, overview, page
from memd.upkeep.report.charts import Sample
from memd.upkeep.report.page import ReportData
from memd.upkeep.snapshot import Progress, UpkeepSnapshot, take_snapshot

_SAMPLES = 120
_NEXT_REVIEWS = 10
_COMMITS = 2000


def report(store: Store, params: protocol.Report, progress: Progress | None = None) -> results.Report:
    return {"html": page.render(gather(store, take_snapshot(store, params.store, progress)))}


def report_all(
    stores: Mapping[Known, Store | MemdError], params: protocol.Report, progress: Progress | None = None
) -> results.Report:
    reports: dict[str, ReportData] = {}

    def audit_of(known: Known) -> results.Audit:
        if isinstance(store := stores[known], MemdError):
            raise store
        reports[known.path] = replace(gather(store, take_snapshot(store, known.path)), name=known.name)
        return reports[known.path].audit

    return {
        "html": overview.render(audit_each(list(stores), audit_of, params, progress), reports, time.time())
    }


def gather(store: Store, snapshot: UpkeepSnapshot) -> ReportData:
    view, now, settings = snapshot.draft, snapshot.draft.now, store.info.settings.review
    broken = store.attached(Checker).undismissed(view.records())
    waiting = review.queue(store, view, broken, now)
    dated = ((review.due(doc, settings), doc) for doc in view.records() if doc.id not in broken)
    coming = sorted(
        (
            (when, doc)
            for when, doc in dated
            if now < when < review.NEVER and validity.is_current(view, doc, when)
        ),
        key=lambda pair: (pair[0], pair[1].id),
    )
    later = review.doubts(store, view, [doc for _, doc in coming[:_NEXT_REVIEWS]], broken, now)
    first = [*waiting, *later][:_NEXT_REVIEWS]
    history = store.history()
    commits = [commit for commit in history.select(limit=_COMMITS) if commit["seq"] <= snapshot.seq]
    return ReportData(
        name=store.info.name,
        now=now,
        seq=snapshot.seq,
        audit=audit.examine(snapshot),
        index=None if store.generator else index_view.of(view),
        overdue=len(waiting),
        per_day=settings.per_day,
        coming=Counter(date.fromtimestamp(when) for when, _ in coming),
        next_reviews=[review.describe_due(store, snapshot, doubt, now) for doubt in first],
        sizes=[*_sizes(history, snapshot), Sample(now, Index(view, store.index_settings).size)],
        commits=commits,
        work=_writer_activity(commits),
        news=news.items(store, news.last_read(store)),
    )


def _sizes(history: History, snapshot: UpkeepSnapshot) -> list[Sample]:
    """Return the size of the index over time, from a sample of its versions."""
    samples = []
    for seq, when in snapshot.with_progress("charting", history.sample_versions(layout.INDEX_ID, _SAMPLES)):
        with contextlib.suppress(Erased, Corrupt):  # The version may be pruned while it is being read.
            if seq <= snapshot.seq and (data := history.bytes_at(layout.INDEX_ID, seq)) is not None:
                samples.append(Sample(when, measure(decode(data).text)))
    return samples


def _writer_activity(commits: list[results.Commit]) -> list[tuple[str, results.Activity]]:
    """Return each writer's source and activity, busiest first. The adoption wrote nothing."""
    by_writer: dict[tuple[str, str], list[results.Commit]] = {}
    for commit in commits:
        if commit["seq"] > 1:
            by_writer.setdefault((commit["actor"], commit["source"]), []).append(commit)
    work = [(source, reads.activity(own)) for (_, source), own in by_writer.items()]
    return sorted(work, key=lambda each: -each[1]["commits"])
