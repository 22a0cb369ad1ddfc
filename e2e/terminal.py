"""Claude Code on a pseudo-terminal, with its default permissions, so that a test can answer its prompts."""

import contextlib
import fcntl
import json
import os
import pty
import re
import struct
import subprocess
import tempfile
import termios
import threading
import uuid
from pathlib import Path

from e2e.model import tool
from e2e.sessions import Claude
from tests.sandbox import wait_for

_ESCAPES = re.compile(r"\x1b(?:\[[0-9;?<>=]*[ -/]*[@-~]|\][^\x07\x1b]*(?:\x07|\x1b\\)|[()][A-Z0-9]|.)")


class ClaudeOnTerminal(Claude):
    def start(self, program, env, cwd):
        self.id = str(uuid.uuid4())
        _skip_first_run(Path(env["HOME"], ".claude.json"), cwd)
        self._screen, tty = pty.openpty()
        fcntl.ioctl(tty, termios.TIOCSWINSZ, struct.pack("4H", 50, 200, 0, 0))
        self._output = tempfile.TemporaryFile()  # noqa: SIM115
        command = [
            program,
            "--session-id",
            self.id,
            "--permission-mode",
            "default",
            *self.options,
            self.prompt,
        ]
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
        os.close(self._screen)

    def shows(self, words):
        """How often these words have been drawn. Spaces do not count, since it draws them as moves."""
        return "".join(_ESCAPES.sub("", self.output()).split()).count("".join(words.split()))

    def call_and_agree(self, name, question, /, **fields):
        """Call a tool, wait for a prompt with this question, and choose its first answer, which is yes."""
        self.model.reply(call := tool(name, **fields))
        wait_for(lambda: self.shows(question) and self.shows("Do you want to proceed?"), timeout=30)
        # It ignores keys for a moment after it has drawn a prompt.
        wait_for(lambda: os.write(self._screen, b"\r") and self._has_request(), timeout=30)
        return self.result(call)

    def _has_request(self):
        with self.model.requests.not_empty:
            return self.model.requests.not_empty.wait_for(lambda: self.model.requests.queue, timeout=1)


def _skip_first_run(file, project):
    """Answer the questions about the theme, the key and the folder, as a user has long since done."""
    settings = json.loads(file.read_text()) if file.exists() else {}
    settings |= {"hasCompletedOnboarding": True, "customApiKeyResponses": {"approved": ["dummy"]}}
    settings.setdefault("projects", {})[str(project)] = {"hasTrustDialogAccepted": True}
    file.write_text(json.dumps(settings))
