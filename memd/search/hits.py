"""Turns ranked records into search hits of bounded size."""

import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from msgspec import structs

from memd import results
from memd.markdown.phrase import Phrase
from memd.markdown.text import decode
from memd.markdown.words import short
from memd.search.index import Index
from memd.search.ranking import Ranked
from memd.session import scopes as scoping
from memd.session.scopes import Scope
from memd.store import RetiredFact, Store, reads
from memd.store.model import validity
from memd.store.model.catalog import View
from memd.store.model.document import Doc

TITLE_CHARS = 100
HOOK_CHARS = 200
_WHY_CHARS = 120
_WORDS_SHOWN = 5
_SIMILAR_COSINE = 0.3


class Filter(NamedTuple):
    """The conditions that a hit must meet."""

    now: float
    valid_at: float | None = None
    type: str | None = None
    only_records: bool = False
    """Leaves out the index, the overflow pages, the guides and plain files."""

    def is_valid(self, scope: Scope, doc: Doc, fact: RetiredFact | None = None) -> bool:
        """Return whether `doc` was valid at `valid_at`, or is current if no time was given."""

        def is_valid_in(view: View) -> bool:
            if self.valid_at is None:
                return validity.is_current(view, doc, self.now)
            return validity.holds_at(view, doc, self.valid_at)

        return is_valid_in(fact.view) if fact else scope.store.look_up(is_valid_in)

    def passes(self, scope: Scope, doc: Doc, fact: RetiredFact | None) -> bool:
        """Return whether `doc` meets both the time and the type condition."""
        return self.is_valid(scope, doc, fact) and (
            self.type is None or self.type.casefold() == (doc.type or "").casefold()
        )


class Candidate(NamedTuple):
    ranked: Ranked
    scope: Scope
    doc: Doc
    fact: RetiredFact | None = None
    """Set if the record was superseded or had expired, and is now only in history."""
    is_substitute: bool = False
    """True if the record that matched is in a wider scope, and this record hides it."""


def candidates(
    scopes: Sequence[Scope],
    indexes: Sequence[Index],
    ranked: Iterable[Ranked],
    filters: Filter,
    facts: Sequence[Mapping[str, RetiredFact]] = (),
) -> Iterator[Candidate]:
    """Yield the ranked records that pass the filters, best first.

    `scopes` runs from narrowest to widest. Ties go to the higher usage, then to the narrower scope. A current
    record with the same `subject` in a narrower scope hides a match, and is yielded in its place.
    """
    seen = set()
    for _, tied in itertools.groupby(ranked, lambda each: each.score):
        found = []
        for each in tied:
            scope, id = scopes[each.store_number], indexes[each.store_number].id_of(each.n)
            fact = facts[each.store_number].get(id) if facts else None
            doc = fact.doc if fact else scope.store.doc(id)
            if doc and filters.passes(scope, doc, fact):
                found.append(Candidate(each, scope, doc, fact))
        found.sort(
            key=lambda c: (-c.scope.store.usage.score(c.doc, filters.now), c.ranked.store_number, c.doc.id)
        )
        for candidate in found:
            narrower = scoping.records_hiding(scopes, candidate.scope, candidate.doc, filters.now)
            if winner := next((pair for pair in narrower if filters.is_valid(*pair)), None):
                candidate = Candidate(candidate.ranked, *winner, is_substitute=True)
            key = (candidate.scope, candidate.doc.id)
            if key not in seen and filters.passes(candidate.scope, candidate.doc, candidate.fact):
                seen.add(key)
                yield candidate


def has_phrases(candidate: Candidate, phrases: Sequence[Phrase]) -> bool:
    """Return whether the record's text or its entry has each of the phrases."""
    if not phrases:
        return True
    _, scope, doc, fact, _ = candidate
    text = decode(doc.data or scope.store.read(doc, scope.store.seq)).text
    return all(any(map(phrase.is_in, (text, *title_and_hook(scope.store, doc, fact)))) for phrase in phrases)


def hit(scopes: Sequence[Scope], candidate: Candidate, filters: Filter, snippet: str = "") -> results.Hit:
    """Return the hit for a candidate, as it appears in the reply."""
    ranked, scope, doc, fact, is_substitute = candidate
    title, hook = title_and_hook(scope.store, doc, fact)
    why = short(_why(ranked), _WHY_CHARS)
    hidden = [] if fact else scoping.records_hidden_by(scopes, scope, doc, filters.now)
    if names := [f"{other.id} in {where.name}" for where, other in hidden if filters.is_valid(where, other)]:
        hides = f"hides {short(', '.join(names), _WHY_CHARS)}"
        why = f"{hides}, which matched: {why}" if is_substitute else f"{why}; {hides}"
    found: results.Hit = {
        "id": doc.id,
        "store": scope.name,
        "title": title,
        "hook": hook,
        "type": doc.type and short(doc.type, 40),
        "score": ranked.score,
        "age_days": (doc if fact else _as_old_as_its_line(candidate, snippet)).age_days(filters.now),
        "why": why,
        "snippet": snippet or hook,
    }
    if fact:
        found["seq"] = fact.view.seq
    elif scope.store.is_held(doc):
        found["held"] = scope.store.holds[doc.id].source
    return found


def _as_old_as_its_line(candidate: Candidate, snippet: str) -> Doc:
    """Return the record with the age of the line that matched, since the rest of it may be much newer."""
    doc, history = candidate.doc, candidate.scope.store.history()
    if not snippet or len(history.writes_of(doc.id, limit=2)) < 2:
        return doc
    known, shown = history.origins(), set(snippet.casefold().split())

    def match(line: str) -> tuple[int, int]:
        folded = line.casefold()
        return sum(word in folded for word in candidate.ranked.fields), len(
            shown.intersection(folded.split())
        )

    line = max(known.lines_now(doc.id).values(), key=match, default="")
    return structs.replace(doc, touched=known.touched(doc, line)) if any(match(line)) else doc


def _why(ranked: Ranked) -> str:
    """Return a short explanation of why the record matched."""
    shown = list(ranked.fields.items())[:_WORDS_SHOWN]
    reasons = [
        f"{', '.join(found)} in {field}"
        for field in ("title", "keywords", "hook", "body")
        if (found := [word for word, where in shown if where == field])
    ]
    if not reasons or (ranked.cosine or 0) >= _SIMILAR_COSINE:
        reasons.append("by meaning")
    return "; ".join(reasons)


def title_and_hook(store: Store, doc: Doc, fact: RetiredFact | None = None) -> tuple[str, str]:
    """Return the record's title and hook, shortened for a reply."""
    if fact:
        summary = reads.summarize(fact.view, doc)
    else:
        summary = store.look_up(lambda catalog: reads.summarize(catalog, doc))
    return short(summary["title"], TITLE_CHARS), short(summary["hook"], HOOK_CHARS)


def neighbour(store: Store, doc: Doc) -> results.Neighbour:
    title, hook = title_and_hook(store, doc)
    return {"id": doc.id, "title": title, "hook": hook}
