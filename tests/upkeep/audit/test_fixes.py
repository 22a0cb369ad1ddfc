"""Each fix that the audit prints is pasted into a shell on a terminal, and its finding must go."""

import json
import os
import pty
import re
import subprocess

import pytest
import yaml

from memd import protocol
from memd.markdown.page import EARLIER
from memd.upkeep.audit import run as audit
from memd.upkeep.audit.checks import CHECKS
from tests.sandbox import Sandbox
from tests.upkeep.audit.test_audit import lose_a_write
from tests.upkeep.citations.repository import Repository, note

TOKEN = "ghp_" + "aB3x" * 9
LINK = "- [A](a.md) — hook\n"
MARKERS = "<<<<<<< HEAD\nx\n=======\ny\n>>>>>>> main\n"
CLAIM = "metadata:\n  id: a\n"
OLD = "confirmed: 2020-01-01\n"
# The person at the editor takes out whatever is wrong in the text that they are shown.
EDITOR = r"""LC_ALL=C sed -E -e '/ghp_|^[<=>]{7}|^\+\+\+|^type = |^meta:|^- spare|spare$/d' \
  -e 's/^caf.*/cafe/' "$1" > "$1.new"
mv "$1.new" "$1"
"""


def header(lines):
    return f"---\n{lines}---\nbody\n"


MORE = "- [More](MEMORY-overflow-1.md)\n"
RULE_IN_OVERFLOW = {"MEMORY-overflow-1.md": "- [B](b.md) — obey\n", "b.md": header("type: feedback\n")}
CASES = {
    "over_budget": {"MEMORY.md": LINK + "".join(f"- day {n} was fine\n" for n in range(210))},
    "over_budget with rules": {"MEMORY.md": LINK + "".join(f"- NEVER touch {n}\n" for n in range(210))},
    "over_budget in one line": {"MEMORY.md": LINK + "word " * 6000},
    "over_budget that is kept": {"MEMORY.md": LINK + "## Mine\n<!-- memd:keep -->\n" + "- spare\n" * 210},
    "long_line": {"MEMORY.md": f"- [A](a.md) — {'many words ' * 30}\n"},
    "orphan": {"b.md": "lost\n"},
    "orphan with an odd name": {"b (it's) [x]#1.md": "lost\n"},
    "orphan that is empty": {"b.md": ""},
    "orphan overflow page": {"MEMORY-overflow-1.md": "- some text\n"},
    "dangling in prose": {"MEMORY.md": LINK + "\nAs [this](b.md) says.\n"},
    "dangling in a sub-index": {
        "MEMORY.md": LINK + "- [All](index.md) — more\n",
        "index.md": "".join(f"- [X]({name}.md) — hook\n" for name in "bcde"),
        **{f"{name}.md": name for name in "cde"},
    },
    "duplicate in other words": {"MEMORY.md": LINK + "- [A](a.md) — spare\n"},
    "nearly_full": {"MEMORY.md": LINK + "- spare\n" * 170},
    "unloaded_rule": {"MEMORY.md": LINK + MORE, **RULE_IN_OVERFLOW},
    "unloaded_rule in a full index": {
        "MEMORY.md": LINK + MORE + "".join(f"- fact {n}\n" for n in range(198)),
        **RULE_IN_OVERFLOW,
    },
    "unloaded_rule that was taken out": {
        "MEMORY.md": LINK + MORE,
        **RULE_IN_OVERFLOW,
        "MEMORY-overflow-1.md": f"{EARLIER}2026-01-01\n\n- [Bob's $rule](b.md) — obey\n",
    },
    "dangling": {"MEMORY.md": LINK + "- [B](b.md) — gone\n"},
    "duplicate entry": {"MEMORY.md": LINK * 2},
    "duplicate id": {"a.md": header(CLAIM), "b.md": header(CLAIM)},
    "stale with an unknown header": {"-b it's.md": header(f"meta:\n  type: user\n{OLD}")},
    "superseded": {"b.md": header("superseded_by: a\n")},
    "schema in TOML": {"a.md": "+++\ntype = 'x'\n+++\nbody\n"},
    "schema with bad dates": {"a.md": header("expires: after Bob's $launch\nvalid_from: 03/04/2021\n")},
    "schema with bad quotes": {"a.md": header('name: "Pass" means merge\ntype: user\n')},
    "schema that is newer": {"a.md": header("schema: 99\n")},
    "unreadable size": {"b.md": "x" * (4 * 2**20 + 1)},
    "unreadable bytes": {"a.md": b"caf\xe9 \xff\n"},
    "secret in a body": {"a.md": f"body\n{TOKEN}\n"},
    "secret in a header": {"a.md": header(f"type: user\ntoken: {TOKEN}\n")},
    "secret in the index": {"MEMORY.md": f"{LINK}{TOKEN}\n"},
    "secret in a guide": {"README.md": f"text\n{TOKEN}\n"},
    "retracted": {"a.md": f"body\n{TOKEN}\n", "r.md": header(f"description: no\nretracts: {TOKEN}\n")},
    "broad_cue": {"a.md": header(f"when: [git] # {TOKEN}\n")},
    "hidden_text": {"MEMORY.md": "- [A](a.md) — hook\U000e0068\U000e0069\n"},
    "sync_conflict markers": {"a.md": MARKERS},
    "sync_conflict markers in the index": {"MEMORY.md": LINK + MARKERS},
    "sync_conflict copy": {"a.conflict-1234abcd.md": "theirs\n"},
    "sync_conflict copy alone": {"b.conflict-1234abcd.md": "theirs\n"},
    "sync_conflict of Syncthing": {"a.sync-conflict-20260101-120000-ABCDEFG.md": "theirs\n"},
}


@pytest.fixture(scope="module")
def daemon_box():
    with Sandbox() as box:
        (box.home / "editor").write_text(EDITOR)
        box.env["EDITOR"] = f"sh {box.home}/editor"
        box.write_config(f"[tidy]\ncommand = {json.dumps(['echo', '- [A](a.md) — short'])}\n")
        box.start()
        yield box


def paste(box, command, typed="y"):
    screen, tty = pty.openpty()
    os.write(screen, f"{typed}\n".encode())  # For a command that asks.
    try:
        done = subprocess.run(
            command, shell=True, env=box.env, cwd=box.home, stdin=tty, stdout=tty, stderr=subprocess.PIPE
        )
    finally:
        os.close(tty)
        os.close(screen)
    assert done.returncode == 0, (command, done.stderr)


def test_every_kind_is_covered():
    """The kinds that need a history have tests of their own."""
    assert {case.split()[0] for case in CASES} | {"clobbered", "lost", "stale_citation"} == CHECKS.keys()


@pytest.mark.parametrize("case", CASES)
@pytest.mark.slow(keep=12)
def test_a_pasted_fix_ends_its_finding(daemon_box, case):
    store = daemon_box.make_store(case, {"MEMORY.md": LINK, "a.md": "body\n", **CASES[case]})
    client = daemon_box.client(str(store))

    def findings():
        return [each for each in client.audit()["findings"] if each["kind"] == case.split()[0]]

    [finding] = findings()
    paste(daemon_box, finding["fix"], "CP1252" if case == "unreadable bytes" else "y")
    assert findings() == []
    assert (store / "a.md").exists() and (store / "MEMORY.md").exists()
    if "quotes" in case:
        assert finding["fix"].startswith("memctl edit")
        assert yaml.safe_load((store / "a.md").read_text().split("---")[1])["name"] == '"Pass" means merge'
    if "dates" in case:
        assert "after Bob's $launch" in client.get("a")["text"].replace("''", "'")


def test_the_pasted_fix_for_a_loss_ends_it(daemon_box):
    store = daemon_box.make_store("lost", {"MEMORY.md": "- [A](-a.md) — hook\n", "-a.md": "line\n" * 40})
    client = daemon_box.client(str(store))
    client.list()
    (store / "-a.md").write_text("line\n")
    [finding] = client.audit()["findings"]
    paste(daemon_box, finding["fix"])
    assert client.audit()["findings"] == [] and (store / "-a.md").read_text() == "line\n" * 40


def test_the_fix_for_a_stale_note_is_a_review_and_renews_nothing(daemon_box):
    store = daemon_box.make_store("stale", {"MEMORY.md": LINK, "a.md": header(OLD)})
    [finding] = daemon_box.client(str(store)).audit()["findings"]
    assert finding["fix"].startswith("memctl review")
    paste(daemon_box, finding["fix"])
    assert (store / "a.md").read_text() == header(OLD)


def test_the_pasted_fix_for_a_broken_citation_ends_it(daemon_box):
    Repository(daemon_box.home / "shop", "cart.py").delete("cart.py")
    store = daemon_box.make_store("shop/mem", {"MEMORY.md": LINK, "a.md": note("Text.\n- spare cart.py")})
    client = daemon_box.client(str(store))
    [finding] = client.audit()["findings"]
    paste(daemon_box, finding["fix"])
    assert client.audit()["findings"] == []


def test_the_fix_for_an_orphan_deletes_nothing(daemon_box):
    files = {
        "MEMORY.md": LINK,
        "a.md": "[old](old.md)\n",
        "old.md": header("superseded_by: a.md\n"),
        "b.md": "x",
    }
    store = daemon_box.make_store("retired", files)
    findings = daemon_box.client(str(store)).audit()["findings"]
    [fix] = {each["fix"] for each in findings if each["kind"] == "orphan"}
    paste(daemon_box, fix)
    assert all((store / path).read_text() == files[path] for path in ("a.md", "old.md", "b.md"))


@pytest.mark.parametrize("line", ["word " * 60, f"- [A](a.md) — {'do that ' * 30}"])
def test_a_long_line_of_prose_or_of_a_rule_is_no_finding(make_rig, line):
    rig = make_rig({"MEMORY.md": f"{line}\n", "a.md": header("type: feedback\n")})
    assert not rig.findings("long_line") and not rig.repair("compact")["changed"]


def test_the_fix_for_a_lost_write_brings_it_back(rig):
    """The race needs a writer that is turned by hand, so this one calls `restore` in process."""
    rig.add("a")
    lose_a_write(rig)
    restore, dismiss = rig.findings("clobbered")["a.md"]["fix"].split(" && ")
    seq = re.fullmatch(r"memctl restore a --seq (\d+) --store mem", restore)[1]
    assert dismiss == "memctl dismiss clobbered a.md --store mem"
    rig.restore("a", seq=int(seq))
    rig.call(audit.dismiss, protocol.Dismiss, kind="clobbered", path="a.md")
    assert "late" in rig.text("a.md") and not rig.findings("clobbered")
