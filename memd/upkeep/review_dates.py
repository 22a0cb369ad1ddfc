"""When a record is due for review."""

import hashlib

from memd import times
from memd.config.settings import DAY, ReviewSettings
from memd.store.model.document import Doc

_LONGEST_TTL = 365 * DAY
_NEVER = 1000 * _LONGEST_TTL
"""A config may give any TTL, and a date has to stay one that can be written."""


def renewals(doc: Doc) -> int:
    stated = doc.header.get("renewals") or ""
    return int(stated) if stated.isascii() and stated.isdigit() and len(stated) < 6 else 0


def ttl(doc: Doc, settings: ReviewSettings) -> float:
    """Each renewal doubles it, up to a year, or the queue of a large store would never drain."""
    base = min(settings.ttl.get((doc.type or "").casefold(), settings.ttl["default"]), _NEVER)
    return max(base, min(base * (1 << min(renewals(doc), 30)), _LONGEST_TTL))


def due(doc: Doc, settings: ReviewSettings) -> float:
    """The TTL after the last touch, give or take a third. A hash decides, so a restart moves nothing."""
    seed = hashlib.sha256(f"{doc.id}\n{times.iso(doc.touched)[:10]}".encode()).digest()
    share = int.from_bytes(seed[:8]) / 2**64
    return doc.touched + ttl(doc, settings) * (2 + 2 * share) / 3
