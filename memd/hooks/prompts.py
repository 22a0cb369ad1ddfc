"""The context that memd adds to a prompt: corrections, and pointers to notes if the config asks for them."""

from collections.abc import Sequence

from memd import protocol
from memd.hooks.events import Event
from memd.hooks.seen_files import SeenFiles, key_of
from memd.markdown.text import lines_of
from memd.search.engine import Engine
from memd.session import corrections, trace
from memd.session.scopes import Scope
from memd.store import Store


def context(
    engine: Engine,
    scopes: Sequence[Scope],
    project: protocol.Project | None,
    seen_files: SeenFiles,
    event: Event,
) -> str:
    told = []
    if event.session and corrections.in_scopes(scopes):
        seen = [text for scope in scopes for text in _seen_texts(scope.store, seen_files, event.session)]
        told = corrections.untold(scopes, project, event.session, seen)
    return "\n".join(filter(None, (*told, _pointers(engine, scopes, event))))


def _seen_texts(store: Store, seen_files: SeenFiles, session: str) -> list[str]:
    """Return, for each file of the store, the lines that the session has seen."""
    history, root, texts = store.history(), store.folder.absolute(""), []
    for file, seen in seen_files.in_folder(session, root).items():
        id = history.id_for(file.removeprefix(root))
        for seq in (
            {seen.seq, history.seq} if id and not ((doc := store.doc(id)) and doc.is_retraction) else ()
        ):
            lines = lines_of(history.kept_text(id or "", seq))
            texts.append("\n".join(line if key_of(line) in seen.lines else "" for line in lines))
    return texts


def _pointers(engine: Engine, scopes: Sequence[Scope], event: Event) -> str:
    """Return pointers to at most three records that match the prompt, none of them twice in a session.

    The prompt is neither stored nor logged.
    """
    if not (scopes and event.prompt and event.session and scopes[0].store.info.settings.recall.on_prompt):
        return ""
    home = scopes[0].store
    given = trace.given(home, event.session)
    hits = engine.pointers(scopes, event.prompt, lambda scope, id: (scope.name, id) in given)
    if not hits:
        return ""
    labels = {scope.name: f" (scope {scope.label})" for scope in scopes if scope.store is not home}
    lines = [f"- {hit['id']}{labels.get(hit['store'], '')}: {hit['title']} — {hit['hook']}" for hit in hits]
    text = "\n".join(["memd: these memories may be relevant. The memd tool `show` opens one.", *lines])
    trace.note_given(home, event.session, len(text), [(hit["store"], hit["id"]) for hit in hits])
    return text
