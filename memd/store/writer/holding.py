"""The holds that a commit adds or ends. They are journaled with it, so no crash leaves its text free."""

from collections.abc import Iterable, Mapping

from memd import phrases
from memd.store.draft import Draft
from memd.store.journal import metadata
from memd.store.model import holds, layout, validity
from memd.store.model.catalog import View
from memd.store.model.commit import Author
from memd.store.model.holds import Hold
from memd.store.state import State, StoreInfo


def changes(
    state: State, current: Mapping[str, Hold], draft: Draft, ids: list[str], author: Author
) -> dict[str, Hold | None]:
    """Return the holds that change with the commit of `draft`, which changes these `ids`."""
    origin = _origin(state, author)
    # Trust in a team is none in this machine's agents, whose rules in the personal store reach every project.
    is_trusted = state.info.settings.trusted and (origin == "team" or state.info.audience != "user")
    if origin == "owner" and not current:
        return {}
    relinked = [id for id in ids if _is_relinked(draft, id)] if origin == "agent" else []
    changed = holds.after_commit(current, draft.base, draft, ids, author.actor, origin, relinked)
    if is_trusted:  # Its holds remain, to tell the team's text from the owner's.
        for id, hold in changed.items():
            if hold and (doc := draft.doc(id)):
                changed[id] = holds.with_accepted(hold, draft.rev(doc))
    elif state.info.audience == "user" and layout.INDEX_ID in draft.changes:
        old, is_typed = current.get(layout.INDEX_ID), author.source in ("outside", "agent")
        new = holds.after_index_commit(old, draft.base, draft, author.actor, origin, is_typed=is_typed)
        if new != old:
            changed[layout.INDEX_ID] = new
    return changed


def _is_relinked(draft: Draft, id: str) -> bool:
    """Return whether the request was about another record, and changed only this one's links."""
    old, new = draft.base.doc(id), draft.doc(id)
    if id in draft.affected_ids or not (old and new):
        return False
    return holds.differ_only_in_links(draft.text(old).text, draft.text(new).text)


def _origin(state: State, author: Author) -> holds.Origin:
    if author.source == "sync" or author.from_team:
        return "team"
    if author.by_agent and state.info.audience != "project":
        return "agent"
    # Without a remote of memd's, a team's text arrives as outside writes, by git or by a cloud drive.
    has_remote = state.spare is not None and state.spare.remote is not None
    is_shared_by_hand = state.info.audience == "team" and not has_remote
    return "team" if author.source == "outside" and is_shared_by_hand else "owner"


def applied(current: Mapping[str, Hold], changed: Mapping[str, Hold | None]) -> Mapping[str, Hold]:
    return {id: hold for id, hold in {**current, **changed}.items() if hold} if changed else current


def notices(info: StoreInfo, current: Mapping[str, Hold], view: View, ids: Iterable[str]) -> list[str]:
    """Return what to tell an agent of those of its files that now wait for the owner."""
    found = []
    for doc in filter(None, map(view.doc, ids)):
        hold = current.get(doc.id)
        is_waiting = holds.is_held(view, doc, hold) and holds.is_given(view, doc, info.audience)
        if (is_waiting and validity.is_current(view, doc, info.clock.now())) or (
            hold and doc.role == "index"
        ):
            command = phrases.command("accept", doc.id, about=doc.id, store=info.name)
            found.append(
                f"{doc.id} is saved, but sessions are given it only once the user has run `{command}`"
            )
    return found


def credit(state: State, seq: int, id: str, author: Author) -> None:
    """Credit to an agent a write of this file that was recorded before the agent reported it."""
    history, before = state.history(), state.snapshot().draft()
    before.apply_unchecked({id: history.at(seq - 1).doc(id)})
    write = before.child()
    write.apply_unchecked({id: state.catalog.doc(id)})
    write.affected_ids[id] = None
    changed = changes(state, state.holds, write, write.changed_ids(), author)
    state.journal.credit(seq, author.actor, changed)
    state.holds = applied(state.holds, changed)


def save(state: State, changed: Mapping[str, Hold | None]) -> None:
    """Change holds without a commit."""
    if changed:
        state.journal.save_metadata(metadata.HOLDS, changed)
        state.holds = applied(state.holds, changed)
