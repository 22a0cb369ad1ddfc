"""`memctl tidy`, with a script in the place of the model."""

import json
import re
import subprocess

import pytest

from memd import errors
from memd.tidy import answer
from tests.daemon.wire import files
from tests.upkeep.audit.test_fixes import paste

RULE = "- [Tabs](tabs.md) — use tabs\n"
FACTS = [f"- fact number {n} is true.\n" for n in range(175)]
INDEX = f"# Memory\n{RULE}{''.join(FACTS)}"
SHORT = f"# Memory\n{RULE}{''.join(FACTS[100:120])}"
STORE = {"MEMORY.md": INDEX, "tabs.md": "---\ntype: feedback\n---\n"}


def reply_with(box, text, script="cat answer", more=""):
    (box.home / "answer").write_text(text)
    command = ["sh", "-c", f"cd; cat >> prompts; {script}"]
    box.write_config(f"[tidy]\ncommand = {json.dumps(command)}\n{more}")


@pytest.fixture
def store(box):
    box.start()
    box.env["MEMD_STORE"] = str(box.home / "my store")
    reply_with(box, SHORT)
    return box.make_store("my store", STORE)


def test_apply_files_the_rest_in_one_commit_that_undo_reverses(box, store):
    before, done = files(store), box.memctl("tidy", "--apply")
    assert done.returncode == 0 and "to sh (tidy.command)" in done.stderr and "stops loading" in done.stdout
    prompt = (box.home / "prompts").read_text()
    assert prompt.endswith(INDEX) and "rules, so keep a link to each: tabs.md" in prompt
    assert (store / "MEMORY.md").read_text().startswith(SHORT)
    assert "".join(FACTS[:100] + FACTS[120:]) in (store / "MEMORY-overflow-1.md").read_text()
    assert box.json("audit")["findings"] == []
    paste(box, re.search("memctl undo .*", done.stderr)[0])
    assert files(store) == before


def test_off_a_terminal_it_only_plans_and_prints_the_command_for_that_proposal(box, store):
    before, done = files(store), box.memctl("tidy", input="y\n")
    assert done.returncode == 0 and files(store) == before
    subprocess.run(re.search("memctl compact .*", done.stderr)[0], shell=True, env=box.env, check=True)
    assert (store / "MEMORY.md").read_text().startswith(SHORT)


@pytest.mark.parametrize(("typed", "start"), [("y", SHORT), ("", INDEX)], ids=["yes", "no"])
def test_on_a_terminal_it_asks(box, store, typed, start):
    paste(box, "memctl tidy 2>&1", typed)
    assert (store / "MEMORY.md").read_text().startswith(start)


@pytest.mark.parametrize(
    ("script", "says"),
    [
        ("echo I am sorry, I cannot.", "is no index"),
        ("cat prompts", "is no index"),
        ("cat answer; echo no login >&2; exit 3", "exited with 3: no login"),
        ("sleep 60", "did not finish within 1 s"),
        ("cat answer answer answer answer answer answer answer answer answer answer", "the agent loads only"),
    ],
)
@pytest.mark.slow(keep=1)
def test_a_program_that_fails_changes_nothing(box, store, script, says):
    reply_with(box, SHORT, script, 'timeout = "1s"\n' if "sleep" in script else "")
    before, done = files(store), box.memctl("tidy", "--apply")
    assert done.returncode != 0 and says in done.stderr and files(store) == before


def test_a_write_while_the_program_runs_is_kept(box, store):
    reply_with(box, SHORT, "echo '- a late fact' >> 'my store/MEMORY.md'; cat answer")
    done = box.memctl("tidy", "--apply")
    assert done.returncode == 3 and (store / "MEMORY.md").read_text() == f"{INDEX}- a late fact\n"


def test_a_credential_is_not_sent(box, store):
    token = f"ghp_{'a1B2' * 9}"
    (store / "MEMORY.md").write_text(f"{INDEX}- CI uses {token}\n")
    assert box.memctl("tidy", "--apply").returncode == 0
    assert "CI uses" in (prompt := (box.home / "prompts").read_text()) and token not in prompt


def test_everywhere_sends_only_the_indexes_that_are_nearly_full(box):
    full = box.make_store(".claude/projects/-full/memory", STORE)
    box.make_store(".claude/projects/-small/memory", {"MEMORY.md": "- a small index\n"})
    reply_with(box, SHORT)
    box.start()
    assert box.memctl("tidy", "--everywhere", "--apply").returncode == 0
    assert (full / "MEMORY.md").read_text().startswith(SHORT)
    assert "a small index" not in (box.home / "prompts").read_text()


def test_without_a_program_it_says_what_to_set(box, store):
    box.write_config("")
    done = box.memctl("tidy", env={"PATH": str(box.home)})
    assert done.returncode != 0 and "tidy.command" in done.stderr


@pytest.mark.parametrize(
    "said",
    [
        SHORT,
        "\ufeff" + SHORT.replace("\n", "\r\n"),
        f"Here you are:\n<index>\n{SHORT}</index>\nI kept the rule.",
        f"Here you are:\n\n```markdown\n{SHORT}```\nI kept the rule.\n",
        f"<index>\n```\n{SHORT}```\n</index>",
        f"{SHORT}\nI removed 155 lines. Tell me if you want more!\n",
    ],
    ids=["bare", "Windows", "marked", "fenced", "marked and fenced", "signed off"],
)
def test_the_index_is_taken_out_of_an_answer(said):
    assert answer.index_in(said, INDEX, "it") == SHORT


@pytest.mark.parametrize(
    ("said", "why"),
    [
        (" \n", "no answer"),
        ("# Memory\nI cannot do that.\n", "no index"),
        ('{"error": "overloaded"}\n', "no index"),
        ("<index>\n</index>\n", "no index"),
        (f"I cannot do this without the notes, such as\n{RULE}{FACTS[9]}Could you share them?\n", "no index"),
        (f"<index>\n{SHORT}[... rest unchanged ...]\n</index>\n", "cut short"),
        (f"{SHORT}- ... and so on\n", "cut short"),
        (f"<index>\n{SHORT}", "cut short"),
        (f"{SHORT}- fact numb", "cut short"),
        (f"{SHORT}- [Ports](por\n", "cut short"),
        (f"```markdown\n{SHORT}", "cut short"),
        (f"# Memory\n{RULE}{FACTS[0]}", "cut short"),
    ],
)
def test_an_answer_that_is_no_whole_index_is_refused(said, why):
    with pytest.raises(errors.Invalid, match=why):
        answer.index_in(said, INDEX, "it")
