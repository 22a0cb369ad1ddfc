"""Delta encoding of the file versions in the journal.

A version is stored whole, or as the bytes between the head and the tail that it shares with the previous
version. So an append, or a single edit anywhere, takes about as much space as the text that changed.
"""

from collections.abc import Iterable
from typing import NamedTuple

_SMALL_EDIT_BYTES = 16


class Delta(NamedTuple):
    """A version: the previous version's first `head` bytes, then `middle`, then its last `tail` bytes."""

    depth: int
    """How many versions back the last whole version is; 0 if this version is whole."""
    head: int
    tail: int
    middle: bytes


def whole(data: bytes) -> Delta:
    """Return a delta that holds all of `data`, and so can start a chain."""
    return Delta(0, 0, 0, data)


def encode(data: bytes, base: bytes, base_depth: int) -> Delta:
    """Return `data` as a delta against `base`, or whole if the chain is long or under half is shared."""
    # A periodic whole copy keeps chains short. The period grows with the file's size, so these copies
    # add at most 512 bytes per version.
    if base_depth >= max(64, len(data) // 512):
        return whole(data)
    head = len(base) if data.startswith(base) else _shared_head(data, base)
    tail = _shared_tail(data, base, min(len(data), len(base)) - head)
    if 2 * (head + tail) < len(data):
        return whole(data)
    return Delta(base_depth + 1, head, tail, data[head : len(data) - tail])


def apply(data: bytearray, delta: Delta) -> None:
    """Turn `data`, the previous version, into the version that `delta` describes, in place."""
    data[delta.head : len(data) - delta.tail] = delta.middle


def decode(chain: Iterable[Delta]) -> bytes:
    """Return the bytes of the last version in a chain that starts with a whole version."""
    data = bytearray()
    for delta in chain:
        apply(data, delta)
    return bytes(data)


def _shared_head(one: bytes, other: bytes) -> int:
    """Return the length of the common prefix. A binary search, so that the bytes are compared in C."""
    shared, too_long = 0, min(len(one), len(other)) + 1
    while too_long - shared > 1:
        length = (shared + too_long) // 2
        if one.startswith(other[shared:length], shared):
            shared = length
        else:
            too_long = length
    return shared


def _shared_tail(one: bytes, other: bytes, limit: int) -> int:
    """Return the length of the common suffix, up to `limit`.

    After a small edit the answer is close to `limit`, so the search starts there, and widens into a binary
    search.
    """
    shared, too_long, step = 0, limit + 1, _SMALL_EDIT_BYTES
    while too_long - shared > 1:
        length = max((shared + too_long) // 2, too_long - step)
        if one.endswith(other[-length : len(other) - shared], 0, len(one) - shared):
            shared = length
        else:
            too_long, step = length, 2 * step
    return shared
