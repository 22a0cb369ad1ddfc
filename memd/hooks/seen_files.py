"""Which lines of each file a session or a sub-agent has seen.

Seen means shown: a line counts only if it was in a tool's result, in text that memd gave, or in the session's
own write. The hooks go by this to deny an overwrite, and to put back what a write erased.
"""

import contextlib
import os
import re
import threading
import time
import zlib
from collections import OrderedDict
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path

from msgspec import DecodeError, Struct, json, structs

from memd import paths
from memd.markdown.text import lines_of
from memd.store.model.document import digest

_MAX_CALLERS = 200
"""How many are kept in memory."""
_KEEP_SECONDS = 30 * 86400
_LOADED = "at load"
"""Appended to a caller's id, this is the key of the files as they were loaded at the start of the session."""
_HAS_SUB_AGENTS = "sub-agents"
"""In place of a file, this marks a session that has started a sub-agent."""
_HAS_CONTEXT = "context"
# What a tool puts before a line: its number, or for grep the file's name and then the number.
_LABEL = re.compile(r"(?:[^\n]*?\.md[:-](?:\d+[:-])?|\s*\d+(?:[\t:→-]|\. ))", re.I)


def key_of(line: str) -> int:
    text = line.strip().encode(errors="surrogatepass")
    return zlib.crc32(text) << 16 | len(text) & 0xFFFF


def keys_of(lines: Iterable[str]) -> frozenset[int]:
    return frozenset(key_of(line) for line in lines if line.strip())


def keys_in_output(output: str) -> frozenset[int]:
    """Return the keys of the lines that a tool's output shows, with or without a label before them."""
    lines = lines_of(output.replace("\ufeff", ""))
    unlabelled = (line[label.end() :] for line in lines if (label := _LABEL.match(line)))
    return keys_of(lines) | keys_of(unlabelled)


class Seen(Struct, frozen=True, omit_defaults=True):
    """What one caller knows of one file. It is stored under these field names."""

    lines: frozenset[int] = frozenset()
    """The `key_of` each line that it has seen."""
    seq: int = 0
    """The commit whose version of the file it goes by."""
    writing_since: int | None = None
    """While one of its tools may write the file: the store's last commit before that tool."""

    def after_reading(self, text: str, shown: frozenset[int], seq: int) -> "Seen":
        """Return this with those lines of `text`, the file at commit `seq`, that are among `shown`."""
        present = keys_of(lines_of(text))
        if not (new := present & shown):
            return self
        if present <= self.lines | new:
            return structs.replace(self, lines=present, seq=seq)
        return structs.replace(self, lines=self.lines | new, seq=self.seq or seq)

    def after_writing(self, before: str, after: str, seq: int) -> "Seen":
        """Return this with the lines that the caller's own write, commit `seq`, has added and removed."""
        old, new = keys_of(lines_of(before)), keys_of(lines_of(after))
        # The lines of a file that is gone may turn up under a new name.
        lines = self.lines - (old - new) | (new - old) if after else self.lines
        is_up_to_date = self.lines == old
        return structs.replace(self, lines=lines, seq=seq if is_up_to_date else self.seq or seq)


def first_unseen(text: str, seen: frozenset[int]) -> int | None:
    """Return the number, from 1, of the first line of `text` whose key is not among `seen`."""
    numbered = enumerate(lines_of(text), 1)
    return next((number for number, line in numbered if line.strip() and key_of(line) not in seen), None)


class SeenFiles:
    """What each caller has seen, by absolute path. Thread-safe.

    Each caller has a file of JSON lines in the state directory, for the next daemon. The file is not synced,
    and a failure to use it is ignored: what is lost with it counts as not seen.
    """

    def __init__(self) -> None:
        self._folder = Path(paths.state_dir(), "seen")
        self._lock = threading.Lock()
        self._by_caller: OrderedDict[str, dict[str, Seen]] = OrderedDict()

    def get(self, caller_id: str, file: str) -> Seen:
        with self._lock:
            return self._of(caller_id).get(file, Seen())

    def in_folder(self, caller_id: str, folder: str) -> dict[str, Seen]:
        with self._lock:
            return {file: seen for file, seen in self._of(caller_id).items() if file.startswith(folder)}

    def lines_in(self, caller_id: str, folder: str) -> frozenset[int]:
        """Return the lines that the caller has seen in any file of a store, since text moves between them."""
        return frozenset[int]().union(*(seen.lines for seen in self.in_folder(caller_id, folder).values()))

    def update(self, caller_id: str, file: str, change: Callable[[Seen], Seen]) -> None:
        with self._lock, contextlib.suppress(OSError, UnicodeError):
            files = self._of(caller_id)
            old = files.get(file, Seen())
            if (seen := change(old)) != old:
                files[file] = seen
                self._folder.mkdir(mode=0o700, exist_ok=True)
                with open(self._file_of(caller_id), "ab", opener=partial(os.open, mode=0o600)) as stream:
                    # The line end comes first, in case a crash has cut the last line short.
                    stream.write(b"\n" + json.encode((file, seen)))

    def show(self, caller_id: str, file: str, text: str, shown: str, seq: int) -> None:
        """Note that the caller was given `shown`, when the file had `text` at commit `seq`."""
        keys = keys_in_output(shown)
        self.update(caller_id, file, lambda seen: seen.after_reading(text, keys, seq))

    def show_to_session(self, session: str, file: str, text: str, shown: str, seq: int) -> None:
        """Like `show`, for a request that may as well have come from one of the session's sub-agents."""
        if not self.has_sub_agents(session):
            self.show(session, file, text, shown, seq)

    def has_context(self, session: str) -> bool:
        """Return whether the session still has what memd gives it at its start."""
        return self.get(session, _HAS_CONTEXT) != Seen()

    def note_context(self, session: str, *, has_it: bool) -> None:
        self.update(session, _HAS_CONTEXT, lambda _: Seen(seq=int(has_it)))

    def has_sub_agents(self, session: str) -> bool:
        return self.get(session, _HAS_SUB_AGENTS) != Seen()

    def load(self, caller_id: str, file: str, text: str, shown: str, seq: int) -> None:
        """Like `show`, for a file that was loaded at the start of a session. Its sub-agents inherit that."""
        self.show(caller_id, file, text, shown, seq)
        loaded = Seen().after_reading(text, keys_in_output(shown), seq)
        self.update(f"{caller_id} {_LOADED}", file, lambda _: loaded)

    def start_sub_agent(self, caller_id: str, parent: str, *, inherits: bool) -> None:
        """If a sub-agent `inherits`, give it the files as its parent loaded them, however long ago that was.

        The start event fires again when a sub-agent is resumed, so files that it has already seen are kept.
        """
        self.update(parent, _HAS_SUB_AGENTS, lambda _: Seen(seq=1))
        with self._lock:
            loaded = dict(self._of(f"{parent} {_LOADED}")) if inherits else {}
        for file, seen in loaded.items():
            if not self.get(caller_id, file).lines:
                self.update(caller_id, file, partial(lambda _, new: new, new=seen))

    def _of(self, caller_id: str) -> dict[str, Seen]:
        if caller_id not in self._by_caller:
            files = self._by_caller[caller_id] = {}
            with contextlib.suppress(OSError):
                for line in self._file_of(caller_id).read_bytes().splitlines():
                    with contextlib.suppress(DecodeError, UnicodeError):
                        files.update([json.decode(line, type=tuple[str, Seen])])
            if len(self._by_caller) > _MAX_CALLERS:
                self._by_caller.popitem(last=False)
        return self._by_caller[caller_id]

    def _file_of(self, caller_id: str) -> Path:
        return self._folder / digest(caller_id.encode())

    def prune(self) -> None:
        """Delete the files of the sessions that ended long ago."""
        with contextlib.suppress(OSError):
            for file in self._folder.iterdir():
                if time.time() - file.stat().st_mtime > _KEEP_SECONDS:
                    file.unlink()
