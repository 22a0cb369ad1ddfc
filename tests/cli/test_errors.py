import json
import os
import re
import shlex
import subprocess
from pathlib import Path

import click
import pytest

from memd.cli import app
from tests.sandbox import BIN

REFUSED = [
    ("edit deploy --body new --if-rev r000000000000", 3, "conflict"),
    ("add deploy --title T --hook H", 3, "exists"),
    ("show deploi", 4, "not_found"),
    ("rm nothing", 4, "not_found"),
    ("list --store nowhere", 4, "not_found"),
    ("diff 99", 4, "not_found"),
    ("edit deploy --append-file missing.txt", 4, "not_found"),
    ("edit deploy --body new", 5, "invalid"),
    ("add ../out --title T --hook H", 5, "invalid"),
    ("mv deploy ../out.md", 5, "invalid"),
    ("rm deploy --store ''", 5, "invalid"),
    ("history --since someday", 5, "invalid"),
    ("edit deploy --append-file shop", 5, "invalid"),
    ("edit deploy --append-file picture.png", 5, "invalid"),
    ("apply shop/MEMORY.md", 5, "invalid"),
    ("apply misspelt.json", 5, "invalid"),
    ("edit deploy --append-file huge.txt", 5, "too_large"),
]
MISUSED = [
    "frobnicate",
    "--frobnicate list",
    "show",
    "diff x",
    "edit deploy",
    "edit deploy --if-ref r1 --body x",
    "edit deploy --append a --append b",
    "edit deploy --body a --body-file b",
    "edit deploy --body-file - --append-file -",
    "edit deploy --set pinned",
    "undo",
    "undo 3 --by me",
    "restore deploy",
    "restore deploy --all --seq 1",
    "purge deploy",
]


def commands():
    return [app.memctl.get_command(None, name) for name in app.memctl.list_commands(None)]


def test_each_refusal_has_its_exit_code_and_a_next_step_and_changes_nothing(box, store):
    (box.home / "picture.png").write_bytes(b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR")
    (box.home / "misspelt.json").write_text('[{"op": "remove", "id": "deploy", "ifrev": "r1"}]')
    (box.home / "huge.txt").write_bytes(b"x" * (2**24 + 1))
    for line, code, kind in REFUSED:
        done = box.memctl(*shlex.split(line), "--json")
        error = json.loads(done.stdout)["error"]
        assert (line, done.returncode, error["kind"], done.stderr) == (line, code, kind, "")
        assert error["message"]
        assert error["hint"], line
    # What an unset shell variable gives must not switch a guard off, or select everything.
    for line in ("rm ''", "rm deploy --if-rev ''", "undo --by ''"):
        assert box.memctl(*shlex.split(line)).returncode in (3, 4, 5), line
    assert len(box.json("history")["commits"]) == 1


def test_a_stale_edit_shows_the_current_text(box, store):
    rev = box.json("show", "deploy")["rev"]
    now = box.json("edit", "deploy", "--append", "Newer.")["records"][0]["rev"]
    done = box.memctl("edit", "deploy", "--body", "Stale.", "--if-rev", rev)
    assert (done.returncode, done.stdout) == (3, "")
    assert re.match(r"error: .+\nhint: .+\n", done.stderr)
    assert now in done.stderr
    assert done.stderr.endswith("  | Newer.\n")


@pytest.mark.parametrize("line", MISUSED)
def test_misuse_exits_64_without_a_daemon(line, capsys, monkeypatch):
    monkeypatch.setenv("MEMD_AUTOSTART", "0")
    assert app.run(line.split()) == 64
    printed = capsys.readouterr()
    assert printed.out == ""
    assert re.fullmatch(r"error: .+\nhint: See `memctl.* --help`\.\n", printed.err)
    assert app.run([*line.split(), "--json"]) == 64
    assert json.loads(capsys.readouterr().out)["error"]["kind"] == "usage"


def test_a_closed_pipe_is_quiet_and_keeps_an_errors_code(box, store):
    (store / "big.md").write_text("line\n" * 100_000)
    reader, writer = os.pipe()
    os.close(reader)
    for args, code in [(["show", "big"], 0), (["list"], 0), (["--help"], 0), (["show", "no", "--json"], 4)]:
        done = subprocess.run([BIN / "memctl", *args], env=box.env, stdout=writer, stderr=subprocess.PIPE)
        assert (done.returncode, done.stderr) == (code, b"")
    os.close(writer)


def test_help_starts_with_the_everyday_commands_and_lists_each_once(capsys):
    assert app.run(["--help"]) == 0
    listed = re.findall(r"(?m)^  ([a-z]+)  +[A-Z]", capsys.readouterr().out)
    assert listed[:7] == ["audit", "fix", "tidy", "setup", "news", "why", "retract"]
    assert sorted(listed) == sorted(app.memctl.list_commands(None))


def test_every_command_has_help_with_an_example_and_is_documented(capsys):
    manual = (Path(__file__).parents[2] / "docs/commands.md").read_text()
    for command in commands():
        assert app.run([command.name, "--help"]) == 0
        assert "memctl " in capsys.readouterr().out.partition("Example:")[2]
        assert re.search(rf"`(memctl )?{command.name}\b", manual)
        flags = [flag for each in command.params if isinstance(each, click.Option) for flag in each.opts]
        assert "--json" in flags
        assert [flag for flag in flags if not re.search(rf"{flag}(?![\w-])", manual)] == []


def test_an_edit_imports_nothing_heavy(box, store):
    done = box.memctl("edit", "deploy", "--append", "x", env={"PYTHONPROFILEIMPORTTIME": "1"})
    loaded = {line.split("|")[-1].strip() for line in done.stderr.split("\n")}
    assert done.returncode == 0
    assert "memd.client.api" in loaded
    heavy = {"msgspec", "rich", "yaml", "subprocess", "difflib", "shutil", "hashlib", "memd.results"}
    assert loaded & heavy == set()


def test_a_pasted_hint_acts_on_the_store_that_was_named(box, store):
    other = box.make_store("my notes", {"deploy.md": "one\n"})
    for word in ("two", "three"):
        box.memctl("edit", "deploy", "--append", word, "--store", other)
    refused = box.memctl("undo", 2, "--store", other)
    assert box.memctl(*shlex.split(refused.stderr.split(": memctl ")[1].split("\n")[0])).returncode == 0
    assert (other / "deploy.md").read_text() == "one\n"


def test_hints_speak_of_flags_and_of_where_the_user_is(box):
    assert "run this in its folder" in box.memctl("audit").stderr
    assert "`memctl stores`" in box.memctl("status", env={"MEMD_AUTOSTART": "1"}).stderr
    box.start()
    store = box.make_store(files={"a.md": "a\n"})
    assert "--if-rev REV" in box.memctl("edit", "a", "--body", "b", "--store", store).stderr
    assert box.memctl("log", env={"PYTHONWARNINGS": "default"}).stderr == ""
