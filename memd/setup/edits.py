"""Plan the changes to settings files, and write them."""

import contextlib
import os
from collections.abc import Iterator
from dataclasses import dataclass

from memd import errors
from memd.agents.base import Agent
from memd.setup import receipts, textfile
from memd.setup.jsontext import BadSettingsFile
from memd.setup.launch import Launch
from memd.setup.part import Part
from memd.setup.receipts import Receipt
from memd.setup.textfile import TextFile

_TRIES = 5
"""How many times to try writing a file that its agent keeps rewriting."""


@dataclass(frozen=True)
class Edit:
    """A planned change to one settings file."""

    agent: Agent
    part: Part
    launch: Launch | None
    """How the agent is to run memctl, or None if this edit removes memd."""
    file: TextFile
    after: bytes | None
    """The file's new bytes, or None if there is to be no file."""
    receipt: Receipt
    diff: list[str]
    problem: str | None

    @property
    def change(self) -> str | None:
        """`create`, `edit` or `delete`, or None if the file stays as it is."""
        if self.after == self.file.data:
            return None
        return "create" if self.file.data is None else "delete" if self.after is None else "edit"


@contextlib.contextmanager
def opened(part: Part) -> Iterator[tuple[TextFile, str]]:
    """Yield the file and its text. A BadSettingsFile in the block becomes an error that names the file."""
    try:
        file = textfile.load(part.path)
        yield file, file.text if file.text.strip() else part.blank
    except BadSettingsFile as error:
        raise errors.Invalid(f"{part.path}, {error}", "Fix the file, then try again.") from None


def problem_in(part: Part, file: TextFile, text: str) -> str | None:
    """Return why memd's part of this file will not work, or None."""
    problem = part.read(text).problem
    if not problem and file.encoding != "utf-8":
        problem = f"is {file.encoding.upper()}, which the agent may not read: save it as UTF-8"
    return problem and f"{part.path} {problem}"


def plan(agent: Agent, part: Part, launch: Launch | None) -> Edit:
    """Return the edit that installs memd's part of a file, or that removes it if `launch` is None."""
    with opened(part) as (file, text):
        old = part.read(text).entries
        if old:
            receipt = receipts.load().get(file.path, Receipt())
        elif file.text.strip():
            receipt = Receipt(kept=part.empty_containers(text))
        elif file.data is None:
            receipt = Receipt(made=True, folders=textfile.missing_folders(file.path))
        else:
            receipt = Receipt(blank=file.text)
        edited = part.install(text, launch) if launch else part.remove(text, receipt.kept)
        new = part.read(edited).entries
        problem = problem_in(part, file, text) if launch else None
    if edited == text:
        after = file.data
    elif edited.strip() == part.blank.strip() and (receipt.made or receipt.blank is not None):
        after = None if receipt.blank is None else file.encode(receipt.blank)
    else:
        after = file.encode(edited)
    diff = [f"- {each}" for each in old if each not in new] + [f"+ {each}" for each in new if each not in old]
    return Edit(agent, part, launch, file, after, receipt, diff, problem)


def apply(edits: list[Edit]) -> list[Edit]:
    """Write the edits, and return them as they were written.

    Each edit is planned again first, because an agent may have rewritten its file since the first plan.
    """
    fresh = [plan(each.agent, each.part, each.launch) for each in edits]
    for edit in fresh:
        if edit.change:
            textfile.check_writable(edit.file)
    done = [_write(edit) for edit in fresh]
    for folder in sorted({path for each in done if not each.launch for path in each.receipt.folders})[::-1]:
        with contextlib.suppress(OSError):  # The folder is not empty: the agent has added files.
            os.rmdir(folder)
    return done


def _write(edit: Edit) -> Edit:
    """Write one edit and update its receipt. If the file has changed meanwhile, plan again and retry."""
    for _ in range(_TRIES):
        if not edit.change:
            return edit
        if edit.launch:
            receipts.save(edit.file.path, edit.receipt)
        if textfile.swap(edit.file, edit.after):
            if not edit.launch:
                receipts.save(edit.file.path, None)
            return edit
        edit = plan(edit.agent, edit.part, edit.launch)
    raise errors.Busy(
        f"another program keeps changing {edit.part.path}",
        f"Close {edit.agent.title}, then run the command again.",
    )
