"""A retraction: a note that quotes a false claim in its header key `retracts`, and says what is true."""

from collections.abc import Iterator
from dataclasses import dataclass

from memd.markdown.line import parse_line
from memd.markdown.phrase import Phrase, line_at
from memd.store.model import validity
from memd.store.model.catalog import View
from memd.store.model.document import Doc


@dataclass(frozen=True)
class Claim:
    """A false phrase. It is no claim inside its own correction, or inside what replaces it."""

    phrase: Phrase
    correction: str
    replacement: str

    def lines_in(self, text: str) -> Iterator[tuple[int, str]]:
        """Yield each line that still makes the claim, with its number from 0."""
        if self.phrase.is_in(text):
            spans = self.phrase.claims(text, Phrase(self.correction), Phrase(self.replacement))
            yield from dict(line_at(text, span) for span in spans).items()

    def is_in(self, text: str) -> bool:
        return any(True for _ in self.lines_in(text))


@dataclass(frozen=True)
class Retraction(Claim):
    doc: Doc

    def __str__(self) -> str:
        return f'"{self.phrase.text}" was retracted, in the note {self.doc.id}: {self.correction}'

    def lines_in(self, text: str) -> Iterator[tuple[int, str]]:
        """Its own entry, which may have only the start of the correction, makes no claim."""
        lines = super().lines_in(text)
        return (pair for pair in lines if set(self.doc.stems).isdisjoint(parse_line(pair[1]).stems))


def of(view: View, now: float) -> list[Retraction]:
    """Return the store's current retractions."""
    return [
        Retraction(Phrase(claim), _correction(view, doc), doc.header.get("replaced_with") or "", doc)
        for doc in sorted(view.labelled("kind", "retraction"), key=lambda doc: doc.id)
        if (claim := doc.header.get("retracts")) and validity.is_current(view, doc, now)
    ]


def _correction(view: View, doc: Doc) -> str:
    return doc.header.get("description") or (view.title_and_hook(doc) or doc.default_title_and_hook)[1]
