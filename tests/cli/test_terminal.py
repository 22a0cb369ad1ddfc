"""What only happens on a terminal: the editor, colour, fitted tables and completion."""

import subprocess

import pytest

PLAIN = {"NO_COLOR": "1"}


def editor(box, script):
    path = box.home / "my editor"
    path.write_text(f"#!/bin/sh\n{script}\n")
    path.chmod(0o700)
    return {"EDITOR": f"'{path}' --wait"}


def drafts(box):
    return list((box.state / "drafts").iterdir())


def test_the_editor_changes_only_the_body(box, store, terminal):
    before = (store / "deploy.md").read_text()
    assert terminal("edit", "deploy", env={"VISUAL": "true", "EDITOR": "false"})[1].startswith("no change")
    assert terminal("edit", "deploy", env=editor(box, 'echo "Typed." >> "$2"'))[0] == 0
    assert (store / "deploy.md").read_text() == before + "Typed.\n"
    assert drafts(box) == []


@pytest.mark.parametrize(
    ("meanwhile", "code"), [("memctl edit deploy --append Faster.", 3), ("exit 1", 5), ("memctl stop", 6)]
)
@pytest.mark.slow(keep=1)
def test_a_draft_that_is_not_committed_is_kept(box, store, terminal, meanwhile, code):
    exit_code, screen = terminal("edit", "deploy", env=editor(box, f'echo "Typed." >> "$2"\n{meanwhile}'))
    [draft] = drafts(box)
    assert exit_code == code
    assert str(draft) in screen
    assert draft.read_text().endswith("Typed.\n")
    assert "Typed." not in (store / "deploy.md").read_text()


def test_tables_line_up_and_fit(box, terminal):
    box.start()
    index = "- [日本語のメモ](a.md) — 説明がとても長いので切られます\n- [Cafe\u0301](long-name.md) — short\n"
    store = box.make_store(files={"MEMORY.md": index, "a.md": "a\n", "long-name.md": "b\n"})
    assert terminal("list", "--store", store, columns=46, env=PLAIN)[1].split("\n") == [
        "ID         TYPE  TITLE         HOOK",
        "a          -     日本語のメモ  説明がとても長…",
        "long-name  -     Cafe\u0301          short",
        "",
    ]
    assert "説明がとても長いので切られます" in box.memctl("list", "--store", store).stdout


def test_a_notes_controls_reach_a_pipe_but_not_a_terminal(box, store, terminal):
    text = "red \x1b[31m bell \x07 csi \x9b back\rwards \u202e"
    box.memctl("list")
    (store / "odd.md").write_text(text, newline="")
    seq = box.json("edit", "odd", "--append", "more", "--reason", text)["seq"]
    assert box.memctl("show", "odd", input=b"").stdout == (store / "odd.md").read_bytes()
    for args in (["show", "odd"], ["show", "odd", "--json"], ["history"], ["diff", seq]):
        code, screen = terminal(*args, columns=200, env=PLAIN)
        assert (code, "bell" in screen) == (0, True)
        assert not set(screen) & set("\x1b\x07\x9b\r\u202e")


def test_diffs_are_coloured_only_on_a_terminal(box, store, terminal):
    seq = box.json("edit", "deploy", "--append", "Green.")["seq"]
    assert "\x1b[32m+Green.\x1b[0m" in terminal("diff", seq)[1]
    assert "\n+Green.\n" in box.memctl("diff", seq).stdout


def complete(box, words):
    done = box.memctl(
        env={"_MEMCTL_COMPLETE": "bash_complete", "COMP_WORDS": words, "COMP_CWORD": str(words.count(" "))}
    )
    assert (done.returncode, done.stderr) == (0, "")
    return [line.removeprefix("plain,") for line in done.stdout.split()]


def test_completion_knows_commands_ids_and_stores(box, store):
    (store / "d$(date).md").write_text("a name that a shell would run\n")
    other = box.make_store("other", {"different.md": "x\n"})
    assert complete(box, "memctl re") == [
        "remove",
        "retract",
        "restore",
        "review",
        "renew",
        "report",
        "resolve",
    ]
    assert complete(box, "memctl rm d") == ["dashboards", "deploy"]
    assert complete(box, f"memctl --store {other} show d") == ["different"]
    assert complete(box, f"memctl edit --store {other} d") == ["different"]
    assert complete(box, "memctl list --store sh") == ["shop"]


def test_completion_with_no_daemon_is_silent_and_starts_none(box):
    del box.env["MEMD_AUTOSTART"]
    assert complete(box, "memctl show ") == []
    assert complete(box, "memctl list --store x") == ["dir,x"]
    assert not box.state.exists()


def test_the_bash_script_completes_an_id(box, store):
    script = """
        ((BASH_VERSINFO[0] >= 5)) || exit 77
        eval "$(memctl completion bash)"
        COMP_WORDS=(memctl show dep) COMP_CWORD=2
        _memctl_completion memctl
        echo "${COMPREPLY[@]}"
    """
    done = subprocess.run(["bash", "--norc", "-c", script], env=box.env, capture_output=True, text=True)
    if done.returncode == 77:
        pytest.skip("this bash is too old")
    assert done.stdout == "deploy\n"
    assert all("_MEMCTL_COMPLETE" in box.memctl("completion", shell).stdout for shell in ("zsh", "fish"))
