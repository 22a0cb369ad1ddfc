"""`why`: every line that has a phrase, with its place, whether it loads, and its origin."""

from collections.abc import Iterator, Sequence
from functools import partial

from memd import protocol, results
from memd.errors import Invalid
from memd.markdown import titles
from memd.markdown.header import read_header
from memd.markdown.phrase import Phrase, line_at
from memd.markdown.sanitize import sanitize
from memd.markdown.text import decode, lines_of
from memd.session import brief, corrections, instructions
from memd.session.scopes import Scope
from memd.store import provenance
from memd.store.index import Index
from memd.store.model.document import Doc

_MAX_LINES = 200
_LINE_CHARS = 400
_LEAD_CHARS = 100


def why(scopes: Sequence[Scope], project: protocol.Project | None, text: str, limit: int) -> results.Why:
    """`limit` is the most characters of a session's brief."""
    if not (phrase := Phrase(text)).text:
        raise Invalid("the phrase is empty", "Give a few words of the claim.")
    online = [scope for scope in scopes if not scope.store.offline]
    for scope in online:
        scope.store.refresh()
    given = brief.brief(online, None, limit)
    found = [
        *_in_instructions(project, phrase),
        *(line for scope in online for line in _in_store(scope, phrase, given)),
    ]
    retractions = [each for _, each in corrections.in_scopes(online)]
    correcting = {each.doc.id for each in retractions}
    found.sort(key=lambda pair: (pair[0]["id"] in correcting, not pair[0]["loads"]))
    return {
        "lines": [line | {"origin": origin()} for line, origin in found[:_MAX_LINES]],
        "total": len(found),
        "retractions": [
            sanitize(str(each))
            for each in retractions
            if phrase.is_in(each.phrase.text) or each.phrase.is_in(text)
        ],
    }


_Found = tuple[results.Line, "partial[results.Origin | None]"]
"""A line, and the function that looks up its origin, which is slow."""


def _lines(phrase: Phrase, text: str) -> dict[int, str]:
    """Return the lines that have the phrase, by number, as they may be shown."""
    if not phrase.is_in(text):
        return {}
    found = dict(line_at(text, span) for span in phrase.spans(text))
    # A credential of several lines is only recognised as a whole.
    is_clean, shown = sanitize(text) == text, set(lines_of(sanitize(text)))
    for number, line in found.items():
        is_hidden = not is_clean and sanitize(lines_of(line)[0]) not in shown
        found[number] = "[redacted]" if is_hidden else _excerpt(phrase, " ".join(sanitize(line).split()))
    return found


def _excerpt(phrase: Phrase, line: str) -> str:
    start = next(phrase.spans(line), (0, 0))[0] - _LEAD_CHARS if len(line) > _LINE_CHARS else 0
    return titles.shorten(f"…{line[start:]}" if start > 0 else line, _LINE_CHARS)


def _in_instructions(project: protocol.Project | None, phrase: Phrase) -> Iterator[_Found]:
    for file, text in instructions.files_of(project):
        # A rule that names paths loads only when the agent works on one.
        loads = read_header(text).values.keys().isdisjoint(("paths", "applyto"))
        for number, line in _lines(phrase, text).items():
            found = results.Line(
                store=None, id=None, file=file, line=number + 1, text=line, loads=loads, origin=None
            )
            yield found, partial(instructions.origin_of, file, number)


def _in_store(scope: Scope, phrase: Phrase, given: results.Brief) -> Iterator[_Found]:
    snapshot = scope.store.snapshot()
    index, origins = Index(snapshot.catalog, scope.store.index_settings), snapshot.history().origins()
    loaded = set(index.loaded_lines()) if scope.kind in ("project", "agent") else set()

    def origin_of(doc: Doc, line: str) -> results.Origin | None:
        origin = origins.of_line(doc.id, line)
        return provenance.described(origins, origin) if origin else None

    for doc in sorted(snapshot.catalog.docs(), key=lambda doc: (not doc.page, doc.path)):
        text = doc.page.text if doc.page else decode(snapshot.read(doc)).text
        for number, shown in _lines(phrase, text).items():
            line = text.split("\n")[number].rstrip("\r")
            if doc.is_retraction and line.lstrip().startswith("retracts:"):
                continue
            is_loaded = doc.role == "index" and number < index.cut and line in loaded
            said = Phrase(titles.plain(line.rpartition(" — ")[2]).lstrip("-*+ "))
            is_given = (bool(doc.page) or doc.id in given["ids"]) and said.is_in(given["text"])
            file = scope.store.folder.absolute(doc.path)
            found = results.Line(
                store=scope.name,
                id=doc.id,
                file=file,
                line=number + 1,
                text=shown,
                loads=is_loaded or is_given,
                origin=None,
            )
            yield found, partial(origin_of, doc, line)
