"""Ordinary saves with each agent's own file tools."""

NOTE = "---\nname: {0}\ndescription: About {0}\ntype: project\n---\n\nAll about {0}.\n"
TABS, DEPLOY = "- [Tabs](tabs.md) — use tabs\n", "- [Deploy](deploy.md) — never on Fridays\n"
FILES = {"MEMORY.md": TABS + DEPLOY, "tabs.md": NOTE.format("tabs"), "deploy.md": NOTE.format("deploy")}


def patch(*lines):
    return "\n".join(["*** Begin Patch", *(line.rstrip("\n") for line in lines), "*** End Patch\n"])


def writers(user, id):
    return [(commit["actor"], commit["source"]) for commit in user.history(id)]


def test_the_model_is_told_of_an_entry_that_it_dropped(user):
    user.remember(FILES)
    user.set_up()
    claude = user.claude()
    assert "memd: " not in claude.opening

    dropped = claude.call("Write", file_path=str(user.index), content=TABS)
    assert dropped.ok
    assert "memd: that write dropped 1 entry" in dropped.context
    assert DEPLOY.strip() in dropped.context

    mended = claude.call("Write", file_path=str(user.index), content=TABS + DEPLOY)
    assert mended.ok
    assert "memd: " not in mended.context
    claude.finish()


def test_the_first_save_of_a_project(user):
    user.set_up()
    claude = user.claude()
    assert not user.index.exists()
    for path, content in [(user.memory / "tabs.md", NOTE.format("tabs")), (user.index, TABS)]:
        result = claude.call("Write", file_path=str(path), content=content)
        assert result.ok, result.text
        assert "memd: " not in result.context
    assert user.index.read_text() == TABS
    assert user.json("show", "tabs", cwd=user.project)["hook"] == "use tabs"

    assert claude.call("Write", file_path=str(user.index), content=TABS + DEPLOY).ok
    claude.finish()
    assert writers(user, "MEMORY")[-1] == (claude.id, "agent")


def test_a_patch_by_codex_waits_for_a_lease_and_is_recorded_under_its_name(user):
    store = user.make_store("project/notes", FILES)
    user.write_config(f'[stores.notes]\npath = "{store}"\nprojects = ["{user.project}"]\n')
    user.set_up()
    user.trust_codex_hooks()
    codex = user.codex()
    drop = patch("*** Update File: notes/MEMORY.md", "@@", f" {TABS}", f"-{DEPLOY}")

    token = user.json("lease", "MEMORY", "--actor", "tidier", cwd=user.project)["token"]
    assert "leased to tidier" in codex.call("apply_patch", drop).text
    assert (store / "MEMORY.md").read_text() == TABS + DEPLOY

    assert user.memctl("lease", "MEMORY", "--release", token, cwd=user.project).returncode == 0
    result = codex.call("apply_patch", drop)
    codex.finish()
    assert (store / "MEMORY.md").read_text() == TABS
    assert "memd: that write dropped 1 entry" in result.context
    assert writers(user, "MEMORY")[-1] == (codex.id, "agent")
