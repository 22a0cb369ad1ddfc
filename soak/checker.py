"""Holds the final files against the ledger. No excuse comes from memd's own account of what happened."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field

from msgspec import structs

from soak.ledger import INDEX, Act, held_by, tokens_in

Span = tuple[float, float]

_EARLIER_WORDING = re.compile(r"^````earlier wording.*?^````$", re.M | re.S)
_SETTLE_SECONDS = 2.5
"""memd sees an outside write after 2 s at most. One that is overwritten sooner may not reach history."""
_QUEUED_SECONDS = 6.5
"""A request whose client gave up can wait this long for its file, and then land."""


@dataclass
class Verdict:
    counts: Counter[tuple[str, str]] = field(default_factory=Counter)
    """Tokens, by their act's outcome and by what became of them."""
    faults: list[str] = field(default_factory=list)


def check(
    acts: Iterable[Act], downtimes: Collection[Span], files: Mapping[str, str], history: Collection[str]
) -> Verdict:
    """`downtimes` run from each kill or freeze until a daemon answers. `history` has tokens."""
    acts = [_as_it_turned_out(act, downtimes) for act in acts]
    evidence, verdict = _Evidence(acts, downtimes, history), Verdict()
    places = defaultdict(list)
    for path, text in files.items():
        for token in held_by(_EARLIER_WORDING.sub("", text)):
            places[token].append(INDEX if path.startswith("MEMORY-overflow-") else path)
    # What an entry said before it was reworded may stay on an overflow page. It is no second entry.
    dropped = {token for act in acts if act.outcome != "refused" for token in act.drops}
    for text in files.values():
        for token in set(tokens_in("".join(_EARLIER_WORDING.findall(text)))) - dropped:
            places[token] = places[token] or [INDEX]
    for act in acts:
        for token, path in act.puts.items():
            sound, fate = evidence.fate(act, token, path, places.pop(token, []))
            verdict.counts[act.outcome, fate if sound else "FAULT"] += 1
            if not sound:
                verdict.faults.append(f"{token} ({act.kind}, {act.outcome}, {path}) {fate}")
    verdict.faults += [f"{token} is in {paths[0]}, and nobody wrote it" for token, paths in places.items()]
    return verdict


def _overlap(one: Span, other: Span) -> bool:
    return one[0] <= other[1] and other[0] <= one[1]


def _span(act: Act) -> Span:
    """When it may have changed a file."""
    return act.write or (act.start, act.end + _QUEUED_SECONDS * (act.outcome == "unknown"))


def _as_it_turned_out(act: Act, downtimes: Collection[Span]) -> Act:
    """A hook lets the tool go on when the daemon is down, and a tool lease does not outlive the daemon."""
    return structs.replace(act, outcome="unleased") if act.write and met_downtime(act, downtimes) else act


def met_downtime(act: Act, downtimes: Collection[Span]) -> bool:
    return any(_overlap((act.start, act.end), down) for down in downtimes)


class _Evidence:
    def __init__(self, acts: list[Act], downtimes: Collection[Span], history: Collection[str]) -> None:
        self._downtimes, self._history = downtimes, history
        self._drops: dict[str, list[Act]] = defaultdict(list)
        self._commits: dict[str, list[Act]] = defaultdict(list)
        self._writes: dict[str, list[Act]] = defaultdict(list)
        for act in acts:
            if act.outcome != "refused":
                for token in act.drops:
                    self._drops[token].append(act)
                for path in act.paths:
                    (self._writes if act.write else self._commits)[path].append(act)

    def fate(self, act: Act, token: str, path: str, places: list[str]) -> tuple[bool, str]:
        """Whether the promise was kept, and how or how not."""
        if strays := set(places) - {path}:
            return False, f"is in {min(strays)}"
        if self._doubled(act, token, path):
            return False, "was removed more often than it was written"
        if act.outcome == "refused":
            if not places and token not in self._history:
                return True, "absent"
            sound, fate = False, "was refused, and is in " + (places[0] if places else "history")
        elif places:
            sound, fate = self._present(token, path, len(places))
        else:
            return self._absent(act, token, path)
        copies = 0 if sound else sum(_glimpsed(write, act, token) for write in self._writes[path])
        if copies and len(places) <= copies + (act.outcome != "refused" and not self._drops[token]):
            return True, "excused: an unleased write copied it from a commit that was taken back"
        return sound, fate

    def _doubled(self, act: Act, token: str, path: str) -> bool:
        """Most tokens are gone by the end, and a second copy would have gone with them."""
        removals = sum(drop.outcome == "acknowledged" for drop in self._drops[token])
        if removals < 2:
            return False
        writes = self._writes[path]
        return removals > 1 + sum(self._revives(w, token, path) or _glimpsed(w, act, token) for w in writes)

    def _present(self, token: str, path: str, times: int) -> tuple[bool, str]:
        drops = [drop for drop in self._drops[token] if drop.outcome == "acknowledged"]
        if times == 1 and not drops:
            return True, "there once"
        revivals = [write for write in self._writes[path] if self._revives(write, token, path)]
        if path != INDEX:
            last = max((_span(drop)[0] for drop in drops), default=0)
            revivals = [write for write in revivals if write.end >= last and times == 1]
        # An old index, saved over the new, doubles an entry that has gone to an overflow page meanwhile.
        if times <= len(revivals) + (not drops):
            return True, "excused: an unleased write put an old copy back"
        return False, f"is there {times} times" if times > 1 else "was removed, and is still there"

    def _revives(self, write: Act, token: str, path: str) -> bool:
        if write.outcome != "unleased" or token not in write.wrote or token in write.puts:
            return False
        movers = (act for act in self._commits[path] if path == INDEX and act.moved_entries)
        rivals = (*self._drops[token], *movers)
        return token not in write.found or any(_overlap(_span(act), _span(write)) for act in rivals)

    def _absent(self, act: Act, token: str, path: str) -> tuple[bool, str]:
        if act.outcome == "unknown":
            return True, "absent, or removed later"
        kept, drops = token in self._history, self._drops[token]
        if kept and drops:
            return True, "removed by a later change, in history"
        erasers = [write for write in self._writes[path] if _erases(write, act, token)]
        if kept and erasers:
            return True, "excused: overwritten by an unleased write, in history"
        if any(self._too_soon(act, write) for write in (*erasers, *drops) if write.write):
            return True, "excused: overwritten before memd could see it"
        raced = act.outcome == "unleased" and any(_overlap(_span(c), _span(act)) for c in self._commits[path])
        if kept and raced:
            return True, "excused: lost a race with a commit, in history"
        return False, "was removed, and is not in history" if drops or erasers or raced else "is lost"

    def _too_soon(self, act: Act, eraser: Act) -> bool:
        if not act.write:
            return False
        if act.outcome == "acknowledged":  # The hook after the tool records it.
            return _span(eraser)[0] <= act.end
        seen = act.end + _SETTLE_SECONDS
        for down in sorted(self._downtimes):
            if _overlap((act.start, seen), down):
                seen = max(seen, down[1] + _SETTLE_SECONDS)
        return _span(eraser)[0] <= seen


def _glimpsed(write: Act, act: Act, token: str) -> bool:
    """It read the token while the request was under way, and the token had left the file when it saved."""
    in_flight = not act.write and _span(act)[0] <= _span(write)[0] and write.start <= _span(act)[1]
    return write.outcome == "unleased" and in_flight and token in write.wrote and token not in write.found


def _erases(write: Act, act: Act, token: str) -> bool:
    """A write under a lease excuses no loss of an acknowledged change: that is what the lease is for."""
    if token in write.wrote or (write.outcome != "unleased" and act.outcome != "unleased"):
        return False
    return token in write.found or _overlap(_span(write), _span(act))
