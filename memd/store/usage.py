"""How much a record is in use. It lives in the state directory, and never causes a commit."""

import threading
from collections.abc import Iterable

from memd.config.settings import DAY
from memd.store.journal.database import Journal
from memd.store.model.document import Doc

_HALF_LIFE = 14 * DAY
_RULE_HALF_LIFE = 90 * DAY


def _left(doc: Doc, since: float, now: float) -> float:
    # A rule is obeyed without being opened, so a long silence says less about it.
    return float(0.5 ** (max(0.0, now - since) / (_RULE_HALF_LIFE if doc.is_rule else _HALF_LIFE)))


class Warmth:
    """A touch and each use add 1, which then halves as time goes by. Any thread may use it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._uses: dict[str, tuple[float, float]] = {}
        """By id: the sum of its uses at the time of the last one, and that time."""
        self._unsaved: set[str] = set()

    def of(self, doc: Doc, now: float) -> float:
        score, used = self._uses.get(doc.id, (0.0, now))
        return _left(doc, doc.touched, now) + score * _left(doc, used, now)

    def use(self, docs: Iterable[Doc], now: float) -> None:
        with self._lock:
            for doc in docs:
                score, used = self._uses.get(doc.id, (0.0, now))
                self._uses[doc.id] = (1 + score * _left(doc, used, now), now)
                self._unsaved.add(doc.id)

    def load(self, journal: Journal) -> None:
        saved = journal.notes("warmth", tuple[float, float])
        with self._lock:
            self._uses = saved | self._uses

    def save(self, journal: Journal) -> None:
        with self._lock:
            changed, self._unsaved = {id: self._uses[id] for id in self._unsaved}, set()
        if changed:
            journal.note("warmth", changed)
