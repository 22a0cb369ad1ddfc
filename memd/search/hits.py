"""From ranked records to a reply of a fixed size."""

import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from memd import results
from memd.config.settings import DAY
from memd.search.index import Index
from memd.search.ranking import Ranked
from memd.search.words import short
from memd.session import scopes as scoping
from memd.session.scopes import Scope
from memd.store import RetiredFact, Store, reads
from memd.store.model import validity
from memd.store.model.document import Doc

TITLE_CHARS = 100
HOOK_CHARS = 200
_WHY_CHARS = 120
_WORDS_SHOWN = 5
_CLOSE = 0.3


class Filter(NamedTuple):
    now: float
    valid_at: float | None = None
    type: str | None = None

    def holds(self, doc: Doc) -> bool:
        if self.valid_at is None:
            return validity.is_current(doc, self.now)
        return validity.holds_at(doc, self.valid_at)

    def passes(self, doc: Doc) -> bool:
        return self.holds(doc) and (self.type is None or self.type.casefold() == (doc.type or "").casefold())


class Candidate(NamedTuple):
    ranked: Ranked
    scope: Scope
    doc: Doc
    fact: RetiredFact | None = None
    stands_in: bool = False
    """It is here for a wider scope's record that matched, and that it hides."""


def candidates(
    scopes: Sequence[Scope],
    indexes: Sequence[Index],
    ranked: Iterable[Ranked],
    wanted: Filter,
    facts: Sequence[Mapping[str, RetiredFact]] = (),
) -> Iterator[Candidate]:
    """Best first. Among equals the warmer leads, and then the one in the narrower scope."""
    seen = set()
    for _, equals in itertools.groupby(ranked, lambda each: each.score):
        found = []
        for each in equals:
            scope, id = scopes[each.place], indexes[each.place].id_of(each.n)
            fact = facts[each.place].get(id) if facts else None
            doc = fact.doc if fact else scope.store.doc(id)
            if doc and wanted.passes(doc):
                found.append(Candidate(each, scope, doc, fact))
        found.sort(key=lambda c: (-c.scope.store.usage.score(c.doc, wanted.now), c.ranked.place, c.doc.id))
        for candidate in found:
            narrower = scoping.on_subject(scopes[: candidate.ranked.place], candidate.doc, wanted.now)
            if winner := next((pair for pair in narrower if wanted.holds(pair[1])), None):
                candidate = Candidate(candidate.ranked, *winner, stands_in=True)
            if (key := (candidate.scope, candidate.doc.id)) not in seen and wanted.passes(candidate.doc):
                seen.add(key)
                yield candidate


def hit(scopes: Sequence[Scope], candidate: Candidate, wanted: Filter) -> results.Hit:
    ranked, scope, doc, fact, stands_in = candidate
    title, hook = wording(scope.store, doc, fact)
    why = short(_why(ranked), _WHY_CHARS)
    hidden = [] if fact else scoping.hidden_by(scopes, scope, doc, wanted.now)
    if names := [f"{other.id} in {where.name}" for where, other in hidden if wanted.holds(other)]:
        hides = f"hides {short(', '.join(names), _WHY_CHARS)}"
        why = f"{hides}, which matched: {why}" if stands_in else f"{why}; {hides}"
    found: results.Hit = {
        "id": doc.id,
        "store": scope.name,
        "title": title,
        "hook": hook,
        "type": doc.type and short(doc.type, 40),
        "score": ranked.score,
        "age_days": age_days(doc, wanted.now),
        "why": why,
    }
    if fact:
        found["seq"] = fact.view.seq
    return found


def _why(ranked: Ranked) -> str:
    shown = list(ranked.places.items())[:_WORDS_SHOWN]
    reasons = [
        f"{', '.join(found)} in {place}"
        for place in ("title", "keywords", "hook", "body")
        if (found := [word for word, where in shown if where == place])
    ]
    if not reasons or (ranked.cosine or 0) >= _CLOSE:
        reasons.append("by meaning")
    return "; ".join(reasons)


def wording(store: Store, doc: Doc, fact: RetiredFact | None = None) -> tuple[str, str]:
    if fact:
        summary = reads.summarize(fact.view, doc)
    else:
        summary = store.look_up(lambda catalog: reads.summarize(catalog, doc))
    return short(summary["title"], TITLE_CHARS), short(summary["hook"], HOOK_CHARS)


def neighbour(store: Store, doc: Doc) -> results.Neighbour:
    return {"id": doc.id, "title": wording(store, doc)[0]}


def age_days(doc: Doc, now: float) -> int:
    return max(0, int((now - doc.touched) // DAY))
