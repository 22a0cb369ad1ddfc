"""Whole sessions, as a user reads them."""

import json
import re
import shlex
import shutil
import textwrap


def play(box, transcript):
    """Run each `$` line, and compare all that is printed. REV, TIME and HOME stand for what varies."""
    expected = textwrap.dedent(transcript).lstrip("\n")
    seen = ""
    for line in re.findall(r"^\$ memctl .*\n", expected, re.MULTILINE):
        done = box.memctl(*shlex.split(line)[2:])
        seen += line + done.stdout + done.stderr + (f"[{done.returncode}]\n" if done.returncode else "")
    seen = re.sub(r"\br[0-9a-f]{12,}\b", "REV", seen.replace(str(box.home), "HOME"))
    assert re.sub(r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d", "TIME", seen) == expected


def files(store):
    return {str(path.relative_to(store)): path.read_bytes() for path in store.rglob("*.md")}


def test_the_first_five_minutes(box):
    box.start()
    box.env |= {"MEMD_STORE": "~/notes", "USER": "me"}
    play(
        box,
        """
        $ memctl init notes
        created the store notes in HOME/notes
        $ memctl add deploy --title Deploys --hook "on 8080" --type project --body "- port 8080"
        seq 2: deploy is at rev REV
        $ memctl edit deploy --replace "- port 8080" "- port 9090" --hook "on 9090" --reason "port moved"
        seq 3: deploy is at rev REV
        $ memctl edit deploy --hook "on 9090"
        no change: deploy is at rev REV
        $ memctl mv deploy ops/deploy.md --actor tidy
        seq 4: deploy is at rev REV
        $ memctl list
        ID      TYPE     TITLE    HOOK
        deploy  project  Deploys  on 9090
        $ memctl rm deploy
        seq 5: deploy is removed
        $ memctl undo 5 --reason "still true"
        seq 6: deploy is at rev REV
        $ memctl history deploy --limit 4
        SEQ  TIME                 SOURCE  ACTOR  NOTES   REASON
        6    TIME  client  me     deploy  still true
        5    TIME  client  me     deploy  -
        4    TIME  client  tidy   deploy  -
        3    TIME  client  me     deploy  port moved
        """,
    )
    shown = box.memctl("show", "deploy")
    assert shown.stdout == (box.home / "notes/ops/deploy.md").read_text()
    assert shown.stderr.startswith(f"ops/deploy.md is at rev {box.json('show', 'deploy')['rev']}\n")
    assert "-- port 8080\n+- port 9090\n" in box.memctl("diff", 3).stdout


def test_one_wrong_entry_goes_and_the_rest_stays_byte_for_byte(box, store):
    expected = files(store)
    assert "flaky-checkout-test" in box.memctl("list", "--type", "project").stdout
    assert box.memctl("remove", "flaky-checkout-test").returncode == 0
    del expected["flaky-checkout-test.md"]
    expected["MEMORY.md"] = re.sub(rb"- \[Flaky.*\n", b"", expected["MEMORY.md"])
    assert files(store) == expected


def test_what_changed_since_yesterday_can_be_seen_and_undone(box, store):
    before = files(store)
    agent = {"CODEX_THREAD_ID": "thread-7"}
    box.memctl("edit", "deploy", "--append", "- wrong", env=agent)
    box.memctl("edit", "dashboards", "--set", "pinned=true", "--set", "source=no", env=agent)
    assert '  pinned: true\n  source: "no"\n' in (store / "dashboards.md").read_text()
    commits = box.json("history", "--since", "1d", "--by", "thread-7")["commits"]
    assert [commit["ids"] for commit in commits] == [["dashboards"], ["deploy"]]
    assert box.memctl("undo", "--by", "thread-7", "--since", "1d").returncode == 0
    assert files(store) == before


def test_a_time_means_the_callers_zone(box, store):
    box.memctl("list")
    adopted = box.json("history")["commits"][0]["time"].removesuffix("Z")
    assert len(box.json("history", "--since", adopted, env={"TZ": "EAST-9"})["commits"]) == 1
    assert len(box.json("history", "--since", adopted, env={"TZ": "WEST9"})["commits"]) == 0


def test_a_deleted_store_is_planned_and_then_restored(box, store):
    before = files(store)
    box.memctl("list")
    shutil.rmtree(store)
    plan = box.memctl("restore", "--all", "--seq", 1)
    assert "+Production deploys only from a tag." in plan.stdout
    assert "--apply changes 6 files" in plan.stderr
    assert not store.exists()
    assert box.memctl("restore", "--all", "--seq", 1, "--apply").returncode == 0
    assert files(store) == before


def test_a_lease_and_a_key_work_from_a_shell(box, store):
    token = box.memctl("lease", "MEMORY", "--ttl", "1m", "--actor", "tidy").stdout.strip()
    assert "tidy holds MEMORY" in box.memctl("status").stdout
    for _ in range(2):
        done = box.memctl("edit", "MEMORY", "--append", "Once.", "--key", "k1", env={"MEMD_LEASE": token})
        assert done.returncode == 0
    assert box.memctl("lease", "MEMORY", "--release", token).stdout == "MEMORY is free\n"
    assert (store / "MEMORY.md").read_text().count("Once.") == 1


def test_input_files_read_the_same_however_they_were_saved(box, store):
    changes = json.dumps([{"op": "edit", "id": "deploy", "append": "naïve"}], ensure_ascii=False, indent=1)
    assert box.memctl("apply", "-", input=changes.replace("\n", "\r\n").encode("utf-16")).returncode == 0
    for encoding in ("utf-8-sig", "utf-16"):
        (box.home / "in.txt").write_bytes(f"café\r\n{encoding}".encode(encoding))
        assert box.memctl("edit", "deploy", "--append-file", "in.txt").returncode == 0
    tail = "naïve\ncafé\nutf-8-sig\ncafé\nutf-16\n"
    assert (store / "deploy.md").read_bytes().endswith(tail.encode())


def test_store_is_a_known_name_before_it_is_a_directory(box, store):
    other = box.make_store("work/shop", {"other.md": "x\n"})
    fresh = box.make_store("work/fresh")
    box.memctl("list")
    for args, chosen in [
        (["--store", "shop", "status"], store),
        (["status", "--store", "./shop"], other),
        (["--store", "shop", "status", "--store", "fresh"], fresh),
    ]:
        assert json.loads(box.memctl("--json", *args, cwd=box.home / "work").stdout)["store"] == str(chosen)
    assert str(fresh) in box.memctl("stores").stdout
    assert str(fresh) not in box.memctl("stores", "--forget", "work/fresh").stdout
    assert (fresh / "MEMORY.md").exists()
