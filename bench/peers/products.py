"""How each product is given its notes, started and asked to append. Each has a sandbox to itself."""

import json
import platform
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bench import notes
from bench.groups.command import process_ms
from bench.peers import install
from memd.version import __version__
from tests.sandbox import BIN, Sandbox

Call = tuple[str, dict[str, Any]]


@dataclass(frozen=True)
class Product:
    name: str
    version: str
    server: list[str | Path]
    append: Callable[[str, str], Call]
    """The tool call that adds a line to a note."""
    read: Callable[[str], Call]
    stored: Callable[[str], str]
    """A note's text as it is on the disk."""
    command: Callable[[str, str], list[str | Path]] | None = None
    """The append, by the product's own command line."""


def memd(box: Sandbox, _installed: Path) -> Product:
    root = notes.write_store(box.home / "notes")
    box.start()
    return Product(
        "memd",
        f"{__version__} on Python {platform.python_version()}",
        server=[BIN / "memctl", "mcp", "--store", root],
        append=lambda note, line: ("edit", {"id": note, "append": line}),
        read=lambda note: ("show", {"id": note}),
        stored=lambda note: (root / f"{note}.md").read_text(),
        command=lambda note, line: [BIN / "memctl", "edit", note, "--store", root, "--append", line],
    )


def basic_memory(box: Sandbox, installed: Path) -> Product:
    root = _notes_alone(box)
    programs = installed / "basic-memory/bin"
    program = programs / "basic-memory"
    box.env |= {
        "BASIC_MEMORY_HOME": str(root),
        "BASIC_MEMORY_NO_PROMOS": "1",  # Also its switch for analytics.
        "BASIC_MEMORY_CLOUD_PROMO_OPT_OUT": "true",
        "BASIC_MEMORY_AUTO_UPDATE": "false",
        "BASIC_MEMORY_LOGFIRE_ENABLED": "false",
        "BASIC_MEMORY_FORCE_LOCAL": "true",
        "FASTMCP_CHECK_FOR_UPDATES": "off",
        "LITELLM_LOCAL_MODEL_COST_MAP": "True",
        "HF_HUB_OFFLINE": "1",  # No embedding model is downloaded. memd runs without one too.
    }
    process_ms(box, program, "reindex", "--search")

    def permalink(note: str) -> str:
        """The identifier that it resolves first, without a search."""
        return f"main/{note}"

    return Product(
        "Basic Memory",
        f"{install.BASIC_MEMORY_VERSION} on {install.output(programs / 'python', '--version')}",
        server=[program, "mcp", "--project", "main"],
        append=lambda note, line: (
            "edit_note",
            {"identifier": permalink(note), "operation": "append", "content": line, "project": "main"},
        ),
        read=lambda note: ("read_note", {"identifier": permalink(note), "project": "main"}),
        stored=lambda note: (root / f"{note}.md").read_text(),
        command=lambda note, line: [
            *(program, "tool", "edit-note", permalink(note)),
            *("--operation", "append", "--content", line, "--project", "main"),
        ],
    )


def reference(box: Sandbox, installed: Path) -> Product:
    """A note is an entity, and each of its lines is an observation."""
    graph = box.home / "memory.jsonl"
    entities = (
        {
            "type": "entity",
            "name": path.stem,
            "entityType": "project",
            "observations": path.read_text().splitlines(),
        }
        for path in sorted(_notes_alone(box).iterdir())
    )
    graph.write_text("\n".join(map(json.dumps, entities)))
    box.env["MEMORY_FILE_PATH"] = str(graph)
    node = install.program("node")

    def stored(note: str) -> str:
        saved = map(json.loads, graph.read_text().splitlines())
        return "\n".join(
            line for entity in saved if entity["name"] == note for line in entity["observations"]
        )

    return Product(
        "Reference server",
        f"{install.REFERENCE_VERSION} on Node {install.output(node, '--version')}",
        server=[node, install.reference_folder(installed) / "dist/index.js"],
        append=lambda note, line: (
            "add_observations",
            {"observations": [{"entityName": note, "contents": [line]}]},
        ),
        read=lambda note: ("open_nodes", {"names": [note]}),
        stored=stored,
    )


def _notes_alone(box: Sandbox) -> Path:
    """The index pages are memd's business. To a peer they would be extra notes, full of links to resolve."""
    root = notes.write_store(box.home / "notes")
    for page in notes.pages(notes.NOTES):
        (root / page).unlink()
    return root


PRODUCTS = (memd, basic_memory, reference)
