"""The stores that one session sees."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from memd.projects import scopes as scoping
from memd.store import Store
from memd.store.model.document import Doc


class Scope(NamedTuple):
    """One store that a session sees. A session's scopes are listed narrowest first."""

    kind: scoping.Kind
    store: Store
    is_unrelated: bool = False
    """It is one of all the machine's stores, and so neither hides another's records nor is hidden."""

    @property
    def name(self) -> str:
        return self.store.info.name

    @property
    def label(self) -> str:
        return scoping.label(self.kind, self.name)


def _on_subject(scopes: Iterable[Scope], doc: Doc, now: float) -> list[tuple[Scope, Doc]]:
    """Return the current records in these scopes that have the same subject as `doc`."""
    found = []
    for scope in scopes if doc.subject else ():
        others = (
            []
            if scope.is_unrelated
            else scope.store.look_up(lambda catalog: catalog.labelled("subject", doc.subject or ""))
        )
        found += [
            (scope, other)
            for other in others
            if other.role == "record" and scope.store.is_current(other, now)
        ]
    return found


def _hides(narrow: tuple[Scope, Doc], wide: tuple[Scope, Doc]) -> bool:
    """Return whether a record may hide one on its subject. A team's text never hides the owner's."""
    narrow_hold, wide_hold = (scope.store.holds.get(doc.id) for scope, doc in (narrow, wide))
    if narrow_hold and narrow_hold.from_team and not (wide_hold and wide_hold.from_team):
        return False
    return not narrow[0].store.is_held(narrow[1])


def records_hiding(scopes: Sequence[Scope], scope: Scope, doc: Doc, now: float) -> list[tuple[Scope, Doc]]:
    """Return the records that hide `doc`: those on the same subject in narrower scopes."""
    narrower = _on_subject(scopes[: scopes.index(scope)], doc, now)
    return [other for other in narrower if _hides(other, (scope, doc))]


def records_hidden_by(scopes: Sequence[Scope], scope: Scope, doc: Doc, now: float) -> list[tuple[Scope, Doc]]:
    """Return the records that `doc` hides: those on the same subject in wider scopes."""
    wider = _on_subject(scopes[scopes.index(scope) + 1 :], doc, now)
    return [other for other in wider if _hides((scope, doc), other)]
