"""Made-up stores. Each note has a counter per client, and an edit adds one to a counter."""

import random
import re
from pathlib import Path

NOTES = 200
NOTE_BYTES = 3000
CLIENTS = 16
PAGE_LINES = 150
_WORDS = re.findall(
    r"\w+",
    """the a of to and when before after never always build deploy test cache queue port staging release
    branch schema token retry worker index backup migration timeout config review fails needs uses keeps""",
)


def note_id(number: int) -> str:
    return f"note-{number:06}"


def counter(client: int, count: int) -> str:
    """Of fixed width, so that a note keeps its size however often it is edited."""
    return f"client {client:02} made {count:07} edits"


def counted(root: Path) -> int:
    """The sum of every counter in the store's files, except in a description, which only repeats a hook."""
    counters = re.compile(rb"(?m)^(?!description:).*client \d\d made (\d{7}) edits")
    return sum(int(count) for path in root.glob("*.md") for count in counters.findall(path.read_bytes()))


def write_store(root: Path, notes: int = NOTES) -> Path:
    root.mkdir(parents=True)
    chance = random.Random(0)
    for number in range(notes):
        (root / f"{note_id(number)}.md").write_text(_note(number, chance), encoding="utf-8")
    for name, lines in pages(notes).items():
        (root / name).write_text("\n".join(lines) + "\n", encoding="utf-8")
    return root.resolve()


def pages(notes: int) -> dict[str, list[str]]:
    """An index below 80% of its budget, and overflow pages for the other entries."""
    entries = [f"- [Note {n}]({note_id(n)}.md) — what to know about topic {n}" for n in range(notes)]
    index, *overflow = (entries[at : at + PAGE_LINES] for at in range(0, notes, PAGE_LINES))
    names = [f"MEMORY-overflow-{number}.md" for number in range(1, len(overflow) + 1)]
    if overflow:
        index += ["", f"More entries: [{names[0]}]({names[0]})"]
        overflow[0] += [f"More entries: [{name}]({name})" for name in names[1:]]
    return {"MEMORY.md": ["# Memory", "", *index], **dict(zip(names, overflow, strict=True))}


def _note(number: int, chance: random.Random) -> str:
    lines = ["---", f"name: {note_id(number)}", f"description: what to know about topic {number}"]
    lines += ["metadata:", "  type: project", "---", ""]
    lines += [counter(client, 0) for client in range(CLIENTS)]
    lines += [" ".join(chance.choices(_WORDS, k=14)) for _ in range(NOTE_BYTES // 60)]
    return "\n".join(lines)[: NOTE_BYTES - 1] + "\n"
