"""How a version is stored: whole, or as what lies between the head and tail it shares with the last one.

That makes an append, or one edit anywhere, cost about its own size.
"""

from collections.abc import Iterable
from typing import NamedTuple

_SMALL_EDIT = 16


class Delta(NamedTuple):
    depth: int
    """How many versions back the last whole one is; 0 if this one is whole."""
    head: int
    tail: int
    middle: bytes


def whole(data: bytes) -> Delta:
    return Delta(0, 0, 0, data)


def encode(data: bytes, base: bytes, base_depth: int) -> Delta:
    # A whole copy now and then keeps chains short. Spaced by size, it adds at most 512 bytes a version.
    if base_depth >= max(64, len(data) // 512):
        return whole(data)
    head = len(base) if data.startswith(base) else _shared_head(data, base)
    tail = _shared_tail(data, base, min(len(data), len(base)) - head)
    if 2 * (head + tail) < len(data):
        return whole(data)
    return Delta(base_depth + 1, head, tail, data[head : len(data) - tail])


def apply(data: bytearray, delta: Delta) -> None:
    data[delta.head : len(data) - delta.tail] = delta.middle


def decode(chain: Iterable[Delta]) -> bytes:
    """The last version of a chain that starts with a whole one."""
    data = bytearray()
    for delta in chain:
        apply(data, delta)
    return bytes(data)


def _shared_head(one: bytes, other: bytes) -> int:
    """By halving, so that the comparing is done in C."""
    shared, too_long = 0, min(len(one), len(other)) + 1
    while too_long - shared > 1:
        length = (shared + too_long) // 2
        if one.startswith(other[shared:length], shared):
            shared = length
        else:
            too_long = length
    return shared


def _shared_tail(one: bytes, other: bytes, most: int) -> int:
    """The first tries are near `most`, where a small edit has its answer. Then it halves."""
    shared, too_long, step = 0, most + 1, _SMALL_EDIT
    while too_long - shared > 1:
        length = max((shared + too_long) // 2, too_long - step)
        if one.endswith(other[-length : len(other) - shared], 0, len(one) - shared):
            shared = length
        else:
            too_long, step = length, 2 * step
    return shared
