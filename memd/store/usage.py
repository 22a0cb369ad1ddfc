"""How much each record is used. The scores are kept in the journal's metadata, and never cause a commit."""

import threading
from collections.abc import Iterable

from memd.config.settings import DAY
from memd.store.journal import metadata
from memd.store.journal.database import Journal
from memd.store.model.document import Doc

_HALF_LIFE = 14 * DAY
_RULE_HALF_LIFE = 90 * DAY


def _decay(doc: Doc, since: float, now: float) -> float:
    """Return the fraction that is left at `now` of a use at `since`."""
    # A rule is obeyed without being opened, so a long time without a use says less about it.
    return float(0.5 ** (max(0.0, now - since) / (_RULE_HALF_LIFE if doc.is_rule else _HALF_LIFE)))


class Usage:
    """A record's last touch and each use add 1 to its score, which decays exponentially. Thread-safe."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._uses: dict[str, tuple[float, float]] = {}
        """By id: the sum of the record's uses at the time of the last one, and that time."""
        self._unsaved: set[str] = set()

    @property
    def has_unsaved(self) -> bool:
        return bool(self._unsaved)

    def score(self, doc: Doc, now: float) -> float:
        return _decay(doc, doc.touched, now) + self.uses(doc, now)

    def uses(self, doc: Doc, now: float) -> float:
        """Return the part of the score that comes from uses."""
        total, used = self._uses.get(doc.id, (0.0, now))
        return total * _decay(doc, used, now)

    def use(self, docs: Iterable[Doc], now: float) -> None:
        with self._lock:
            for doc in docs:
                self._uses[doc.id] = (1 + self.uses(doc, now), now)
                self._unsaved.add(doc.id)

    def load(self, journal: Journal) -> None:
        saved = journal.metadata(metadata.USAGE)
        with self._lock:
            self._uses = saved | self._uses

    def save(self, journal: Journal) -> None:
        """Write the changed scores to the journal. Only the writer thread may call this."""
        with self._lock:
            changed, self._unsaved = {id: self._uses[id] for id in self._unsaved}, set()
        if changed:
            journal.save_metadata(metadata.USAGE, changed)
