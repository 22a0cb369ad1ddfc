"""How sync runs ssh: with no prompt, and apart from the user's own connections."""

import os
import re
import shlex

# Without BatchMode, ssh tries empty passwords, which a server counts as failed logins. A shared connection
# that memd opened would carry the user's own sessions, and end them when memd stops.
_OPTIONS = "-o BatchMode=yes -o ControlMaster=no -o ControlPath=none"
_PROGRAM = re.compile(r"""\s*(?:(?:\S*/)?ssh|"(?:[^"]*/)?ssh"|'(?:[^']*/)?ssh')(?=\s|$)""")


def command(configured: str) -> str | None:
    """Return the user's ssh command with memd's options. `configured` is git's `core.sshCommand`, or "".

    Returns None if the user has chosen another program, which may not know these options.
    """
    chosen = (
        os.environ.get("GIT_SSH_COMMAND") or configured or shlex.quote(os.environ.get("GIT_SSH") or "ssh")
    )
    program = _PROGRAM.match(chosen)
    # The options go first, since ssh keeps the first value that it is given.
    return f"{program[0]} {_OPTIONS}{chosen[program.end() :]}" if program else None


def missing_agent(stderr: str) -> str | None:
    """Return a hint if a server refused ssh's keys while the daemon cannot reach an ssh agent."""
    agent = os.environ.get("SSH_AUTH_SOCK")
    if "Permission denied (" not in stderr or (agent and os.path.exists(agent)):
        return None
    cause = (
        "The daemon's SSH_AUTH_SOCK names an agent that is gone"
        if agent
        else "The daemon has no SSH_AUTH_SOCK"
    )
    under_systemd = "NOTIFY_SOCKET" in os.environ
    fix = (
        "systemctl --user import-environment SSH_AUTH_SOCK && memctl stop" if under_systemd else "memctl stop"
    )
    return f"{cause}. If your key is in an agent, run `{fix}` in a shell that has it, and sync from there."
