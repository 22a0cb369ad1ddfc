"""The model of what merges, moves, undos, restores, repairs and syncs may do to several actors' lines.

Each line and hook has a token, `L7v2`: the second wording of line 7. After every step:
1. Nobody else's line has gone without a conflict or a word.
2. Nothing that was removed on purpose has come back.
3. After an error, no file has changed.
"""

import errno
import itertools
import random
import re
from collections import Counter, defaultdict

import pytest

from memd import errors, protocol
from memd.config.settings import IndexSettings, Settings
from memd.transfer.merge import merge
from memd.transfer.move import move
from memd.upkeep.repair.restore_lost import restore_lost
from tests.durability.disks import SteppedDisk, fail
from tests.sync.conftest import Remote

TOKEN = re.compile(r"L\d+v\d+")


def tokens_in(rig, copies=True):
    texts = (data.decode() for path, data in rig.files().items() if copies or ".conflict-" not in path)
    return set(TOKEN.findall(" ".join(texts)))


def lines_of(tokens):
    """The lines that these tokens are wordings of."""
    return {token.partition("v")[0] for token in tokens}


class Actors:
    def __init__(self, make_rig, remote, seed):
        self.draw, self.numbers = random.Random(seed), itertools.count()
        settings = Settings(index=IndexSettings(max_lines=24))
        self.rig = make_rig(self.some_files("a", "b", "c"), disk=SteppedDisk(), settings=settings)
        self.mate, self.user = make_rig({"MEMORY.md": ""}, settings=settings), make_rig(name="user")
        self.source = make_rig(self.some_files("a", "s"), name="source")
        remote.join(self.rig), remote.join(self.mate)
        self.commits = defaultdict(dict)
        """By actor and seq, the tokens that the commit added and removed."""
        self.accidents, self.on_purpose, self.gone_anywhere = set(), set(), set()
        self.done = Counter()

    def token(self):
        return f"L{next(self.numbers)}v0"

    def text(self, count):
        return "".join(f"- {self.token()}\n" for _ in range(count))

    def some_files(self, *ids):
        entries = "".join(f"- [{id}]({id}.md) — {self.token()}\n" for id in ids)
        return {"MEMORY.md": f"# Memory\n\n{self.text(2)}\n## Notes\n{entries}"} | {
            f"{id}.md": self.text(14) for id in ids
        }

    def step(self):
        weights = {"write": 9, "undo": 3, "undo_by": 2, "cut": 1, "restore": 2, "fix": 1}
        weights |= {"merge": 1, "move": 1, "mate_writes": 2, "sync": 1}
        [name] = self.draw.choices(list(weights), list(weights.values()))
        rig, actor = self.rig, self.draw.choice("xyz")
        rig.history()
        files, before, seq = rig.files(), tokens_in(rig), rig.store.seq
        if name not in ("cut", "sync") and self.draw.random() < 0.12:
            full_at = self.draw.choice(["write", "sync"])
            rig.disk.before = lambda kind, path: (
                kind == full_at and path.endswith(".tmp") and fail(kind, path, errno.ENOSPC)
            )
        try:
            may_go, may_come, warnings = getattr(self, name)(actor)
        except errors.MemdError as error:
            assert error.kind not in ("internal", "outcome_unknown") and rig.files() == files, name
            self.done["error"] += 1
            return
        finally:
            rig.disk.before = None
        after = tokens_in(rig)
        if not any("goes with its note" in warning for warning in warnings):
            assert before - after <= may_go, f"{name} took another's line"
        came = lines_of(after) - lines_of(before)
        assert came & lines_of(self.on_purpose) <= lines_of(may_come), f"{name} revived a line"
        if name not in ("cut", "merge", "restore", "fix", "sync"):
            self.gone_anywhere |= before - after
        if name in ("write", "move"):
            self.on_purpose |= {token for token in before if not lines_of([token]) & lines_of(after)}
        self.on_purpose -= {token for token in self.on_purpose if lines_of([token]) <= lines_of(after)}
        if rig.store.seq > seq and name not in ("cut", "sync"):
            self.commits[actor][rig.store.seq] = after - before, before - after
            self.done[name] += 1
            history = rig.store.history()
            for id in history.files_changed(history.seq):
                whole = history.origins().to_carry(id)
                assert history.origins().to_push(id, whole, max(0, seq - 3)) == whole

    # Each step returns the tokens that may go, those that may come back, and its warnings.

    def write(self, actor, rig=None):
        rig = rig or self.rig
        id = self.draw.choice([*rig.ids(), "MEMORY"])
        record, token = rig.get(id), self.token()
        old = self.draw.choice(re.findall(r"(?m)^- (L\d+v\d+)$", record["body"]) or [None])
        changes = [
            ({"op": "add", "id": token.lower()[:-2], "title": "T", "hook": token, "body": self.text(2)}, ""),
            ({"op": "edit", "id": id, "append": f"- {token}"}, ""),
        ]
        if old:
            reworded = f"{old.partition('v')[0]}v{next(self.numbers)}"
            for new in (f"- {reworded}\n", ""):
                changes.append(({"op": "edit", "id": id, "replace": {"old": f"- {old}\n", "new": new}}, old))
        if id != "MEMORY":
            changes.append(({"op": "edit", "id": id, "hook": token}, record["hook"]))
            changes.append(({"op": "move", "id": id, "path": f"{token.lower()}/{id}.md"}, ""))
            if self.draw.random() < 0.5:
                changes.append(({"op": "remove", "id": id}, f"{record['text']} {record['hook']}"))
        change, removed = self.draw.choice(changes)
        rig.commit(change, actor=actor)
        return set(TOKEN.findall(removed)), set(), []

    def undo(self, actor):
        earlier = self.commits[self.draw.choice("xyz")]
        seq = self.draw.choice(list(earlier)[-3:] or [1])
        warnings = self.rig.undo(seq, actor=actor)["warnings"]
        return *earlier[seq], warnings

    def undo_by(self, actor):
        other = self.draw.choice("xyz")
        seqs = list(self.commits[other])[-3:]
        since = self.rig.diff(seqs[0])["time"] if seqs else None
        warnings = self.rig.undo(by=other, since=since, actor=actor)["warnings"]
        added, removed = ({t for seq in seqs for t in self.commits[other][seq][side]} for side in (0, 1))
        return added, removed, warnings

    def cut(self, actor):
        path = self.rig.get(self.draw.choice([*self.rig.ids(), "MEMORY"]))["path"]
        lost = set(TOKEN.findall(self.rig.text(path)))
        self.rig.put(path, "# Cut\n")
        self.rig.history()
        self.accidents |= lost
        return lost, set(), []

    def restore(self, actor):
        return set(), set(), self.rig.call(restore_lost, protocol.RestoreLost, actor=actor)["warnings"]

    def fix(self, actor):
        self.rig.repair("fix", actor=actor)
        # An orphan's new hook is made of its earlier entry, or of its own words.
        return (
            set(),
            {token for id in self.rig.ids() for token in TOKEN.findall(self.rig.get(id)["hook"])},
            [],
        )

    def merge(self, actor):
        merge(self.source.store, self.rig.store, protocol.Merge(source="s", apply=True, actor=actor), None)
        return set(), set(), []

    def move(self, actor):
        id = self.draw.choice(self.rig.ids() or ["none"])
        move(self.rig.store, self.user.store, protocol.MoveTo(id=id, to="user", actor=actor))
        return tokens_in(self.user), set(), []

    def mate_writes(self, actor):
        self.gone_anywhere |= self.write("mate", self.mate)[0]
        return set(), set(), []

    def sync(self, actor):
        theirs, had = tokens_in(self.mate), self.rig.files()
        for rig in (self.mate, self.rig, self.mate):
            assert not rig.sync(yes=True)["problems"]
        assert self.rig.files() == self.mate.files()
        excused = self.gone_anywhere | self.accidents
        assert theirs - tokens_in(self.mate) <= excused, "sync took the mate's line"
        # An edit outlasts a deletion, and so does the rest of its note. A conflict's two sides are whole.
        unsettled = [data for path, data in self.rig.files().items() if path not in had]
        is_reworded = lambda token: token not in self.on_purpose  # noqa: E731
        may_come = {*TOKEN.findall(b" ".join(unsettled).decode()), *filter(is_reworded, theirs)}
        is_revived = any(".conflict-" not in path and path not in had for path in self.rig.files())
        has_conflict = bool(self.rig.findings("sync_conflict"))
        self.done["sync"] += 1
        return excused, theirs if is_revived or has_conflict else may_come, []


@pytest.mark.parametrize("seed", range(24))
@pytest.mark.slow(keep=1)
def test_no_step_takes_or_revives_a_line_in_silence(make_rig, tmp_path, seed):
    actors = Actors(make_rig, Remote(tmp_path), seed)
    for _ in range(80):
        actors.step()
    assert len(actors.done) >= 6
    assert "internal" not in [line["event"] for line in actors.rig.log]
