"""Chooses the program that proposes the index, and runs it once."""

import os
import shutil
import tempfile
from collections.abc import Callable
from typing import NamedTuple

from memd import limits, pipes
from memd.agents import AGENTS
from memd.agents.base import Agent
from memd.config.settings import TidySettings
from memd.errors import Invalid, NotFound, Unavailable


class Reader(NamedTuple):
    """The user's `tidy.command`, or else an agent that is installed."""

    program: str
    settings: TidySettings
    agent: Agent | None = None

    @property
    def name(self) -> str:
        return self.agent.title if self.agent else self.program

    @property
    def description(self) -> str:
        return f"{self.name} ({self.program if self.agent else 'tidy.command'})"

    def ask(self, prompt: str, on_wait: Callable[[], None]) -> str:
        """Return the program's answer. Raises MemdError if it fails, or if that is no text."""
        # An agent reads the instructions and settings of the folder in which it starts.
        with tempfile.TemporaryDirectory(prefix="memd-tidy-", ignore_cleanup_errors=True) as folder:
            try:
                finished = self._run(prompt, folder, on_wait)
            except OSError as error:
                hint = 'Check tidy.command in the config. It is a list of arguments, such as ["llm"].'
                raise Invalid(f"cannot run {self.program}: {error.strerror}", hint) from None
        if finished.code != 0:
            hint = "Try the program by hand, or set tidy.command in the config to use another."
            if finished.code is None:
                hint = "Raise tidy.timeout in the config."
            # An agent prints some errors, such as a missing login, as its answer.
            said = finished.stderr or finished.stdout[-300:].decode(errors="replace").strip()
            message = finished._replace(stderr=said).failure(self.name, self.settings.timeout)
            raise Unavailable(message, f"Nothing was changed. {hint}")
        try:
            return finished.stdout.decode()
        except UnicodeDecodeError:
            raise Invalid(f"the answer of {self.name} is not UTF-8 text", "Nothing was changed.") from None

    def _run(self, prompt: str, folder: str, on_wait: Callable[[], None]) -> pipes.Finished:
        arguments, variables = list(self.settings.command[1:]), dict[str, str]()
        if self.agent:
            arguments, variables = self.agent.one_answer(self.program, folder)
            variables["PWD"] = folder
        return pipes.run(
            [self.program, *arguments],
            [prompt],
            variables=variables,
            cwd=folder if self.agent else None,
            timeout=self.settings.timeout,
            max_bytes=limits.FILE_BYTES,
            on_wait=on_wait,
        )


def choose(settings: TidySettings) -> Reader:
    """Return the reader. Raises NotFound if the config names none and no agent is on the path."""
    if settings.command:
        return Reader(os.path.expanduser(settings.command[0]), settings)
    for agent in AGENTS.values():
        if program := shutil.which(agent.name):
            return Reader(os.path.abspath(program), settings, agent)
    raise NotFound(
        f"there is no agent to ask: none of {', '.join(AGENTS)} is on the path",
        "Set tidy.command in the config to a program that reads a prompt on standard input, and prints the "
        "new index.",
    )
