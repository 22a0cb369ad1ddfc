"""Each agent on a pseudo-terminal, with its default permissions, so that a test can answer its prompts."""

import contextlib
import fcntl
import json
import os
import pty
import re
import shutil
import struct
import subprocess
import tempfile
import termios
import threading
import uuid
from pathlib import Path

from e2e.model import tool
from e2e.sessions import Claude, Codex, Copilot, Gemini, OpenCode
from tests.sandbox import wait_for

_ESCAPES = re.compile(r"\x1b(?:\[[0-9;?<>=]*[ -/]*[@-~]|\][^\x07\x1b]*(?:\x07|\x1b\\)|[()][A-Z0-9]|.)")
# A program waits for the terminal to say where the cursor is, and what kind of terminal it is.
_REPORTS = {b"\x1b[6n": b"\x1b[1;1R", b"\x1b[c": b"\x1b[?62c"}


class _OnTerminal:
    question = ""
    """Words of its permission prompt, whose first answer is yes."""

    def launch(self, command, env, cwd):
        self._screen, tty = pty.openpty()
        fcntl.ioctl(tty, termios.TIOCSWINSZ, struct.pack("4H", 50, 200, 0, 0))
        self._output = tempfile.TemporaryFile()  # noqa: SIM115
        streams = dict.fromkeys(("stdin", "stdout", "stderr"), tty)
        self._process = subprocess.Popen(
            command, env=env | {"TERM": "xterm"}, cwd=cwd, start_new_session=True, **streams
        )
        os.close(tty)
        threading.Thread(target=self._record, daemon=True).start()

    def _record(self):
        with contextlib.suppress(OSError, ValueError):  # Linux ends the stream with EIO.
            while data := os.read(self._screen, 65536):
                os.write(self._output.fileno(), data)
                os.write(self._screen, b"".join(_REPORTS[query] for query in _REPORTS if query in data))
        os.close(self._screen)

    def output(self):
        size = os.fstat(self._output.fileno()).st_size
        drawn = os.pread(self._output.fileno(), size, 0).decode(errors="replace")
        return re.sub(r"[\s\u2500-\u28ff]+", " ", _ESCAPES.sub("", drawn))  # Frames and pictures go too.

    def shows(self, words):
        """How often these words have been drawn. Spaces do not count, since it draws them as moves."""
        return "".join(self.output().split()).count("".join(words.split()))

    def send(self, call):
        """Have the model call a tool. Return whether the agent asks the user first."""
        prompts = self.shows(self.question)
        self.model.reply(call)
        wait_for(lambda: self._has_request(0.05) or self.shows(self.question) > prompts, timeout=30)
        return not self._has_request(0)

    def agree(self):
        # An agent ignores keys for a moment after it has drawn a prompt.
        wait_for(lambda: os.write(self._screen, b"\r") and self._has_request(2), timeout=30)

    def next_prompt(self, text):
        """End the model's turn, type a prompt, and return the request that follows."""
        self.model.reply("ZQXJ")  # Letters that are on no screen yet, so that all of them are drawn.
        wait_for(lambda: self.shows("ZQXJ"))
        drawn = len(self.output())
        os.write(self._screen, text.encode())
        wait_for(lambda: len(self.output()) > drawn)
        self.agree()
        return self.wait()

    def refuse(self):
        os.write(self._screen, b"\x1b")

    def run(self, call):
        """Have the model call a tool, and agree if the agent asks."""
        if self.send(call):
            self.agree()
        return self.result(call)

    def _has_request(self, timeout):
        with self.model.requests.not_empty:
            return self.model.requests.not_empty.wait_for(lambda: self.model.requests.queue, timeout)


class ClaudeOnTerminal(_OnTerminal, Claude):
    question = "Do you want to"

    def start(self, program, env, cwd):
        self.id = str(uuid.uuid4())
        # The answers about the theme, the key and the folder, which a user has long since given.
        answers = {"hasCompletedOnboarding": True, "customApiKeyResponses": {"approved": ["dummy"]}}
        answers["projects"] = {str(cwd): {"hasTrustDialogAccepted": True}}
        _update(Path(env["HOME"], ".claude.json"), answers)
        options = ["--session-id", self.id, "--permission-mode", "default", *self.options]
        self.launch([program, *options, self.prompt], env, cwd)

    def call_and_agree(self, name, question, /, **fields):
        """Call a tool, check that a prompt has this question, and agree."""
        call = tool(name, **fields)
        assert self.send(call) and self.shows(question), self.output()
        self.agree()
        return self.result(call)


class CodexOnTerminal(_OnTerminal, Codex):
    question = "Would you like to"

    def start(self, program, env, cwd):
        with open(Path(env["HOME"], ".codex/config.toml"), "a+") as config:
            config.seek(0)
            if "trust_level" not in config.read():
                config.write(f'\n[projects."{cwd}"]\ntrust_level = "trusted"\n')
                config.write('[notice.model_migrations]\n"gpt-5.5" = "gpt-6-sol"\n')
        server = f'model_providers.scripted.base_url="{self.model.url}/v1"'
        # A real home is not under /tmp, where Codex writes without asking.
        options = ["-c", server, "-c", "sandbox_workspace_write.exclude_slash_tmp=true"]
        self.launch([program, *options, "Keep notes."], env, cwd)


class GeminiOnTerminal(_OnTerminal, Gemini):
    question = "Allow once"

    def start(self, program, env, cwd):
        self.id = str(uuid.uuid4())
        self.launch([shutil.which("node"), program, "--session-id", self.id, "-i", "Keep notes."], env, cwd)


class CopilotOnTerminal(_OnTerminal, Copilot):
    question = "Do you want to"

    def start(self, program, env, cwd):
        self.id = str(uuid.uuid4())
        _update(Path(env["HOME"], ".copilot/config.json"), {"trustedFolders": [str(cwd)], "banner": "never"})
        self.launch([program, "--no-auto-update", "--session-id", self.id, "-i", "Keep notes."], env, cwd)


class OpenCodeOnTerminal(_OnTerminal, OpenCode):
    question = "Allow once"
    permissions = {"external_directory": "ask"}  # noqa: RUF012
    """The default of version 1. Version 2 would ask nothing at all."""

    def start(self, program, env, cwd):
        options = ["--standalone"] if self.version == 2 else []
        self.launch([program, *options, "--prompt", "Keep notes."], env | {"PWD": str(cwd)}, cwd)


def _update(file, settings):
    file.parent.mkdir(exist_ok=True)
    text = re.sub(r"(?m)^\s*//.*", "", file.read_text()) if file.exists() else "{}"
    file.write_text(json.dumps(json.loads(text) | settings))
