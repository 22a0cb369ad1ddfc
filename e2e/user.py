"""A throw-away user: a home, one project, and the agents."""

import json
import re
import shutil
import subprocess

from e2e.sessions import Claude, Codex, Copilot, Gemini, OpenCode
from tests.sandbox import BIN, Sandbox

_TOOLS = ("git", "sh", "bash", "cat", "env", "uname", "sed", "rm")
# Each session gives its own server's address in place of this one.
_CODEX_CONFIG = """\
model = "gpt-5.5"
model_provider = "scripted"
check_for_update_on_startup = false

[analytics]
enabled = false

[feedback]
enabled = false

[features]
apps = false
plugins = false
daemon_auto_start = false
daemon_updates = false

[model_providers.scripted]
name = "scripted"
base_url = "http://127.0.0.1:0/v1"
wire_api = "responses"
env_key = "SCRIPTED_KEY"
"""
_GEMINI_SETTINGS = """\
{
  // Gemini CLI allows comments here.
  "security": {"auth": {"selectedType": "gemini-api-key"}},
  "privacy": {"usageStatisticsEnabled": false},
  "telemetry": {"enabled": false},
  "general": {"enableAutoUpdate": false}
}
"""


class User(Sandbox):
    def __init__(self, programs):
        super().__init__()
        self.programs = programs
        self.project = self.home / "project"
        self.memory = self.home / ".claude/projects" / re.sub(r"\W|_", "-", str(self.project)) / "memory"
        self.index = self.memory / "MEMORY.md"
        self._sessions = []
        # No agent program of the machine's may be found, and memd starts as it does for anyone.
        self.env = {
            "HOME": str(self.home),
            "PATH": str(self.home / "bin"),
            "LANG": "C.UTF-8",
            # Codex refuses a home inside the temporary folder.
            "TMPDIR": str(self.home / "tmp"),
        }
        for folder in ("bin", "tmp", ".codex", ".gemini"):
            (self.home / folder).mkdir()
        for name in _TOOLS:
            if found := shutil.which(name):
                (self.home / "bin" / name).symlink_to(found)
        (self.home / ".codex/config.toml").write_text(_CODEX_CONFIG)
        (self.home / ".gemini/settings.json").write_text(_GEMINI_SETTINGS)
        subprocess.run(["git", "init", "--quiet", self.project], env=self.env, check=True)

    def remember(self, files):
        """Notes from before memd."""
        return self.make_store(self.memory, files)

    def set_up(self, *agents, program=BIN / "memctl"):
        command = [program, "setup", *(agents or ("claude", "codex")), "--yes", "--no-service"]
        done = subprocess.run(command, env=self.env, cwd=self.home, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr

    def trust_codex_hooks(self):
        """The two calls that Codex's `/hooks` screen makes, so Codex itself records the trust."""
        with subprocess.Popen(
            [self.programs.codex, "app-server"],
            env=self.env,
            cwd=self.project,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        ) as server:
            _ask(server, "initialize", clientInfo={"name": "memd-e2e", "version": "0"})
            hooks = _ask(server, "hooks/list", cwds=[str(self.project)])["data"][0]["hooks"]
            assert hooks, "Codex found no hooks"
            trust = {hook["key"]: {"trusted_hash": hook["currentHash"]} for hook in hooks}
            edit = {"keyPath": "hooks.state", "value": trust, "mergeStrategy": "upsert"}
            _ask(server, "config/batchWrite", edits=[edit])

    def claude(self, folder=None, **settings):
        session = Claude()
        vars(session).update(settings)
        return self.begin(session, self.programs.claude, folder or self.project)

    def codex(self):
        return self.begin(Codex(), self.programs.codex, self.project)

    def gemini(self, approval=Gemini.approval):
        session = Gemini()
        session.approval = approval
        return self.begin(session, self.programs.gemini, self.project)

    def copilot(self, model=Copilot.model_name):
        session = Copilot()
        session.model_name = model
        return self.begin(session, self.programs.copilot, self.project)

    def prepare_opencode1(self):
        """Without these files it would first install a package, from the network."""
        folder, wanted = self.home / ".config/opencode", {"dependencies": {"@opencode-ai/plugin": "*"}}
        (folder / "node_modules").mkdir(parents=True, exist_ok=True)
        (folder / "package.json").write_text(json.dumps(wanted))
        (folder / "package-lock.json").write_text(json.dumps({"packages": {"": wanted}}))

    def opencode(self, version, model=OpenCode.model_name):
        if version == 1:
            self.prepare_opencode1()
        session = OpenCode(version)
        session.model_name = model
        return self.begin(session, getattr(self.programs, f"opencode{version}"), self.project)

    def begin(self, session, program, folder):
        self._sessions.append(session)
        session.start(program, self.env | session.variables(program), folder)
        session.opening = session.wait()
        return session

    def tidy(self, session, name, program):
        """Start `memctl tidy --apply`, with `program` on the path as `name`, and wait for its request."""
        self._sessions.append(session)
        session.model.needs_tools = False
        (self.home / "bin" / name).symlink_to(program)
        (self.home / "bin/node").symlink_to(shutil.which("node"))
        config = self.home / ".codex/config.toml"
        config.write_text(config.read_text().replace("http://127.0.0.1:0", session.model.url))
        session.launch(
            [BIN / "memctl", "tidy", "--apply"], self.env | session.variables(program), self.project
        )
        session.opening = session.wait()
        return session

    def history(self, *args):
        """The commits of the project's store, oldest first."""
        return self.json("history", *args, "--limit", 1000, cwd=self.project)["commits"][::-1]

    def close(self):
        for session in self._sessions:
            session.close()
        super().close()


def _ask(server, method, **params):
    print(json.dumps({"id": method, "method": method, "params": params}), file=server.stdin, flush=True)
    for reply in map(json.loads, server.stdout):
        if reply.get("id") == method:
            assert "result" in reply, reply
            return reply["result"]
    raise AssertionError(f"Codex did not answer {method}")
