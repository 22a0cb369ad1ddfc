"""`report`: the facts for one page about a store. It changes nothing. `report_page` lays them out."""

import contextlib
from collections import Counter
from datetime import date

from memd import protocol, results
from memd.markdown.budget import measure
from memd.markdown.text import decode
from memd.store.journal import commits as history
from memd.store.journal import versions as past
from memd.store.journal.database import Corrupt, Journal
from memd.store.model import layout, validity
from memd.store.plan import budget
from memd.store.store import Store
from memd.store.writer.loop import Writer
from memd.upkeep import review, review_dates
from memd.upkeep import snapshot as surveys
from memd.upkeep.audit import run as audit
from memd.upkeep.report import page
from memd.upkeep.report.charts import Sample
from memd.upkeep.report.page import ReportData, Work
from memd.upkeep.snapshot import Progress, UpkeepSnapshot

_SAMPLES = 120
_NEXT_REVIEWS = 10
_COMMITS = 2000


def report(writer: Writer, params: protocol.Report, progress: Progress | None = None) -> results.Report:
    return {"html": page.render(gather(writer.store, surveys.take(writer, params.store, progress)))}


def gather(store: Store, survey: UpkeepSnapshot) -> ReportData:
    view, now, settings = survey.draft, survey.draft.now, store.settings.review
    waiting = review.queue(view, settings, now)
    dated = ((review_dates.due(doc, settings), doc) for doc in view.records())
    coming = sorted(
        ((when, doc) for when, doc in dated if when > now and validity.is_current(doc, when)),
        key=lambda pair: (pair[0], pair[1].id),
    )
    first = [*waiting, *(doc for _, doc in coming)][:_NEXT_REVIEWS]
    commits = [commit for commit in history.select(store, limit=_COMMITS) if commit["seq"] <= survey.seq]
    return ReportData(
        name=store.name,
        now=now,
        seq=survey.seq,
        audit=audit.examine(survey),
        overdue=len(waiting),
        per_day=settings.per_day,
        coming=Counter(date.fromtimestamp(when) for when, _ in coming),
        next_reviews=[review.shown(store, view, survey.seq, doc, now) for doc in first],
        sizes=[*_sizes(store.journal, survey), Sample(now, budget.size(view))],
        commits=commits,
        work=_work(commits),
    )


def _sizes(journal: Journal, survey: UpkeepSnapshot) -> list[Sample]:
    """The index's last version in each of a fixed number of spans of time, and its first."""
    versions = "FROM versions JOIN commits USING (seq) WHERE id = ? AND seq <= ? AND hash IS NOT NULL"
    scope = (layout.INDEX_ID, survey.seq)
    [(count, first, start, end)] = journal.query(
        f"SELECT count(*), min(seq), min(time), max(time) {versions}", *scope
    )
    if not count:
        return []
    span = 1 if count <= _SAMPLES else (end - start) // _SAMPLES + 1
    rows = journal.query(f"SELECT max(seq), time {versions} GROUP BY (time - ?) / ?", *scope, start, span)
    samples = []
    for seq, when in survey.counting("charting", sorted({(first, start), *rows})):
        with contextlib.suppress(past.Erased, Corrupt):  # Pruning goes on meanwhile.
            if (data := past.recorded_bytes(journal, layout.INDEX_ID, seq)) is not None:
                samples.append(Sample(when / 1e6, measure(decode(data).text)))
    return samples


def _work(commits: list[results.Commit]) -> list[Work]:
    """Busiest first. The first commit is the adoption, which wrote nothing."""
    work: dict[tuple[str, str], Work] = {}
    for commit in commits:
        if commit["seq"] > 1:
            who = (commit["actor"], commit["source"])
            done = work.setdefault(who, Work(*who, last=commit["time"]))
            done.commits += 1
            done.ids.update(dict.fromkeys(commit["ids"]))
    return sorted(work.values(), key=lambda done: -done.commits)
