"""Bringing a retraction to the sessions that meet its claim, and finding the claim outside its store."""

import contextlib
from collections.abc import Sequence

from memd import phrases, protocol, results
from memd.markdown.sanitize import sanitize
from memd.markdown.text import decode
from memd.session import instructions, trace
from memd.session.scopes import Scope
from memd.store import Erased, Store
from memd.store.model import layout, retractions
from memd.store.model.retractions import Claim, Retraction

_NAMED = 5


def in_store(store: Store) -> list[Retraction]:
    """Return the store's retractions, without those that wait for the owner."""
    found = store.look_up(lambda catalog: retractions.of(catalog, store.info.clock.now()))
    return [each for each in found if not store.is_held(each.doc)]


def in_scopes(scopes: Sequence[Scope]) -> list[tuple[Scope, Retraction]]:
    return [(scope, retraction) for scope in scopes for retraction in in_store(scope.store)]


def for_text(stores: Sequence[Store], text: str, id: str | None = None) -> list[str]:
    """Return the correction of each retracted claim in a text, which is that of the note `id`."""
    found = (each for store in stores for each in in_store(store))
    return [sanitize(str(each)) for each in found if each.doc.id != id and each.is_in(text)]


def untold(
    scopes: Sequence[Scope], project: protocol.Project | None, session: str, seen: Sequence[str]
) -> list[str]:
    """Return the corrections of claims that a session was given. They then count as told.

    `seen` are the texts that it has been shown, apart from those that its trace names.
    """
    told, lines = trace.given(scopes[0].store, session), []
    for scope, retraction in in_scopes(scopes):
        key = scope.name, f"{retraction.doc.id} {retraction.doc.hash}"
        if key in told or not (writes := scope.store.history().writes_of(retraction.doc.id, limit=1)):
            continue
        texts = (*seen, *_traced(scopes, session), *(text for _, text in instructions.files_of(project)))
        if writes[0].actor != session and any(map(retraction.is_in, texts)):
            lines.append(sanitize(f"memd: you were given a claim that is false. {retraction}"))
            trace.note_given(scopes[0].store, session, len(lines[-1]), [key])
    return lines


def _traced(scopes: Sequence[Scope], session: str) -> list[str]:
    """Return the notes and entries that the session has opened, found or been given, as they were then."""
    texts, steps = [], [step for scope in scopes for step in trace.shown(scope.store, session)]
    for scope in scopes:
        history = scope.store.history()
        for time, ids in steps:
            past = history.at(max(1, history.last_before(time)))
            with contextlib.suppress(Erased):
                for doc in filter(None, (past.doc(id) for id in ids if not layout.is_reserved(id))):
                    if not doc.is_retraction:
                        texts += [decode(doc.data or b"").text, *(past.title_and_hook(doc) or ())]
    return texts


def elsewhere(
    scopes: Sequence[Scope], store: Store, project: protocol.Project | None, claim: Claim
) -> list[str]:
    """Return FILE:LINE for each line outside `store` that makes the claim."""
    files = list(instructions.files_of(project))
    for other in (scope.store for scope in scopes if scope.store is not store and not scope.store.offline):
        snapshot = other.snapshot()
        docs = (doc for doc in snapshot.catalog.docs() if not doc.is_retraction)
        files += [(other.folder.absolute(doc.path), decode(snapshot.read(doc)).text) for doc in docs]
    return [f"{file}:{number + 1}" for file, text in files for number, _ in claim.lines_in(text)]


def notices(scopes: Sequence[Scope], project: protocol.Project | None) -> list[results.Notice]:
    """Return a notice for each retracted claim that still stands outside the store of its retraction."""
    return [
        {
            "kind": "retracted",
            "message": sanitize(
                f'"{each.phrase.text}" was retracted, and is still in {phrases.first_few(places, _NAMED)}'
            ),
            "fix": phrases.editor_command(places[0].rpartition(":")[0]),
        }
        for scope, each in in_scopes(scopes)
        if (places := elsewhere(scopes, scope.store, project, each))
    ]
