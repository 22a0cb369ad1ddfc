"""The audit's checks. Each yields the findings of one kind; to add one, give it a row in CHECKS."""

import re
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Literal, NamedTuple

from memd import phrases, times
from memd.config.settings import DAY
from memd.markdown import credentials
from memd.markdown.budget import units
from memd.markdown.record import SCHEMA
from memd.markdown.text import printable
from memd.store.model import identity, layout, validity
from memd.store.model.document import Doc
from memd.store.plan import budget, overflow
from memd.upkeep import reachability, review_dates
from memd.upkeep.repair import migrate
from memd.upkeep.repair.compact import duplicates
from memd.upkeep.snapshot import UpkeepSnapshot

Severity = Literal["error", "warning", "note"]

_NAMED = 5
_DATES = ("expires", "valid_until", "valid_from", "confirmed", "modified")
_NO_DATE = ("never", "none", "n/a", "true", "false", "yes", "no")
_CONFLICT_MARKERS = re.compile(r"^<{7} .*\n(?:(?!<{7} ).*\n)*?={7}\r?\n", re.M)


class RawFinding(NamedTuple):
    severity: Severity
    path: str
    message: str
    fix: str


class Contents(NamedTuple):
    """What only a file's whole text tells."""

    doc: Doc
    secrets: list[str]
    garbled: str | None
    conflicted: bool


class AuditInput:
    """What several checks need, worked out once."""

    def __init__(self, snapshot: UpkeepSnapshot) -> None:
        self.snapshot = snapshot
        self.draft = snapshot.draft
        self.command = snapshot.command
        self.records = sorted(self.draft.records(), key=lambda doc: doc.path)

    @cached_property
    def reach(self) -> reachability.Reach:
        return reachability.trace(self.draft, self.draft.read, self.draft.read_cache.folder)

    @cached_property
    def contents(self) -> list[Contents]:
        docs = sorted(self.draft.docs(), key=lambda doc: doc.path)
        return [self._contents(doc) for doc in self.snapshot.with_progress("reading", docs)]

    def _contents(self, doc: Doc) -> Contents:
        saved = self.snapshot.text(doc)
        text, first = saved.text, dict[str, int]()
        for found in credentials.find(text):
            first.setdefault(found.name, found.start)
        places = [f"{name} on line {text.count(chr(10), 0, at) + 1}" for name, at in first.items()]
        garbled = saved.problem if saved.binary or printable(text) != text else None
        conflicted = "<<<<<<< " in text and _CONFLICT_MARKERS.search(text) is not None
        return Contents(doc, places, garbled, conflicted)


def _some(names: list[str]) -> str:
    return phrases.first_few(names, _NAMED)


def over_budget(facts: AuditInput) -> Iterator[RawFinding]:
    used = budget.usage(facts.draft, facts.draft.settings.index)
    if budget.is_over(used):
        lost = f", so it does not see {_some(used['unloaded'])}" if used["unloaded"] else ""
        message = (
            f"has {used['lines']:,} lines and {used['chars']:,} characters, and the agent loads only "
            f"{used['max_lines']:,} and {used['max_chars']:,}{lost}"
        )
        yield RawFinding("error", layout.INDEX, message, facts.command("compact", "--apply"))


def long_line(facts: AuditInput) -> Iterator[RawFinding]:
    limit = facts.draft.settings.index.max_line_chars
    lengths = (units(line.text.rstrip("\r\n")) for line in overflow.page_of(facts.draft.index()).lines)
    if long := [length for length in lengths if length > limit]:
        lines = phrases.count(len(long), "line")
        message = f"has {lines} over {limit} characters; the longest has {max(long):,}"
        yield RawFinding("note", layout.INDEX, message, facts.command("compact", "--apply"))


def orphan(facts: AuditInput) -> Iterator[RawFinding]:
    fix = facts.command("sweep", "--apply")
    for doc in facts.reach.orphans:
        message = "has no pointer from the index, so no agent will find it"
        if doc.path.casefold() == layout.INDEX.casefold():
            message = f"is not the index, which is {layout.INDEX} in just those capitals, and {message}"
        yield RawFinding("warning", doc.path, message, fix)
    for doc in facts.draft.pages():
        # The first page lists the others, so it stands for them.
        first_is_lost = overflow.FIRST not in facts.reach.pages and facts.draft.has(overflow.FIRST)
        if doc.path not in facts.reach.pages and (doc.path == overflow.FIRST or not first_is_lost):
            yield RawFinding("warning", doc.path, "is no longer linked, so its entries are out of reach", fix)


def dangling(facts: AuditInput) -> Iterator[RawFinding]:
    trail = facts.snapshot.trail
    for path, pages in facts.reach.dangling.items():
        message, fix = f"is linked from {_some(pages)}, but is not there", facts.command("sweep", "--apply")
        was = trail.last_at(path)
        if was and (moved := facts.draft.doc(was.id)):
            message += f"; it was renamed to {moved.path}"
        elif was and not layout.is_reserved(was.id):
            message += "; history has it"
            fix = facts.command("restore", was.id, "--seq", was.seq)
        yield RawFinding("warning", path, message, fix)


def duplicate(facts: AuditInput) -> Iterator[RawFinding]:
    for path, count in {path: len(group) for (path, _), group in duplicates(facts.draft).items()}.items():
        yield RawFinding("warning", path, f"has {count} entries", facts.command("compact", "--apply"))
    for doc in facts.records:
        claim = identity.claimed_id(doc)
        if claim and claim != doc.id and (owner := facts.draft.doc(claim)):
            message = f"claims the id {claim}, which {owner.path} has, so it goes by {doc.id}"
            yield RawFinding("warning", doc.path, message, facts.command("migrate", "--apply"))


def stale(facts: AuditInput) -> Iterator[RawFinding]:
    now, settings = facts.draft.now, facts.draft.settings.review
    for doc in facts.records:
        if validity.is_current(doc, now) and (when := review_dates.due(doc, settings)) <= now:
            days = int((now - doc.touched) // DAY)
            message = f"was last touched {days} days ago, and fell due on {times.iso(when)[:10]}"
            yield RawFinding(
                "note", doc.path, message, facts.command("renew", doc.id, "--reason", "still true")
            )


def superseded(facts: AuditInput) -> Iterator[RawFinding]:
    for doc in facts.records:
        if not validity.is_current(doc, facts.draft.now):
            successor = doc.header.get("superseded_by")
            message = f"is superseded by {successor[:100]}" if successor else "has expired"
            yield RawFinding("note", doc.path, message, facts.command("sweep", "--apply"))


def schema(facts: AuditInput) -> Iterator[RawFinding]:
    for doc in facts.records:
        by_hand = facts.command("edit", doc.id, "--replace", "OLD", "NEW")
        if doc.schema > SCHEMA:
            message = f"has schema {doc.schema}, and this memd knows only up to {SCHEMA}, so it is not edited"
            yield RawFinding("warning", doc.path, message, "pipx upgrade agent-memd")
        elif doc.header.problem:
            unknown = "has a header of unknown shape: " if doc.header.shape == "unknown" else ""
            yield RawFinding("warning", doc.path, unknown + doc.header.problem, by_hand)
        elif key := _unread_date(doc):
            value = (doc.header.get(key) or "")[:60]
            message = f"has `{key}: {value}`, which is ignored: it is no date, or could be more than one"
            yield RawFinding(
                "warning", doc.path, message, facts.command("edit", doc.id, "--set", f"{key}=YYYY-MM-DD")
            )
        elif lacking := migrate.lacking(doc):
            message = f"has a header that lacks {', '.join(lacking)}"
            yield RawFinding("note", doc.path, message, facts.command("migrate", "--apply"))


def _unread_date(doc: Doc) -> str | None:
    """The first key that should hold a date, and holds something else."""
    stated = (key for key in _DATES if (doc.header.get(key) or "never").casefold() not in _NO_DATE)
    return next((key for key in stated if validity.moment(doc, key) is None), None)


def unreadable(facts: AuditInput) -> Iterator[RawFinding]:
    for path, problem in facts.snapshot.unreadable.items():
        yield RawFinding("error", path, problem, facts.command("dismiss", "unreadable", path))
    for each in facts.contents:
        if each.garbled:
            yield RawFinding("warning", each.doc.path, each.garbled, facts.command("edit", each.doc.id))


def clobbered(facts: AuditInput) -> Iterator[RawFinding]:
    for path, lost in facts.snapshot.clobbered.items():
        message = f"lost a write to a race; history has it at commit {_some(list(map(str, lost['seqs'])))}"
        yield RawFinding(
            "warning", path, message, facts.command("restore", lost["id"], "--seq", lost["seqs"][-1])
        )


def secret(facts: AuditInput) -> Iterator[RawFinding]:
    for each in facts.contents:
        if each.secrets:
            id = each.doc.id
            fix = f"{facts.command('edit', id)} && {facts.command('purge', id, '--yes')}"
            yield RawFinding("error", each.doc.path, f"holds what looks like {_some(each.secrets)}", fix)


def sync_conflict(facts: AuditInput) -> Iterator[RawFinding]:
    for id, copies in facts.draft.conflicts().items():
        owner = facts.draft.doc(id) or copies[0]
        if owner.role == "conflict":
            message = "is one side of a conflict over a record that has since been removed"
            yield RawFinding("warning", owner.path, message, facts.command("remove", id))
        else:
            sides = ", ".join(
                f"{letter} is {copy.path}" for letter, copy in zip("BCDEF", copies, strict=False)
            )
            message = f"was changed in two ways on two machines: A is this file, {sides}"
            yield RawFinding("warning", owner.path, message, facts.command("resolve", id, "--keep", "A"))
    for each in facts.contents:
        doc = each.doc
        if each.conflicted:
            yield RawFinding(
                "warning", doc.path, "has git's conflict markers in it", facts.command("edit", doc.id)
            )
        elif doc.role == "record" and reachability.is_conflict_copy(doc.path):
            message = "is one side of a conflict between machines; keep what you need of it, then remove it"
            yield RawFinding("warning", doc.path, message, facts.command("remove", doc.id))


CHECKS: dict[str, Callable[[AuditInput], Iterator[RawFinding]]] = {
    check.__name__: check
    for check in (
        over_budget,
        secret,
        unreadable,
        clobbered,
        sync_conflict,
        dangling,
        orphan,
        duplicate,
        schema,
        long_line,
        superseded,
        stale,
    )
}
