"""Plan the change to one settings file, and carry it out."""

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


@dataclass(frozen=True)
class Edit:
    agent: Agent
    part: Part
    launch: Launch | None
    """None to remove."""
    file: TextFile
    after: bytes | None
    receipt: Receipt
    diff: list[str]
    problem: str | None

    @property
    def change(self) -> str | None:
        if self.after == self.file.data:
            return None
        return "create" if self.file.data is None else "delete" if self.after is None else "edit"


@contextlib.contextmanager
def opened(part: Part) -> Iterator[tuple[TextFile, str]]:
    """The file and its settings. A BadSettingsFile in the block becomes an error that names the file."""
    try:
        file = textfile.load(part.path)
        yield file, file.text if file.text.strip() else part.blank
    except BadSettingsFile as misfit:
        raise errors.Invalid(f"{part.path}, {misfit}", "Mend the file, then try again.") from None


def problem_in(part: Part, file: TextFile, text: str) -> str | None:
    problem = part.read(text).problem
    if not problem and file.encoding != "utf-8":
        problem = f"is {file.encoding.upper()}, which the agent may not read: save it as UTF-8"
    return problem and f"{part.path} {problem}"


def plan(agent: Agent, part: Part, launch: Launch | None) -> Edit:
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
    """Returns what was done. Files are read afresh, since an agent may have rewritten one meanwhile."""
    fresh = [plan(each.agent, each.part, each.launch) for each in edits]
    for edit in fresh:
        if edit.change:
            textfile.check_writable(edit.file)
    done = [_carry_out(edit) for edit in fresh]
    for folder in sorted({path for each in done if not each.launch for path in each.receipt.folders})[::-1]:
        with contextlib.suppress(OSError):  # The agent has put files of its own there.
            os.rmdir(folder)
    return done


def _carry_out(edit: Edit) -> Edit:
    for _ in range(_TRIES):
        if not edit.change:
            return edit
        if edit.launch:
            receipts.note(edit.file.path, edit.receipt)
        if textfile.swap(edit.file, edit.after):
            if not edit.launch:
                receipts.note(edit.file.path, None)
            return edit
        edit = plan(edit.agent, edit.part, edit.launch)
    raise errors.Busy(
        f"{edit.part.path} keeps changing", f"Close {edit.agent.title}, then run the command again."
    )
