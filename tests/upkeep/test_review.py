import time
from collections import Counter
from datetime import datetime

import pytest

from memd import errors, protocol, times
from memd.config.settings import ReviewSettings, Settings
from memd.store import metadata
from memd.upkeep import review as reviews
from tests.rig import DAY


def note(age=100, body="It holds.", type="project", **keys):
    keys = {"type": type, "confirmed": times.iso(time.time() - age * DAY), **keys}
    return (
        "---\nmetadata:\n" + "".join(f"  {key}: {value}\n" for key, value in keys.items()) + f"---\n{body}\n"
    )


def old_notes(count):
    return {f"n{number:02}.md": note(100 + number) for number in range(count)}


def review(rig, **params):
    return rig.call(reviews.review, protocol.Review, **params)


def offered(rig, **params):
    return [each["id"] for each in review(rig, **params)["records"]]


def renew(rig, id, **params):
    return rig.call(reviews.renew, protocol.Renew, **{"id": id, "reason": "checked", **params})


def by_id(rig):
    return {each["id"]: each for each in review(rig, all=True)["records"]}


def days_left(rig, id):
    return (datetime.fromisoformat(by_id(rig)[id]["due"]).timestamp() - rig.clock.now()) / DAY


def go_to(rig, moment):
    rig.clock.advance(moment - rig.clock.now())


def next_noon(rig):
    """So that no test straddles midnight."""
    go_to(rig, datetime.fromtimestamp(rig.clock.now() + DAY).replace(hour=12).timestamp())


def cliff():
    return [{"op": "add", "id": f"fact-{n}", "title": f"Fact {n}", "hook": "a hook"} for n in range(180)]


def test_the_cliff(box):
    root = box.make_store()
    box.start()
    box.client(root).commit(cliff())

    def dates():
        return {each["id"]: each["due"] for each in box.json("review", "--all", "--store", root)["records"]}

    before = dates()
    per_day = Counter(due[:10] for due in before.values())
    assert len(before) == 180 and len(per_day) >= 15 and max(per_day.values()) <= 22
    assert list(before.values()) == sorted(before.values())
    box.kill()
    box.start()
    assert dates() == before


@pytest.mark.slow
def test_a_year_of_renewals_does_not_rebuild_the_cliff(rig):
    go_to(rig, datetime(2040, 1, 1, 12).timestamp())
    rig.commit(*cliff())
    renewals = Counter()
    for _ in range(365):
        next_noon(rig)
        today = [each["id"] for each in review(rig)["records"]]
        assert len(today) <= 5
        for id in today:
            renew(rig, id)
        renewals.update(today)
    per_day = Counter(each["due"][:10] for each in by_id(rig).values())
    assert len(renewals) == 180 and min(renewals.values()) >= 2
    assert len(per_day) >= 90 and max(per_day.values()) <= 6
    assert review(rig)["due"] <= 5


def test_renewing_everything_on_one_day_does_not_rebuild_the_cliff(rig):
    go_to(rig, datetime(2040, 1, 1, 12).timestamp())
    rig.commit(*cliff())
    rig.clock.advance(45 * DAY)
    for id in rig.ids():
        renew(rig, id)
    per_day = Counter(each["due"][:10] for each in by_id(rig).values())
    assert len(per_day) >= 30 and max(per_day.values()) <= 15


def test_handling_five_does_not_bring_five_more(make_rig):
    rig = make_rig(old_notes(12))
    next_noon(rig)
    first = offered(rig)
    assert len(first) == 5 and review(rig)["due"] == 12
    renew(rig, first[0])
    rig.edit(first[1], append="Now it differs.")
    rig.remove(first[2])
    rig.add("successor", supersedes=first[3])
    rig.put("urgent.md", note(risk="critical"))
    rig.restart()
    assert offered(rig) == first[4:]
    assert reviews.job(rig.store) == "9 due, 1 offered today"
    next_noon(rig)
    assert offered(rig)[:2] == ["urgent", first[4]] and len(offered(rig)) == 5
    assert len(rig.store.metadata(metadata.REVIEW)) == 1


def test_a_short_offer_is_topped_up_within_the_day(make_rig):
    rig = make_rig(old_notes(2))
    next_noon(rig)
    for id in offered(rig):
        renew(rig, id)
    for number in range(6):
        rig.put(f"late{number}.md", note())
    assert len(offered(rig)) == 3


def test_the_offer_is_stored_only_when_it_changes_and_never_for_another_time(make_rig, monkeypatch):
    rig = make_rig(old_notes(7))
    next_noon(rig)
    files, stored, keep = rig.files(), [], rig.state.journal.save_metadata
    monkeypatch.setattr(
        rig.state.journal,
        "save_metadata",
        lambda kind, values: (stored.append(kind.name), keep(kind, values)),
    )
    assert len(offered(rig, now="2099-01-01")) == 5 and offered(rig, now="1000d") == []
    assert len(offered(rig, all=True)) == 7 and stored == []
    for _ in range(2):
        reviews.job(rig.store)
    assert stored == ["review"]
    assert rig.files() == files and rig.store.seq == 1 and not rig.store.managed


def test_the_likeliest_to_be_false_come_first_and_each_says_why(make_rig):
    files = {
        "critical": note(250, type="user", risk="Critical"),
        "high": note(60, risk="high"),
        "number": note(70, risk=2.5),
        "medium": note(80, risk="medium"),
        "unfinished": note(45, description="the export is in progress"),
        "status": note(200, "# Plan\n**Status:** blocked on legal"),
        "opened": note(90),
        "loaded": note(110),
        "oldest": note(500, risk="nan"),
        "past_the_cut": note(400, risk="low"),
        "untyped": note(300, type='""', risk="who knows"),
        "reference": note(900, type="reference"),
        "rule": note(2000, type="feedback", description="keep the TODO list current"),
        "feedback_untyped": note(1000, type='""'),
    }
    index = "".join(f"- [N]({id}.md) — hook\n" for id in ("opened", "loaded", "rule", "unfinished"))
    rig = make_rig(
        {
            "MEMORY.md": index + "- filler\n" * 200 + "- [P](past_the_cut.md) — hook\n",
            **{f"{id}.md": text for id, text in files.items()},
        },
        settings=Settings(review=ReviewSettings(per_day=20)),
    )
    rig.get("opened")
    assert offered(rig) == list(files)
    records = by_id(rig)
    assert records["opened"]["why"] == [
        "is a project fact that was last touched 90 days ago",
        "every session loads its entry",
        "agents have opened it lately",
    ]
    assert "open work" in records["status"]["why"][0] and len(records["past_the_cut"]["why"]) == 1
    assert records["status"]["excerpt"] == "# Plan **Status:** blocked on legal"


def test_an_excerpt_is_short_and_holds_no_secret(make_rig):
    rig = make_rig({"a.md": note(body=f"{'word ' * 55} ghp_{'a1' * 18} {'word ' * 500}")})
    excerpt = by_id(rig)["a"]["excerpt"]
    assert len(excerpt) <= 300 and "ghp_" not in excerpt


def test_a_dated_log_never_falls_due(make_rig):
    logs = (
        "2026-03-04 session_12 project_session_apr19_summary notes/20260304-fix retro_launch work-log logs/a"
    )
    others = "session_store log_format login_flow blog catalog port_2026 summary2 feedback_2026-03-04"
    files = {f"{id}.md": note(3000, type='""') for id in f"{logs} {others}".split()}
    rig = make_rig(files, settings=Settings(review=ReviewSettings(per_day=20)))
    assert set(offered(rig)) == {path[:-3] for path in rig.findings("stale")} == set(others.split())
    assert {by_id(rig)[id]["due"][:10] for id in logs.split()} == {"9999-12-31"}


def test_what_is_not_due(make_rig):
    rig = make_rig(
        {
            "due.md": note(41),
            "young.md": note(19),
            "reference.md": note(59, type="reference"),
            "rule.md": note(119, type="feedback"),
            "replaced.md": note(superseded_by="due"),
            "expired.md": note(expires="2001-01-01"),
        }
    )
    assert offered(rig) == ["due"] and len(by_id(rig)) == 6


def test_a_ttl_that_means_never(make_rig):
    rig = make_rig(old_notes(1), settings=Settings(review=ReviewSettings(ttl={"default": 99_999_999 * DAY})))
    assert reviews.job(rig.store) == "nothing is due" and days_left(rig, "n00") > 100 * 365


def test_each_comes_with_its_age_author_and_source(make_rig):
    rig = make_rig(
        {"signed.md": note(author="s1", source="the wiki"), "plain.md": note(), "adopted.md": note()}
    )
    for id in ("signed", "plain"):
        rig.commit({"op": "edit", "id": id, "set": {"keywords": "k"}}, actor="s2")
    rig.repair("migrate", actor="tidier")
    assert {id: (each["age_days"], each["author"], each["source"]) for id, each in by_id(rig).items()} == {
        "signed": (100, "s1", "the wiki"),
        "plain": (100, "s2", None),
        "adopted": (100, None, None),
    }


def test_housekeeping_does_not_reset_an_age(make_rig):
    rig = make_rig({"MEMORY.md": "- [Old](old.md) — said twice\n" * 2, "old.md": note()})
    before = by_id(rig)["old"]
    steps = {
        "compact": lambda: rig.repair("compact"),
        "migrate": lambda: rig.repair("migrate"),
        "hook": lambda: rig.edit("old", hook="reworded"),
        "move": lambda: rig.move("old", "notes/older.md"),
        "neighbour": lambda: rig.add("new"),
    }
    for name, step in steps.items():
        assert step()["changed"], name
        rig.restart()
        after = by_id(rig)["old"]
        assert (after["touched"], after["due"]) == (before["touched"], before["due"]), name
    assert offered(rig) == ["old"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_a_renewal_splices_two_keys(make_rig, encoding):
    text = "---\r\nname: a  # why\r\nconfirmed: 2020-01-01\r\ntype: project\r\n---\r\nNo final newline"
    rig = make_rig({"a.md": text.encode(encoding)})
    result = renew(rig, "a", actor="s1")
    header = rig.get("a")["header"]
    expected = text.replace("2020-01-01", f'"{header["confirmed"]}"').replace(
        "ject\r\n", "ject\r\nmetadata:\r\n  renewals: 1\r\n"
    )
    assert rig.files()["a.md"] == expected.encode(encoding)
    assert result["records"] == [{"id": "a", "rev": rig.get("a")["rev"]}]
    assert [rig.history()[0][key] for key in ("actor", "reason", "ids")] == ["s1", "checked", ["a"]]


def test_each_renewal_is_a_touch_and_doubles_the_ttl_up_to_a_year(make_rig):
    rig = make_rig({"a.md": "No header.\n"})
    rig.clock.advance(50 * DAY)
    for ttl in (60, 120, 240, 365, 365):
        renew(rig, "a")
        assert by_id(rig)["a"]["age_days"] == 0
        assert ttl * 2 / 3 - 0.01 <= days_left(rig, "a") <= ttl * 4 / 3
    assert rig.get("a")["body"] == "No header.\n"


def test_a_renewal_honours_rev_lease_and_key(make_rig):
    rig = make_rig({"a.md": note()})
    rev = rig.get("a")["rev"]
    assert renew(rig, "a", if_rev=rev, key="k") == renew(rig, "a", if_rev=rev, key="k")
    with pytest.raises(errors.Conflict):
        renew(rig, "a", if_rev=rev)
    token = rig.lease("a")["token"]
    with pytest.raises(errors.Busy):
        renew(rig, "a")
    renew(rig, "a", lease=token)
    assert rig.get("a")["header"]["renewals"] == "2"


@pytest.mark.parametrize(
    ("id", "reason", "message"),
    [
        ("a", None, "needs a reason"),
        ("a", " \n", "needs a reason"),
        ("MEMORY", "r", "not a note"),
        ("toml", "r", "unknown shape: the header is TOML"),
        ("newer", "r", "has schema 9"),
        ("*", "r", "there is no note"),
    ],
)
def test_a_refused_renewal_says_why_and_changes_nothing(make_rig, id, reason, message):
    rig = make_rig({"a.md": note(), "toml.md": '+++\ntype = "x"\n+++\n', "newer.md": note(schema=9)})
    files = rig.files()
    with pytest.raises(errors.MemdError, match=message):
        renew(rig, id, reason=reason)
    assert rig.files() == files


def test_todo_is_open_work_only_as_a_marker(make_rig):
    files = {
        "spanish.md": note(200, description="Todo migrado, y todo funciona"),
        "marker.md": note(200, description='"TODO: move the export"'),
        "status.md": note(200, "**Status:** todo"),
    }
    records = by_id(make_rig(files))
    assert {id for id, each in records.items() if "open work" in each["why"][0]} == {"marker", "status"}
    assert "spanish" in records
