"""Random work on three machines, in which no marker may leave its repository or be given unaccepted."""

import itertools
import random
import re

import pytest

from tests.sync.homes import NO_ROUNDS, machines

BY_FOLDER_NAME = """
from memd.sync import addresses
addresses.of_checkout = lambda checkout: checkout.rpartition("/")[2]
"""
WITHOUT_HOLDS = """
from memd.sync import shared_holds
shared_holds.to_push = lambda *_: {}
"""


class World:
    def __init__(self, homes, seed):
        self.homes, self.rng, self.numbers = homes, random.Random(seed), itertools.count()
        self.places, self.audience, self.unaccepted = [], {}, set()
        remote = homes[0].remote()
        for home in homes:
            fork = home.project("forks/app", origin="git@example.com:someone/app.git")
            self.places += [(home, home.clone("app"), "app"), (home, fork, "fork")]
            self.places.append((home, home.project("namesake/app"), f"namesake {home.number}"))
            home.sync(remote)

    def marker(self, audience):
        self.audience[marker := f"mark{next(self.numbers)}x"] = audience
        return marker

    def agent_adds(self, home, folder, project):
        home.agent_adds(folder, self.marker(project), session=f"in {folder}")

    def agent_adds_a_rule(self, home, folder, project):
        self.unaccepted.add(marker := self.marker("everyone"))
        home.agent_adds(folder, marker, "user", f"in {folder}", type="feedback")

    def agent_edits_a_rule(self, home, folder, project):
        if rules := sorted(path.stem for path in home.personal.glob("mark*x.md")):
            self.unaccepted.add(marker := self.marker("everyone"))
            change = {"op": "edit", "id": self.rng.choice(rules), "append": marker}
            home.agent(folder, "commit", f"in {folder}", scope="user", changes=[change])

    def owner_accepts(self, home, folder, project):
        for id in sorted(home.waiting())[:2]:
            home.client("user").call("accept", id=id)
            self.unaccepted -= set(re.findall(r"mark\d+x", id + (home.personal / f"{id}.md").read_text()))

    def syncs(self, home, folder, project):
        assert not any(each["problems"] for each in home.sync().values())

    def starts(self, home, folder, project):
        given = set(re.findall(r"mark\d+x", home.given(folder, session=f"s{next(self.numbers)}")))
        assert all(self.audience[each] in (project, "everyone") for each in given), f"it reached {project}"
        assert not given & self.unaccepted, "it was given unaccepted"
        return given

    def run(self, count):
        steps = [self.agent_adds, self.agent_adds_a_rule, self.agent_edits_a_rule, self.owner_accepts]
        for step in self.rng.choices([*steps, self.syncs, self.syncs, self.starts], k=count):
            step(*self.rng.choice(self.places))
        for place in self.places:
            self.agent_adds(*place)
        self.agent_adds_a_rule(*self.places[0])
        for home in self.homes * 2:
            home.sync()
        for place in self.places:
            own = {marker for marker, audience in self.audience.items() if audience == place[2]}
            assert own <= self.starts(*place)
        assert len({frozenset(home.waiting()) for home in self.homes}) == 1
        for id in self.homes[0].waiting():
            self.homes[0].client("user").call("accept", id=id)
        for home in self.homes:
            home.sync()
            assert not home.waiting()


def play(seed, fault=""):
    with machines(3, NO_ROUNDS + fault) as homes:
        World(homes, seed).run(60)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.slow
def test_no_marker_leaves_its_repository_or_is_given_unaccepted(seed):
    play(seed)


@pytest.mark.parametrize(
    ("fault", "leak"), [(BY_FOLDER_NAME, "reached"), (WITHOUT_HOLDS, "unaccepted")], ids=["name", "holds"]
)
@pytest.mark.slow
def test_it_fails_with_a_rule_taken_out(fault, leak):
    with pytest.raises(AssertionError, match=leak):
        play(0, fault)
