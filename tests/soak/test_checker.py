"""The soak's checker, on small ledgers: each excuse holds only where the ledger bears it out."""

import pytest

from soak import levels
from soak.checker import check
from soak.ledger import Act

T = "Tc1n1Z"


def put(outcome="acknowledged", path="a.md"):
    return Act("append", 10, 11, outcome, [path], {T: path})


def drop(outcome="acknowledged", at=20):
    return Act("rewrite", at, at + 1, outcome, ["a.md"], drops=[T])


def write(at, outcome="unleased", path="a.md", **fields):
    return Act("native", at - 1, at + 1, outcome, [path], write=(at, at + 0.1), **fields)


def typed(outcome="unleased"):
    return write(10, outcome, puts={T: "a.md"}, wrote=[T])


def case(*acts, files=None, history=(T,), down=()):
    return acts, down, files or {}, history


THERE, TWICE = {"a.md": T}, {"a.md": f"{T}\n{T}"}
ON_TWO_PAGES = {"MEMORY.md": T, "MEMORY-overflow-1.md": T}
AS_EARLIER_WORDING = {"MEMORY-overflow-1.md": f"````earlier wording, until 2026-01-01\n{T}\n````\n"}

SOUND = [
    ("later change", case(put(path="MEMORY.md"), drop(), files=AS_EARLIER_WORDING)),
    ("there once", case(put(), files=THERE)),
    ("there once", case(put(path="MEMORY.md"), files={"MEMORY-overflow-1.md": T})),
    ("there once", case(put("unknown"), files=THERE)),
    ("absent", case(put("unknown"), history=())),
    ("absent", case(put("refused"), history=())),
    ("later change", case(put(), drop())),
    ("overwritten by", case(put(), write(20, found=[T]))),
    ("overwritten by", case(put(), write(10.5))),
    ("overwritten by", case(put(), write(20, "acknowledged", found=[T]), down=[(19, 19.5)])),
    ("old copy", case(put(), drop(), write(30, wrote=[T]), files=THERE)),
    ("old copy", case(put(path="MEMORY.md"), write(30, path="MEMORY.md", wrote=[T]), files=ON_TWO_PAGES)),
    ("before memd could see", case(typed(), write(12, found=[T]), history=())),
    ("taken back", case(put(), write(11, wrote=[T]), files=TWICE)),
    ("taken back", case(put("refused"), write(11, wrote=[T]), files=THERE)),
    ("lost a race", case(typed(), Act("append", 10, 11, "acknowledged", ["a.md"]))),
]

FAULTY = [
    ("is lost", case(put())),
    ("is lost", case(typed())),
    ("is lost", case(put(), drop("refused"))),
    ("is lost", case(put(), write(5))),
    ("is lost", case(put(), write(20))),
    ("is lost", case(put(), write(20, found=[T], wrote=[T]))),
    ("is lost", case(put(), write(20, path="b.md", found=[T]))),
    ("is lost", case(put(), write(20, "acknowledged", found=[T]), down=[(1, 2)])),
    ("not in history", case(put(), drop(), history=())),
    ("not in history", case(put(), write(10.5), history=())),
    ("not in history", case(typed(), write(20, found=[T]), history=())),
    ("not in history", case(typed("acknowledged"), write(12, found=[T]), history=())),
    ("2 times", case(put(), files=TWICE)),
    ("2 times", case(put("unknown"), files=TWICE)),
    ("2 times", case(put(), write(30, wrote=[T]), files=TWICE)),
    ("2 times", case(put(path="MEMORY.md"), files=ON_TWO_PAGES)),
    ("more often", case(put(), drop(), drop(at=40))),
    ("still there", case(put(), drop(), files=THERE)),
    ("still there", case(put(), drop(), write(30, wrote=[T]), drop(at=40), files=THERE)),
    ("was refused", case(put("refused"), files=THERE, history=())),
    ("was refused", case(put("refused"))),
    ("was refused", case(put("refused", "MEMORY.md"), files=AS_EARLIER_WORDING, history=())),
    ("was refused", case(put("refused"), write(11, found=[T], wrote=[T]), files=THERE)),
    ("is in b.md", case(put(), files={"b.md": T})),
    ("nobody wrote it", case(files=THERE)),
]


@pytest.mark.parametrize(("fate", "run"), SOUND)
def test_a_kept_promise_is_counted_under_its_fate(fate, run):
    verdict = check(*run)
    [((_, found), count)] = verdict.counts.items()
    assert (verdict.faults, count) == ([], 1)
    assert fate in found


@pytest.mark.parametrize(("fault", "run"), FAULTY)
def test_a_broken_promise_is_a_fault(fault, run):
    [found] = check(*run).faults
    assert T in found and fault in found


@pytest.mark.parametrize(
    ("leak", "faults"),
    [
        (None, []),
        ("memory_mb", ["the daemon took more than 110 MB"]),
        ("descriptors", ["descriptors keep growing"]),
        ("journal_mb", ["the journal outgrew its limit"]),
    ],
)
def test_steady_growth_is_a_fault_and_warming_up_is_not(leak, faults):
    samples = [levels.Sample(second, 1, 40 + min(second, 60) / 6, 60, 1, 4) for second in range(300)]
    if leak:
        samples = [each._replace(**{leak: getattr(each, leak) + each.time / 4}) for each in samples]
    assert levels.judge(samples)[1] == faults
