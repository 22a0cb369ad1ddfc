"""Which records are up for review, in what order, and why. Those most likely to be false come first."""

import math
import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from memd import phrases
from memd.store import Store
from memd.store.index import Index
from memd.store.model import validity
from memd.store.model.catalog import View
from memd.store.model.document import Doc
from memd.upkeep import review_dates
from memd.upkeep.citations import check
from memd.upkeep.citations.check import Broken

# A record that states no risk counts as low, so that "low" does not put one ahead of all the others.
_RISKS = {"critical": 4.0, "high": 3.0, "medium": 2.0, "low": 0.0}
_MIN_USES = 0.1
"""One read falls below this after about seven weeks."""
_OPEN_WORK = re.compile(
    r"\b(?:in[ _-]progress|in flight|ongoing|under ?way|wip|todo|pending|blocked|paused|deferred|unfinished"
    r"|awaiting|waiting (?:on|for)|not (?:yet|started|merged|deployed)|next steps?|planned|backlog|deadline"
    r"|still open|open (?:work|items?|questions?|issues?|bugs?|PRs?)|(?:this|next) (?:week|sprint)"
    r"|tomorrow)\b|\b(?-i:OPEN|ACTIVE|NEXT|RESUME)\b|🚧|⏳|진행 ?중|進行中|进行中",
    re.I,
)


class Doubt(NamedTuple):
    """What speaks for checking a record."""

    doc: Doc
    due: float
    broken: Sequence[Broken]
    is_open_work: bool
    is_loaded: bool
    """Whether every session gets its entry."""
    is_opened: bool
    """Whether an agent has read it lately."""

    @property
    def is_project_fact(self) -> bool:
        return self.doc.implied_type in ("", "project")

    def order(self) -> tuple[object, ...]:
        return (
            not self.broken,
            -_risk(self.doc),
            not self.is_project_fact,
            self.doc.is_rule,
            not self.is_open_work,
            -(self.is_loaded + self.is_opened + self.doc.header.flag("pinned")),
            -len(self.broken),
            self.due,
            self.doc.id,
        )

    def reasons(self, now: float) -> list[str]:
        if self.due == review_dates.NEVER:
            return ["is a dated log, so it never falls due"]
        kind = "a project fact" if self.is_project_fact else "a fact"
        if self.doc.is_rule:
            kind = "a rule"
        age = phrases.count(self.doc.age_days(now), "day")
        reasons = (
            (_risk(self.doc) > 0, "its header gives it a raised risk"),
            (self.is_open_work, "describes open work, which may be finished by now"),
            (True, f"is {kind} that was last touched {age} ago"),
            (self.is_loaded, "every session loads its entry"),
            (self.is_opened, "agents have opened it lately"),
        )
        cited = [check.describe(self.broken)] if self.broken else []
        return cited + [reason for holds, reason in reasons if holds]


def doubts(
    store: Store, view: View, docs: Sequence[Doc], broken: Mapping[str, Sequence[Broken]], now: float
) -> list[Doubt]:
    """Return the doubt about each of `docs`. This reads no file."""
    index = Index(view, store.index_settings)
    return [
        Doubt(
            doc,
            review_dates.due(doc, store.info.settings.review),
            broken.get(doc.id, ()),
            not doc.is_rule and _OPEN_WORK.search(_summary(view, doc)[:1000]) is not None,
            index.loads(doc) or doc.header.flag("pinned"),
            store.usage.uses(doc, now) >= _MIN_USES,
        )
        for doc in docs
    ]


def queue(store: Store, view: View, broken: Mapping[str, Sequence[Broken]], now: float) -> list[Doubt]:
    """Return the records that are due or have a broken citation, the most doubtful first."""
    settings = store.info.settings.review
    docs = [
        doc
        for doc in view.records()
        if (doc.id in broken or review_dates.is_due(doc, settings, now))
        and validity.is_current(view, doc, now)
    ]
    return sorted(doubts(store, view, docs, broken, now), key=Doubt.order)


def _summary(view: View, doc: Doc) -> str:
    parts = (*(view.title_and_hook(doc) or ()), doc.header.get("description"), doc.status)
    return ". ".join(filter(None, parts))


def _risk(doc: Doc) -> float:
    stated = (doc.header.get("risk") or "low").strip().casefold()
    try:
        risk = _RISKS[stated] if stated in _RISKS else float(stated)
    except ValueError:
        return 0.0
    return risk if math.isfinite(risk) else 0.0
