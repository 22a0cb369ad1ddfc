import json
import re
import shlex
from concurrent.futures import ThreadPoolExecutor

import pytest

import memd
from tests import prelude
from tests.daemon.wire import Wire, files, frame

OLD = '---\nmetadata:\n  type: project\n  author: s1\n  source: runbook\n  confirmed: "2020-01-01"\n---\n'
ROTTEN = {
    "MEMORY.md": "# Memory\n- [Gone](gone.md) — was here\n- [A](a.md) — one\n- [A](a.md) — one\n",
    "a.md": OLD + "a\n",
    **{f"lost{n}.md": f"note {n}\n" for n in range(6)},
}


@pytest.fixture
def rotten(box):
    box.env["MEMD_STORE"] = str(box.home / "mem")
    return box.make_store("mem", ROTTEN)


def everything(folder):
    return {path: path.stat().st_ctime_ns for path in [folder, *folder.rglob("*")]}


def test_audit_with_no_daemon_touches_nothing_and_agrees_with_one(box, rotten):
    before = everything(box.home)
    forms = [("--json",), (), ("--store", "mem", "--json"), ("--now", "2019-01-01", "--json")]
    alone = [box.memctl("audit", *form, env={"MEMD_AUTOSTART": "1"}) for form in forms]
    assert everything(box.home) == before
    assert [done.returncode for done in alone] == [1] * 4
    assert ['"stale"' in alone[n].stdout for n in (0, 3)] == [True, False]
    box.start()
    served = [box.memctl("audit", *form) for form in forms]
    assert [done.returncode for done in served] == [1] * 4
    assert [served[n].stdout for n in (0, 1, 3)] == [alone[n].stdout for n in (0, 1, 3)]
    assert json.loads(served[2].stdout)["files"] == json.loads(alone[2].stdout)["files"] == 7


def test_audit_runs_in_a_sandbox_that_denies_the_socket(box, rotten):
    env = prelude.install(
        box.home,
        "def denied(*_): raise PermissionError(1, 'Operation not permitted')\n"
        "patch('memd.client.connection._connect', denied)\n",
    )
    assert "sandbox" in box.json("list", env=env)["error"]["message"]
    assert box.json("audit", env=env)["files"] == 7


def test_audit_exit_codes(box):
    store = box.make_store(files={"MEMORY.md": "- [A](a.md) — one\n", "a.md": OLD})
    done = box.memctl("audit", "--store", store)
    assert (done.returncode, "stale: 1 suggestion" in done.stdout) == (0, True)
    assert box.memctl("audit", "--store", box.home / "nowhere").returncode == 4
    assert box.memctl("audit", "--store", store, "--now", "soon").returncode == 5


def test_an_audit_with_many_kinds_fits_a_screen_and_all_has_everything(box):
    bodies = {"old": OLD, "key": "ghp_" + "aB3x" * 9, "toml": "+++\na = 1\n+++\n", "bad": b"\x81\xff"}
    bodies |= {"past": "---\nexpires: 2020-01-01\n---\n", "both": "<<<<<<< a\nx\n=======\ny\n>>>>>>> b\n"}
    notes = {f"{name}{n}.md": body for name, body in bodies.items() for n in range(20)}
    index = "".join(f"- [Old](old{n}.md)\n- [Gone](gone{n}.md)\n" for n in range(20)) * 6
    store = box.make_store(files={"MEMORY.md": index, **notes})
    brief, whole = (box.memctl("audit", "--store", store, *flags).stdout for flags in ((), ("--all",)))
    kinds = len(re.findall(r"(?m)^\w+: \d", whole))
    assert kinds == 10 == brief.count("\n  fix") and len(brief.splitlines()) <= 40
    assert brief.startswith("The agent loads only 200 of") and all(name in whole for name in notes)


def test_audit_groups_findings_and_dismiss_silences_one(box, rotten):
    box.start()
    shown = box.memctl("audit").stdout
    orphans = next(group for group in shown.split("\n\n") if group.startswith("orphan: 6 warnings"))
    assert (orphans.count("lost"), orphans.count("fix: memctl fix --apply")) == (3, 1)
    assert "7; headers: 1 nested, 0 flat, 6 none, 0 unknown" in shown
    assert "which --all lists" in shown
    assert box.memctl("audit", "--all").stdout.count("lost5.md") > shown.count("lost5.md")
    assert box.memctl("dismiss", "orphan", "lost0.md").returncode == 0
    shown = box.memctl("audit").stdout
    assert "orphan: 5 warnings" in shown
    assert "1 dismissed" in shown
    assert box.memctl("dismiss", "orphan", "a.md").returncode == 4
    assert box.memctl("dismiss", "orfan", "a.md").returncode == 5


@pytest.mark.parametrize("name", ["fix", "sweep", "compact", "migrate"])
def test_a_repair_shows_its_plan_applies_it_and_says_how_to_undo(box, rotten, terminal, name):
    box.start()
    before = files(rotten)
    assert "@@" not in box.memctl(name).stdout
    code, screen = terminal(name, "--diff")
    is_colored = "\x1b[32m+" in screen or "\x1b[31m-" in screen
    assert (code, is_colored, "--apply" in screen, files(rotten)) == (
        0,
        True,
        True,
        before,
    )
    done = box.memctl(name, "--apply", "--actor", "tidy", "--key", "k")
    assert (done.returncode, "seq 2: changed" in done.stdout) == (0, True)
    assert files(rotten) != before
    assert box.json("history")["commits"][0]["actor"] == "tidy"
    assert box.memctl(name, "--apply", "--key", "k").stdout == "seq 2\n"
    assert f"nothing to {name}" in box.memctl(name, "--apply").stderr
    assert box.memctl(*shlex.split(done.stderr.rpartition("memctl")[2])).returncode == 0
    assert files(rotten) == before


def test_a_proposed_index_opens_with_what_the_agent_stops_loading(box):
    index = "- [A](a.md) — NEVER skip this\n- [B](b.md) — two\n"
    store = box.make_store(files={"MEMORY.md": index, "a.md": "---\ntype: user\n---\n", "b.md": "b"})
    box.env["MEMD_STORE"] = str(store)
    box.start()
    proposal = box.home / "proposal.md"
    proposal.write_text("- [B](b.md) — two\r\n", encoding="utf-16")
    rev = box.json("show", "MEMORY.md")["rev"]
    plan = box.memctl("compact", "--index", proposal, "--if-rev", rev)
    assert "stops loading" in plan.stdout.splitlines()[0] and "NEVER skip this" in plan.stdout.splitlines()[1]
    assert "stops loading a rule" in plan.stderr
    assert box.memctl("compact", "--index", proposal, "--if-rev", "r0", "--apply").returncode == 3
    assert box.memctl("compact", "--index", proposal, "--if-rev", rev, "--apply").returncode == 0
    assert (store / "MEMORY.md").read_text().startswith("- [B](b.md) — two\n")


def test_review_offers_commands_that_work(box):
    store = box.make_store("my notes", {"MEMORY.md": "- [A](-a.md) — one\n", "-a.md": OLD + "a\n"})
    box.start()
    shown = box.memctl("review", "--store", store).stdout
    assert "days old; author: s1; source: runbook" in shown
    assert "  > a\n  why: is a project fact" in shown
    choices = {line.split()[0]: shlex.split(line)[2:] for line in shown.split("\n") if " memctl " in line}
    assert list(choices) == ["renew", "edit", "supersede", "remove"]
    for usage in (["a"], ["a", "--reason", " "], ["a", "b", "--reason", "both"]):
        assert box.memctl("renew", *usage, "--store", store).returncode == 64
    assert box.memctl(*choices["renew"]).returncode == 0
    assert "Nothing is due" in box.memctl("review", "--store", store).stderr
    assert "\n-a " in box.memctl("review", "--all", "--store", store).stdout
    assert box.json("review", "--now", "2999-01-01", "--store", store)["due"] == 1
    assert [box.memctl(*choices[name]).returncode for name in ("supersede", "remove")] == [0, 0]


def test_report_writes_a_page_but_never_over_a_note(box, rotten):
    box.start()
    (box.home / "link.html").symlink_to(rotten / "a.md")
    before = files(rotten)
    for bad in (rotten / "a.md", "NEW.MD", rotten, "link.html", "new/"):
        assert box.memctl("report", bad).returncode == 5
    assert box.memctl("report", "nowhere/r.html").returncode == 4
    assert box.json("report", "r.html") == {"path": str(box.home / "r.html")}
    assert "lost5.md" in (box.home / "r.html").read_text()
    assert files(rotten) == before


def test_status_names_what_the_agent_will_not_load(box):
    box.write_config("index.max_lines = 10\n")
    notes = {f"n{n}.md": "text\n" for n in range(12)}
    lines = [f"- [{name}]({name}) — hook\n" for name in notes]
    store = box.make_store(files={**notes, "MEMORY.md": "".join(lines[:9])})
    box.env["MEMD_STORE"] = str(store)
    box.start()
    assert "past the 80% mark" in box.memctl("status").stdout
    (store / "MEMORY.md").write_text("".join(lines))
    shown = box.memctl("status").stdout
    assert "12 of 10 lines" in shown
    assert "\nunloaded  n10, n11\n" in shown
    assert shown.count("has not run yet") == 3
    box.memctl("compact", "--apply")
    shown = box.memctl("status").stdout
    assert ("unloaded" in shown, "\noverflow  " in shown) == (False, True)
    added = [box.memctl("add", f"new{n}", "--title", "New", "--hook", f"hook {n}").stderr for n in range(3)]
    assert "went to overflow: n" in added[-1]


@pytest.mark.slow
def test_progress_keeps_a_waiting_client_alive_and_shows_only_on_a_terminal(box, rotten, terminal):
    box.start()
    box.client(rotten).lease("MEMORY", ttl=3, actor="other")
    seen = []
    with ThreadPoolExecutor() as pool:
        screen = pool.submit(terminal, "compact", "--apply")
        piped = pool.submit(box.memctl, "compact", "--apply")
        done = box.client(rotten, timeout=1.8).sweep(apply=True, progress=seen.append)
    assert (done["changed"], seen[-1].keys()) == (True, {"step", "done", "total"})
    assert 2 <= len(seen) <= 40
    assert (screen.result()[0], " ...\r\x1b[K" in screen.result()[1]) == (0, True)
    assert " ..." not in screen.result()[1].rpartition("\x1b[K")[2]
    assert (piped.result().returncode, " ..." in piped.result().stderr) == (0, False)


def test_progress_is_sent_only_when_asked_for_and_reads_go_on(box, rotten):
    box.start()
    client = box.client(rotten)
    token = client.lease("MEMORY", ttl=60)["token"]
    wires = [Wire(box.socket) for _ in range(12)]
    for number, wire in enumerate(wires):
        wire.send(frame("sweep", store=rotten, apply=True, progress=number > 0))
    assert all(wire.read()["method"] == "progress" for wire in wires[1:])
    assert client.get("a")["id"] == "a"
    client.lease("MEMORY", release=token)
    assert "result" in wires[0].read()
    for wire in wires:
        wire.close()


def test_a_callback_that_raises_leaves_no_stale_answer(box, rotten):
    box.start()
    client = box.client(rotten)
    box.client(rotten).lease("MEMORY", ttl=1, actor="other")
    with pytest.raises(memd.NotFound):
        client.sweep(apply=True, progress=lambda _: client.get("nothing"))
    assert client.get("a")["id"] == "a"
