"""What waits for the owner in one store, and accepting it. `model.holds` says how text comes to be held."""

from collections.abc import Mapping
from concurrent.futures import Future
from typing import NamedTuple

from msgspec import structs

from memd import phrases, results
from memd.errors import Conflict, NotFound
from memd.markdown.outline import Node
from memd.markdown.sanitize import sanitize
from memd.projects.scopes import Kind
from memd.store.draft import Draft
from memd.store.index import Index, records_of
from memd.store.journal import metadata
from memd.store.model import cues, holds, validity
from memd.store.model.document import Doc
from memd.store.model.holds import Hold
from memd.store.store import Store
from memd.store.writer import holding
from memd.store.writer.loop import Writer

_NAMED = 5


class Pending(NamedTuple):
    """What a store's journal has of the owner's open decisions."""

    store: str
    """How a command names the store."""
    audience: Kind
    holds: Mapping[str, Hold]
    moves: Mapping[str, metadata.WaitingMove]

    @classmethod
    def of(cls, store: Store) -> "Pending":
        moves = {} if store.failed else store.metadata(metadata.MOVES)
        return cls(store.info.name, store.info.audience, store.holds, moves)

    def waiting(self, draft: Draft) -> list[results.Waiting]:
        """Return the rules, pins and moves that wait. A held plain fact needs no accepting."""
        found = []
        for id, move in self.moves.items():
            if doc := draft.doc(id):
                why = f"the agent {move['by']} asks to move it to the shared store {move['to']}"
                found.append(self._described(draft, doc, "move", why))
        index = Index.of(draft)
        for id, hold in self.holds.items():
            doc = draft.doc(id)
            if doc and doc.role == "index" and (items := split_prose(index, hold)[1]):
                lines = index.outline.excerpt(items).strip()
                found.append(self._described(draft, doc, "rule", hold.source) | {"hook": sanitize(lines)})
            elif doc and id not in self.moves and self.is_waiting(draft, doc):
                is_rule = doc.is_rule or "when" in doc.header.values
                found.append(self._described(draft, doc, "rule" if is_rule else "pin", hold.source))
        return found

    def is_waiting(self, draft: Draft, doc: Doc) -> bool:
        is_held = holds.is_held(draft, doc, self.holds.get(doc.id))
        return (
            is_held
            and holds.is_given(draft, doc, self.audience)
            and validity.is_current(draft, doc, draft.now)
        )

    def _described(self, draft: Draft, doc: Doc, kind: str, why: str) -> results.Waiting:
        title, hook = map(sanitize, draft.title_and_hook(doc) or doc.default_title_and_hook)
        return {
            "kind": kind,
            "id": doc.id,
            "store": self.store,
            "rev": draft.rev(doc),
            "title": title,
            "hook": hook,
            "when": [sanitize(text) for text in cues.stated_in(doc)],
            "why": why,
        }


def in_store(store: Store) -> list[results.Waiting]:
    pending = Pending.of(store)
    return pending.waiting(store.snapshot().draft()) if pending.holds or pending.moves else []


def notice(waiting: list[results.Waiting]) -> list[results.Notice]:
    """Return the notice for what waits in one store, if anything does."""
    if not waiting:
        return []
    ids, store = phrases.first_few([each["id"] for each in waiting], _NAMED), waiting[0]["store"]
    message = f"waiting for you to accept, in the store {store}: {ids}"
    return [{"kind": "waiting", "message": message, "fix": phrases.command("accept", store=store)}]


def split_prose(index: Index, hold: Hold | None) -> tuple[list[Node], list[Node]]:
    """Return the items of an index that are no note's entry: those that are free, and those that are held."""
    outline, keys = index.outline, set(hold.unaccepted if hold else ())
    free, held = list[Node](), list[Node]()
    for item in outline.items:
        if item.kind == "item" and not records_of(index.view, item):
            (held if keys and keys & _line_keys(index, item) else free).append(item)
    return free, held


def _line_keys(index: Index, item: Node) -> set[str]:
    """Return the keys of an item's lines, and of the headings that are given with it."""
    nodes = (node for node in item.lineage() if node not in index.outline.fixed or node is item)
    return {holds.line_key(line.text) for node in nodes for line in index.page.lines[node.start : node.stop]}


def accept(store: Store, id: str, if_rev: str | None) -> Future[None]:
    """Accept a record as it is now. Raises Conflict if that is not `if_rev`."""

    def run(writer: Writer) -> None:
        state = writer.state
        if not (doc := state.catalog.doc(id)):
            raise NotFound(f"{id} was removed", "There is nothing to accept.")
        if if_rev not in (None, rev := state.catalog.rev(doc)):
            raise Conflict(f"{id} has changed since you saw it", "Look at it again.", id=id, rev=rev)
        hold = state.holds.get(id)
        if hold and doc.role == "index":
            index = Index(state.catalog, store.index_settings)
            shown = {key for item in split_prose(index, hold)[1] for key in _line_keys(index, item)}
            hold = structs.replace(hold, unaccepted=tuple(key for key in hold.unaccepted if key not in shown))
        elif hold:
            hold = holds.with_accepted(hold, rev)
        holding.save(state, {id: hold})
        state.info.log.info("accepted", id=id, seq=state.seq)

    return store.on_writer(run, ids=[id])
