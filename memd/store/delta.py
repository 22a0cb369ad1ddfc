"""How a version is stored: whole, or as what lies between the head and tail it shares with the last one.

That makes an append, or one edit anywhere, cost about its own size.
"""

from collections.abc import Iterable
from typing import NamedTuple

_SLACK = 24
"""The head and the tail may each fall short by this much, which spares half the search for them."""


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
    low, high = 0, min(len(one), len(other))
    while high - low > _SLACK:
        middle = (low + high) // 2
        if one.startswith(other[low:middle], low):
            low = middle
        else:
            high = middle
    return low


def _shared_tail(one: bytes, other: bytes, most: int) -> int:
    """The first tries are near `most`, where a small edit has its answer. Then it halves."""
    low, high, step = 0, most, _SLACK
    while high - low > _SLACK:
        middle = max((low + high) // 2, high - step)
        if one.endswith(other[-middle : len(other) - low], 0, len(one) - low):
            low = middle
        else:
            high, step = middle, 2 * step
    return low
