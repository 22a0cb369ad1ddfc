"""The built-in notes, and files of queries.

A model wrote the notes, the queries and their labels before any search was measured. Never change one to
move a figure. In `notes/`, a note is a line `id | type | title | hook`, then its body, then an empty line.
"""

import json
from pathlib import Path
from typing import NamedTuple

from bench.measure import BenchError

QUERIES = Path(__file__).with_name("queries.jsonl")


class Note(NamedTuple):
    id: str
    type: str
    title: str
    hook: str
    body: str


class Query(NamedTuple):
    text: str
    ids: frozenset[str]


def notes() -> list[Note]:
    found = []
    for file in sorted(Path(__file__).with_name("notes").glob("*.txt")):
        for block in file.read_text(encoding="utf-8").strip().split("\n\n"):
            head, *paragraphs = block.split("\n")
            id, type, title, hook = head.split(" | ")
            found.append(Note(id, type, title, hook, "\n\n".join(paragraphs)))
    return found


def store_files() -> dict[str, str]:
    """The notes as Claude Code would have saved them."""
    every = notes()
    entries = "".join(f"- [{note.title}]({note.id}.md) — {note.hook}\n" for note in every)
    return {"MEMORY.md": f"# Memory\n\n{entries}"} | {
        f"{note.id}.md": f"---\nname: {note.id}\ndescription: {json.dumps(note.hook)}\n"
        f"metadata:\n  type: {note.type}\n---\n\n{note.body}\n"
        for note in every
    }


def queries(file: Path = QUERIES) -> list[Query]:
    try:
        data = file.read_bytes()
        lines = data.decode(json.detect_encoding(data)).split("\n")
    except (OSError, UnicodeError) as error:
        raise BenchError(f"cannot read {file}: {error}") from None
    found = [_query(line, f"{file}, line {n}") for n, line in enumerate(lines, 1) if line.strip()]
    if not found:
        raise BenchError(f"{file} has no queries")
    return found


def _query(line: str, place: str) -> Query:
    try:
        row = json.loads(line)
    except ValueError:
        row = None
    match row:
        case {"query": str(text), "ids": [*ids]} if (
            text.strip() and ids and all(isinstance(id, str) for id in ids)
        ):
            return Query(text, frozenset(ids))
    raise BenchError(f'{place} should be like {{"query": "some words", "ids": ["deploy"]}}')
