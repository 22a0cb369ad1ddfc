"""Check that an agent which has had a session since its hooks were set up has also run one of them."""

import contextlib
import glob
import os
import re
import sqlite3
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path

from memd import times
from memd.agents import hook_marks
from memd.agents.base import Agent
from memd.client import environment
from memd.doctor.check import Check

_START = re.compile(rb'"(?:timestamp|startTime)": ?"([^"]+)"')
_START_BYTES = 2**16


def check(agent: Agent) -> Check | None:
    """Return a warning if the agent has skipped the hooks since their file last changed."""
    file = environment.absolute(agent.hooks_file())
    try:
        # Not the mtime, which is 1970 under Nix. The file may be a link, and either end can change.
        changed = max(os.lstat(file).st_ctime, os.stat(file).st_ctime)
    except OSError:
        return None
    if hook_marks.last(agent) >= changed:
        return None
    # A session that was open before goes on writing its file, so only a session's start counts.
    started = max((*_starts_in_files(agent, changed), *_starts_in_database(agent)), default=0.0)
    if started <= changed:
        return None
    return Check(
        f"{agent.name}_hooks",
        "warning",
        f"{agent.title} started a session at {times.iso(started)}, but has run none of memd's hooks "
        f"since {file} last changed, so writes can be lost",
        f"{agent.silent_hooks_advice} Then start a new session.",
    )


def _starts_in_files(agent: Agent, since: float) -> Iterator[float]:
    folder = glob.escape(environment.absolute(agent.folder()))
    for path in glob.iglob(f"{folder}/{agent.session_files}") if agent.session_files else ():
        with contextlib.suppress(OSError, ValueError):
            if os.path.isfile(path) and os.path.getmtime(path) > since:
                with open(path, "rb") as stream:
                    found = _START.search(stream.read(_START_BYTES))
                if found:
                    yield datetime.fromisoformat(found[1].decode()).timestamp()


def _starts_in_database(agent: Agent) -> Iterator[float]:
    for path, query in agent.session_queries():
        # Without a write-ahead log, even a read-only connection would create one.
        uri = f"{Path(environment.absolute(path)).as_uri()}?mode=ro"
        uri += "" if os.path.exists(f"{path}-wal") else "&immutable=1"
        with contextlib.suppress(sqlite3.Error), contextlib.closing(sqlite3.connect(uri, uri=True)) as db:
            yield db.execute(query).fetchone()[0] or 0.0
