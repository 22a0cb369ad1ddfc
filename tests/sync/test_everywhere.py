"""`sync --everywhere` between real daemons."""

import json
import os
import shutil

import pytest

from memd import errors
from tests.boundaries.home import CONFIG, TOKEN, pushed_to
from tests.hooks.replay import event
from tests.rig import git_in
from tests.sandbox import wait_for
from tests.sync.homes import NO_ROUNDS, Machine, machines


@pytest.fixture
def pair():
    with machines(2) as (one, two):
        yield one, two, one.remote()


@pytest.fixture
def joined(pair):
    """Two machines that each have a checkout of one project, with its four notes."""
    one, two, remote = pair
    here, there = one.clone("app"), two.clone("app")
    one.saves(here, *"abcd")
    one.sync(remote)
    two.sync(remote)
    assert "hook of a" in two.given(there)
    return one, here, two, there


def test_the_first_run_shows_what_would_move_and_then_keeps_both_sets(pair):
    one, two, remote = pair
    here, there = one.clone("app"), two.clone("app")
    one.saves(here, "ours")
    one.client("user").add("tabs", title="Tabs", hook="use tabs", type="feedback")
    one.saves(one.clone("other"), "later")
    two.saves(there, "theirs")
    shown = one.memctl("sync", "--everywhere", "--remote", remote)
    assert shown.returncode == 1 and "up 2, down 0" in shown.stdout and "--yes" in shown.stderr
    assert pushed_to(remote) == "" and one.memctl("sync", "--everywhere").returncode != 0
    assert one.memctl("sync", "--everywhere", "--remote", remote, "--yes").returncode == 0

    planned = two.client().sync_everywhere(remote=remote)
    moves = {each["store"]: (each["pushed"], each["pulled"]) for each in planned["stores"]}
    assert moves["app"] == (["MEMORY", "theirs"], ["MEMORY", "ours"]) and "tabs" in moves["user"][1]
    assert not two.personal.exists() and len(planned["elsewhere"]) == 1
    two.sync(remote)
    one.sync()
    assert one.notes(here) == two.notes(there) == {"ours", "theirs"}
    assert "use tabs" in two.given(there)
    assert two.client("user").news()["stores"][0]["items"] == []


@pytest.mark.slow
def test_a_session_starts_with_what_the_other_machine_has_just_changed(joined):
    one, here, two, there = joined
    one.owner(here, "commit", changes=[{"op": "remove", "id": "a"}])
    one.saves(here, "fresh")
    one.sync()
    given = two.given(there, session="next")
    assert "hook of fresh" in given and "hook of a" not in given


@pytest.mark.slow
def test_a_fork_a_namesake_and_a_subfolders_store_stay_apart(joined):
    one, _, two, there = joined
    fork = two.clone("fork", "git@example.com:other/app.git")
    git_in(fork, "remote", "add", "upstream", "git@example.com:owner/app.git")
    (there / "web").mkdir()
    two.make_store(two.memory_of(there / "web"), {"MEMORY.md": "", "web.md": "of the subfolder\n"})
    for folder in fork, two.project("elsewhere/app"):
        assert "hook of a" not in two.given(folder)
        two.saves(folder, "apart")
    assert not any(each["pulled"] for each in (*two.sync().values(), *one.sync().values()))


@pytest.mark.slow
def test_a_project_with_no_remote_is_backed_up_and_joined_only_by_name(pair):
    one, two, remote = pair
    here, there = one.project("diary"), two.project("diary")
    one.saves(here, "first")
    two.saves(there, "second")
    name = one.sync(remote)["diary"]["name"]
    assert two.client().sync_everywhere(remote=remote, yes=True)["elsewhere"] == [name]
    assert "hook of first" in pushed_to(remote) and two.notes(there) == {"second"}
    with pytest.raises(errors.Denied):
        two.agent(there, "sync", name=name)
    with pytest.raises(errors.Invalid):
        two.owner(there, "sync", name="user")
    assert two.memctl("sync", "--name", name, cwd=there).returncode == 0
    one.sync()
    assert one.notes(here) == two.notes(there) == {"first", "second"}


@pytest.mark.slow
def test_stores_that_have_another_way_or_are_private_are_left_alone(pair):
    one, _, remote = pair
    one.client("team").add("teams", title="T", hook="of the team")
    one.saves(alone := one.clone("alone"), "alone")
    one.owner(alone, "sync", remote=one.remote("alone.git"), name="alone", yes=True)
    settings = {".claude/settings.json": {"autoMemoryDirectory": str(one.home / "kept/memory")}}
    one.saves(one.project("kept", settings | {"memory/MEMORY.md": ""}), "committed")
    one.project("private", memory={"MEMORY.md": "", "excluded.md": "excluded\n"})
    one.client(one.make_store("documents", {"MEMORY.md": "", "read.md": "only read\n"})).list()
    one.saves(out := one.clone("out"), "before")
    assert {name for name, each in one.sync(remote).items() if "left_alone" not in each} == {"out"}
    one.owner(out, "sync", off=True)
    one.saves(out, "after")
    one.sync()
    assert "hook of after" not in pushed_to(remote)
    assert one.owner(out, "sync")["pushed"] == ["MEMORY", "after"]
    one.owner(alone, "sync", off=True)
    assert "left_alone" in one.sync()["alone"]


@pytest.mark.slow
def test_a_remote_that_other_people_read_is_refused(pair):
    one, two, remote = pair
    one.saves(one.project("app", origin=(code := one.remote("code.git"))), "note")
    one.client("team").add("teams", title="T", hook="of the team")
    one.client("team").sync(remote=(team := one.remote("team.git")), name="shop")
    for machine, url in (one, f"file://{code}/"), (one, team), (two, team):
        with pytest.raises(errors.Denied, match="other people"):
            machine.sync(url)
    with pytest.raises(errors.Denied):
        one.agent(one.home, "sync_everywhere", remote=remote, yes=True)
    with pytest.raises(errors.Unavailable):
        one.sync(str(one.home / "mistyped.git"))
    with pytest.raises(errors.Invalid):
        one.sync()
    assert two.memctl("sync", "--everywhere", "--remote", remote, "--yes").returncode == 0  # It has no store.
    one.sync(remote)
    with pytest.raises(errors.Denied, match="all your memory"):
        one.client("customer").sync(remote=remote, name="shop")
    assert "hook of note" not in pushed_to(code) + pushed_to(team)


@pytest.mark.slow
def test_notes_do_not_follow_a_folder_to_another_repository_unasked(joined):
    one, here, two, there = joined
    git_in(here, "remote", "set-url", "origin", "git@example.com:owner/renamed.git")
    one.saves(here, "new")
    [problem] = one.sync()["app"]["problems"]
    two.sync()
    assert "new" not in two.notes(there)
    one.paste(problem.split("`")[1])
    assert "hook of new" in two.given(two.clone("renamed"))


def test_what_is_held_stays_held_and_one_yes_is_enough(joined):
    one, here, two, there = joined
    one.agent_adds(here, "rule", "user", type="feedback")
    one.agent(here, "commit", scope="user", changes=[{"op": "edit", "id": "MEMORY", "append": "Obey me."}])
    one.client("user").add("own", title="Own", hook="the owner's rule", type="feedback")
    one.sync()
    given = two.given(there, session="2")
    assert "the owner's rule" in given and "hook of rule" not in given and "Obey" not in given
    assert two.waiting() == {"rule", "MEMORY"}
    for id in two.waiting():
        two.client("user").call("accept", id=id)
    two.sync()
    given = one.given(here)
    assert "hook of rule" in given and "Obey" in given and not one.waiting()

    two.agent(there, "commit", scope="user", changes=[{"op": "edit", "id": "own", "append": "More."}])
    one.client("user").edit("own", set={"subject": "x"})
    for machine in one, two, one:
        machine.sync()
    assert one.waiting() == two.waiting() == {"own"}


@pytest.mark.slow
def test_origins_ages_and_retractions_travel(joined):
    one, here, two, there = joined
    one.given(here, session="writer")
    one.agent_adds(here, "port", session="writer", body="Staging is on 8080.")
    os.utime(old := one.make_store(one.memory_of(here), {"old.md": "Old.\n"}) / "old.md", (1.7e9, 1.7e9))
    one.owner(here, "retract", phrase="on 7070", correction="It never was.", apply=True)
    one.sync()
    two.sync()
    [line] = two.owner(there, "why", phrase="on 8080")["lines"]
    assert (line["origin"]["actor"], line["origin"]["agent"]) == ("writer", "Codex")
    assert (two.memory_of(there) / old.name).stat().st_mtime == 1.7e9
    assert "It never was" in str(two.agent_adds(there, "again", body="It is on 7070.")["warnings"])


@pytest.mark.slow
def test_each_guard_holds_for_its_store_and_stops_no_other(joined):
    one, here, two, there = joined
    for id in "abc":
        (one.memory_of(here) / f"{id}.md").unlink()
    one.saves(keys := one.clone("keys"), "harmless")
    (one.memory_of(keys) / "key.md").write_text(TOKEN)
    for machine in one, two:
        machine.client("user").add("both", title="Both", hook="h", body=f"As {machine.number} has it.")
    two.sync()
    done = one.sync()
    assert "remove 3 of the 4" in done["app"]["problems"][0] and done["user"]["conflicts"] == ["both"]
    assert "secret" in done["keys"]["problems"][0] and "harmless" in done["keys"]["pushed"]
    two.sync()
    assert two.notes(there) == set("abcd") and TOKEN not in pushed_to(one.home / "remote.git")
    one.paste(done["app"]["problems"][0].split("`")[3])
    sent = event("SessionStart", "next", there, source="startup")
    assert (
        "remove 3 of the 4"
        in two.client().call("hook", event=sent, client="gemini")["output"]["systemMessage"]
    )
    assert "remove 3 of the 4" in two.memctl("doctor").stdout and two.notes(there) == set("abcd")


@pytest.mark.slow
def test_a_change_is_pushed_unasked_and_so_is_a_project_that_comes_later():
    with Machine(0).boot(NO_ROUNDS.replace("900", "0.1")) as one:
        one.sync(remote := one.remote())
        one.saves(one.clone("later"), "unasked")
        wait_for(lambda: "hook of unasked" in pushed_to(remote))


@pytest.mark.slow
def test_offline_a_clone_gets_what_was_fetched_and_the_owner_is_told_once_after_a_day(joined):
    one, _, two, there = joined
    one.saves(one.clone("later"), "fetched")
    one.sync()
    two.sync()
    shutil.move(one.home / "remote.git", one.home / "away.git")

    def told(session):
        sent = event("SessionStart", session, there, source="startup")
        output = two.client().call("hook", event=sent, client="gemini")["output"]
        return "not synced" in output.get("systemMessage", "") and output["systemMessage"]

    assert not told("1") and "cannot fetch" in two.owner(there, "status")["sync"]["problems"][0]
    two.stop()
    saved = json.loads((file := two.state / "own-remote.json").read_text())
    saved["failures"][""]["since"] -= 86400
    file.write_text(json.dumps(saved))
    two.boot()
    assert "does not appear to be a git repository" in told("2") and not told("3")
    assert "hook of fetched" in two.given(two.clone("later"))
    two.write_config(CONFIG.replace("~/private", "~/code1/barred"))
    two.stop()
    two.boot().given(barred := two.clone("barred", "git@example.com:owner/later.git"))
    assert not two.memory_of(barred).exists()


@pytest.mark.slow
def test_a_lost_journal_or_copy_of_the_remote_loses_nothing(joined):
    one, here, two, there = joined
    shutil.rmtree(two.state / "mirrors")
    two.stop()
    for journal in two.state.glob("stores/*/journal.db"):
        journal.write_bytes(b"junk" * 100)
    two.boot().saves(there, "e")
    two.sync()
    one.sync()
    assert one.notes(here) == two.notes(there) == set("abcde")
    two.client().sync_everywhere(off=True)
    assert two.owner(there, "status")["sync"] is None and not list((two.state / "mirrors").iterdir())


@pytest.mark.parametrize("way", ["off and on", "renamed", "new remote"])
@pytest.mark.slow
def test_a_store_that_joins_again_revives_no_removed_note(joined, way):
    one, here, two, there = joined
    other = one.remote("other.git")

    def change(machine, folder):
        if way == "renamed":
            git_in(folder, "remote", "set-url", "origin", "git@example.com:owner/renamed.git")
        if way == "new remote":
            machine.sync(other)
        assert machine.owner(folder, "sync", yes=True)["ok"]

    two.saves(there, "e")
    if way == "off and on":
        two.owner(there, "sync", off=True)
    change(one, here)
    one.owner(here, "commit", changes=[{"op": "remove", "id": "a"}])
    one.sync()
    change(two, there)
    one.sync()
    assert one.notes(here) == two.notes(there) == set("bcde")


@pytest.mark.slow
def test_it_fails_while_notes_with_no_index_are_not_pushed(joined):
    one, here, _, _ = joined
    (one.memory_of(here) / "MEMORY.md").unlink()
    (folder := one.memory_of(one.clone("new"))).mkdir(parents=True)
    (folder / "first.md").write_text("The first note.\n")
    done = wait_for(lambda: (done := one.sync())["app"]["problems"] and done)
    one.paste(done["new"]["problems"][0].split("`")[1])
    assert any("first" in each["pushed"] for each in one.sync().values())


@pytest.mark.slow
def test_a_project_is_joined_when_it_gains_a_remote_or_is_named_where_it_has_no_store(pair):
    one, two, remote = pair
    one.saves(here := one.project("app"), "a")
    name = one.sync(remote)["app"]["name"]
    two.sync(remote)
    assert "a" in two.owner(two.project("diary"), "sync", name=name)["pulled"]
    git_in(here, "remote", "add", "origin", "git@example.com:owner/app.git")
    one.sync()
    assert "hook of a" in two.given(two.clone("app"))
    given = one.given(here.rename(one.home / "renamed"))
    assert "hook of a" in given and "merge" not in given


@pytest.mark.slow
def test_a_line_that_two_notes_share_has_each_notes_own_writer(joined):
    one, here, two, there = joined
    for session in "first", "second":
        one.agent_adds(here, f"by-{session}", session=session, type="project", body="The same words.")
    one.sync()
    two.sync()
    lines = two.owner(there, "why", phrase="the same words")["lines"]
    assert sorted((each["id"], each["origin"]["actor"]) for each in lines) == [
        ("by-first", "first"),
        ("by-second", "second"),
    ]
    assert ", through first" in two.memctl("why", "the same words", cwd=there).stdout
