"""A throw-away home with real daemons in it. It needs no pytest, so the benchmark uses it too."""

import contextlib
import json
import os
import shutil
import signal
import socket
import struct
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

from tests import forked, prelude
from tests.macos import conditions

SHARED_STORES = Path(__file__).resolve().parents[2] / "shared" / "stores"
BIN = Path(sys.executable).parent
INDEX = "# Memory\n"


def wait_for(condition, timeout=20):
    """The first true value of `condition()`."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise AssertionError(f"still false after {timeout} s: {condition}")
        time.sleep(0.01)
    return value


def shared_stores():
    """The folders of the real stores. There are none unless they sit beside the checkout."""
    if not SHARED_STORES.is_dir():
        return []
    return sorted(path for path in SHARED_STORES.iterdir() if path.is_dir())


def copy_store(src, dst):
    """A writable copy of a store that may be read-only."""
    shutil.copytree(src, dst, symlinks=True)
    for path in [Path(dst), *Path(dst).rglob("*")]:
        if not path.is_symlink():
            path.chmod(path.stat().st_mode | 0o200)
    return Path(dst)


def children(pid):
    listed = subprocess.run(["pgrep", "-P", str(pid)], capture_output=True, check=False).stdout
    return [int(child) for child in listed.split()]


def is_running(pid):
    """A zombie is not running: in a container, nobody may ever reap an autostarted daemon."""
    try:
        os.kill(pid, 0)
        if sys.platform == "linux":
            return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except (ProcessLookupError, FileNotFoundError):
        return False
    return True


class Sandbox:
    parent = "/tmp"
    forks = False
    """Whether to fork each daemon and memctl that needs nothing special of its interpreter."""

    def __init__(self):
        # Short, since a socket's path ends at about 100 bytes; real, since /tmp is a link on macOS.
        self.home = Path(tempfile.mkdtemp(prefix="memd-", dir=self.parent)).resolve()
        self.state = self.home / ".local/state/memd"
        self.socket = str(self.state / "memd.sock")
        self.env = {
            "HOME": str(self.home),
            "PATH": os.pathsep.join([str(BIN), "/usr/local/bin", "/opt/homebrew/bin", "/usr/bin", "/bin"]),
            "LANG": "C.UTF-8",
            "MEMD_AUTOSTART": "0",
        }
        if conditions.SIMULATED:
            self.env |= prelude.install(self.home / ".prelude", "")
        self.daemon = None
        self._daemons = []
        self._clients = []

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def make_store(self, name="mem", files=None):
        root = self.home / name
        for path, content in {"MEMORY.md": INDEX, **(files or {})}.items():
            (root / path).parent.mkdir(parents=True, exist_ok=True)
            (root / path).write_bytes(content.encode() if isinstance(content, str) else content)
        return root

    def write_config(self, text):
        path = self.home / ".config/memd/config.toml"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text.encode() if isinstance(text, str) else text)
        return path

    def spawn(self, *args, env=None, **options):
        """Start a daemon without waiting for it. What it prints is in `output()`."""
        with open(self.home / "daemon.out", "ab") as output:
            process = subprocess.Popen(
                [sys.executable, "-m", "memd", *map(str, args)],
                env={**self.env, **(env or {})},
                cwd=self.home,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                **options,
            )
        self._daemons.append(process)
        return process

    def start(self, *args, env=None, **options):
        """Start a daemon, and wait until it answers."""
        if self._may_fork(env) and not options:
            argv, streams = (
                [str(BIN / "memd"), *map(str, args)],
                [os.devnull, *[self.home / "daemon.out"] * 2],
            )
            self._daemons.append(forked.Process(argv, self.env | (env or {}), self.home, streams))
        else:
            self.spawn(*args, env=env, **options)
        process = self.daemon = self._daemons[-1]
        wait_for(lambda: process.poll() is not None or self.pid() == process.pid, timeout=30)
        if process.poll() is not None:
            raise AssertionError(f"memd exited with {process.returncode}: {self.output()}")
        return process

    def stop(self):
        """Send SIGTERM to the daemon that was started last, and return its exit code."""
        self.daemon.terminate()
        return self.daemon.wait(30)

    def kill(self):
        self.daemon.kill()
        self.daemon.wait()

    def pid(self):
        """The pid of the daemon that answers on the socket, if one does."""
        with contextlib.suppress(OSError, ValueError, KeyError), socket.socket(socket.AF_UNIX) as line:
            line.settimeout(5)
            line.connect(self.socket)
            line.sendall(b'{"jsonrpc":"2.0","id":1,"method":"hello"}\n')
            with line.makefile("rb") as replies:
                return json.loads(replies.readline())["result"]["pid"]
        return None

    def output(self):
        return (self.home / "daemon.out").read_text(errors="replace")

    def client(self, store=None, **options):
        import memd

        client = memd.Client(store, socket=self.socket, autostart=False, **options)
        self._clients.append(client)
        return client

    def memctl(self, *args, input=None, env=None, cwd=None):
        """Its output is text, unless `input` is bytes."""
        argv, is_text = [str(BIN / "memctl"), *map(str, args)], not isinstance(input, bytes)
        options = {"env": self.env | (env or {}), "cwd": cwd or self.home, "timeout": 60}
        if self._may_fork(env) and is_text:
            return forked.run(argv, input=input or "", **options)
        encoding, input = "utf-8" if is_text else None, "" if input is None else input
        return subprocess.run(argv, input=input, capture_output=True, encoding=encoding, **options)

    def _may_fork(self, env):
        changed = (self.env | (env or {})).items() - {("LANG", "C.UTF-8")}
        is_plain = not any(name.startswith(("PYTHON", "LANG", "LC_")) for name, _ in changed)
        return self.forks and is_plain and threading.current_thread() is threading.main_thread()

    def freeze(self):
        """Stop the daemon with SIGSTOP, and wait until it has stopped."""
        self.daemon.send_signal(signal.SIGSTOP)
        state = ["ps", "-o", "stat=", "-p", str(self.daemon.pid)]
        wait_for(lambda: subprocess.check_output(state).strip().startswith(b"T"))

    def json(self, *args, **options):
        """What `memctl ... --json` prints: the result, or {"error": ...}."""
        done = self.memctl(*args, "--json", **options)
        if not done.stdout:
            raise AssertionError(f"memctl exited with {done.returncode}: {done.stderr}")
        return json.loads(done.stdout)

    def log(self):
        path = self.state / "memd.log"
        lines = path.read_bytes().split(b"\n")[:-1] if path.exists() else []
        return [json.loads(line) for line in lines]

    def close(self):
        for client in self._clients:
            client.close()
        for process in self._daemons:
            process.kill()
            process.wait()
        if pid := self._listener():
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
            wait_for(lambda: not is_running(pid))
        shutil.rmtree(self.home, ignore_errors=True)

    def _listener(self):
        """An autostarted daemon's pid, also if it is frozen. A test's own mock server is left out."""
        with contextlib.suppress(OSError), socket.socket(socket.AF_UNIX) as line:
            line.settimeout(1)
            line.connect(self.socket)
            if sys.platform == "linux":
                pid = struct.unpack("3i", line.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))[0]
            else:
                pid = line.getsockopt(0, 2)  # SOL_LOCAL, LOCAL_PEERPID
            return pid if pid > 0 and pid != os.getpid() else None
        return None
