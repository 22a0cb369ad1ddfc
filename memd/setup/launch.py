"""Build the command with which an agent runs memctl, and recognise a command that setup wrote."""

import os
import re
import shlex
import shutil
import sys
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from memd import errors
from memd.agents.base import Agent
from memd.client import environment

VARIABLES = ("MEMD_HOME", "MEMD_SOCKET", "CLAUDE_CONFIG_DIR")
"""These choose the daemon and the store. Agents may filter them out, so setup writes them down."""

_ASSIGNMENT = re.compile(r"\w+=")
_QUIET_ENDING = re.compile(r"( +2> ?/dev/null)?( *\|\| *(true|:|exit 0))? *\Z")
_NEVER_FAILS = " 2>/dev/null || true"
"""With this ending, a hook succeeds in silence even after memd has been uninstalled."""


@dataclass(frozen=True)
class Launch:
    """The path of memctl, and the environment variables to run it with."""

    program: str
    env: Mapping[str, str]

    def without(self, variable: str | None) -> "Launch":
        return Launch(self.program, {name: value for name, value in self.env.items() if name != variable})

    def is_named_by(self, program: str) -> bool:
        """Return whether `program` is this one, perhaps as the user respelled it to suit several machines."""
        if (path := expanded(program)) == program:
            return program == self.program
        return os.path.realpath(path) == os.path.realpath(self.program)

    def is_run_by(self, command: str, agent: Agent) -> bool:
        """Return whether a hook's command does what `hook_command` does."""
        found = launch_in(command, agent.hook_args)
        if not found or not self.is_named_by(found.program):
            return False
        env = {name: os.path.expanduser(os.path.expandvars(value)) for name, value in found.env.items()}
        return self.env in (env, found.env) and ("||" in command or not agent.failed_hook_blocks)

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
    """Return whether `program` names a file called memctl."""
    return isinstance(program, str) and os.path.basename(program) == "memctl"


def expanded(program: str) -> str:
    """Return the path that a program's name such as `$HOME/bin/memctl` or `memctl` stands for."""
    if os.path.exists(program) and os.path.isabs(program):
        return program
    path = os.path.expanduser(os.path.expandvars(program))
    return path if "/" in path else shutil.which(path) or path


def launch_in(command: Any, args: Sequence[str]) -> Launch | None:
    """Return how a shell command spells its run of memctl, or None unless it only runs the hook."""
    try:
        words = shlex.split(_QUIET_ENDING.sub("", command)) if isinstance(command, str) else []
    except ValueError:
        return None
    env = {}
    while words and (words[0] in ("env", "exec") or _ASSIGNMENT.match(words[0])):
        name, _, value = words.pop(0).partition("=")
        if name in VARIABLES:
            env[name] = value
    return Launch(words[0], env) if words and is_memctl(words[0]) and words[1:] == list(args) else None


def missing_program(programs: Iterable[str]) -> str | None:
    """Return the `PartState.problem` for the user's own entries, if one of their programs is gone."""
    for program in programs:
        if "/" in program and not shutil.which(expanded(program)):
            return f"runs {program}, which is missing, in an entry that setup did not add"
    return None
