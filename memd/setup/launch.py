"""Build the command with which an agent runs memctl, and recognise a command that setup wrote."""

import os
import re
import shlex
import shutil
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from memd import errors
from memd.agents.base import Agent
from memd.client import environment

VARIABLES = ("MEMD_HOME", "MEMD_SOCKET", "CLAUDE_CONFIG_DIR")
"""These choose the daemon and the store. Agents may filter them out, so setup writes them down."""

_ASSIGNMENT = re.compile(f"({'|'.join(VARIABLES)})=")
_NEVER_FAILS = " 2>/dev/null || true"
"""With this ending, a hook succeeds in silence even after memd has been uninstalled."""


@dataclass(frozen=True)
class Launch:
    """The path of memctl, and the environment variables to run it with."""

    program: str
    env: Mapping[str, str]

    def without(self, variable: str | None) -> "Launch":
        return Launch(self.program, {name: value for name, value in self.env.items() if name != variable})

    def hook_command(self, agent: Agent) -> str:
        """Return the shell command of the agent's hooks."""
        assignments = [f"{name}={shlex.quote(value)}" for name, value in self.env.items()]
        command = " ".join([*assignments, shlex.join([self.program, *agent.hook_args])])
        return command + _NEVER_FAILS if agent.failed_hook_blocks else command


def current() -> Launch:
    """Return the `Launch` for this installation and this process's environment."""
    env = {name: environment.absolute(os.environ[name]) for name in VARIABLES if os.environ.get(name)}
    launch = Launch(_program(), env)
    for path in (launch.program, *env.values()):
        if re.search("[\ud800-\udfff]", path):
            raise errors.Invalid(
                f"the path {path!a} is not valid UTF-8, so a settings file cannot hold it",
                "Rename the file or folder.",
            )
    return launch


def _program() -> str:
    beside_python = os.path.join(os.path.dirname(sys.executable), "memctl")
    for path in (sys.argv[0], beside_python, shutil.which("memctl") or ""):
        if os.path.basename(path) == "memctl" and os.path.isfile(path) and os.access(path, os.X_OK):
            # Symlinks are not resolved: the link in ~/.local/bin survives an upgrade, but its target may not.
            return environment.absolute(path)
    raise errors.NotFound("cannot find the memctl program", "Put it on your PATH, then try again.")


def is_memctl(program: object) -> bool:
    """Return whether `program` is an absolute path to a file named memctl."""
    return isinstance(program, str) and os.path.isabs(program) and os.path.basename(program) == "memctl"


def program_in(command: Any, args: Sequence[str]) -> str | None:
    """Return the memctl path in a shell command, or None unless it is a hook that setup could write."""
    try:
        words = shlex.split(command.removesuffix(_NEVER_FAILS)) if isinstance(command, str) else []
    except ValueError:
        return None
    while words and _ASSIGNMENT.match(words[0]):
        del words[0]
    return words[0] if words and is_memctl(words[0]) and words[1:] == list(args) else None
