"""The store under load. Its ids are a fixed set, so whatever keeps growing is a leak."""

from pathlib import Path

from soak.ledger import INDEX

HOT = [f"hot{number}" for number in range(4)]
LASTING = HOT + [f"note{number}" for number in range(28)]
PASSING = [f"passing{number}" for number in range(40)]
"""Added and removed again and again. With them the index is past its mark, so entries overflow."""
PEERS = [f"peer{number}" for number in range(4)]
"""Written only on the second machine."""
COPIED = "copied"
"""Rewritten from old copies."""
HISTORY_MB = 3

CONFIG = f"""
discover = false
index = {{ max_lines = 60 }}
sweep = {{ every = "7s", grace = "2s" }}
review = {{ every = "11s" }}
history = {{ max_mb = {HISTORY_MB} }}
sync = {{ every = "3s" }}
"""
SECOND_CONFIG = """
discover = false
index = { max_lines = 60 }
"""


def first_files() -> dict[str, str]:
    index = "# Memory\n\n" + "".join(f"- [{id}]({id}.md) — about {id}\n" for id in LASTING)
    return {INDEX: index, **{f"{id}.md": f"What is known of {id}.\n" for id in (*LASTING, *PEERS, COPIED)}}


def files_in(root: Path) -> dict[str, str]:
    return {file.relative_to(root).as_posix(): file.read_text() for file in root.rglob("*.md")}
