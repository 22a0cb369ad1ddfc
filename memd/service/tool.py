"""Runs `systemctl` and `launchctl`."""

from __future__ import annotations

import os
import pwd
import shlex
import subprocess
from collections.abc import Mapping

from memd import errors, paths

_TIMEOUT_SECONDS = 30.0
"""Longer than a service manager gives a daemon to stop."""


def run(*command: str, env: Mapping[str, str] | None = None) -> str:
    """Run a command and return its output. Raises Unavailable, with the command's stderr, if it fails.

    `env` holds defaults: this process's own variables override them.
    """
    try:
        done = subprocess.run(
            command,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            env={**(env or {}), **os.environ},
            timeout=_TIMEOUT_SECONDS,
        )
    except subprocess.TimeoutExpired:
        cause = f"no answer in {_TIMEOUT_SECONDS:g} s"
    except OSError as error:
        cause = str(error.strerror)
    else:
        if done.returncode == 0:
            return os.fsdecode(done.stdout)
        cause = done.stderr.decode(errors="replace").strip() or f"status {done.returncode}"
    raise errors.Unavailable(
        f"`{shlex.join(command)}` failed: {cause}",
        "Run `memctl doctor`. Meanwhile, memctl starts memd when it is needed.",
    )


def in_login_home() -> bool:
    """Return whether HOME is the user's real home directory.

    Under any other HOME, the user's service manager would start a daemon for the wrong files.
    """
    try:
        return os.path.realpath(pwd.getpwuid(os.getuid()).pw_dir) == os.path.realpath(paths.home())
    except KeyError:
        return False
