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
from memd.upkeep.repair.duplicates import duplicates
from memd.upkeep.snapshot import UpkeepSnapshot

Severity = Literal["error", "warning", "note"]

_MAX_NAMES = 5
_DATES = ("expires", "valid_until", "valid_from", "confirmed", "modified")
_NO_DATE = ("never", "none", "n/a", "true", "false", "yes", "no")
_CONFLICT_MARKERS = re.compile(r"^<{7} .*\n(?:(?!<{7} ).*\n)*?={7}\r?\n", re.M)


class RawFinding(NamedTuple):
    severity: Severity
    path: str
    message: str
    fix: str


class Contents(NamedTuple):
    """The problems found by reading a file's whole text."""

    doc: Doc
    secrets: list[str]
    encoding_problem: str | None
    conflicted: bool


class AuditInput:
    """The data that the checks share, computed once."""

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
        encoding_problem = saved.problem if saved.binary or printable(text) != text else None
        conflicted = "<<<<<<< " in text and _CONFLICT_MARKERS.search(text) is not None
        return Contents(doc, places, encoding_problem, conflicted)


def _first_few(names: list[str]) -> str:
    return phrases.first_few(names, _MAX_NAMES)


def over_budget(inputs: AuditInput) -> Iterator[RawFinding]:
    used = budget.usage(inputs.draft, inputs.draft.settings.index)
    if budget.is_over(used):
        lost = f", so it does not see {_first_few(used['unloaded'])}" if used["unloaded"] else ""
        message = (
            f"has {used['lines']:,} lines and {used['chars']:,} characters, and the agent loads only "
            f"{used['max_lines']:,} and {used['max_chars']:,}{lost}"
        )
        yield RawFinding("error", layout.INDEX, message, inputs.command("compact", "--apply"))


def long_line(inputs: AuditInput) -> Iterator[RawFinding]:
    limit = inputs.draft.settings.index.max_line_chars
    lengths = (units(line.text.rstrip("\r\n")) for line in overflow.page_of(inputs.draft.index()).lines)
    if long := [length for length in lengths if length > limit]:
        lines = phrases.count(len(long), "line")
        message = f"has {lines} over {limit} characters; the longest has {max(long):,}"
        yield RawFinding("note", layout.INDEX, message, inputs.command("compact", "--apply"))


def orphan(inputs: AuditInput) -> Iterator[RawFinding]:
    fix = inputs.command("sweep", "--apply")
    for doc in inputs.reach.orphans:
        message = "has no pointer from the index, so no agent will find it"
        if doc.path.casefold() == layout.INDEX.casefold():
            message = f"is not the index (the name {layout.INDEX} is case-sensitive), and {message}"
        yield RawFinding("warning", doc.path, message, fix)
    for doc in inputs.draft.pages():
        # The first overflow page links to the others. If it is unlinked, report only that page.
        first_is_unlinked = overflow.FIRST not in inputs.reach.pages and inputs.draft.has(overflow.FIRST)
        if doc.path not in inputs.reach.pages and (doc.path == overflow.FIRST or not first_is_unlinked):
            yield RawFinding(
                "warning", doc.path, "is no longer linked, so no agent will find its entries", fix
            )


def dangling(inputs: AuditInput) -> Iterator[RawFinding]:
    trail = inputs.snapshot.trail
    for path, pages in inputs.reach.dangling.items():
        message, fix = (
            f"is linked from {_first_few(pages)}, but is not there",
            inputs.command("sweep", "--apply"),
        )
        previous = trail.last_at(path)
        if previous and (moved := inputs.draft.doc(previous.id)):
            message += f"; it was renamed to {moved.path}"
        elif previous and not layout.is_reserved(previous.id):
            message += "; history has it"
            fix = inputs.command("restore", previous.id, "--seq", previous.seq)
        yield RawFinding("warning", path, message, fix)


def duplicate(inputs: AuditInput) -> Iterator[RawFinding]:
    for path, count in {path: len(group) for (path, _), group in duplicates(inputs.draft).items()}.items():
        yield RawFinding("warning", path, f"has {count} entries", inputs.command("compact", "--apply"))
    for doc in inputs.records:
        claim = identity.claimed_id(doc)
        if claim and claim != doc.id and (owner := inputs.draft.doc(claim)):
            message = f"claims the id {claim}, which {owner.path} has, so its id is {doc.id}"
            yield RawFinding("warning", doc.path, message, inputs.command("migrate", "--apply"))


def stale(inputs: AuditInput) -> Iterator[RawFinding]:
    now, settings = inputs.draft.now, inputs.draft.settings.review
    for doc in inputs.records:
        if validity.is_current(doc, now) and (when := review_dates.due(doc, settings)) <= now:
            days = int((now - doc.touched) // DAY)
            message = f"was last touched {days} days ago, and fell due on {times.iso(when)[:10]}"
            yield RawFinding(
                "note", doc.path, message, inputs.command("renew", doc.id, "--reason", "still true")
            )


def superseded(inputs: AuditInput) -> Iterator[RawFinding]:
    for doc in inputs.records:
        if not validity.is_current(doc, inputs.draft.now):
            successor = doc.header.get("superseded_by")
            message = f"is superseded by {successor[:100]}" if successor else "has expired"
            yield RawFinding("note", doc.path, message, inputs.command("sweep", "--apply"))


def schema(inputs: AuditInput) -> Iterator[RawFinding]:
    for doc in inputs.records:
        manual_fix = inputs.command("edit", doc.id, "--replace", "OLD", "NEW")
        if doc.schema > SCHEMA:
            message = f"has schema {doc.schema}, and this memd knows only up to {SCHEMA}, so it is not edited"
            yield RawFinding("warning", doc.path, message, "pipx upgrade agent-memd")
        elif doc.header.problem:
            unknown = "has a header of unknown shape: " if doc.header.shape == "unknown" else ""
            yield RawFinding("warning", doc.path, unknown + doc.header.problem, manual_fix)
        elif key := _invalid_date_key(doc):
            value = (doc.header.get(key) or "")[:60]
            message = f"has `{key}: {value}`, which is ignored: the date is invalid or ambiguous"
            yield RawFinding(
                "warning", doc.path, message, inputs.command("edit", doc.id, "--set", f"{key}=YYYY-MM-DD")
            )
        elif lacking := migrate.missing_keys(doc):
            message = f"has a header that lacks {', '.join(lacking)}"
            yield RawFinding("note", doc.path, message, inputs.command("migrate", "--apply"))


def _invalid_date_key(doc: Doc) -> str | None:
    """Return the first date key of the header whose value is not a valid date."""
    stated = (key for key in _DATES if (doc.header.get(key) or "never").casefold() not in _NO_DATE)
    return next((key for key in stated if validity.header_date(doc, key) is None), None)


def unreadable(inputs: AuditInput) -> Iterator[RawFinding]:
    for path, problem in inputs.snapshot.unreadable.items():
        yield RawFinding("error", path, problem, inputs.command("dismiss", "unreadable", path))
    for each in inputs.contents:
        if each.encoding_problem:
            yield RawFinding(
                "warning", each.doc.path, each.encoding_problem, inputs.command("edit", each.doc.id)
            )


def clobbered(inputs: AuditInput) -> Iterator[RawFinding]:
    for path, lost in inputs.snapshot.clobbered.items():
        message = (
            f"lost a write to a race; history has it at commit {_first_few(list(map(str, lost['seqs'])))}"
        )
        yield RawFinding(
            "warning", path, message, inputs.command("restore", lost["id"], "--seq", lost["seqs"][-1])
        )


def secret(inputs: AuditInput) -> Iterator[RawFinding]:
    for each in inputs.contents:
        if each.secrets:
            id = each.doc.id
            fix = f"{inputs.command('edit', id)} && {inputs.command('purge', id, '--yes')}"
            yield RawFinding("error", each.doc.path, f"holds what looks like {_first_few(each.secrets)}", fix)


def sync_conflict(inputs: AuditInput) -> Iterator[RawFinding]:
    for id, copies in inputs.draft.conflicts().items():
        owner = inputs.draft.doc(id) or copies[0]
        if owner.role == "conflict":
            message = "is one side of a conflict over a record that has since been removed"
            yield RawFinding("warning", owner.path, message, inputs.command("remove", id))
        else:
            sides = ", ".join(
                f"{letter} is {copy.path}" for letter, copy in zip("BCDEF", copies, strict=False)
            )
            message = f"was changed in two ways on two machines: A is this file, {sides}"
            yield RawFinding("warning", owner.path, message, inputs.command("resolve", id, "--keep", "A"))
    for each in inputs.contents:
        doc = each.doc
        if each.conflicted:
            yield RawFinding(
                "warning", doc.path, "has git's conflict markers in it", inputs.command("edit", doc.id)
            )
        elif doc.role == "record" and reachability.is_conflict_copy(doc.path):
            message = "is one side of a conflict between machines; keep what you need of it, then remove it"
            yield RawFinding("warning", doc.path, message, inputs.command("remove", doc.id))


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
