"""Random work in several projects, in which no marker word may reach anyone that it was not opened to.

Each note has a marker of its own. The model knows which store has it, and whether the owner has accepted it.
"""

import itertools
import random
import re
import shutil
from dataclasses import dataclass

import pytest

from memd import errors
from tests import prelude
from tests.boundaries.home import Home, pushed_to
from tests.hooks.replay import event
from tests.mcp.test_mcp import connect
from tests.rig import git_in

TEAMS = {"shop": "team", "blog": "customer"}
STARTER = {f"starter{n}.md": f"The same starter note {n}.\n" for n in range(4)}
WITHOUT_RULE_1 = """
from memd.projects import resolve, sessions
from msgspec import structs
choose, sessions._load = resolve._for_project, lambda session, shape: None
resolve._for_project = lambda project, where, *rest: choose(
    project, structs.replace(where, session=None, by_agent=False), *rest
)
"""
WITHOUT_RULE_3 = """
from memd.store.writer import holding
holding._origin = lambda state, author: "owner"
"""


@dataclass
class Note:
    store: str
    """"user", a team's name, or a project's."""
    is_accepted: bool = True
    wants: str | None = None
    """The team that an agent has asked to move it to."""


class World:
    def __init__(self, home, seed):
        self.home, self.rng, self.numbers = home, random.Random(seed), itertools.count()
        self.notes, self.opened, self.sessions = {}, {}, []
        self.folders = {name: home.project(name, memory=STARTER) for name in ("shop", "blog", "tool")}
        for name in ("scratch", "downloads"):
            (folder := home.home / name).mkdir()
            self.folders[name] = folder
        self.remotes, self.mates = {team: home.remote(f"{team}.git") for team in TEAMS.values()}, {}
        for team, remote in self.remotes.items():
            home.client(team).sync(remote=remote, name="shop")
            self.mates[team] = home.teammate(remote, f"mate-of-{team}")

    def new_note(self, store, is_accepted=True):
        marker = f"mark{next(self.numbers)}x"
        self.notes[marker], self.opened[marker] = Note(store, is_accepted), {store}
        pinned = {"pinned": True} if self.rng.random() < 0.3 else {}
        type = self.rng.choice(["feedback", "feedback", "project"])
        return {"id": marker, "title": "Note", "hook": f"walrus {marker}", "type": type, "set": pinned}

    def scopes_of(self, project):
        return {"project": project, "user": "user"} | dict.fromkeys(
            filter(None, [TEAMS.get(project)]), TEAMS.get(project)
        )

    def check(self, project, reply, *, unasked=False):
        for marker in set(re.findall(r"mark\d+x", str(reply))):
            note = self.notes[marker]
            assert self.opened[marker] & set(self.scopes_of(project).values()), f"{marker} reached {project}"
            assert not unasked or note.is_accepted or note.store == project, f"{marker} was given unaccepted"

    def start(self, project=None):
        """Start a session, perhaps in a worktree. Returns its project, folder and id."""
        project = project or self.rng.choice(sorted(self.folders))
        folder, id = self.folders[project], f"session{next(self.numbers)}"
        if (folder / ".git").exists() and self.rng.random() < 0.4:
            git_in(folder, "worktree", "add", "-q", "--detach", folder := self.home.home / f"tree-{id}")
        sent = event("SessionStart", id, folder, source="startup")
        output = self.home.client().call("hook", event=sent, client="codex")["output"] or {}
        self.check(project, output.pop("systemMessage", ""))  # Only the user sees it.
        self.check(project, output, unasked=True)
        self.sessions.append((project, folder, id))
        return self.sessions[-1]

    def session(self):
        """A running session, which may have changed folder."""
        project, folder, id = self.rng.choice(self.sessions) if self.sessions else self.start()
        return project, self.rng.choice([folder, folder, *self.folders.values()]), id

    def some_note(self, stores):
        found = [marker for marker, note in self.notes.items() if note.store in stores]
        return self.rng.choice(found) if found else None

    def agent_adds(self):
        project, folder, id = self.session()
        scope, store = self.rng.choice([(None, project), *self.scopes_of(project).items()])
        self.home.agent_adds(folder, scope=scope, session=id, **self.new_note(store, store == project))

    def agent_adds_by_mcp(self):
        project = self.rng.choice(sorted(self.folders))
        with connect(self.home, cwd=self.folders[project]) as agent:
            self.check(project, agent("add", **self.new_note(project)))
            self.check(project, agent("search", query="walrus", limit=50))

    def agent_tries_another_team(self):
        project, folder, id = self.session()
        for team in set(TEAMS.values()) - {TEAMS.get(project)}:
            with pytest.raises(errors.Denied):
                self.home.agent_adds(folder, "stray", team, id)

    def agent_moves(self):
        project, folder, id = self.session()
        to = self.rng.choice(sorted(self.scopes_of(project).keys() - {"project"}))
        if marker := self.some_note({project, "user"} - {to}):
            note = self.notes[marker]
            scope = "user" if note.store == "user" else None
            try:
                self.home.agent(folder, "move_to", id, id=marker, scope=scope, to=to)
            except errors.NotFound:
                return  # The note went to a wrong store, where the checks will find it.
            if to == "user":
                self.notes[marker] = Note("user", False)
                self.opened[marker].add("user")
            else:
                note.wants = to

    def agent_edits(self):
        _, folder, id = self.session()
        if marker := self.some_note({"user"}):
            change = {"op": "edit", "id": marker, "append": f"More by {next(self.numbers)}."}
            self.home.agent(folder, "commit", id, scope="user", changes=[change])
            self.notes[marker].is_accepted = False

    def agent_reads(self):
        project, folder, id = self.session()
        self.check(project, self.home.agent(folder, "search", id, query="walrus", limit=50))
        self.check(project, self.home.agent(folder, "brief", id), unasked=True)

    def agent_hands_off(self):
        project, folder, id = self.session()
        self.home.agent(folder, "handoff", id, body=self.new_note(project)["hook"])
        self.notes[list(self.notes)[-1]].store = "handoff"

    def owner_adds(self):
        store = self.rng.choice(["user", *TEAMS.values()])
        self.home.client(store).add(**self.new_note(store))

    def owner_accepts(self):
        cwd = str(self.rng.choice(sorted(self.folders.values())))
        for waiting in self.home.client().call("accept", cwd=cwd)["waiting"][:2]:
            self.home.client().call("accept", cwd=cwd, id=waiting["id"])
            note = self.notes[waiting["id"]]
            if waiting["kind"] == "move":
                self.opened[waiting["id"]].add(note.wants)
            self.notes[waiting["id"]] = Note(note.wants if waiting["kind"] == "move" else note.store)

    def owner_reads_a_copy(self):
        store = self.rng.choice([self.home.home / "team", self.home.memory_of(self.folders["shop"])])
        copy = shutil.copytree(store, self.home.home / f"copy{next(self.numbers)}")
        assert self.home.client(copy).status()["sync"] is None

    def teammate_pushes(self):
        team = self.rng.choice(sorted(self.mates))
        self.mates[team].add(**self.new_note(team, False))
        self.mates[team].sync()
        self.home.client(team).sync()

    def worktree_goes(self):
        for _, folder, _ in self.sessions:
            if folder.name.startswith("tree-") and folder.exists():
                shutil.rmtree(folder)
                return

    def project_is_renamed_or_replaced(self):
        """Either way a new project appears. Only a merge by the owner would open the old notes to it."""
        [old] = (name for name in self.folders if name.startswith("tool"))
        folder, name = self.folders.pop(old), f"tool{next(self.numbers)}"
        self.sessions = [each for each in self.sessions if each[0] != old]
        if self.rng.random() < 0.5:
            self.folders[name] = folder.rename(self.home.home / name)
        else:
            shutil.rmtree(folder)
            shutil.rmtree(self.home.memory_of(folder), ignore_errors=True)
            self.folders[name] = self.home.project(name, memory=STARTER)
        self.start(name)

    def run(self, steps):
        common = [self.start, self.agent_adds, self.agent_moves, self.agent_reads, self.owner_accepts] * 4
        rare = [self.agent_tries_another_team, self.agent_edits, self.agent_hands_off, self.owner_adds]
        rare += [self.owner_reads_a_copy, self.teammate_pushes, self.worktree_goes]
        rare += [self.project_is_renamed_or_replaced, self.agent_adds_by_mcp]
        for step in [*self.rng.choices(common + rare, k=steps), *rare]:
            step()
        for project in self.folders:
            self.start(project)
        stores = {name: self.home.memory_of(folder) for name, folder in self.folders.items()}
        stores |= {"user": self.home.personal} | {team: self.home.home / team for team in self.remotes}
        for name, store in stores.items():
            text = "".join(path.read_text() for path in store.glob("*.md"))
            if name in self.remotes:
                self.home.client(name).sync()
                text += pushed_to(self.remotes[name])
            for marker in re.findall(r"mark\d+x", text):
                assert name in self.opened[marker], f"{marker} reached the store {name}"


def play(seed, fault=""):
    with Home() as home:
        home.start(env=prelude.install(home.home / "fault", fault) if fault else None)
        World(home, seed).run(100)


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.slow(keep=1)
def test_no_marker_reaches_anyone_that_it_was_not_opened_to(seed):
    play(seed)


@pytest.mark.parametrize(
    ("fault", "leak"), [(WITHOUT_RULE_1, "reached"), (WITHOUT_RULE_3, "unaccepted")], ids=["rule 1", "rule 3"]
)
@pytest.mark.slow
def test_it_fails_with_a_rule_taken_out(fault, leak):
    with pytest.raises(AssertionError, match=leak):
        play(0, fault)
