"""How an agent calls memctl, and how to recognise a call that setup wrote."""

import os
import re
import shlex
import shutil
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from memd import errors
from memd.client import environment

VARIABLES = ("MEMD_HOME", "MEMD_SOCKET", "CLAUDE_CONFIG_DIR")
"""They choose the daemon and the store, and agents filter their children's environment."""

_ASSIGNMENT = re.compile(f"({'|'.join(VARIABLES)})=")


@dataclass(frozen=True)
class Launch:
    program: str
    env: Mapping[str, str]

    def without(self, variable: str | None) -> "Launch":
        return Launch(self.program, {name: value for name, value in self.env.items() if name != variable})

    def shell(self, args: Sequence[str]) -> str:
        assignments = [f"{name}={shlex.quote(value)}" for name, value in self.env.items()]
        return " ".join([*assignments, shlex.join([self.program, *args])])


def current() -> Launch:
    env = {name: environment.absolute(os.environ[name]) for name in VARIABLES if os.environ.get(name)}
    launch = Launch(_program(), env)
    for path in (launch.program, *env.values()):
        if re.search("[\ud800-\udfff]", path):
            raise errors.Invalid(f"a settings file cannot hold the path {path!a}", "Rename it in UTF-8.")
    return launch


def _program() -> str:
    beside_python = os.path.join(os.path.dirname(sys.executable), "memctl")
    for path in (sys.argv[0], beside_python, shutil.which("memctl") or ""):
        if os.path.basename(path) == "memctl" and os.path.isfile(path) and os.access(path, os.X_OK):
            # Links stay unresolved: the one in ~/.local/bin outlives an upgrade, and its target may not.
            return environment.absolute(path)
    raise errors.NotFound("cannot find the memctl program", "Put it on your PATH, then try again.")


def is_memctl(program: object) -> bool:
    return isinstance(program, str) and os.path.isabs(program) and os.path.basename(program) == "memctl"


def program_in(command: Any, args: Sequence[str]) -> str | None:
    """The memctl in a shell command, if `Launch.shell(args)` could have made that command."""
    try:
        words = shlex.split(command) if isinstance(command, str) else []
    except ValueError:
        return None
    while words and _ASSIGNMENT.match(words[0]):
        del words[0]
    return words[0] if words and is_memctl(words[0]) and words[1:] == list(args) else None
