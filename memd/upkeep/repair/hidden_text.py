"""Taking out the invisible characters that can carry text. The owner cannot see what they say."""

from memd.markdown import sanitize
from memd.markdown.text import printable
from memd.upkeep.snapshot import UpkeepSnapshot


def take_out(snapshot: UpkeepSnapshot) -> list[str]:
    draft, steps = snapshot.draft, []
    for doc in snapshot.with_progress("reading", [doc for doc in draft.docs() if doc.role != "plain"]):
        saved = snapshot.text(doc)
        if saved.binary or saved.is_garbled() or printable(saved.text) != saved.text:
            continue
        text = sanitize.without_hidden_text(saved.text)
        if text != saved.text and not snapshot.is_dismissed("hidden_text", doc.path):
            with draft.try_step(doc.path) as trial:
                trial.write(doc.id, doc.path, saved.encode(text), touched=doc.touched)
                steps.append(f"take invisible characters out of {doc.path}")
    return steps
