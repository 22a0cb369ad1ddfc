"""The audit's checks. Each yields the findings of one kind; to add one, give it a row in CHECKS."""

import shlex
from collections.abc import Callable, Iterator
from functools import cached_property, partial
from typing import Literal, NamedTuple

from memd import phrases, times
from memd.markdown import credentials, sanitize, titles
from memd.markdown.budget import units
from memd.markdown.record import SCHEMA
from memd.markdown.text import as_utf8
from memd.store.checks import FILE_CHECKS, File, FileCheck, invalid_dates, over_budget_message
from memd.store.index import FIRST_OVERFLOW, Index, Reach, Standing, records_of, standings
from memd.store.model import identity, layout, retractions, validity
from memd.store.model.document import Doc
from memd.upkeep import review
from memd.upkeep.citations import check as citations
from memd.upkeep.overwrites import Overwritten
from memd.upkeep.repair import shrink, waiting_rules
from memd.upkeep.repair.duplicates import duplicates
from memd.upkeep.snapshot import UpkeepSnapshot

Severity = Literal["error", "warning", "note"]

_MAX_NAMES = 5
_MAX_VALUE_CHARS = 300
_QUOTED_CHARS = 120


class RawFinding(NamedTuple):
    severity: Severity
    path: str
    message: str
    fix: str


class AuditInput:
    """The data that the checks share, computed once."""

    def __init__(self, snapshot: UpkeepSnapshot) -> None:
        self.snapshot = snapshot
        self.draft = snapshot.draft
        self.command = snapshot.command
        self.index = Index.of(self.draft)
        self.records = sorted(self.draft.records(), key=lambda doc: doc.path)

    @cached_property
    def reach(self) -> Reach:
        return self.snapshot.trace()

    @cached_property
    def file_problems(self) -> dict[str, list[tuple[FileCheck, Doc, str]]]:
        """By kind of finding, what the checks of a write find in each file as it is."""
        found: dict[str, list[tuple[FileCheck, Doc, str]]] = {check.kind: [] for check in FILE_CHECKS}
        docs = sorted(self.draft.docs(), key=lambda doc: doc.path)
        for doc in self.snapshot.with_progress("reading", docs):
            file = File(doc, self.draft.text(doc))
            for check in FILE_CHECKS:
                if problem := check.find(file, None):
                    found[check.kind].append((check, doc, problem))
        return found

    def file_findings(self, kind: str, fix: Callable[[Doc], str] | None = None) -> Iterator[RawFinding]:
        """Yield the `file_problems` of one kind. Without `fix`, each is fixed by hand."""
        for check, doc, problem in self.file_problems[kind]:
            yield RawFinding(check.severity, doc.path, problem, (fix or self.by_hand)(doc))

    def by_hand(self, doc: Doc, *, in_body: bool = False) -> str:
        """Return the command that opens a file in the user's editor, for what only a person can fix.

        `memctl edit` shows only the body, and refuses some files. Otherwise the editor gets the file itself.
        """
        editable = doc.role in ("record", "index") and doc.schema <= SCHEMA
        if in_body and editable and not self.snapshot.draft.text(doc).problem:
            return self.command("edit", doc.id, about=doc.id)
        return phrases.editor_command(self.draft.read_cache.folder.absolute(doc.path))

    def purge(self, id: str) -> str:
        """Return the command that erases a file's past. Without --yes, it asks on a terminal."""
        return self.command("purge", id, *([] if self.snapshot.is_for_agent else ["--yes"]), about=id)


def _first_few(names: list[str]) -> str:
    return phrases.first_few(names, _MAX_NAMES)


def _can_set_keys(doc: Doc) -> bool:
    return doc.header.shape != "unknown" and doc.schema <= SCHEMA


def over_budget(inputs: AuditInput) -> Iterator[RawFinding]:
    if inputs.index.loads_whole:
        return
    message = over_budget_message(inputs.index)
    if unloaded := inputs.index.usage()["unloaded"]:
        message += f", so it does not see {_first_few(unloaded)}"
    fix = inputs.command("fix", "--apply")
    if obstacle := shrink.obstacle(inputs.draft):
        message += f"; {obstacle}"
        fix = inputs.by_hand(inputs.draft.index(), in_body=True)
    yield RawFinding("error", layout.INDEX, message, fix)


def nearly_full(inputs: AuditInput) -> Iterator[RawFinding]:
    index = inputs.index
    if index.loads_whole and index.is_past_mark:
        size, limit = index.size, index.room(100)
        message = (
            f"is nearly full, with {size.lines:,} of {limit.lines:,} lines and {size.chars:,} of "
            f"{limit.chars:,} characters"
        )
        yield RawFinding("note", layout.INDEX, message, inputs.command("tidy"))


def unloaded_rule(inputs: AuditInput) -> Iterator[RawFinding]:
    draft, waiting = inputs.draft, waiting_rules.find(inputs.snapshot)
    coming = {each.item for each in waiting_rules.with_room(draft, waiting)}
    for path in dict.fromkeys(
        each.outline.page.path for each in waiting if each.item in coming and not each.docs
    ):
        message = "has a section marked memd:keep, which does not load, though the index has room"
        yield RawFinding("warning", path, message, inputs.command("fix", "--apply"))
    for each in waiting:
        for doc in (doc for doc in each.docs if doc.is_rule or doc.header.flag("pinned")):
            where = f"does not load, since its entry is in {each.outline.page.path}"
            if each.item in coming:
                yield RawFinding(
                    "warning",
                    doc.path,
                    f"{where}, though the index has room",
                    inputs.command("fix", "--apply"),
                )
            else:
                why = "it was taken out on purpose" if each.was_taken_out else "the index is full"
                title = (draft.title_and_hook(doc) or doc.default_title_and_hook)[0]
                title = title if _fits_a_command(title) and title else doc.id
                fix = inputs.command("edit", doc.id, f"--title={title}", about=doc.id)
                yield RawFinding("note", doc.path, f"{where}: {why}", fix)


def long_line(inputs: AuditInput) -> Iterator[RawFinding]:
    index = inputs.index
    limit = index.settings.max_line_chars
    if all(units(line.text) <= limit for line in index.page.lines):
        return
    others = (
        item
        for item, standing in standings(inputs.draft, index.outline).items()
        if standing == Standing.OTHER
    )
    texts = (entry.text for item in others if records_of(inputs.draft, item) for entry in item.entries)
    if long := [length for text in texts if (length := max(map(units, text.splitlines()))) > limit]:
        entries = phrases.count(len(long), "entry")
        message = f"has {entries} over {limit} characters; the longest has {max(long):,}"
        yield RawFinding("note", layout.INDEX, message, inputs.command("tidy"))


def orphan(inputs: AuditInput) -> Iterator[RawFinding]:
    fix = inputs.command("fix", "--apply")
    for doc in inputs.reach.orphans:
        message = "has no pointer from the index, so no agent will find it"
        if doc.path.casefold() == layout.INDEX.casefold():
            message = f"is not the index (the name {layout.INDEX} is case-sensitive), and {message}"
        yield RawFinding("warning", doc.path, message, fix)
    for doc in inputs.draft.pages():
        # The first overflow page links to the others. If it is unlinked, report only that page.
        first_is_unlinked = FIRST_OVERFLOW not in inputs.reach.pages and inputs.draft.has(FIRST_OVERFLOW)
        if doc.path not in inputs.reach.pages and (doc.path == FIRST_OVERFLOW or not first_is_unlinked):
            yield RawFinding(
                "warning", doc.path, "is no longer linked, so no agent will find its entries", fix
            )


def dangling(inputs: AuditInput) -> Iterator[RawFinding]:
    trail = inputs.snapshot.trail
    for path, pointers in inputs.reach.dangling.items():
        pages = list(dict.fromkeys(each.page_path for each in pointers))
        message = f"is linked from {_first_few(pages)}, but is not there"
        fix = inputs.command("fix", "--apply")
        previous = trail.last_at(path)
        if previous and (moved := inputs.draft.doc(previous.id)):
            message += f"; it was renamed to {moved.path}"
        elif previous and not layout.is_reserved(previous.id):
            message += "; history has it"
            fix = inputs.command("restore", previous.id, "--seq", previous.seq, about=previous.id)
        yield RawFinding("warning", path, message, fix)


def duplicate(inputs: AuditInput) -> Iterator[RawFinding]:
    for path, later in duplicates(inputs.draft).items():
        message = f"has {len(later) + 1} entries"
        if any(each.is_repeat for each in later):
            yield RawFinding("warning", path, message, inputs.command("fix", "--apply"))
        else:
            fix = inputs.by_hand(later[0].page_doc, in_body=True)
            yield RawFinding("note", path, f"{message}, and only a reader can tell whether each holds", fix)
    copies = {doc.id for doc in inputs.reach.copies}
    for doc in inputs.records:
        claim = identity.claimed_id(doc)
        if claim and claim != doc.id and doc.id not in copies and (owner := inputs.draft.doc(claim)):
            message = f"claims the id {claim}, which {owner.path} has, so its id is {doc.id}"
            fix = inputs.command("migrate", "--apply") if _can_set_keys(doc) else inputs.by_hand(doc)
            yield RawFinding("warning", doc.path, message, fix)


def stale(inputs: AuditInput) -> Iterator[RawFinding]:
    now, settings = inputs.draft.now, inputs.draft.settings.review
    for doc in inputs.records:
        if validity.is_current(inputs.draft, doc, now) and (when := review.due(doc, settings)) <= now:
            message = f"was last touched {doc.age_days(now)} days ago, and fell due on {times.iso(when)[:10]}"
            dismiss = inputs.command("dismiss", "stale", doc.path, about=doc.path)
            yield RawFinding(
                "note", doc.path, message, inputs.command("review") if _can_set_keys(doc) else dismiss
            )


def stale_citation(inputs: AuditInput) -> Iterator[RawFinding]:
    broken = inputs.snapshot.find_broken_citations(inputs.draft)
    for doc in inputs.records:
        if found := broken.get(doc.id):
            yield RawFinding("note", doc.path, citations.describe(found), inputs.by_hand(doc, in_body=True))


def superseded(inputs: AuditInput) -> Iterator[RawFinding]:
    for doc in inputs.records:
        if not validity.is_current(inputs.draft, doc, inputs.draft.now):
            successor = validity.successor(inputs.draft, doc)
            message = f"is superseded by {successor.id}" if successor else "has expired"
            yield RawFinding("note", doc.path, message, inputs.command("sweep", "--apply"))


def schema(inputs: AuditInput) -> Iterator[RawFinding]:
    for doc in inputs.records:
        if doc.schema > SCHEMA:
            message = f"has schema {doc.schema}, and this memd knows only up to {SCHEMA}: upgrade to edit it"
            fix = inputs.command("dismiss", "schema", doc.path, about=doc.path)
            yield RawFinding("warning", doc.path, message, fix)
    yield from inputs.file_findings("schema", partial(_header_fix, inputs))


def _fits_a_command(value: str) -> bool:
    return len(value) <= _MAX_VALUE_CHARS and value.isprintable() and credentials.redact(value) == value


def _header_fix(inputs: AuditInput, doc: Doc) -> str:
    """Return a command that sets a badly quoted value again, which quotes it, or else opens an editor."""
    if not doc.header.problem:
        return _date_fix(inputs, doc, invalid_dates(doc))
    for key in ("name", "description"):
        value = doc.header.get(key)
        if f"quoting of {key!r}" in (doc.header.problem or "") and value and _fits_a_command(value):
            return inputs.command("edit", doc.id, "--set", f"{key}={value}", about=doc.id)
    return inputs.by_hand(doc)


def _date_fix(inputs: AuditInput, doc: Doc, dates: dict[str, str]) -> str:
    """Return a command that keeps each value under `KEY_note`, since memd cannot know which date is meant."""
    words: list[str] = []
    for key, value in dates.items():
        if not _fits_a_command(value) or doc.header.get(f"{key}_note"):
            return inputs.by_hand(doc)
        words += ["--unset", key, "--set", f"{key}_note={value}"]
    return inputs.command("edit", doc.id, *words, about=doc.id)


def unreadable(inputs: AuditInput) -> Iterator[RawFinding]:
    for path, problem in inputs.snapshot.unreadable.items():
        yield RawFinding("error", path, problem, inputs.command("dismiss", "unreadable", path, about=path))
    for finding in inputs.file_findings("unreadable", partial(_encoding_fix, inputs)):
        yield finding._replace(severity="error") if finding.path == layout.INDEX else finding


def _encoding_fix(inputs: AuditInput, doc: Doc) -> str:
    """Return the command that converts a file. Without a byte-order mark, only the owner knows from what."""
    data = inputs.draft.read(doc)
    if as_utf8(data) != data:
        return inputs.command("fix", "--apply")
    path = inputs.draft.read_cache.folder.absolute(doc.path)
    file, converted = shlex.quote(path), shlex.quote(f"{path}.utf8")
    return (
        "printf 'Its encoding, such as CP1252, GBK or SHIFT_JIS: ' && read -r from && "
        f'iconv -f "$from" -t UTF-8 {file} > {converted} && cat {converted} > {file}; rm -f {converted}'
    )


def clobbered(inputs: AuditInput) -> Iterator[RawFinding]:
    by_path: dict[str, list[Overwritten]] = {}
    found = inputs.snapshot.find_overwrites(inputs.draft)
    # A write that cut most of a file has the finding `lost`, with the same fix.
    cuts = {(drop.id, drop.seq) for each in (inputs.snapshot.lost() if found else ()) for drop in each.drops}
    for overwritten in found:
        seq, dismissed = (
            overwritten.overwrite["seq"],
            inputs.snapshot.dismissed.get(f"lost {overwritten.path}", 0),
        )
        if (overwritten.id, seq) not in cuts and seq > int(dismissed):
            by_path.setdefault(overwritten.path, []).append(overwritten)
    for path, found in by_path.items():
        lines = sanitize.sanitize("\n".join(line for write in found for line in write.lines)).split("\n")
        quoted = _first_few([repr(titles.shorten(line.strip(), _QUOTED_CHARS)) for line in lines])
        last = found[-1]
        by = (
            "a write from an old copy"
            if last.actor == "outside"
            else f"{last.actor}, which had not seen them"
        )
        message = f"lost {phrases.count(len(lines), 'line')} to {by}, at commit {last.overwrite['seq']}"
        fix = inputs.command("restore", last.id, "--lost", about=last.id)
        yield RawFinding("warning", path, f"{message}: {quoted}", fix)
    for path, lost in inputs.snapshot.clobbered.items():
        message = (
            f"lost a write to a race; history has it at commit {_first_few(list(map(str, lost['seqs'])))}"
        )
        restore = inputs.command("restore", lost["id"], "--seq", lost["seqs"][-1], about=lost["id"])
        # The finding reports a past event, so only a dismissal ends it.
        dismiss = inputs.command("dismiss", "clobbered", path, about=path)
        yield RawFinding("warning", path, message, f"{restore} && {dismiss}")


def lost(inputs: AuditInput) -> Iterator[RawFinding]:
    for each in inputs.snapshot.lost():
        yield RawFinding("error", each.path, each.message, each.fix(inputs.snapshot.store_argument))


def secret(inputs: AuditInput) -> Iterator[RawFinding]:
    def fix(doc: Doc) -> str:
        header = inputs.draft.text(doc).text[: doc.header.end]
        return (
            f"{inputs.by_hand(doc, in_body=credentials.redact(header) == header)} && {inputs.purge(doc.id)}"
        )

    yield from inputs.file_findings("secret", fix)
    in_files = {doc.id for _, doc, _ in inputs.file_problems["secret"]}
    for id, path, name in inputs.snapshot.find_past_secrets():
        if id not in in_files:
            yield RawFinding(
                "error", path, f"held what looks like {name}, which history still has", inputs.purge(id)
            )


def hidden_text(inputs: AuditInput) -> Iterator[RawFinding]:
    return inputs.file_findings("hidden_text", lambda doc: inputs.command("fix", "--apply"))


def sync_conflict(inputs: AuditInput) -> Iterator[RawFinding]:
    for id, copies in inputs.draft.conflicts().items():
        owner = inputs.draft.doc(id) or copies[0]
        if owner.role == "conflict":
            message = "is one side of a conflict over a note that has since been removed"
            yield RawFinding("warning", owner.path, message, inputs.command("remove", id, about=id))
        else:
            sides = ", ".join(
                f"{letter} is {copy.path}" for letter, copy in zip("BCDEF", copies, strict=False)
            )
            message = f"was changed in two ways on two machines: A is this file, {sides}"
            yield RawFinding(
                "warning", owner.path, message, inputs.command("resolve", id, "--keep", "A", about=id)
            )

    def markers_fix(doc: Doc) -> str:
        return inputs.by_hand(doc, in_body="<<<<<<< " not in inputs.draft.text(doc).text[: doc.header.end])

    yield from inputs.file_findings("sync_conflict", markers_fix)
    for doc in inputs.reach.copies:
        message = "is one side of a conflict between machines; keep what you need of it, then remove it"
        yield RawFinding("warning", doc.path, message, inputs.command("remove", doc.id, about=doc.id))


def retracted(inputs: AuditInput) -> Iterator[RawFinding]:
    draft = inputs.draft
    for retraction in retractions.of(draft, draft.now):
        for doc in () if draft.is_held(retraction.doc) else sorted(draft.docs(), key=lambda doc: doc.path):
            if not doc.is_retraction and (lines := list(retraction.lines_in(draft.text(doc).text))):
                places = _first_few([str(number + 1) for number, _ in lines])
                message = (
                    f"has a false claim on line {places}. {titles.shorten(str(retraction), _MAX_VALUE_CHARS)}"
                )
                yield RawFinding("warning", doc.path, message, inputs.by_hand(doc))


CHECKS: dict[str, Callable[[AuditInput], Iterator[RawFinding]]] = {
    check.__name__: check
    for check in (
        lost,
        over_budget,
        secret,
        hidden_text,
        unreadable,
        clobbered,
        sync_conflict,
        retracted,
        dangling,
        orphan,
        unloaded_rule,
        duplicate,
        schema,
        nearly_full,
        long_line,
        superseded,
        stale_citation,
        stale,
    )
}
# A check of a write is a check of the audit too, with no more code than its row.
CHECKS |= {
    row.kind: partial(AuditInput.file_findings, kind=row.kind)
    for row in FILE_CHECKS
    if row.kind not in CHECKS
}

KINDS_IN_GENERATED_FOLDERS = ("secret", "unreadable", "clobbered", "sync_conflict")
"""The checks that hold in a folder that another program generates. The others assume memd's conventions."""
