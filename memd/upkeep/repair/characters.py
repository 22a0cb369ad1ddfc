"""The repairs of a file's characters: its encoding, and invisible ones that can carry text."""

from memd.markdown import sanitize
from memd.markdown.text import as_utf8, encoding_by_bom
from memd.upkeep.snapshot import UpkeepSnapshot


def convert(snapshot: UpkeepSnapshot) -> list[str]:
    """Convert to UTF-8 each file whose byte-order mark names another encoding."""
    draft, steps = snapshot.draft, []
    for doc in [doc for doc in draft.docs() if doc.problem and doc.role != "plain"]:
        data = draft.read(doc)
        if (converted := as_utf8(data)) != data and not snapshot.is_dismissed("unreadable", doc.path):
            with draft.try_step(doc.path) as trial:
                trial.write(doc.id, doc.path, converted, touched=doc.touched)
                steps.append(f"convert {doc.path} from {encoding_by_bom(data)} to UTF-8")
    return steps


def take_out_hidden_text(snapshot: UpkeepSnapshot) -> list[str]:
    draft, steps = snapshot.draft, []
    for doc in snapshot.with_progress("reading", [doc for doc in draft.docs() if doc.role != "plain"]):
        saved = snapshot.draft.text(doc)
        if saved.problem:
            continue
        text = sanitize.without_hidden_text(saved.text)
        if text != saved.text and not snapshot.is_dismissed("hidden_text", doc.path):
            with draft.try_step(doc.path) as trial:
                trial.write(doc.id, doc.path, saved.encode(text), touched=doc.touched)
                steps.append(f"take invisible characters out of {doc.path}")
    return steps
