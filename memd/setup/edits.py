"""Plan the changes to settings files, and write them."""

import contextlib
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass

from msgspec import structs

from memd import errors
from memd.agents.base import Agent
from memd.setup import receipts, textfile
from memd.setup.jsontext import BadSettingsFile
from memd.setup.launch import Launch
from memd.setup.part import Part
from memd.setup.plugin_file import PluginFile
from memd.setup.receipts import Receipt
from memd.setup.textfile import TextFile

_TRIES = 5
"""How many times to try writing a file that its agent keeps rewriting."""


Parts = list[tuple[Part, Launch | None]]
"""The parts of one file, each with how the agent is to run memctl, or with None if it is to be removed."""


@dataclass(frozen=True)
class Edit:
    """A planned change to one settings file."""

    agent: Agent
    parts: Parts
    file: TextFile
    after: bytes | None
    """The file's new bytes, or None if there is to be no file."""
    receipt: Receipt
    diff: list[str]
    problem: str | None
    is_read_only: bool = False
    """The file needs this change, and the user must make it."""

    @property
    def path(self) -> str:
        return self.parts[0][0].path

    @property
    def has_hooks(self) -> bool:
        return any("hooks" in part.roles for part, _ in self.parts)

    @property
    def installs(self) -> bool:
        return any(launch for _, launch in self.parts)

    @property
    def change(self) -> str | None:
        """`create`, `edit` or `delete`, or None if the file stays as it is."""
        if self.is_read_only or self.after == self.file.data:
            return None
        return "create" if self.file.data is None else "delete" if self.after is None else "edit"

    @property
    def to_paste(self) -> str | None:
        """What the user must merge into a read-only file: a file that has only memd's settings."""
        if not (self.is_read_only and self.installs):
            return None
        text = self.parts[0][0].blank
        for part, launch in self.parts:
            text = part.install(text, launch) if launch else text
        return text


@contextlib.contextmanager
def opened(part: Part) -> Iterator[tuple[TextFile, str]]:
    """Yield the file and its text. A BadSettingsFile in the block becomes an error that names the file."""
    try:
        file = textfile.load(part.path)
        yield file, file.text if file.text.strip() else part.blank
    except BadSettingsFile as error:
        raise errors.Invalid(f"{part.path}, {error}", "Fix the file, then try again.") from None


def problem_in(part: Part, text: str) -> str | None:
    """Return why memd's part of this file will not work, or None."""
    problem = part.read(text).problem
    return problem and f"{part.path} {problem}"


def plan(agent: Agent, parts: Parts) -> Edit:
    """Return the edit that installs or removes memd's parts of one file."""
    first = parts[0][0]
    with opened(first) as (file, text):
        if not any(launch for _, launch in parts) and not re.search("memd|memctl", text):
            # There is nothing to remove, so a fault in this file need not stop the removal from others.
            return Edit(agent, parts, file, file.data, Receipt(), [], None)
        old, receipt = _entries(parts, text), _receipt(parts, file, text)
        edited = text
        # Removals come last, so that they do not take a container that another part is about to fill.
        for part, launch in sorted(parts, key=lambda each: each[1] is None):
            edited = part.install(edited, launch) if launch else part.remove(edited, receipt.kept)
        new = _entries(parts, edited)
        added = sorted(name for part, launch in parts if launch for name in part.read(edited).names)
        problems = dict.fromkeys(problem_in(part, text) for part, launch in parts if launch)
    if edited == text:
        after = file.data
    elif edited.strip() == first.blank.strip() and receipt.blank is not None:
        after = file.encode(receipt.blank)
    elif edited.strip() == first.blank.strip() and (receipt.made or isinstance(first, PluginFile)):
        after = None
    else:
        after = file.encode(edited)
    diff = [f"- {each}" for each in old if each not in new] + [f"+ {each}" for each in new if each not in old]
    problem = "; ".join(filter(None, problems)) or None
    is_read_only = after != file.data and textfile.is_read_only(file)
    return Edit(agent, parts, file, after, structs.replace(receipt, added=added), diff, problem, is_read_only)


def _entries(parts: Parts, text: str) -> list[str]:
    return [entry for part, _ in parts for entry in part.read(text).entries]


def _receipt(parts: Parts, file: TextFile, text: str) -> Receipt:
    """Return what the file was like before memd. What an earlier setup has noted still holds."""
    if file.data is None:
        earlier = Receipt(made=True, folders=textfile.missing_folders(file.path))
    elif not file.text.strip():
        earlier = Receipt(blank=file.text)
    else:
        earlier = receipts.load().get(file.path, Receipt()) if _entries(parts, text) else Receipt()
    kept = {key: value for part, launch in parts if launch for key, value in part.to_restore(text).items()}
    return structs.replace(earlier, kept=kept | earlier.kept)


def apply(edits: list[Edit]) -> list[Edit]:
    """Write the edits, and return them as they were written.

    Each edit is planned again first, because an agent may have rewritten its file since the first plan.
    """
    fresh = [plan(each.agent, each.parts) for each in edits]
    done = [_write(edit) for edit in fresh]
    for folder in sorted({path for each in done if not each.installs for path in each.receipt.folders})[::-1]:
        with contextlib.suppress(OSError):  # The folder is not empty: the agent has added files.
            os.rmdir(folder)
    return done


def _write(edit: Edit) -> Edit:
    """Write one edit and update its receipt. If the file has changed meanwhile, plan again and retry."""
    for _ in range(_TRIES):
        if edit.is_read_only:
            return edit
        # Also with no change, since the receipt then says that the entries in the file are the user's.
        if edit.installs:
            receipts.save(edit.file.path, edit.receipt)
        if not edit.change or textfile.swap(edit.file, edit.after):
            if not edit.installs:
                receipts.save(edit.file.path, None)
            return edit
        edit = plan(edit.agent, edit.parts)
    raise errors.Busy(
        f"another program keeps changing {edit.path}",
        f"Close {edit.agent.title}, then run the command again.",
    )
