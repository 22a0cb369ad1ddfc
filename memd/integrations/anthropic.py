"""The Anthropic SDK's memory tool, on a memd store.

The replies are worded as the stock tool's are, since models are trained on those.
"""

import os
import posixpath
import re
from collections.abc import Callable, Iterator
from functools import wraps
from pathlib import Path
from typing import Any, ParamSpec

from anthropic.lib.tools import ToolError
from anthropic.tools.memory import BetaAbstractMemoryTool, BetaAsyncAbstractMemoryTool
from anthropic.types.beta import BetaCacheControlEphemeralParam as CacheControl
from anthropic.types.beta import BetaMemoryTool20250818CreateCommand as Create
from anthropic.types.beta import BetaMemoryTool20250818DeleteCommand as Delete
from anthropic.types.beta import BetaMemoryTool20250818InsertCommand as Insert
from anthropic.types.beta import BetaMemoryTool20250818RenameCommand as Rename
from anthropic.types.beta import BetaMemoryTool20250818StrReplaceCommand as StrReplace
from anthropic.types.beta import BetaMemoryTool20250818ViewCommand as View
from anyio.to_thread import run_sync

from memd.errors import MemdError
from memd.integrations.files import INDEX, Files, explain, retrying, text_of
from memd.markdown.sanitize import sanitize, with_credentials
from memd.results import File

__all__ = ["AsyncMemoryTool", "MemoryTool"]

P = ParamSpec("P")

_FOLDER = "memories"
_PREFIX = f"/{_FOLDER}"
_SNIPPET_LINES = 2
"""How many lines an edit's reply shows on each side of the change."""


def _command(run: Callable[P, str]) -> Callable[P, str]:
    """Make a command start again after a conflict, and tell the model of any other error."""

    @wraps(run)
    def guarded(*args: P.args, **kwargs: P.kwargs) -> str:
        try:
            return retrying(lambda: run(*args, **kwargs))
        except MemdError as error:
            raise ToolError(f"memory: {explain(error)}") from error

    return guarded


class MemoryTool(BetaAbstractMemoryTool):
    """Takes the place of `BetaLocalFilesystemMemoryTool`, and loses no edit to another writer.

    `store` is the folder that the model sees as /memories. It is created or adopted. If it is no store yet
    and has a folder `memories`, as the stock tool's `base_path` has, that folder is the store.
    Without `store`, it is `base_path`/memories. `actor` names the writer in history.
    """

    def __init__(
        self,
        store: str | os.PathLike[str] | None = None,
        *,
        base_path: str | os.PathLike[str] = "./memory",
        actor: str | None = None,
        cache_control: CacheControl | None = None,
    ) -> None:
        super().__init__(cache_control=cache_control)
        root = Path(base_path, _FOLDER) if store is None else Path(store).expanduser()
        if root.name != _FOLDER and (root / _FOLDER).is_dir() and not (root / INDEX).exists():
            root /= _FOLDER
        self._files = Files(root, actor)
        self.memory_root = self._files.root

    @_command
    def view(self, command: View) -> str:
        path = _relative(command.path)
        if self._files.is_folder(path):
            header = (
                f"Here're the files and directories up to 2 levels deep in {command.path}, "
                "excluding hidden items:"
            )
            own = f"{_size((self.memory_root / path).stat().st_size)}\t{command.path}"
            return "\n".join([header, own, *self._listing(path, depth=2)])
        lines = sanitize(text_of(self._existing(command.path))).split("\n")
        first, last = command.view_range if command.view_range and len(command.view_range) == 2 else (1, -1)
        shown = _numbered(lines, first - 1, len(lines) if last == -1 else last)
        return f"Here's the content of {command.path} with line numbers:\n{shown}"

    @_command
    def create(self, command: Create) -> str:
        text = _field(command, "file_text", str)
        warnings = self._files.write(_relative(command.path), text, self._check_vacant(command.path))
        return _reply(f"File created successfully at: {command.path}", warnings)

    @_command
    def str_replace(self, command: StrReplace) -> str:
        old = _field(command, "old_str", str)
        new = "" if getattr(command, "new_str", None) is None else _field(command, "new_str", str)
        text = text_of(file := self._existing(command.path))
        old, new = (with_credentials(each, text) for each in (old, new))
        if old not in text:
            raise ToolError(
                f"No replacement was performed, old_str `{sanitize(old)}` did not appear verbatim "
                f"in {command.path}."
            )
        starts = (match.start() for match in re.finditer(f"(?={re.escape(old)})", text))
        at = [text.count("\n", 0, start) for start in starts]
        if text.count(old) > 1:
            raise ToolError(
                f"No replacement was performed. Multiple occurrences of old_str `{sanitize(old)}` in lines: "
                f"{', '.join(str(line + 1) for line in at)}. Please ensure it is unique"
            )
        text = text.replace(old, new)
        warnings = self._files.write(file["path"], text, file)
        snippet = _numbered(sanitize(text).split("\n"), at[0] - _SNIPPET_LINES, at[0] + _SNIPPET_LINES + 1)
        lead = "The memory file has been edited. Here is the snippet showing the change (with line numbers):"
        return _reply(f"{lead}\n{snippet}", warnings)

    @_command
    def insert(self, command: Insert) -> str:
        at, added = _field(command, "insert_line", int), _field(command, "insert_text", str)
        text = text_of(file := self._existing(command.path))
        lines = text.removesuffix("\n").split("\n") if text else []
        if not 0 <= at <= len(lines):
            raise ToolError(
                f"Invalid `insert_line` parameter: {at}. It should be within the range [0, {len(lines)}]."
            )
        text = "\n".join([*lines[:at], added.rstrip("\n"), *lines[at:]])
        warnings = self._files.write(file["path"], text.removesuffix("\n") + "\n", file)
        return _reply(f"The file {command.path} has been edited.", warnings)

    @_command
    def delete(self, command: Delete) -> str:
        path = _below_root(command.path)
        self._check_parents(command.path)
        if not self._exists(path):
            raise ToolError(f"The path {command.path} does not exist")
        warnings = self._files.remove(path)
        return _reply(f"Successfully deleted {command.path}", warnings)

    @_command
    def rename(self, command: Rename) -> str:
        source = _below_root(command.old_path)
        self._check_parents(command.old_path)
        if not self._exists(source):
            raise _refusal("no such file or directory", command.old_path)
        target, replaced = _relative(command.new_path), self._check_vacant(command.new_path)
        if target.startswith(f"{source}/"):
            raise _refusal("file system error (EINVAL)", command.new_path)
        warnings = self._files.rename(source, target, replaced)
        return _reply(f"Successfully renamed {command.old_path} to {command.new_path}", warnings)

    @_command
    def clear_all_memory(self) -> str:
        self._files.remove("")
        return "All memory cleared"

    def _exists(self, path: str) -> bool:
        """Every store has an index. While that is empty, the model does not see it."""
        file = self.memory_root / path
        return os.path.exists(file) and not (path == INDEX and file.stat().st_size == 0)

    def _existing(self, given: str) -> File:
        path = _relative(given)
        if self._files.is_folder(path):
            raise _refusal("not a regular file", given)
        if not (file := self._exists(path) and self._files.read(path)):
            raise ToolError(f"The path {given} does not exist. Please provide a valid path.")
        return file

    def _check_vacant(self, given: str) -> File | None:
        """Refuse a path at which no file can be created. Returns the empty index, if that is the path."""
        self._check_parents(given)
        path = _relative(given)
        index = self._files.read(INDEX) if path == INDEX else None
        if index["text"] != "" if index else self._exists(path):
            raise _refusal("already exists", given)
        return index

    def _check_parents(self, given: str) -> None:
        if any(os.path.isfile(self.memory_root / each) for each in Path(_relative(given)).parents):
            raise _refusal("not a directory", given)

    def _listing(self, folder: str, depth: int) -> Iterator[str]:
        for child in sorted((self.memory_root / folder).glob("[!.]*")):
            path = posixpath.join(folder, child.name)
            try:
                size = child.stat().st_size
            except OSError:  # Another writer has just removed it, or it is a broken link.
                continue
            if size or path != INDEX:
                yield f"{_size(size)}\t{_PREFIX}/{path}{'/' if child.is_dir() else ''}"
            if depth > 1 and self._files.is_folder(path):
                yield from self._listing(path, depth - 1)


class AsyncMemoryTool(BetaAsyncAbstractMemoryTool):
    """`MemoryTool` for the async client. Each command runs in a thread."""

    def __init__(
        self,
        store: str | os.PathLike[str] | None = None,
        *,
        base_path: str | os.PathLike[str] = "./memory",
        actor: str | None = None,
        cache_control: CacheControl | None = None,
    ) -> None:
        super().__init__(cache_control=cache_control)
        self._tool = MemoryTool(store, base_path=base_path, actor=actor)
        self.memory_root = self._tool.memory_root

    async def view(self, command: View) -> str:
        return await run_sync(self._tool.view, command)

    async def create(self, command: Create) -> str:
        return await run_sync(self._tool.create, command)

    async def str_replace(self, command: StrReplace) -> str:
        return await run_sync(self._tool.str_replace, command)

    async def insert(self, command: Insert) -> str:
        return await run_sync(self._tool.insert, command)

    async def delete(self, command: Delete) -> str:
        return await run_sync(self._tool.delete, command)

    async def rename(self, command: Rename) -> str:
        return await run_sync(self._tool.rename, command)

    async def clear_all_memory(self) -> str:
        return await run_sync(self._tool.clear_all_memory)


def _reply(text: str, warnings: list[str]) -> str:
    return "\n".join([text, *(f"memd: {warning}" for warning in warnings)])


def _field(command: object, name: str, kind: type) -> Any:
    """Return a field of a command. The SDK does not check what the model sent."""
    if not isinstance(value := getattr(command, name, None), kind):
        raise ToolError(f"The command needs `{name}`, as {'a number' if kind is int else 'a string'}.")
    return value


def _relative(given: object) -> str:
    """Return the model's path as one in the store, which is "" for the store itself."""
    if not isinstance(given, str) or not given.startswith(_PREFIX):
        raise ToolError(f"Path must start with {_PREFIX}, got: {given}")
    path = posixpath.normpath(given.removeprefix(_PREFIX).lstrip("/"))
    if path.split("/")[0] == "..":
        raise _refusal("path leads outside the root", given)
    return "" if path == "." else path


def _below_root(given: str) -> str:
    if not (path := _relative(given)):
        raise _refusal("not a path this module accepts", given)
    return path


def _refusal(reason: str, given: str) -> ToolError:
    return ToolError(f'memory: {reason}: "{given.removeprefix(_PREFIX).lstrip("/")}"')


def _numbered(lines: list[str], start: int, stop: int) -> str:
    start = max(0, start)
    return "\n".join(f"{number:6}\t{line}" for number, line in enumerate(lines[start:stop], start + 1))


def _size(size: int) -> str:
    power = min(3, max(0, size.bit_length() - 1) // 10)
    whole, rest = divmod(size, 1024**power)
    return f"{size / 1024**power:.1f}{'BKMG'[power]}" if rest else f"{whole}{'BKMG'[power]}"
