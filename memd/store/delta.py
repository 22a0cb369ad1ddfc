"""How a version is stored: whole, or as what lies between the head and tail it shares with the last one.

That makes an append, or one edit anywhere, cost about its own size.
"""

from collections.abc import Iterable
from typing import NamedTuple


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
    tail = _shared_head(data[head:][::-1], base[head:][::-1])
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
    while low < high:
        middle = (low + high + 1) // 2
        if one[low:middle] == other[low:middle]:
            low = middle
        else:
            high = middle - 1
    return low
