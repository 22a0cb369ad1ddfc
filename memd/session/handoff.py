"""Handoffs: one short page for each worktree and branch, which passes work on to the next session.

Handoffs are records in a separate store that is not a scope of any session. So they get history and write
checks, but appear in no index and no search.

A page has one part for each session that has left a handoff there. A session replaces and ends its own part.
It takes another's only if it was shown that, and either gives the page's rev or has no part to end.
"""

import hashlib
import os
import re
from collections.abc import Callable
from concurrent.futures import Future
from typing import NamedTuple

from memd import phrases, protocol, results, times
from memd.errors import Invalid, NotFound, TooLarge
from memd.markdown import record
from memd.markdown.dates import parse_date
from memd.markdown.sanitize import sanitize, with_credentials
from memd.store import Store, reads, writes
from memd.store.draft import Draft
from memd.store.model import layout
from memd.store.model.document import Doc
from memd.store.plan import lookup, record_checks, relocation, text_checks

MAX_CHARS = 8000
_FOLDER = "pages"
_DESCRIPTION = "Handoff for "
# Files in a folder that the index links to are not orphans, so the sweep adds no entries for handoffs.
_INDEX = f"memd keeps a handoff for each worktree and branch in [{_FOLDER}]({_FOLDER}/).\n"
_PART_HEADING = "# Handoff by {author}, written {written}\n"
_PART_START = re.compile(r"(?m)^# Handoff by (.+), written (\d{4}-\d\d-\d\dT[\d:]{8}Z)\n")


class _Part(NamedTuple):
    author: str
    written: float
    body: str


class Place(NamedTuple):
    """The worktree and branch that a handoff belongs to."""

    worktree: str
    branch: str | None

    @property
    def id(self) -> str:
        label = re.sub(r"[^A-Za-z0-9]+", "-", f"{os.path.basename(self.worktree)}-{self.branch or ''}")
        digest = hashlib.sha256(os.fsencode(f"{self.worktree}\0{self.branch}")).hexdigest()
        return f"{label[:60].strip('-') or 'work'}-{digest[:10]}"

    @property
    def path(self) -> str:
        return f"{_FOLDER}/{self.id}.md"

    @property
    def description(self) -> str:
        where = os.fsencode(f"{self.worktree} on {self.branch}" if self.branch else self.worktree)
        return f"{_DESCRIPTION}{where.decode(errors='replace')}"


def place_in(doc: Doc) -> Place | None:
    """Return the place of a handoff, from its description."""
    where = (doc.header.get("description") or "").removeprefix(_DESCRIPTION)
    worktree, _, branch = where.rpartition(" on ")
    return next(
        (place for place in (Place(worktree, branch), Place(where, None)) if place.id == doc.id), None
    )


def place_of(project: protocol.Project | None) -> Place:
    """Return the project's worktree and branch. Outside git, its folder counts as the worktree."""
    if not project:
        raise Invalid("a handoff needs a working directory", "Give `cwd`, as an absolute path.")
    return Place(project.checkout or project.folder, project.branch)


def current(store: Store, place: Place) -> results.HandoffPage | None:
    """Return the handoff for `place`, or None if there is none or it has expired."""
    try:
        page = reads.get(store, protocol.Get(id=place.id))
    except NotFound:
        return None
    doc = store.doc(place.id)
    if not doc or not store.is_current(doc, store.info.clock.now()):
        return None
    return {
        "id": doc.id,
        "rev": page["rev"],
        "body": page["body"],
        "author": doc.header.get("author"),
        "written": times.iso(doc.touched),
        "age": times.span(store.info.clock.now() - doc.touched),
        "expires": doc.header.get("expires") or "",
    }


def write(
    store: Store, params: protocol.Handoff, place: Place, has_seen: Callable[[str], bool]
) -> Future[results.Committed]:
    """Queue a commit that replaces the caller's handoff, or removes it if `params.done` is set."""
    body = params.body
    if (body is None) != params.done:
        raise Invalid("give either a body, or done", "`done` ends the handoff; a body replaces it.")
    if body is not None and (not body.strip() or "\0" in body):
        raise Invalid("the handoff is empty, or is not text", "Say the goal and the next step, or use done.")
    if body is not None and len(body) > MAX_CHARS:
        raise TooLarge(
            f"the handoff has {len(body):,} characters, and the limit is {MAX_CHARS:,}",
            "Keep to the goal, what is done, in progress and blocked, decisions, and the next step.",
        )
    actor = writes.author_of(params).actor

    def plan(draft: Draft) -> None:
        old = lookup.find(draft, place.id)
        if old and params.if_rev not in (None, draft.rev(old)):
            raise record_checks.conflict(
                draft, old, "another session has changed the handoff since you read it"
            )
        parts = _parts(draft, old)
        others = [part for part in parts if part.author != actor]
        if not params.is_from_agent and (params.if_rev or params.done):
            others = []
        elif params.if_rev or (params.done and others == parts):
            others = [part for part in others if not has_seen(sanitize(part.body))]
        if body is not None:
            text_checks.check_secrets(
                protocol.Edit(id=place.id, body=body, allow_secret=params.allow_secret), ""
            )
            original = draft.text(old).text if old and params.is_from_agent else ""
            own = _PART_START.sub("", with_credentials(body, original))
            _put(draft, place, old, [_Part(actor, draft.now, own), *others])
        elif old and not others:
            relocation.remove_records(draft, [old])
        elif len(others) < len(parts):
            _put(draft, place, old, others)
        if others:
            authors = phrases.first_few([part.author for part in others], 3)
            draft.warnings.append(
                f"the handoff by {authors} stays. To take its place, read it and pass its rev as if_rev"
            )
        draft.affected_ids[place.id] = None

    return store.commit(writes.job_for(params, plan, ["handoff", place.id, body, params.if_rev]))


def _parts(draft: Draft, doc: Doc | None) -> list[_Part]:
    """Return the parts of a page that have not expired, newest first."""
    if not doc:
        return []
    first, *rest = _PART_START.split(record.body_of(draft.text(doc).text))
    parts = [_Part(doc.header.get("author") or "", doc.touched, first)] if first.strip() else []
    for author, written, body in zip(rest[::3], rest[1::3], rest[2::3], strict=True):
        parts.append(_Part(author, parse_date(written) or doc.touched, body))
    return [part for part in parts if draft.now < part.written + draft.settings.recall.handoff_ttl]


def _put(draft: Draft, place: Place, old: Doc | None, parts: list[_Part]) -> None:
    settings, index = draft.settings.recall, draft.index()
    if not index.size:
        draft.write(index.id, layout.INDEX, _INDEX.encode())
    actor, written, body = parts[0]
    if len(parts) > 1:
        body = "\n".join(
            _PART_HEADING.format(author=part.author, written=times.iso(part.written))
            + part.body.strip()
            + "\n"
            for part in parts
        )
    text = record.new_record(
        id=place.id,
        description=place.description,
        type="handoff",
        author=actor,
        confirmed=times.iso(written),
        body=body,
        extra={"expires": times.iso(written + settings.handoff_ttl)},
    )
    draft.write(place.id, old.path if old else place.path, text.encode(), touched=written)
    if len(body) > settings.brief_chars * 3 // 4:
        draft.warnings.append("the handoff is long, so a new session will be shown only its start")
