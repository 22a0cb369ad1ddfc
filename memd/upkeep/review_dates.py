"""When a record is due for review."""

import hashlib

from memd import times
from memd.config.settings import DAY, ReviewSettings
from memd.store.model.document import Doc
from memd.store.model.logs import is_log

NEVER = 253_402_214_400.0
"""The due date of a dated log: 9999-12-31, so that `due` is a date for every record."""
_LONGEST_TTL = 365 * DAY
_MAX_CONFIGURED_TTL = 1000 * _LONGEST_TTL
"""Caps a configured TTL, so that the due date can still be formatted."""


def renewals(doc: Doc) -> int:
    stated = doc.header.get("renewals") or ""
    return int(stated) if stated.isascii() and stated.isdigit() and len(stated) < 6 else 0


def ttl(doc: Doc, settings: ReviewSettings) -> float:
    """Return the seconds between a record's reviews.

    Each renewal doubles the interval, up to a year. Otherwise a large store's queue would never drain.
    """
    base = min(settings.ttl.get(doc.implied_type, settings.ttl["default"]), _MAX_CONFIGURED_TTL)
    return max(base, min(base * (1 << min(renewals(doc), 30)), _LONGEST_TTL))


def due(doc: Doc, settings: ReviewSettings) -> float:
    """Return when a record is due: its TTL after it was last touched, plus or minus a third.

    The jitter comes from a hash, so a restart does not change the date.
    """
    if is_log(doc):
        return NEVER
    seed = hashlib.sha256(f"{doc.id}\n{times.iso(doc.touched)[:10]}".encode()).digest()
    jitter = int.from_bytes(seed[:8]) / 2**64
    return doc.touched + ttl(doc, settings) * (2 + 2 * jitter) / 3


def is_due(doc: Doc, settings: ReviewSettings, now: float) -> bool:
    # Each session's start asks this of every record, so a recent one is spared the hash.
    return now - doc.touched >= min(settings.ttl.values()) * 2 / 3 and due(doc, settings) <= now
