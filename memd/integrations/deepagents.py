"""A Deep Agents backend on a memd store. The stock file-system backend reads, and memd writes."""

import contextlib
import os
import re
import threading
from collections import OrderedDict
from pathlib import Path
from typing import Any, Self

from deepagents.backends import FilesystemBackend
from deepagents.backends.protocol import (
    DeleteResult,
    EditResult,
    FileDownloadResponse,
    FileUploadResponse,
    GrepResult,
    LsResult,
    ReadResult,
    WriteResult,
)
from deepagents.backends.utils import perform_string_replacement
from langgraph.config import get_config, get_stream_writer

from memd.errors import Denied, Invalid, MemdError
from memd.integrations.files import OWN_PREFIX, Files, explain, retrying, text_of
from memd.markdown.sanitize import sanitize, sanitize_all, with_credentials
from memd.markdown.text import decode, eol_of, with_eol

__all__ = ["Backend"]

_MAX_SERVED = 10_000
_COMMENT = re.compile(r"(?s)<!--.*?-->")
_LINE_END = r"(?:\r\n|\r(?!\n)|(?<!\r)\n)"


class Backend(FilesystemBackend):
    """Keeps every concurrent edit, and refuses a `write` over a version that it has not served.

    `store` is the folder, which is created or adopted. `actor` names the writer in history.
    """

    def __init__(self, store: str | os.PathLike[str], *, actor: str | None = None) -> None:
        self._files = Files(Path(store), actor)
        self._served = _Served()
        super().__init__(self._files.root, virtual_mode=True)

    def ls(self, path: str) -> LsResult:
        listed = super().ls(path)
        if listed.entries:
            listed.entries = [each for each in listed.entries if f"/{OWN_PREFIX}" not in each["path"]]
        return listed

    def read(self, file_path: str, offset: int = 0, limit: int = 2000) -> ReadResult:
        result = super().read(file_path, offset, limit)
        if result.file_data and result.file_data.get("encoding") != "base64":
            shown = result.file_data["content"] = sanitize(result.file_data["content"])
            with contextlib.suppress(OSError, MemdError):
                path = self._relative(file_path)
                self._served.note(path, decode((self.cwd / path).read_bytes()).text, shown)
        return result

    def grep(self, *args: Any, **options: Any) -> GrepResult:
        result = super().grep(*args, **options)
        result.matches = sanitize_all(result.matches)
        return result

    def download_files(self, paths: list[str]) -> list[FileDownloadResponse]:
        responses = super().download_files(paths)
        for response in responses:
            saved = decode(response.content or b"")
            if response.content is not None and not saved.problem:
                shown = sanitize(saved.text)
                response.content = saved.encode(shown)
                # The memory middleware gives a model this text, without its comments.
                self._served.note(self._relative(response.path), saved.text, _COMMENT.sub("", shown))
        return responses

    def write(self, file_path: str, content: str) -> WriteResult:
        try:
            retrying(lambda: self._write(file_path, content))
        except MemdError as error:
            return WriteResult(error=f"Error writing file '{file_path}': {explain(error)}")
        return WriteResult(path=file_path)

    def edit(self, file_path: str, old_string: str, new_string: str, replace_all: bool = False) -> EditResult:
        try:
            return retrying(lambda: self._edit(file_path, old_string, new_string, replace_all))
        except MemdError as error:
            return EditResult(error=f"Error editing file '{file_path}': {explain(error)}")

    def delete(self, file_path: str) -> DeleteResult:
        try:
            if not os.path.lexists(self.cwd / (path := self._relative(file_path))):
                return DeleteResult(error=f"Error: '{file_path}' not found")
            retrying(lambda: self._files.remove(path))
        except MemdError as error:
            return DeleteResult(error=f"Error deleting '{file_path}': {explain(error)}")
        return DeleteResult(path=file_path)

    def upload_files(self, files: list[tuple[str, bytes]]) -> list[FileUploadResponse]:
        return [FileUploadResponse(path=path, error=self._upload(path, data)) for path, data in files]

    def _upload(self, path: str, data: bytes) -> str | None:
        try:
            self._relative(path)
            return self.write(path, data.decode()).error
        except Invalid:
            return "invalid_path"
        except UnicodeDecodeError:
            return f"Error writing file '{path}': memory holds only UTF-8 text."

    def _write(self, file_path: str, content: str) -> None:
        path = self._relative(file_path)
        old = self._files.read(path)
        if old and text_of(old) not in ("", content) and not self._served.has(path, text_of(old)):
            raise Denied(
                "it has text that you have not read, which this would erase. Read it first, or edit a part"
            )
        content = with_credentials(content, text_of(old)) if old else content
        self._files.write(path, content, old)
        self._served.note(path, content, sanitize(content))

    def _edit(self, file_path: str, old_string: str, new_string: str, replace_all: bool) -> EditResult:
        path = self._relative(file_path)
        if self._files.is_folder(path) or not (old := self._files.read(path)):
            return EditResult(error=f"Error: File '{file_path}' not found")
        # The model has read the file with "\n" line ends, whichever it has.
        text = text_of(old)
        old_string, new_string = (with_credentials(each, text) for each in (old_string, new_string))
        content, find, put = (with_eol(each, "\n") for each in (text, old_string, new_string))
        replaced = perform_string_replacement(content, find, put, replace_all)
        if isinstance(replaced, str):
            return EditResult(error=replaced)
        found = _LINE_END.join(map(re.escape, find.split("\n")))
        edited = re.sub(found, lambda _: with_eol(put, eol_of(text)), text)
        self._files.write(path, edited, old)
        if self._served.has(path, text):  # Otherwise the file still has changes that the model has not seen.
            self._served.note(path, edited, sanitize(edited))
        return EditResult(path=file_path, occurrences=replaced[1])

    def _relative(self, file_path: str) -> str:
        """Return the backend's path as one in the store. Raises Invalid."""
        # The stock backend, which does the reading, refuses two dots anywhere in a path.
        if ".." in file_path or "\0" in file_path:
            raise Invalid("the path is not inside the memory folder")
        return str(Path(file_path.lstrip("/")))


class _Served:
    """The lines of each file that each conversation was given. One backend may serve many."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._lines: OrderedDict[tuple[object, str], set[int]] = OrderedDict()

    def __reduce__(self) -> tuple[type[Self], tuple[()]]:
        """A copy has served nothing. In another process, the hashes would mean nothing."""
        return type(self), ()

    def note(self, path: str, text: str, shown: str) -> None:
        """Note that the conversation was given `shown`, when the file had `text`."""
        key = _conversation(), path
        with self._lock:
            self._lines[key] = (self._lines.get(key, set()) | _hashes(shown)) & _hashes(sanitize(text))
            self._lines.move_to_end(key)
            if len(self._lines) > _MAX_SERVED:
                self._lines.popitem(last=False)

    def has(self, path: str, text: str) -> bool:
        with self._lock:
            return self._lines.get((_conversation(), path)) == _hashes(sanitize(text))


def _hashes(text: str) -> set[int]:
    return {hash(line.strip()) for line in text.removeprefix("\ufeff").splitlines() if line.strip()}


def _conversation() -> object:
    """Return what tells this thread, run or sub-agent from every other. None if the caller is no graph."""
    try:
        options = get_config().get("configurable", {})
        # A run with no thread has no id, but it has a stream writer of its own.
        run = options.get("thread_id") or get_stream_writer()
    except (RuntimeError, KeyError):
        return None
    # The last part of the namespace is the step. Those before it are the calls that led to a sub-agent.
    return run, options.get("checkpoint_ns", "").rpartition("|")[0]
