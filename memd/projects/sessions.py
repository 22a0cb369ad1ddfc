"""A session's project and agent, settled at its start and saved for the next daemon. All of it blocks."""

import contextlib
import hashlib
import os
import time
from pathlib import Path
from typing import TypeVar

from msgspec import DecodeError, Struct, json, structs

from memd import git, paths
from memd.config.settings import DAY
from memd.errors import NotFound
from memd.projects import claude_code, resolve
from memd.protocol import InStore, Project

T = TypeVar("T")

_KEEP_SECONDS = 30 * DAY


class AgentSession(Struct, frozen=True, omit_defaults=True):
    """Where a session can be found again. It is stored under these field names."""

    agent: str
    folder: str | None = None
    transcript: str | None = None


def note_agent(session: str, found: AgentSession) -> None:
    if not agent_of(session):
        _save(f"{session} agent", found)


def agent_of(session: str) -> AgentSession | None:
    return _load(f"{session} agent", AgentSession)


def project_of(where: InStore, started_in: str | None = None, *, starts: bool = False) -> Project:
    """Return the project of a request. Raises PermissionError if this process may not read it.

    Only a hook knows where its session `started_in`, and so only a hook settles it. `starts` settles it anew.
    """
    is_new = starts and os.path.isdir(started_in or "")
    settled = None if is_new else _load(where.session, Project)
    if not settled:
        settled = _read(structs.replace(where, cwd=started_in or where.cwd))
        if started_in and where.session:
            _save(where.session, settled)
    if given := where.project:
        return _in_worktree(settled, given.checkout, given.branch) if given.root == settled.root else settled
    claude_code.check_readable(settled)
    return follow(settled, where.cwd or settled.folder)


def _read(where: InStore) -> Project:
    project = resolve.project_of(where)
    if not where.project:
        claude_code.check_readable(project)
        if where.is_from_agent and not os.path.isdir(project.folder):
            raise NotFound(
                f"{project.folder} is gone, so memd cannot tell which project this session has",
                "Start the session again, in the project's folder.",
            )
    return project


def follow(project: Project, cwd: str) -> Project:
    """Return the project as a session in `cwd` has it now. Only its worktree and branch can change."""
    for folder in (cwd, project.folder):
        checkout = git.top(folder) if os.path.isdir(folder) else None
        if checkout and git.main_checkout(checkout) == project.root:
            return _in_worktree(project, checkout, git.branch(folder))
    return project


def _in_worktree(project: Project, checkout: str | None, branch: str | None) -> Project:
    folder = checkout if checkout and checkout != project.checkout else project.folder
    return structs.replace(project, folder=folder, checkout=checkout, branch=branch)


def _file_of(session: str) -> Path:
    return Path(paths.state_dir(), "sessions", hashlib.sha256(session.encode()).hexdigest()[:32])


def _load(session: str | None, shape: type[T]) -> T | None:
    with contextlib.suppress(OSError, DecodeError):
        return json.decode(_file_of(session).read_bytes(), type=shape) if session else None
    return None


def _save(session: str, value: Project | AgentSession) -> None:
    """A failure is ignored: each later request then goes by its own folder."""
    file = _file_of(session)
    with contextlib.suppress(OSError, UnicodeError):
        file.parent.mkdir(mode=0o700, exist_ok=True)
        paths.write_atomically(str(file), json.encode(value))
        for other in file.parent.iterdir():
            if time.time() - other.stat().st_mtime > _KEEP_SECONDS:
                other.unlink()
