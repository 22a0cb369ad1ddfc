"""A client with no manners, which can send any bytes."""

import json
import socket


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
