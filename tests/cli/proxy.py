"""A socket in front of a test's daemon that can lose or change replies."""

import contextlib
import json
import socket
import socketserver
import threading


@contextlib.contextmanager
def proxy(box, tamper):
    """Yields its path. `tamper(request, reply)` gives the reply to pass on, or None to hang up."""

    class Relay(socketserver.StreamRequestHandler):
        def handle(self):
            with contextlib.suppress(OSError), socket.socket(socket.AF_UNIX) as daemon:
                daemon.connect(box.socket)
                with daemon.makefile("rb") as replies:
                    for line in self.rfile:
                        daemon.sendall(line)
                        answer = replies.readline()
                        reply = tamper(json.loads(line), json.loads(answer)) if answer else None
                        if reply is None:
                            return
                        self.wfile.write(json.dumps(reply).encode() + b"\n")

    path = str(box.home / "proxy.sock")
    with socketserver.ThreadingUnixStreamServer(path, Relay) as server:
        server.daemon_threads = True
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield path
        finally:
            server.shutdown()


def refusal(kind):
    data = {"kind": kind, "message": kind, "hint": ""}
    return {"jsonrpc": "2.0", "id": 1, "error": {"code": -32000, "message": kind, "data": data}}
