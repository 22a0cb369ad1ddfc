"""An owner's home with a daemon, in which tests make projects, teams and sessions."""

import json
import subprocess

from memd.projects import claude_code
from memd.protocol import METHODS, Write
from tests.hooks.replay import event
from tests.rig import git_in
from tests.sandbox import Sandbox

CONFIG = """\
exclude = ["~/private"]
[stores.team]
path = "~/team"
shared_with = ["~/shop"]
[stores.customer]
path = "~/customer"
shared_with = ["~/blog"]
"""
TOKEN = "ghp_" + "aB3x" * 9
PIN = "---\npinned: true\n---\n"


class Home(Sandbox):
    def __init__(self):
        super().__init__()
        self.write_config(CONFIG)
        self.personal = self.home / ".local/share/memd/user"
        for team in ("team", "customer"):
            self.make_store(team)

    def project(self, name, committed=None, memory=None, origin=None):
        """A repository with these files committed. `memory` is the files of its store."""
        folder = self.home / name
        folder.mkdir(parents=True, exist_ok=True)
        git_in(folder, "init", "-q")
        self.commit(folder, committed or {})
        if origin:
            git_in(folder, "remote", "add", "origin", origin)
        if memory is not None:
            self.make_store(self.memory_of(folder), memory)
        return folder

    def commit(self, folder, files):
        for path, text in files.items():
            (folder / path).parent.mkdir(parents=True, exist_ok=True)
            (folder / path).write_text(text if isinstance(text, str) else json.dumps(text))
        git_in(folder, "add", "-Af")
        git_in(folder, "commit", "-qm", f"work in {folder}", "--allow-empty")

    def memory_of(self, folder):
        return self.home / ".claude/projects" / claude_code.slug(str(folder)) / "memory"

    def given(self, folder, client="codex", session="new", env=None, name="SessionStart", **fields):
        """What `memctl hook` gives a session that starts there. Codex gets the index from it too."""
        sent = json.dumps(event(name, session, folder, source="startup", **fields))
        printed = self.memctl("hook", "--client", client, input=sent, env=env).stdout
        return json.loads(printed or "{}").get("hookSpecificOutput", {}).get("additionalContext", "")

    def agent(self, folder, method, session="agent-1", **params):
        """A request as an agent's MCP server or shell makes it."""
        if issubclass(METHODS[method].params, Write):
            params["actor"] = session
        return self.client().call(method, cwd=str(folder), session=session, **params)

    def agent_adds(self, folder, id, scope=None, session="agent-1", **fields):
        add = {"op": "add", "id": id, "title": id, "hook": f"hook of {id}", **fields}
        return self.agent(folder, "commit", session, changes=[add], scope=scope)

    def remote(self, name="remote.git"):
        git_in(self.home, "init", "-q", "--bare", name)
        return str(self.home / name)

    def teammate(self, remote, name="mate"):
        """A client of another copy of the store that is `shop` in this remote."""
        client = self.client(self.make_store(name))
        client.sync(remote=remote, name="shop")
        return client

    def paste(self, command):
        done = subprocess.run(command, shell=True, env=self.env, cwd="/", capture_output=True, text=True)
        assert done.returncode == 0, (command, done.stderr)
        return done.stdout


def pushed_to(remote):
    """All that the remote has ever had."""
    return git_in(remote, "log", "--all", "-p", check=False).stdout.decode()
