"""What the names in a store mean. A path is relative to the store's root, with `/` between its parts."""

import os
import posixpath
import re
import unicodedata
from typing import Literal

from memd import limits
from memd.errors import Invalid
from memd.markdown.page import OVERFLOW

INDEX = "MEMORY.md"
INDEX_ID = "MEMORY"
NOTEBOOK_FOLDER = "memory/"

Role = Literal["index", "overflow", "record", "guide", "conflict"]

# Written for people or for the agent's own start-up: kept in history, but no records.
_GUIDES = {"readme.md", "claude.md", "agents.md"}
_CONFLICT = re.compile(r"\.conflict-[0-9a-f]{8}\.md\Z")
_RESERVED = re.compile(r"memory(-overflow-[0-9]+)?")
_DATED = re.compile(r"\d{4}-\d\d-\d\d")
_NAME_BYTES = 255


def role_of(path: str) -> Role:
    if path == INDEX:
        return "index"
    if path.startswith("MEMORY-") and OVERFLOW.fullmatch(path):
        return "overflow"
    if ".conflict-" in path and _CONFLICT.search(path):
        return "conflict"
    return "guide" if path.rpartition("/")[2].lower() in _GUIDES else "record"


def rival_of(path: str) -> str:
    """The path of the file that a conflict's copy is the other side of."""
    return _CONFLICT.sub(".md", path)


def overflow_path(number: int) -> str:
    return f"MEMORY-overflow-{number}.md"


def page_number(path: str) -> int:
    """0 for the index, N for the Nth overflow page."""
    match = OVERFLOW.fullmatch(path)
    return int(match[1]) if match else 0


def is_markdown(name: str) -> bool:
    return name[-3:].lower() == ".md"


def belongs(path: str, notebook: bool) -> bool:
    """Whether a file at this path is part of the store."""
    if not is_markdown(path) or path.startswith((".", "/")) or "/." in path:
        return False
    return not notebook or path.startswith(NOTEBOOK_FOLDER) or role_of(path) in ("index", "overflow")


def is_notebook(root: str) -> bool:
    """Whether `root` is a workspace whose notes are the dated files in `memory/`, as OpenClaw keeps them."""
    try:
        notes = os.listdir(os.path.join(root, NOTEBOOK_FOLDER))
        with open(os.path.join(root, INDEX), "rb", opener=_open_plainly) as index:
            links = re.findall(rb"\]\((?:\./)?([^()/:\n]{1,255}\.md)\)", index.read(limits.FILE_BYTES) or b"")
    except OSError:
        return False
    if INDEX in notes or not any(_DATED.match(name) and is_markdown(name) for name in notes):
        return False
    # An index of the files beside it makes an ordinary store, which happens to have such a folder.
    beside = {os.fsdecode(link) for link in links}
    return sum(role_of(n) == "record" and os.path.exists(os.path.join(root, n)) for n in beside) < 3


def _open_plainly(path: str, flags: int) -> int:
    return os.open(path, flags | os.O_NOFOLLOW | os.O_NONBLOCK)


def fold(name: str) -> str:
    """The form in which two names clash on a file system that ignores case and Unicode form."""
    return name.lower() if name.isascii() else unicodedata.normalize("NFKC", name.casefold()).casefold()


def id_of(path: str) -> str:
    return path[:-3]


def is_reserved(id: str) -> bool:
    return _RESERVED.fullmatch(fold(id)) is not None


def is_record_or_index(id: str) -> bool:
    return id == INDEX_ID or not is_reserved(id)


def path_for_new(id: str, notebook: bool) -> str:
    """Where a new record goes. Refuses an id that may not be given to one."""
    # Marks (category M) are the vowels of many scripts.
    letters = all(c in "_-" or c.isalnum() or unicodedata.category(c)[0] == "M" for c in id)
    if not (letters and 1 <= len(id) <= limits.ID_CHARS):
        raise Invalid(
            f"{id[:120]!r} cannot be an id",
            f"An id is 1 to {limits.ID_CHARS} letters, digits, _ and -, with no .md.",
        )
    if is_reserved(id) or role_of(f"{id}.md") != "record":
        raise Invalid(
            f"{id}.md has a meaning of its own in a store, so it cannot be a record", "Pick another id."
        )
    # A hundred letters of some scripts are more bytes than a file name holds. The header keeps the whole id.
    name = id.encode()[: _NAME_BYTES - 3].decode(errors="ignore")
    return f"{NOTEBOOK_FOLDER if notebook else ''}{name}.md"


def is_plain_path(path: str) -> bool:
    """Whether it is short, and names the same file inside the store on every system."""
    parts = path.split("/")
    sound = all(part not in ("", ".", "..") and len(part.encode()) <= _NAME_BYTES for part in parts)
    return sound and len(path.encode()) <= 800 and not re.search(r"[\\\x00-\x1f\x7f]", path)


def check_record_path(path: str, notebook: bool) -> str:
    """`path` in its plain form, if a record may be put there."""
    plain = posixpath.normpath(path)
    shown = repr(path[:300])
    if path.startswith(("/", "~")) or ".." in path.split("/"):
        raise Invalid(f"{shown} leaves the store", "Give a path inside the store, such as archive/note.md.")
    if not path.isprintable() or "\\" in path:
        raise Invalid(f"{shown} has a backslash or a control character", "Separate folders with /.")
    if plain != "." and not is_plain_path(plain):
        raise Invalid(f"{shown} is too long", "Pick a shorter path.")
    if not belongs(plain, notebook) or role_of(plain) != "record" or is_reserved(id_of(plain)):
        inside = f" under {NOTEBOOK_FOLDER}" if notebook else ""
        raise Invalid(
            f"a record cannot be kept at {shown}",
            f"Give a path{inside} that ends in .md, is not hidden, and is not an index or a README.",
        )
    return plain
