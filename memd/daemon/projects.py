"""Reading the projects' own folders, which macOS may refuse or hold up until the user answers a prompt.

It does so for a launchd agent in Documents, Desktop and Downloads. Nothing here waits for long, so other
stores are still served. Only the event loop uses a `Projects`.
"""

import asyncio
import os
import time
from functools import partial
from typing import Any, TypeVar

from msgspec import structs

from memd import protocol
from memd.config.loader import Config
from memd.daemon.threads import in_own_thread
from memd.errors import Unavailable
from memd.projects import claude_code, listing, sessions, sightings
from memd.projects.claude_code import Memory

Where = TypeVar("Where", bound=protocol.InStore)

_WAIT_SECONDS = 1.0
_NOTE_SECONDS = 600.0
_NOTE_WAIT_SECONDS = 0.1
"""In a huge repository, git needs longer to find the first commit, and a request does not wait for that."""


class Projects:
    def __init__(self, config: Config) -> None:
        self._config = config
        self.unreadable: set[str] = set()
        """The folders that were refused or did not answer. One that is known only by its slug is given so."""
        self._stuck: set[str] = set()
        """Those that a thread is still waiting for. They are not tried again meanwhile."""
        self._folders: dict[str, str | None] = {}
        """By slug, the project that each of Claude Code's folders belongs to."""
        self._noted: dict[tuple[str, str], float] = {}
        self._unnoted: list[protocol.Project] = []
        """The projects that discovery has found since it last noted them."""

    async def locate(self, where: Where, started_in: str | None = None, *, starts: bool = False) -> Where:
        """Return `where` with its `project` filled in. Raises Unavailable, which asks the client to do so.

        The other arguments are those of `sessions.project_of`.
        """
        if not (cwd := where.cwd) or (where.project and not where.session):
            return where
        read = partial(sessions.project_of, where, started_in, starts=starts)
        if where.project:  # Then only memd's own state is read.
            return structs.replace(where, project=await in_own_thread(read))
        if cwd not in self._stuck:
            reading = in_own_thread(read)
            await asyncio.wait([reading], timeout=_WAIT_SECONDS)
            if self._is_read(cwd, reading):
                await self._note(reading.result())
                return structs.replace(where, project=reading.result())
        raise Unavailable(
            f"the daemon is not allowed to read {cwd}, or is kept waiting for it",
            "Name the store with --store, or see `memctl doctor`.",
            needs="project",
        )

    async def _note(self, project: protocol.Project) -> None:
        """Save how the project looks, now and then, to recognise it after a rename."""
        key, now = (project.root, project.memory), time.monotonic()
        if project.is_off or listing.excludes(self._config, project):
            return
        if key not in self._noted or now - self._noted[key] > _NOTE_SECONDS:
            self._noted = {each: at for each, at in self._noted.items() if now - at <= _NOTE_SECONDS} | {
                key: now
            }
            await asyncio.wait([in_own_thread(lambda: sightings.note(project))], timeout=_NOTE_WAIT_SECONDS)

    def _is_read(self, name: str, reading: "asyncio.Future[Any]") -> bool:
        """Return whether the thread has had an answer other than a refusal, and note the folder if not."""
        if reading.done():
            self._stuck.discard(name)
        else:
            self._stuck.add(name)
            reading.add_done_callback(partial(self._is_read, name))
        is_read = reading.done() and not isinstance(reading.exception(), PermissionError)
        (self.unreadable.discard if is_read else self.unreadable.add)(name)
        return is_read

    async def discover(self, config: str) -> list[Memory]:
        """Like `claude_code.discover`. A project that cannot be read still has its usual store found."""
        slugs = await in_own_thread(lambda: claude_code.slugs(config))
        wanted = [slug for slug in slugs if slug not in self._stuck and slug not in self.unreadable]
        found: dict[str, list[Memory]] = {}
        together = in_own_thread(lambda: {slug: self._memories_of(config, slug) for slug in wanted})
        await asyncio.wait([together], timeout=_WAIT_SECONDS)
        together.add_done_callback(asyncio.Future.exception)  # Or asyncio logs it as never retrieved.
        if together.done() and not together.exception():
            found = together.result()
        alone = {
            slug: in_own_thread(partial(self._memories_of, config, slug))
            for slug in slugs
            if slug not in found and slug not in self._stuck
        }
        if alone:
            await asyncio.wait(alone.values(), timeout=_WAIT_SECONDS)
        found |= {slug: reading.result() for slug, reading in alone.items() if self._is_read(slug, reading)}
        if self._unnoted:
            projects, self._unnoted = self._unnoted, []
            noting = in_own_thread(lambda: [*map(sightings.note, projects)])
            await asyncio.wait([noting], timeout=_NOTE_WAIT_SECONDS)
        unread = [claude_code.usual_memory(config, slug, None) for slug in slugs if slug not in found]
        rest = await in_own_thread(lambda: _of_user(config, unread))
        return [*rest, *(memory for slug in slugs for memory in found.get(slug, ()))]

    @property
    def has_trouble(self) -> bool:
        return bool(self.unreadable or self._stuck)

    def discover_here(self, config: str) -> list[Memory] | None:
        """Like `discover`, on the caller's thread, which may hang. None if there is a project to note."""
        found = _of_user(config, [])
        found += [memory for slug in claude_code.slugs(config) for memory in self._memories_of(config, slug)]
        return None if self._unnoted else found

    def _memories_of(self, config: str, slug: str) -> list[Memory]:
        if slug not in self._folders:
            folder = self._folders[slug] = claude_code.project_with_slug(slug)
            usual = claude_code.usual_memory(config, slug, folder)
            if folder and claude_code.with_index([usual]):
                project = claude_code.locate(folder, config, None)
                # The folder as the root: it may be a worktree that has a store of its own.
                if not (project.is_off or listing.excludes(self._config, project)):
                    self._unnoted.append(
                        structs.replace(project, root=folder, memory=os.path.realpath(usual.path))
                    )
        found = claude_code.project_memories(config, slug, self._folders[slug])
        return [] if found and claude_code.is_off_in(self._folders[slug], config) else found

    async def stranded(self, stores: list[str]) -> set[str]:
        """Return those of the stores whose project is certainly gone."""
        checks = {
            path: in_own_thread(partial(claude_code.is_stranded, path))
            for path in stores
            if os.path.basename(os.path.dirname(path)) not in self._stuck
        }
        if checks:
            await asyncio.wait(checks.values(), timeout=_WAIT_SECONDS)
        return {path for path, check in checks.items() if check.done() and check.result()}


def _of_user(config: str, others: list[Memory]) -> list[Memory]:
    """Return the stores that belong to no project, and `others`, unless the user has turned memory off."""
    found = claude_code.with_index([*claude_code.user_memories(config), *others])
    return [] if found and claude_code.is_off_in(None, config) else found
