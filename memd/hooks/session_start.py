"""The context that memd adds to a session at its start."""

from collections.abc import Sequence

from memd import results
from memd.hooks import file_tools, loss_notices
from memd.hooks.events import Event
from memd.hooks.seen_files import SeenFiles
from memd.markdown.sanitize import sanitize
from memd.markdown.text import split_lines, with_eol
from memd.session import brief, trace
from memd.session.scopes import Scope
from memd.store import Store
from memd.store.index import Index, page_of
from memd.store.model import layout
from memd.store.model.document import Doc

_FILES_COMPARED = 2000
"""A store of up to this many files is compared with the disk at a session's start, to find a fresh loss."""


def session_start(
    scopes: Sequence[Scope],
    home: Scope | None,
    handoff: results.HandoffPage | None,
    limit: int,
    seen_files: SeenFiles,
    event: Event,
    notices: Sequence[str] = (),
    private: Store | None = None,
) -> str:
    """Return the context for a new session: the brief, and the index if the agent does not load it itself.

    `home` is the scope whose index the session works with. `limit` is the most characters for the brief.
    `private` is the store that is `event.private_store`.
    """
    is_sub_agent = event.kind == "sub_agent_start"
    limit, max_bytes = min(limit, event.client.max_brief_chars), event.client.max_context_bytes
    index = _index_of(home) if home else None
    loaded: dict[str, int | None] = {home.name: None} if home and index else {}
    if is_sub_agent and event.session:
        inherits = event.client.loads_index and event.agent_type not in event.client.sub_agents_without_index
        seen_files.start_sub_agent(event.caller_id, event.session, inherits=inherits)
        loaded |= {scope.name: None for scope in scopes if scope.kind == "project"}

    urgent: list[str] = []
    if not is_sub_agent:
        seen_files.prune()
        stores = [*(scope.store for scope in scopes), *filter(None, [private])]
        for store in stores:
            store.refresh(_FILES_COMPARED)
        urgent = [*filter(None, map(loss_notices.untold, stores)), *notices]
    if private and (own_index := private.doc(layout.INDEX_ID)):
        file_tools.index_loaded(private, seen_files, event, own_index)

    def make_brief() -> tuple[str, list[tuple[Scope, Doc]]]:
        return brief.compose(
            scopes, handoff, limit, loaded=loaded, with_notices=not is_sub_agent, urgent=urgent
        )

    advice = event.client.saving_advice
    index_text, (brief_text, given), cut = "", make_brief(), None
    if home and index and not event.client.loads_index:
        room = (max_bytes or event.client.max_brief_chars) - len(advice) - 2 * bool(advice)
        index_text, cut = _index_as_context(home, index, room - len(brief_text.encode()))
        if cut is not None:  # Pinned entries past the cut go into the brief, so leave it all of its room.
            index_text, cut = _index_as_context(home, index, room - max(limit, len(brief_text.encode())))
            loaded[home.name] = cut
            brief_text, given = make_brief()
    if home and index:
        has_index = bool(index_text) or event.client.loads_index
        chars = file_tools.index_loaded(home.store, seen_files, event, index, index_text) if has_index else 0
        trace.note(
            home.store,
            event.session,
            "injected" if index_text else "loaded",
            len(index_text) or chars,
            [index.id],
        )
    if brief_text and scopes:
        records = [(scope.name, doc.id) for scope, doc in given]
        trace.note_given((home or scopes[0]).store, event.session, len(brief_text), records)
    text = "\n\n".join(filter(None, (index_text, brief_text, advice)))
    return text.encode()[:max_bytes].decode(errors="ignore") if max_bytes else text


def _index_of(scope: Scope) -> Doc | None:
    scope.store.refresh_paths([layout.INDEX])
    return None if scope.store.offline else scope.store.doc(layout.INDEX_ID)


def _index_as_context(scope: Scope, index: Doc, room: int) -> tuple[str, int | None]:
    """Return the index as text for an agent that does not load it, and the line at which it was cut."""
    page, settings = page_of(index), scope.store.index_settings
    if not page.text.strip():
        return "", None
    head = (
        f"This is the index of your memory for this project, {scope.store.folder.absolute(index.path)}. "
        "Open a note with the memd tool `show` (its id is the file's name without .md), and save one "
        "with `add` or `edit`.\n\n"
    )
    tail = "\n[The index goes on. The memd tool `search` finds any note.]"
    room -= len(head.encode()) + len(tail) + 2
    cut = scope.store.look_up(lambda catalog: Index(catalog, settings, page)).cut
    lines = []
    for text in split_lines(sanitize(with_eol("".join(line.text for line in page.lines[:cut]), "\n"))):
        if (room := room - len(text.encode())) < 0:
            break
        lines.append(text)
    whole = room >= 0 and cut == len(page.lines)
    return head + "".join(lines).strip() + ("" if whole else tail), None if whole else len(lines)
