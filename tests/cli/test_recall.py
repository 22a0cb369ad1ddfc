"""The recall commands, as a user reads them. One daemon serves them all, and memctl runs in this process."""

import json
import os
import re
import shlex
import subprocess
import textwrap

import pytest

from memd.cli import app


@pytest.fixture(scope="module")
def home(running_box):
    return running_box


@pytest.fixture
def memctl(home, request, monkeypatch, capsys):
    """Gives the exit code, the output and the errors, in a repository and on a store of the test's own."""
    folder = home.home / request.node.name
    store = home.make_store(f"{folder.name}/notes")
    subprocess.run(["git", "init", "-q", "-b", "main"], cwd=folder, env=home.env, check=True)
    monkeypatch.setattr(os, "environ", {**home.env, "MEMD_STORE": str(store), "USER": "me"})
    monkeypatch.chdir(folder)

    def run(line):
        code = app.run(shlex.split(line))
        return code, *capsys.readouterr()

    return run


def play(memctl, transcript):
    """Run each `$` line, and compare all that is printed. The words in capitals stand for what varies."""
    expected = textwrap.dedent(transcript).lstrip("\n")
    seen = ""
    for line in re.findall(r"^\$ memctl (.*)", expected, re.MULTILINE):
        code, out, err = memctl(line)
        seen += f"$ memctl {line}\n{out}{err}" + (f"[{code}]\n" if code else "")
    for varying, word in (
        (re.escape(os.getcwd()), "HERE"),
        (r"\br[0-9a-f]{12,}\b", "REV"),
        (r"\d{4}-\d\d-\d\d[ T]\d\d:\d\d:\d\d(\.\d+)?Z?", "TIME"),
        (r"(?<=why: ).+", "WHY"),
        (r"(?<=the store )notes[-\d]*", "NAME"),
    ):
        seen = re.sub(varying, word, seen)
    assert seen == expected


def hits(memctl, arguments):
    code, out, _ = memctl(f"search --json {arguments}")
    assert code == 0
    return [hit["id"] for hit in json.loads(out)["hits"]]


def test_a_superseded_fact_is_found_only_for_its_own_time_also_after_a_sweep(memctl):
    since = "--set subject=db --set valid_from=2025-01-01"
    memctl(f'add pg --title Database --hook "We use PostgreSQL" {since}')
    move = 'add crdb --title Database --hook "we moved to CockroachDB"'
    code, _, said = memctl(f"{move} --set subject=db")
    assert (code, "--supersedes pg" in said) == (3, True)
    assert memctl(f"{move} --supersedes pg")[0] == 0

    def both_times():
        return hits(memctl, "which database"), hits(memctl, "which database --valid-at 2025-06-01")

    assert both_times() == (["crdb"], ["pg"])
    assert memctl("sweep --apply")[0] == 0
    assert not os.path.exists("notes/pg.md")
    assert both_times() == (["crdb"], ["pg"])
    assert hits(memctl, "database --valid-at 2024-06-01") == []
    reading = re.search("only in history: memctl (.*)", memctl("search database --valid-at 2025-06-01")[1])
    assert "We use PostgreSQL" in memctl(reading[1])[1]


def test_three_steps_from_a_question_to_a_record(memctl):
    body = "# Ports\nStaging is on 9090.\n\n# Rollback\nRun the revert job; see [who](oncall.md).\n"
    memctl(f"add deploy --title Deploys --hook 'how we ship' --body '{body}' --set source=runbook")
    memctl("add oncall --title 'On call' --hook 'who has the pager' --set expires=2999-01-01")
    memctl("edit oncall --append 'Ask in the channel.' --actor tidy")
    code, out, err = memctl("search revert job")
    assert code == 0
    hit = (
        r"deploy: Deploys \(under a day old\)\n  how we ship\n  > .*Run the revert job.*\n  why: .*revert.*\n"
    )
    assert re.fullmatch(hit, out)
    assert err.startswith("1 hit by keyword search")
    assert memctl("search zeppelin")[:2] == (0, "")
    assert "  Run the revert job; see [who](oncall.md).\n" in memctl("context deploy --query revert")[1]
    assert "linked from:\n  deploy: Deploys\n" in memctl("context oncall")[1]
    play(
        memctl,
        """
        $ memctl show deploy --section Ports
        # Ports
        Staging is on 9090.
        deploy.md is at rev REV
        written by me; source: runbook; confirmed TIME
        applies in the store NAME; no expiry
        """,
    )
    said = memctl("show oncall")[2]
    assert "written by me, last changed by tidy; source: not given" in said
    assert "expires 2999-01-01" in said


def test_a_query_is_text_but_a_misspelt_option_is_refused(memctl):
    memctl("add hooks --title Commits --hook 'never pass --no-verify or -n'")
    for query in ("'--no-verify flag'", "-- --no-verify", "-verify --limit=1", "--limit 1 '\"verify* OR ('"):
        assert hits(memctl, query) == ["hooks"]
    for wrong, says in (("commits --limt 1", "--limit"), ("commits --limit", "requires"), ("", "QUERY")):
        code, _, said = memctl(f"search {wrong}")
        assert (code, says in said) == (64, True)


def test_a_handoff_comes_back_in_the_brief_until_it_is_done(memctl):
    play(
        memctl,
        """
        $ memctl brief
        $ memctl handoff
        There is no handoff for HERE on main. `memctl handoff --body TEXT` writes one.
        $ memctl handoff --body "Next step: rerun the zeppelin test"
        the handoff for HERE on main is at rev REV
        $ memctl handoff
        Next step: rerun the zeppelin test
        the handoff for HERE on main is at rev REV
        written 0 minutes ago by me; expires TIME
        $ memctl brief
        Handoff for this worktree and branch, written 0 minutes ago:
        Next step: rerun the zeppelin test
        $ memctl handoff --done --body more
        error: Give a body or --done, not both.
        hint: See `memctl handoff --help`.
        [64]
        """,
    )
    assert hits(memctl, "zeppelin") == []
    assert memctl("handoff --done --if-rev r0")[0] == 3
    assert memctl("handoff --done")[1].endswith("on main is done\n")
    assert memctl("brief") == (0, "", "")


def test_a_sessions_reads_are_in_its_trace(memctl):
    memctl("add deploy --title Deploys --hook 'how we ship'")
    memctl("add unread --title Unread --hook nothing")
    os.environ["CLAUDE_CODE_SESSION_ID"] = "s1"
    memctl("search zeppelin")
    memctl("search ship")
    size = len(memctl("show deploy")[1])
    steps = memctl("trace --session s1")[1]
    assert re.search(rf'"zeppelin": no hits\n.* "ship": deploy\n.* opened +{size} +deploy\n', steps)
    assert memctl("trace")[1].endswith(
        "searches       2, of which 1 led to opening a hit\n"
        'found nothing  "zeppelin"\nnever opened   unread\n'
    )
    assert memctl("trace --session s2")[0] == 4


def test_an_add_names_its_neighbour_and_a_large_commit_prints_a_count(memctl):
    fact = "The staging server listens on port 9090 behind the nginx proxy"
    memctl(f"add port --title 'Staging port' --hook '{fact}' --body '{fact}.'")
    said = memctl(f"add again --title 'Staging port' --hook '{fact}' --body '{fact}, as before.'")[2]
    assert "- port: The staging server" in said
    with open("many.json", "w") as file:
        json.dump([{"op": "add", "id": f"n{n}", "title": "T", "hook": f"h{n}"} for n in range(25)], file)
    *named, last = memctl("apply many.json")[1].splitlines()
    assert (len(named), last) == (10, "seq 4: and 15 more, 25 in all; --json lists them")


def test_trace_takes_the_start_of_a_sessions_id(box):
    box.start()
    store = box.make_store(files={"a.md": "text\n"})
    for session in ("3f2a9c1b", "3f2a9c1b/explore", "3f77", "3f"):
        box.client(store).call("get", id="a", session=session)

    def trace(prefix):
        return box.json("trace", "--session", prefix, "--store", store)

    for prefix, session in {"3f2": "3f2a9c1b", "3f": "3f", "3f2a9c1b/": "3f2a9c1b/explore"}.items():
        assert [each["session"] for each in trace(prefix)["sessions"]] == [session]
    assert "3f, 3f2a9c1b, 3f77" in trace("3")["error"]["message"]
    assert trace("4")["error"]["kind"] == "not_found"
