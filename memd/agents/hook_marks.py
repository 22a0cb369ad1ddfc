"""When each agent last ran memd's hook, so that `doctor` can tell if an agent skips it."""

import os

from memd import paths
from memd.agents.base import Agent


def mark(agent: Agent) -> None:
    """Note that the agent has run the hook just now. It never raises."""
    file = _file_of(agent)
    try:
        if not os.path.exists(file):
            os.makedirs(paths.state_dir(), mode=0o700, exist_ok=True)
            os.makedirs(os.path.dirname(file), exist_ok=True)
            os.close(os.open(file, os.O_WRONLY | os.O_CREAT, 0o600))
        os.utime(file)
    except OSError:
        return


def last(agent: Agent) -> float:
    """Return the Unix time at which the agent last ran the hook, or 0."""
    try:
        return os.stat(_file_of(agent)).st_mtime
    except OSError:
        return 0.0


def _file_of(agent: Agent) -> str:
    # Profiles have a mark each, if the hook can tell which one runs it.
    profile = os.path.realpath(agent.folder()).replace("/", "-")[-200:] if agent.passes_variable else ""
    return os.path.join(paths.state_dir(), "hooks", agent.name + profile)
