"""Three replicas, each with its own budget, make random changes and sync in a random order."""

import contextlib
import itertools
import os
import random
import re

import pytest

from memd import errors
from memd.config.settings import IndexSettings, Settings, SweepSettings
from memd.upkeep.repair import scheduled_sweep
from tests.sync.homes import machines

SEEDS = range(int(os.environ.get("MEMD_TEST_SEEDS", "4")))


class Team:
    def __init__(self, rigs, seed):
        self.rigs, self.chance, self.numbers = rigs, random.Random(seed), itertools.count()
        self.written = set()
        """The words that someone wrote, and that no one who had seen them took out."""

    def word(self):
        self.written.add(word := f"w{next(self.numbers)}x")
        return word

    def step(self):
        rig, chance = self.chance.choice(self.rigs), self.chance
        id = chance.choice(rig.ids() or ["n0"])
        before, written = self.words_in(rig), set(self.written)
        deliberate = [
            lambda: rig.add(f"n{chance.randrange(30)}", "Title", self.word(), body=self.word()),
            lambda: rig.add(f"n{chance.randrange(30)}", "Title", self.word(), body=self.word()),
            lambda: rig.edit(id, append=self.word()),
            lambda: rig.edit(id, body=self.word(), force=True),
            lambda: rig.edit(id, hook=self.word()),
            lambda: rig.edit(id, title=self.word()),
            lambda: rig.edit(id, set={chance.choice("ab"): self.word()}),
            lambda: rig.edit("MEMORY", append=f"Prose {self.word()}."),
            lambda: rig.move(id, f"{chance.choice(['', 'sub/'])}p{chance.randrange(4)}.md"),
            lambda: rig.remove(id),
            lambda: rig.put("MEMORY.md", "".join(rig.text().splitlines(keepends=True)[:-1])),
        ]
        if chance.random() < 0.4:
            chance.choice(
                [lambda: self.sync(rig)] * 3
                + [lambda: rig.repair(chance.choice(["sweep", "compact", "migrate"]))]
            )()
            return
        try:
            chance.choice(deliberate)()
        except (errors.Exists, errors.NotFound, errors.OverBudget):
            self.written = written
        rig.ids()
        self.written -= before - self.words_in(rig)

    def sync(self, rig):
        result = rig.sync(yes=True)
        assert not result["problems"]
        return result["pulled"] or result["pushed"]

    def words_in(self, rig):
        text = b"".join(rig.files().values()).decode()
        return {word for word in self.written if word in text}

    def tidy_and_sync(self):
        busy = False
        for rig in self.chance.sample(self.rigs, 3):
            seq = rig.store.seq
            with contextlib.suppress(errors.OverBudget):
                scheduled_sweep.sweep_job(rig.store, True)
            busy |= bool(self.sync(rig)) or rig.store.seq != seq
        return busy


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.slow
def test_three_replicas_converge_lose_no_text_and_go_quiet(make_rig, remote, seed):
    def settings(lines, mode):
        return Settings(index=IndexSettings(max_lines=lines), sweep=SweepSettings(grace=0, mode=mode))

    rigs = [make_rig(settings=settings(*each)) for each in ((10, "full"), (15, "reindex"), (200, "full"))]
    for rig in rigs:
        remote.join(rig)
    team = Team(rigs, seed)
    for _ in range(70):
        team.step()
    assert not all(team.tidy_and_sync() for _ in range(6)), "they never go quiet"
    assert rigs[0].files() == rigs[1].files() == rigs[2].files()
    assert team.words_in(rigs[0]) == team.written
    assert not rigs[0].findings("orphan") and not rigs[0].findings("dangling")
    assert b"<<<<<<<" not in b"".join(rigs[0].files().values())


@pytest.mark.parametrize("seed", SEEDS[:2])
@pytest.mark.slow
def test_three_homes_converge_by_repository_and_go_quiet(seed):
    chance, written = random.Random(seed), {"app": set(), "fork": set(), "namesake": set()}
    with machines(3) as homes:
        remote, places = homes[0].remote(), [(homes[0], homes[0].project("namesake/app"), "namesake")]
        for home in homes:
            fork = home.project("forks/app", origin="https://example.com/someone/app")
            places += [(home, home.clone("app"), "app"), (home, fork, "fork")]
        for number in range(60):
            home, folder, project = chance.choice(places)
            if chance.random() < 0.3:
                assert not any(each["problems"] for each in home.sync(remote).values())
                continue
            id, word = f"n{chance.randrange(6)}", f"w{number}x"
            add = {"op": "add", "id": id, "title": "Title", "hook": "hook", "body": word}
            change = {"op": "edit", "id": id, "append": word} if id in home.notes(folder) else add
            with contextlib.suppress(errors.Exists):  # The request itself has brought the store.
                home.owner(folder, "commit", changes=[change])
                written[project].add(word)
        for home, folder, _ in places * 2:
            home.sync(remote)
            home.given(folder)
        assert not any(each["pulled"] or each["pushed"] for home in homes for each in home.sync().values())
        stores = {project: set() for project in written}
        for home, folder, project in places:
            files = {path.name: path.read_text() for path in home.memory_of(folder).glob("*.md")}
            assert set(re.findall(r"w\d+x", str(files))) == written[project]
            stores[project].add(frozenset(files.items()))
        assert all(len(versions) == 1 for versions in stores.values())
