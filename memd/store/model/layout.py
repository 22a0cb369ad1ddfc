"""The rules for a store's paths and ids: which files belong to it, and what role each has.

A path is relative to the store's root, with `/` between its parts.
"""

import os
import posixpath
import re
import unicodedata
from functools import partial
from typing import Literal

from memd import limits
from memd.agents import AGENTS
from memd.errors import Invalid
from memd.markdown.page import OVERFLOW

INDEX = "MEMORY.md"
INDEX_ID = "MEMORY"
NOTEBOOK_FOLDER = "memory/"

Role = Literal["index", "overflow", "record", "guide", "conflict", "plain"]
"""What a file is for. A guide is a README.md, CLAUDE.md or AGENTS.md.

A conflict is the copy in which sync keeps the other version of a file that both sides changed.
A plain file is hidden, or is not Markdown. It is in the store only once a client has named it.
"""

# Instructions for people or agents. They are kept in history, but are not records.
_GUIDES = {"readme.md", "claude.md", "agents.md"}
_CONFLICT = re.compile(r"\.conflict-[0-9a-f]{8}\.md\Z")
_RESERVED = re.compile(r"memory(-overflow-[0-9]+)?")
_DATED = re.compile(r"\d{4}-\d\d-\d\d")
_MAX_NAME_BYTES = 255


def role_of(path: str) -> Role:
    if path == INDEX:
        return "index"
    if not belongs(path, False):
        return "plain"
    if path.startswith("MEMORY-") and OVERFLOW.fullmatch(path):
        return "overflow"
    if ".conflict-" in path and _CONFLICT.search(path):
        return "conflict"
    return "guide" if path.rpartition("/")[2].lower() in _GUIDES else "record"


def original_of(path: str) -> str:
    """Return the path of the file that a conflict copy belongs to: `a.md` for `a.conflict-1234abcd.md`."""
    return _CONFLICT.sub(".md", path)


def overflow_path(number: int) -> str:
    return f"MEMORY-overflow-{number}.md"


def page_number(path: str) -> int:
    """Return N for the Nth overflow page, and 0 for any other path, such as the index."""
    match = OVERFLOW.fullmatch(path)
    return int(match[1]) if match else 0


def is_markdown(name: str) -> bool:
    return name[-3:].lower() == ".md"


def belongs(path: str, notebook: bool) -> bool:
    """Return whether a file at this path is part of the store even if no client has named it."""
    if not is_markdown(path) or path.startswith((".", "/")) or "/." in path:
        return False
    return not notebook or path.startswith(NOTEBOOK_FOLDER) or role_of(path) in ("index", "overflow")


def is_notebook(root: str) -> bool:
    """Return whether `root` is a notebook: its notes are dated files in `memory/`, as OpenClaw keeps them.

    An OpenClaw workspace is one from the start, before it has a dated note.
    """
    notes = _names_in(os.path.join(root, NOTEBOOK_FOLDER))
    index = os.path.join(root, INDEX)
    if INDEX in notes or os.path.islink(index) or not os.path.isfile(index):
        return False
    has_dated_note = any(_DATED.match(name) and is_markdown(name) for name in notes)
    return (has_dated_note and not _index_lists_records(root)) or _is_openclaw_workspace(root)


def generator_of(root: str, notebook: bool) -> str | None:
    """Return the name of the program that generates the folder `root`, or None for an ordinary store."""
    if any(agent.writes_notes_in(root) for agent in AGENTS.values()):
        return None
    if notebook or _is_openclaw_workspace(root):
        return "OpenClaw"
    names, read = _names_in(root), partial(_read_start, root, size=1024)
    return next((agent.title for agent in AGENTS.values() if agent.generates(names, read)), None)


def _is_openclaw_workspace(root: str) -> bool:
    """Return whether `root` has the files that OpenClaw creates, and is no store that borrows their names."""
    names = _names_in(root)
    if not {"SOUL.md", "AGENTS.md"} <= names or any(each.writes_notes_in(root) for each in AGENTS.values()):
        return False
    has_third = not names.isdisjoint(("IDENTITY.md", "USER.md", "TOOLS.md", "HEARTBEAT.md"))
    return ".openclaw" in names or (has_third and not _index_lists_records(root))


def _index_lists_records(root: str) -> bool:
    """Return whether MEMORY.md links to several records next to it, as that of an ordinary store does."""
    links = re.findall(rb"\]\((?:\./)?([^()/:\n]{1,255}\.md)\)", _read_start(root, INDEX, limits.FILE_BYTES))
    linked = {os.fsdecode(link) for link in links}
    return sum(role_of(n) == "record" and os.path.exists(os.path.join(root, n)) for n in linked) >= 3


def _names_in(folder: str) -> set[str]:
    try:
        return set(os.listdir(folder))
    except OSError:
        return set()


def _read_start(root: str, name: str, size: int) -> bytes:
    """Return up to `size` bytes of a file, or none if it cannot be read."""
    try:
        with open(os.path.join(root, name), "rb", opener=_open_no_follow) as file:
            return file.read(size) or b""
    except OSError:
        return b""


def _open_no_follow(path: str, flags: int) -> int:
    """Open a file without following a symlink or blocking on a FIFO."""
    return os.open(path, flags | os.O_NOFOLLOW | os.O_NONBLOCK)


def fold(name: str) -> str:
    """Normalize case and Unicode form, so that names that collide on some file systems compare equal."""
    return name.lower() if name.isascii() else unicodedata.normalize("NFKC", name.casefold()).casefold()


def id_of(path: str) -> str:
    """Return the default id for a path: the path without `.md`."""
    return path[:-3] if belongs(path, False) else path


def is_reserved(id: str) -> bool:
    """Return whether this id is reserved for the index or an overflow page, ignoring case."""
    return _RESERVED.fullmatch(fold(id)) is not None


def is_record_or_index(id: str) -> bool:
    """Return whether this id may be listed in a result. Overflow pages are left out."""
    return id == INDEX_ID or not is_reserved(id)


def path_for_new(id: str, notebook: bool) -> str:
    """Return the path for a new record with this id. Raises Invalid if the id is malformed or reserved."""
    # Allow combining marks (category M), which many scripts use for vowels.
    valid_chars = all(c in "_-" or c.isalnum() or unicodedata.category(c)[0] == "M" for c in id)
    if not (valid_chars and 1 <= len(id) <= limits.ID_CHARS):
        raise Invalid(
            f"{id[:120]!r} cannot be an id",
            f"An id is 1 to {limits.ID_CHARS} letters, digits, _ and -, with no .md.",
        )
    if is_reserved(id) or role_of(f"{id}.md") != "record":
        raise Invalid(f"{id}.md is a reserved name, so it cannot be a note", "Pick another id.")
    # In some scripts a valid id has too many bytes for a file name. The header keeps the whole id.
    name = id.encode()[: _MAX_NAME_BYTES - 3].decode(errors="ignore")
    return f"{NOTEBOOK_FOLDER if notebook else ''}{name}.md"


def is_plain_path(path: str) -> bool:
    """Return whether a path is short enough, and names the same file inside the store on every system."""
    parts = path.split("/")
    valid_parts = all(part not in ("", ".", "..") and len(part.encode()) <= _MAX_NAME_BYTES for part in parts)
    return valid_parts and len(path.encode()) <= 800 and not re.search(r"[\\\x00-\x1f\x7f]", path)


def check_file_path(path: str) -> str:
    """Return `path` normalized. Raises Invalid unless a client may read and write a file there."""
    normalized, quoted = posixpath.normpath(path), repr(path[:300])
    if path.startswith("/") or ".." in path.split("/") or normalized == ".":
        raise Invalid(f"{quoted} is no file inside the store", "Give a relative path, such as notes/a.txt.")
    if not is_plain_path(normalized.replace("\\", "_")):
        raise Invalid(f"{quoted} is too long, or has a control character", "Pick another name.")
    # Git runs programs that files in `.git` name, and memd deletes what looks like a temporary of its own.
    if any(part == ".git" or part.startswith(".memd") for part in fold(normalized).split("/")):
        raise Invalid(f"{quoted} is reserved for git or memd", "Pick another name.")
    return normalized


def check_record_path(path: str, notebook: bool) -> str:
    """Return `path` normalized. Raises Invalid if a record may not be kept there."""
    normalized = posixpath.normpath(path)
    quoted = repr(path[:300])
    if path.startswith(("/", "~")) or ".." in path.split("/"):
        raise Invalid(f"{quoted} leaves the store", "Give a path inside the store, such as archive/note.md.")
    if not path.isprintable() or "\\" in path:
        raise Invalid(f"{quoted} has a backslash or a control character", "Separate folders with /.")
    if normalized != "." and not is_plain_path(normalized):
        raise Invalid(f"{quoted} is too long", "Pick a shorter path.")
    if not belongs(normalized, notebook) or role_of(normalized) != "record" or is_reserved(id_of(normalized)):
        inside = f" under {NOTEBOOK_FOLDER}" if notebook else ""
        raise Invalid(
            f"a note cannot be kept at {quoted}",
            f"Give a path{inside} that ends in .md, is not hidden, and is not an index or a README.",
        )
    return normalized
