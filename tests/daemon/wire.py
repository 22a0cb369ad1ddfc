"""A client with no manners, which can send any bytes."""

import json
import socket

from tests import prelude

BRISK = """
patch("memd.daemon.server._CHECK_SECONDS", 0.1)
patch("memd.daemon.server._GRACE_SECONDS", 0.5)
"""


def frame(method, id=1, /, **params):
    request = {"jsonrpc": "2.0", "method": method, "params": params}
    return json.dumps(request if id is None else {"id": id, **request}, default=str).encode() + b"\n"


def append(text, id="note"):
    return [{"op": "edit", "id": id, "append": text}]


def files(root):
    return {str(path.relative_to(root)): path.read_bytes() for path in root.rglob("*.md")}


class Wire:
    def __init__(self, path):
        self.socket = socket.socket(socket.AF_UNIX)
        self.socket.connect(path)
        self.socket.settimeout(20)
        self.lines = self.socket.makefile("rb")

    def send(self, data):
        self.socket.sendall(data)

    def read(self):
        """The next message, or None at the end."""
        line = self.lines.readline()
        return json.loads(line) if line else None

    def ask(self, data):
        self.send(data)
        return self.read()

    def call(self, method, **params):
        reply = self.ask(frame(method, **params))
        assert "result" in reply, reply
        return reply["result"]

    def refusal(self, method, **params):
        reply = self.ask(frame(method, **params))
        assert "error" in reply, reply
        return reply["error"]["data"]

    def close(self):
        self.lines.close()
        self.socket.close()


def start_with(box, code, **env):
    """Start a daemon that runs `code` first, which may shorten a wait or break a disk."""
    box.start(env={**prelude.install(box.home / "patch", code), **env})


def follow(wire, store):
    """Returns a function that waits for the next commit. It makes no read, which could find the change."""
    wire.call("watch", store=store)
    # Watching starts with a rescan. After two settled writes, only an event can report the third.
    for text in ("a", "ab"):
        (store / "MEMORY.md").write_text((store / "MEMORY.md").read_text() + f"{text}\n")
        assert wire.read()["params"]["ids"] == ["MEMORY"]

    def next_commit():
        commit = wire.read()["params"]
        return commit["source"], sorted(commit["ids"])

    return next_commit
