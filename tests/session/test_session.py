"""One session through a real daemon: what it is given, what it asks for, and its trace."""

import subprocess

from tests.hooks.replay import Session

NOTES = {
    "MEMORY.md": "- [Deploys](deploy.md) — revert the migration before a staging rollback\n"
    "- [Fonts](fonts.md)\n",
    "deploy.md": "A rollback on staging fails unless the database migration is reverted first.\n",
    "fonts.md": "Headings are set in a serif.\n",
}
PROMPT = "the staging rollback fails on the database migration, marmalade"


def project(box, config=""):
    store, folder = box.make_store(files=NOTES), box.home / "app"
    subprocess.run(["git", "init", "-q", "-b", "main", folder], env=box.env, check=True)
    box.write_config(f'{config}\n[stores.mem]\npath = "~/mem"\nprojects = ["~/app"]\n')
    box.start()
    return store, folder


def test_a_handoff_comes_back_on_its_own_branch_and_nothing_comes_with_a_prompt(box):
    _, folder = project(box)
    client, session = box.client(), Session(box, "s1", folder)
    client.call("handoff", store="mem", cwd=str(folder), body="Next step: the zebra crossing")
    assert "zebra crossing" in session.send("SessionStart", source="compact")["additionalContext"]
    assert session.send("UserPromptSubmit", prompt=PROMPT) == {}
    assert client.call("search", cwd=str(folder), query="zebra crossing")["hits"] == []
    subprocess.run(["git", "switch", "-qc", "other"], cwd=folder, env=box.env, check=True)
    assert session.start() is None


def test_invariant_no_hidden_author(box):
    """All that a session is given is in its trace and the log, and neither has the prompt."""
    store, folder = project(box, "[recall]\non_prompt = true")
    session, client = Session(box, "s1", folder), box.client(store)
    session.start()
    assert session.send("UserPromptSubmit", prompt="write a limerick about a purple giraffe") == {}
    given = session.send("UserPromptSubmit", prompt=PROMPT)["additionalContext"]
    assert "- deploy: Deploys" in given and session.send("UserPromptSubmit", prompt=PROMPT) == {}
    client.call("search", query="unicorns", session="s1")
    client.call("search", query="rollback", session="s1")
    session.read(store / "deploy.md")
    session.write(store / "deploy.md", NOTES["deploy.md"] + "More.\n")

    steps = client.call("trace", of="s1")["steps"][1:]  # The first is for the tools.
    assert [step["kind"] for step in steps] == [
        "loaded",
        "injected",
        "searched",
        "searched",
        "opened",
        "written",
    ]
    chars = [len(NOTES["MEMORY.md"].strip()), len(given), len(NOTES["deploy.md"]), len("More.\n")]
    assert [step["chars"] for step in steps if step["kind"] != "searched"] == chars
    whole = client.call("trace")
    assert (whole["searches"], whole["followed"], whole["found_nothing"]) == (2, 1, ["unicorns"])
    assert whole["never_opened"] == ["fonts"]
    assert [line["ids"] for line in box.log() if line["event"] == "injected"] == [["deploy"]]
    box.stop()
    assert not any(b"marmalade" in path.read_bytes() for path in box.state.rglob("*") if path.is_file())


def test_two_scopes_with_the_same_id_are_two_records(box):
    _, folder = project(box, "[recall]\non_prompt = true")
    rule = {"title": "Invoices", "hook": "send invoices as PDF to accounting", "type": "feedback"}
    box.client("user").add("deploy", **rule)
    pointed, briefed = Session(box, "s1", folder), Session(box, "s2", folder)
    told = pointed.send("UserPromptSubmit", prompt="send the invoices to accounting")["additionalContext"]
    assert told.count("Invoices") == 1 and "deploy: Invoices" in briefed.start()
    for session in (pointed, briefed):
        assert "- deploy: Deploys" in session.send("UserPromptSubmit", prompt=PROMPT)["additionalContext"]
        assert session.send("UserPromptSubmit", prompt="send the invoices to accounting") == {}
