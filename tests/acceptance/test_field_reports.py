"""Faults that people reported against similar tools, and the tests that show memd's right outcome."""

import contextlib
import re
from pathlib import Path

import pytest

from memd import errors
from memd.config.settings import IndexSettings, Settings
from memd.markdown.budget import measure
from memd.store.files import folder
from memd.upkeep import review
from memd.upkeep.repair import scheduled_sweep
from tests.durability.conftest import journal_steps, tmp_path  # noqa: F401
from tests.durability.crashes import Trial
from tests.durability.test_crashes import still_clock  # noqa: F401
from tests.rig import DAY

# Each test is `file: name`, under tests/ and without the prefixes. A bare name is in this file.
REPORTS = {
    "agent-almanac 407": [
        "upkeep/audit/audit: a_known_bad_store_gives_its_finding_until_it_is_dismissed",
        "upkeep/audit/audit: examples_and_project_paths_are_no_dead_links",
        "cli/upkeep: audit_with_no_daemon_touches_nothing_and_agrees_with_one",
    ],
    "basic-memory 248": ["daemon/watcher: an_editors_move_away_save_is_one_edit"],
    "basic-memory 408": [
        "markdown/header: values_read_as_their_author_meant",
        "markdown/record: any_string_stays_one_string_for_yaml_and_for_memd",
    ],
    "basic-memory 448": [
        "daemon/jobs: an_idle_daemon_writes_nothing_to_a_store_and_calls_nobody",
        "an_idle_hour_opens_no_file",
    ],
    "basic-memory 625": ["store/plan/changes: an_add_never_takes_a_name_in_use"],
    "basic-memory 1171": ["a_broken_header_never_gets_a_second"],
    "beads 842": ["daemon/watcher: own_writes_and_other_files_cause_nothing"],
    "beads 1344": [
        "client/client: a_hung_daemon_gets_no_write_and_no_rival",
        "daemon/lifecycle: a_deleted_socket_comes_back_and_no_second_daemon_takes_over",
    ],
    "claude-code 39811": ["store/index/budget: just_enough_of_the_coldest_move_and_keep_their_revs"],
    "claude-code 47959": [
        "a_sweep_removes_no_file_for_being_old_or_unlinked",
        "upkeep/repair/repairs: a_repair_is_a_plan_then_one_commit_that_undo_reverses",
    ],
    "claude-code 58736": [
        "acceptance/no_lost_update: 20_shells_add_entries",
        "acceptance/48_edits: only_an_edit_whose_own_record_changed_is_refused",
    ],
    "claude-code 61099": [
        "an_id_that_the_host_moved_under_metadata_holds",
        "store/model/identity: the_id_survives_a_header_that_the_agent_rebuilt",
    ],
    "claude-code 61349": [
        "daemon/stores: claude_codes_stores_are_adopted_unasked_and_unchanged",
        "projects/claude_code: a_store_is_stranded_only_when_its_project_is_certainly_gone",
    ],
    "claude-code 65064": [
        "cli/transcripts: what_changed_since_yesterday_can_be_seen_and_undone",
        "store/journal/history: history_tells_who_what_and_why",
    ],
    "claude-code 76868": ["a_file_with_broken_quoting_is_listed_reported_and_left_alone"],
    "claude-code 79217": ["forty_long_lines_meet_the_cap_on_characters_and_lose_no_word"],
    "claude-code 81833": [
        "projects/resolve: a_worktree_gets_its_main_checkouts_store_and_says_so",
        "projects/resolve: each_rule_gives_way_to_the_one_before",
    ],
    "claude-code 82056": [
        "daemon/lifecycle: a_named_config_is_read_from_where_memd_was_started",
        "cli/upkeep: status_names_what_the_agent_will_not_load",
        "forty_long_lines_meet_the_cap_on_characters_and_lose_no_word",
    ],
    "claude-code 85075": ["upkeep/review: housekeeping_does_not_reset_an_age"],
    "claude-code 85597": ["store/journal/history: invariant_nothing_is_lost_to_a_stale_copy_of_the_index"],
    "claude-code 92998": [
        "a_correction_to_a_full_index_takes_the_old_entrys_place",
        "store/index/budget: an_index_past_its_limit_does_not_grow_and_loads_the_new_entry",
    ],
    "claude-mem 2279": [
        "client/upgrade: eight_clients_replace_an_older_daemon_once_and_every_write_lands",
        "client/upgrade: a_replacement_that_is_as_old_is_not_replaced_again",
    ],
    "claude-mem 2336": [
        "daemon/jobs: an_idle_daemon_writes_nothing_to_a_store_and_calls_nobody",
        "session/brief: it_keeps_to_its_limit",
    ],
    "claude-mem 3456": [
        "cli/lifecycle: the_daemon_takes_nothing_from_its_starter_and_stop_leaves_no_process",
        "setup/setup: it_ends_with_an_audit_and_removal_stops_the_daemon",
        "setup/service: install_hands_over_autostart_defers_and_remove_leaves_nothing",
    ],
    "claude-mem 3523": ["cli/relay: invariant_never_in_the_agents_way"],
    "claude-mem 3699": ["cli/relay: any_input_exits_0_and_the_fault_goes_to_the_log"],
    "codex 29818": [
        "search/facts: an_exact_repeat_changes_nothing",
        "cli/recall: an_add_names_its_neighbour_and_a_large_commit_prints_a_count",
    ],
    "codex 30299": ["cli/transcripts: one_wrong_entry_goes_and_the_rest_stays_byte_for_byte"],
    "codex 39140": ["client/client: a_sandbox_is_named_and_no_daemon_is_started"],
    "mem0 1674": ["client/client: an_add_whose_reply_is_lost_lands_once_and_reports_success"],
    "mem0 3928": ["a_removal_takes_one_exact_id_of_its_own_store"],
    "mem0 4536": [
        "a_supersede_cut_at_any_step_lands_whole_or_not_at_all",
        "a_correction_to_a_full_index_takes_the_old_entrys_place",
    ],
    "openclaw 88124": ["daemon/jobs: a_failed_or_hung_job_shows_and_stops_no_other"],
    "orchestkit 3057": ["a_path_that_a_note_cites_is_never_held_against_it"],
    "servers 4797": ["mcp/mcp: two_front_ends_on_one_store_lose_nothing"],
}

BROKEN_HEADERS = [
    'description: "never closed',
    'description: "a" and "b"',
    "description: 'it's broken'",
    "tags: [one, two",
]
TEN_LINES = Settings(index=IndexSettings(max_lines=10))


@pytest.mark.parametrize("report", REPORTS)
def test_each_named_test_exists(report):
    for test in REPORTS[report]:
        file, _, name = test.rpartition(": ")
        path = Path(__file__).parents[1] / (file or "acceptance/field_reports")
        assert f"\ndef test_{name}(" in path.with_name(f"test_{path.name}.py").read_text(encoding="utf-8")


def store_of(count, hook="a hook"):
    index = "".join(f"- [N](n{n}.md) — {n} {hook}\n" for n in range(count))
    return {"MEMORY.md": index} | {f"n{n}.md": f"---\ntype: project\n---\nfact {n}\n" for n in range(count)}


def all_upkeep(rig):
    """What the daemon does unasked."""
    rig.writer.recorder.mark_managed()
    rig.idle(3600)
    scheduled_sweep.sweep_job(rig.store, True)
    review.job(rig.store)


@pytest.mark.parametrize(("count", "old"), [(10, "n0"), (10, "n9"), (14, "n0"), (14, "n13")])
def test_a_correction_to_a_full_index_takes_the_old_entrys_place(make_rig, count, old):
    rig = make_rig(store_of(count), settings=TEN_LINES)
    was = rig.text(f"{old}.md")
    seq = rig.add("right", supersedes=old)["seq"]
    assert "(right.md)" in "".join(rig.text().splitlines()[:10])
    assert len(rig.text().splitlines()) <= count and f"({old}.md)" not in rig.text()
    assert rig.get(old, seq=seq - 1)["text"] == was


def test_a_supersede_cut_at_any_step_lands_whole_or_not_at_all(tmp_path):  # noqa: F811
    class OneCut(Trial):
        """Faults during recovery are the same for any commit, and have their own tests."""

        def _recover(self, state, **_):
            super()._recover(state)
            return 0

    change = {"op": "add", "id": "new", "title": "New", "hook": "about new", "supersedes": "a"}
    trial = OneCut(tmp_path, [[change]], atomic_swap=True)
    trial.cut_everywhere()
    assert trial.counts["states recovered"] > 10


@pytest.mark.parametrize("cap", [25_000, 22_000])
def test_forty_long_lines_meet_the_cap_on_characters_and_lose_no_word(make_rig, cap):
    files = store_of(40, "word " * 122 + "end")
    rig = make_rig(files, settings=Settings(index=IndexSettings(max_chars=cap)))
    budget, lines = rig.status()["budget"], files["MEMORY.md"].splitlines()
    loaded = sum(len("\n".join(lines[: n + 1])) <= cap for n in range(40))
    assert (budget["lines"], budget["max_chars"]) == (40, cap)
    assert budget["chars"] == len("\n".join(lines)) > cap
    assert budget["unloaded"] == [f"n{n}" for n in range(loaded, 40)]

    rig.add("new", "New", "short")
    assert "- [New](new.md) — short" in rig.text()[:cap].splitlines()
    assert measure(rig.text()).chars <= budget["chars"]
    pages = b"".join(data for path, data in rig.files().items() if path.startswith("MEMORY")).decode()
    assert set(lines) <= set(pages.splitlines())


def test_a_sweep_removes_no_file_for_being_old_or_unlinked(make_rig):
    rig = make_rig(store_of(30) | {"MEMORY.md": "# Memory\n"})
    before = rig.files()
    rig.clock.advance(900 * DAY)
    all_upkeep(rig)
    assert len(rig.findings("orphan")) == 30
    assert rig.repair("sweep", apply=False)["steps"] and rig.files() == before
    rig.repair("sweep")
    del before["MEMORY.md"]
    assert before.items() <= rig.files().items()


def test_a_path_that_a_note_cites_is_never_held_against_it(rig):
    cited = "See `/mnt/away/app.py`, src/gone.py, [the plan](/mnt/away/plan.md) and [more](../../away.md)."
    rig.add("cites", hook="see /mnt/away/plan.md", body=cited)
    before = rig.files()
    all_upkeep(rig)
    assert rig.audit()["findings"] == []
    assert not rig.repair("sweep")["changed"] and rig.files() == before


@pytest.mark.parametrize("id", ["", " ", "*", "%", "n", "n*", ".", "theirs", "../../rig1/mem/theirs"])
def test_a_removal_takes_one_exact_id_of_its_own_store(make_rig, id):
    ours, theirs = make_rig(store_of(2)), make_rig({"theirs.md": "text\n"})
    before = ours.files(), theirs.files()
    with pytest.raises((errors.NotFound, errors.Invalid)):
        ours.commit({"op": "remove", "id": "n0"}, {"op": "remove", "id": id})
    assert (ours.files(), theirs.files()) == before


def test_an_id_that_the_host_moved_under_metadata_holds(rig):
    rig.add("kept")
    rig.move("kept", "other.md")
    rebuilt = "---\nname: kept\nmetadata: \n  node_type: memory\n  id: kept\n  originSessionId: s\n---\nnew\n"
    rig.put("other.md", rebuilt)
    all_upkeep(rig)
    assert (rig.ids(), rig.get("kept")["text"], rig.text("other.md")) == (["kept"], rebuilt, rebuilt)


@pytest.mark.parametrize("line", BROKEN_HEADERS[:3])
def test_a_file_with_broken_quoting_is_listed_reported_and_left_alone(make_rig, line):
    text = f"---\nname: a\n{line}\ntype: project\n---\nbody\n"
    rig = make_rig({"MEMORY.md": "- [A](a.md) — hook\n", "a.md": text})
    all_upkeep(rig)
    assert (rig.ids(), rig.text("a.md")) == (["a"], text)
    assert rig.findings("schema")["a.md"]["severity"] == "warning"


@pytest.mark.parametrize("line", [*BROKEN_HEADERS, "not: yaml: at: all\n\t- {"])
def test_a_broken_header_never_gets_a_second(make_rig, line):
    rig = make_rig({"MEMORY.md": "- [A](a.md) — hook\n", "a.md": f"---\n{line}\n---\nbody\n"})
    for needs_an_id in (
        lambda: rig.repair("migrate"),
        lambda: rig.move("a", "b.md"),
        lambda: rig.edit("a", set={"type": "user"}),
    ):
        with contextlib.suppress(errors.Invalid):
            needs_an_id()
        text = rig.get("a")["text"]
        assert len(re.findall("^---$", text, re.M)) == 2 and text.endswith("---\nbody\n")


def test_an_idle_hour_opens_no_file(make_rig, monkeypatch):
    monkeypatch.setattr(folder, "MAX_DEBOUNCE_SECONDS", 0)  # As if the files were not brand new.
    rig = make_rig(store_of(20))
    rig.idle(200)
    opened, read = [], folder.Folder.read
    monkeypatch.setattr(folder.Folder, "read", lambda *args: opened.append(args[1]) or read(*args))
    for _ in range(20):
        rig.idle(180)
    assert opened == []
    rig.put("n3.md", "changed\n")
    rig.idle(200)
    assert set(opened) == {"n3.md"}
