"""Running a service manager's own program."""

from __future__ import annotations

import os
import pwd
import shlex
import subprocess
from collections.abc import Mapping

from memd import errors, paths

_SECONDS = 20.0


def run(*command: str, env: Mapping[str, str] | None = None) -> str:
    """Its output. Raises Unavailable, with what it said, if it fails."""
    try:
        done = subprocess.run(
            command,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            env={**(env or {}), **os.environ},
            timeout=_SECONDS,
        )
    except subprocess.TimeoutExpired:
        said = f"no answer in {_SECONDS:g} s"
    except OSError as error:
        said = str(error.strerror)
    else:
        if done.returncode == 0:
            return os.fsdecode(done.stdout)
        said = done.stderr.decode(errors="replace").strip() or f"status {done.returncode}"
    raise errors.Unavailable(
        f"`{shlex.join(command)}` failed: {said}",
        "Run `memctl doctor`. Meanwhile, memctl starts memd when it is needed.",
    )


def in_login_home() -> bool:
    """Under any other HOME, the user's manager would start a daemon for the wrong files."""
    try:
        return os.path.realpath(pwd.getpwuid(os.getuid()).pw_dir) == os.path.realpath(paths.home())
    except KeyError:
        return False
