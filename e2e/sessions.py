"""A running agent, seen from the model's side: the test calls a tool, and gets what the model would."""

import contextlib
import json
import os
import queue
import re
import shutil
import signal
import subprocess
import tempfile
import threading
import time
import uuid
from typing import NamedTuple

from e2e.model import Model, tool

_PATIENCE_SECONDS = 60


class Result(NamedTuple):
    ok: bool | None
    """None from an agent that tells the model only the text."""
    text: str
    context: str
    """All that the model is sent after the call, which takes in what hooks added."""


def text_of(value):
    """Every string in a part of a request."""
    if isinstance(value, dict | list):
        return "\n".join(map(text_of, value.values() if isinstance(value, dict) else value))
    return value if isinstance(value, str) else ""


def together(*moves):
    """Release a tool call to each session at the same moment. A move is a session and its call."""
    barrier = threading.Barrier(len(moves))
    for session, call in moves:
        session.model.reply(call, barrier)
    return [session.result(call) for session, call in moves]


class Session:
    def __init__(self):
        self.model = Model()
        self.opening = None
        """All the text of its first request."""
        self.request = None
        self._process = None

    def launch(self, command, env, cwd):
        self._output = tempfile.TemporaryFile()  # noqa: SIM115
        self._process = subprocess.Popen(
            command,
            env=env,
            cwd=cwd,
            stdin=subprocess.DEVNULL,
            stdout=self._output,
            stderr=self._output,
            start_new_session=True,
        )

    def wait(self):
        """Until the agent asks the model what to do next. Gives all that it sent."""
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while self._process.poll() is None and time.monotonic() < deadline:
            with contextlib.suppress(queue.Empty):
                self.request = self.model.requests.get(timeout=0.1)
                return text_of(self.request)
        raise AssertionError(f"no request came (exit code {self._process.poll()}):\n{self.output()[-1500:]}")

    def call(self, name, text=None, /, **fields):
        return together((self, tool(name, text, **fields)))[0]

    def answer(self, text):
        """End the turn with this text, and return the program's exit code."""
        self.model.reply(text)
        return self._process.wait(_PATIENCE_SECONDS)

    def finish(self):
        """End the turn, and check that the agent ends as it should."""
        assert self.answer("That is all.") == 0, self.output()
        assert "That is all." in self.output()

    def output(self):
        return os.pread(self._output.fileno(), 2**20, 0).decode(errors="replace")

    def close(self):
        if self._process:
            if self._process.poll() is None:
                os.killpg(self._process.pid, signal.SIGKILL)
            self._process.wait()
            self._output.close()
        self.model.close()


class Claude(Session):
    prompt = "Keep notes."
    allowed = "mcp__memd,Bash"
    options = ()

    def variables(self, program):
        return {
            "ANTHROPIC_API_KEY": "dummy",
            "ANTHROPIC_BASE_URL": self.model.url,
            "DISABLE_TELEMETRY": "1",
            "DISABLE_ERROR_REPORTING": "1",
            "DISABLE_AUTOUPDATER": "1",
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
        }

    def start(self, program, env, cwd):
        self.id = str(uuid.uuid4())
        allowed = ["--permission-mode", "acceptEdits", "--allowedTools", self.allowed, *self.options]
        self.launch([program, "-p", self.prompt, "--session-id", self.id, *allowed], env, cwd)

    def delegate(self, kind="general-purpose"):
        """Start a sub-agent, which makes the calls from here on. Gives its first request."""
        job = {"description": "Notes", "prompt": "Tidy the notes.", "subagent_type": kind}
        self.model.reply(tool("Agent", **job, run_in_background=False))
        return self.wait()

    def result(self, call):
        self.wait()
        messages = self.request["messages"]
        for at, message in enumerate(messages):
            for block in message["content"]:
                if isinstance(block, dict) and block.get("tool_use_id") == call.id:
                    return Result(not block.get("is_error"), _plain(block["content"]), text_of(messages[at:]))
        raise AssertionError(f"Claude Code sent no result for {call.tool}")


class Codex(Session):
    def variables(self, program):
        return {"SCRIPTED_KEY": "dummy"}

    def start(self, program, env, cwd):
        server = f'model_providers.scripted.base_url="{self.model.url}/v1"'
        command = [program, "exec", "--json", "--sandbox", "workspace-write", "-c", server, "Keep notes."]
        self.launch(command, env, cwd)

    @property
    def id(self):
        return next(event["thread_id"] for event in self._events() if event["type"] == "thread.started")

    def result(self, call):
        self.wait()
        items = self.request["input"]
        # What a hook adds comes between the call and its output.
        called, answered = (at for at, item in enumerate(items) if item.get("call_id") == call.id)
        return Result(None, _plain(items[answered]["output"]), text_of(items[called + 1 :]))

    def _events(self):
        return (json.loads(line) for line in self.output().splitlines() if line.startswith("{"))


class Gemini(Session):
    approval = "yolo"

    def variables(self, program):
        return {
            "GEMINI_API_KEY": "dummy",
            "GEMINI_MODEL": "gemini-2.5-pro",
            "GOOGLE_GEMINI_BASE_URL": self.model.url,
            "GEMINI_CLI_TRUST_WORKSPACE": "true",
            "GEMINI_CLI_NO_RELAUNCH": "true",
        }

    def start(self, program, env, cwd):
        self.id = str(uuid.uuid4())
        options = ["--approval-mode", self.approval, "--session-id", self.id]
        self.launch([shutil.which("node"), program, *options, "-p", "Keep notes."], env, cwd)

    def result(self, call):
        self.wait()
        last = self.request["contents"][-1]
        [response] = (
            part["functionResponse"]["response"] for part in last["parts"] if "functionResponse" in part
        )
        return Result("error" not in response, text_of(response), text_of(last))


class _Chat(Session):
    """An agent that speaks the Chat Completions format."""

    def result(self, call):
        self.wait()
        messages = self.request["messages"]
        [at] = (at for at, message in enumerate(messages) if message.get("tool_call_id") == call.id)
        return Result(None, _plain(messages[at]["content"]), text_of(messages[at:]))


class Copilot(_Chat):
    model_name = "scripted"

    def variables(self, program):
        return {
            "COPILOT_OFFLINE": "true",
            "COPILOT_PROVIDER_BASE_URL": f"{self.model.url}/v1",
            "COPILOT_PROVIDER_API_KEY": "dummy",
            "COPILOT_MODEL": self.model_name,
            # It unpacks itself there, which is worth doing only once.
            "XDG_CACHE_HOME": str(program.parent / "cache"),
        }

    def start(self, program, env, cwd):
        self.id = str(uuid.uuid4())
        allowed = ["--allow-all-tools", "--allow-all-paths"]
        self.launch(
            [program, "--no-auto-update", "--session-id", self.id, *allowed, "-p", "Keep notes."], env, cwd
        )


class OpenCode(_Chat):
    model_name = "m"
    permissions = {"external_directory": "allow"}  # noqa: RUF012

    def __init__(self, version):
        super().__init__()
        self.version = version

    def variables(self, program):
        server = {"baseURL": f"{self.model.url}/v1", "apiKey": "dummy"}
        models = {self.model_name: {"tool_call": True}}
        config = {
            "model": f"scripted/{self.model_name}",
            "provider": {
                "scripted": {"npm": "@ai-sdk/openai-compatible", "options": server, "models": models}
            },
            "permission": self.permissions,
        }
        return {
            "OPENCODE_DISABLE_AUTOUPDATE": "1",
            "OPENCODE_DISABLE_MODELS_FETCH": "1",
            "OPENCODE_CONFIG_CONTENT": json.dumps(config),
        }

    def start(self, program, env, cwd):
        # Without `--standalone`, version 2 leaves a service running.
        options = ["--standalone", "--auto"] if self.version == 2 else []
        self.launch(
            [program, "run", "--format", "json", *options, "Keep notes."], env | {"PWD": str(cwd)}, cwd
        )

    @property
    def id(self):
        return re.search(r'"sessionID":"(\w+)"', self.output())[1]


def _plain(content):
    return content if isinstance(content, str) else "\n".join(part.get("text", "") for part in content)
