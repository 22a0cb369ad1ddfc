"""One short page for each worktree and branch, which carries work over to the next session.

The pages are records of a store of their own, which no session has among its scopes. So they have history
and guards, and are in no index and no search.
"""

import hashlib
import os
import re
from concurrent.futures import Future
from typing import NamedTuple

from memd import git, protocol, results, times
from memd.errors import Invalid, NotFound, TooLarge
from memd.markdown import record
from memd.store import Store, reads, writes
from memd.store.model import layout, validity
from memd.store.model.document import Doc
from memd.store.plan import indexing, lookup, record_checks, text_checks
from memd.store.plan.draft import Draft

MAX_CHARS = 8000
_FOLDER = "pages"
# A linked folder holds no orphans, so upkeep gives these pages no entries.
_INDEX = f"memd keeps a handoff for each worktree and branch in [{_FOLDER}]({_FOLDER}/).\n"


class Place(NamedTuple):
    worktree: str
    branch: str | None

    @property
    def id(self) -> str:
        label = re.sub(r"[^A-Za-z0-9]+", "-", f"{os.path.basename(self.worktree)}-{self.branch or ''}")
        digest = hashlib.sha256(os.fsencode(f"{self.worktree}\0{self.branch}")).hexdigest()
        return f"{label[:60].strip('-') or 'work'}-{digest[:10]}"


def place_of(cwd: str | None) -> Place:
    if not cwd or not os.path.isabs(cwd) or "\0" in cwd:
        raise Invalid("a handoff belongs to a working directory", "Give `cwd`, as an absolute path.")
    return Place(git.top(cwd) or os.path.realpath(cwd), git.branch(cwd))


def current(store: Store, place: Place) -> results.HandoffPage | None:
    try:
        page = reads.get(store, protocol.Get(id=place.id))
    except NotFound:
        return None
    doc = store.doc(place.id)
    if not doc or not validity.is_current(doc, store.info.clock.now()):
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


def write(store: Store, params: protocol.Handoff, place: Place) -> Future[results.Committed]:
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
            raise record_checks.conflict(draft, old, "another session has written the handoff since")
        if body is not None:
            text_checks.check_secrets(
                protocol.Edit(id=place.id, body=body, allow_secret=params.allow_secret), ""
            )
            _put(draft, place, old, body, actor)
        elif old:
            indexing.remove_record(draft, old)
        draft.affected_ids[place.id] = None

    return store.commit(writes.job_for(params, plan, ["handoff", place.id, body, params.if_rev]))


def _put(draft: Draft, place: Place, old: Doc | None, body: str, actor: str) -> None:
    settings, index = draft.settings.recall, draft.index()
    if not index.size:
        draft.write(index.id, layout.INDEX, _INDEX.encode())
    where = os.fsencode(f"{place.worktree} on {place.branch}" if place.branch else place.worktree)
    text = record.new_record(
        id=place.id,
        description=f"Handoff for {where.decode(errors='replace')}",
        type="handoff",
        author=actor,
        confirmed=times.iso(draft.now),
        body=body,
        extra={"expires": times.iso(draft.now + settings.handoff_ttl)},
    )
    draft.write(place.id, old.path if old else f"{_FOLDER}/{place.id}.md", text.encode(), touched=draft.now)
    if len(body) > settings.brief_chars * 3 // 4:
        draft.warnings.append("the handoff is long, so a new session will be shown only its start")
