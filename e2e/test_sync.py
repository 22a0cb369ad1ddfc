"""Sync against a real ssh server and a real git HTTP server, both on loopback."""

import base64
import contextlib
import getpass
import http.server
import json
import os
import shutil
import signal
import socket
import subprocess
import threading
import time

import pytest

from e2e.user import User
from tests.boundaries.home import pushed_to
from tests.hooks.replay import event
from tests.rig import git_in
from tests.sandbox import Sandbox, wait_for

SSHD = shutil.which("sshd", path="/usr/sbin:/usr/bin")


@pytest.fixture
def homes():
    with Sandbox() as one, Sandbox() as two:
        subprocess.run(["git", "init", "-q", "--bare", one.home / "team.git"], env=one.env, check=True)
        yield one, two


def sync(box, remote):
    if not box.daemon:
        box.make_store("mem", {f"from-{box.home.name}.md": "a note\n"})
        box.start()
    return box.client(box.home / "mem").sync(remote=remote, name="team")


def assert_both_get_both_notes(homes, remote):
    assert [sync(box, remote)["problems"] for box in (*homes, homes[0])] == [[], [], []]
    assert [len(list(box.home.glob("mem/from-*.md"))) for box in homes] == [2, 2]


@contextlib.contextmanager
def ssh_server(homes):
    """Yields the remote and its server. Each home has an ssh config that shares connections, and the key."""
    if not SSHD:
        pytest.skip("needs sshd")
    folder = homes[0].home
    for key in ("host", "user"):
        subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", folder / key], check=True)
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    (folder / "sshd_config").write_text(
        f"ListenAddress 127.0.0.1:{port}\nHostKey {folder}/host\nAuthorizedKeysFile {folder}/user.pub\n"
        f"StrictModes no\nPidFile none\nPermitRootLogin yes\nPermitUserRC no\nSetEnv HOME={folder}\n"
    )
    (folder / "known").write_text(f"[127.0.0.1]:{port} {(folder / 'host.pub').read_text()}")
    for box in homes:
        (box.home / "ssh_config").write_text(
            f"Port {port}\nIdentityFile {folder}/user\nUserKnownHostsFile {folder}/known\n"
            f"ControlMaster auto\nControlPath {box.home}/master\nControlPersist 60\n"
        )
        box.env["GIT_SSH_COMMAND"] = (
            f"{shutil.which('ssh')} -F {box.home}/ssh_config"  # ssh does not go by HOME.
        )
    if os.geteuid() == 0:
        os.makedirs("/run/sshd", exist_ok=True)
    log = folder / "sshd.log"
    with subprocess.Popen([SSHD, "-D", "-f", folder / "sshd_config", "-E", log], env={}) as server:
        try:
            wait_for(lambda: log.exists() and "listening" in log.read_text())
            yield f"ssh://{getpass.getuser()}@127.0.0.1{folder}/team.git", server
        finally:
            server.kill()


@pytest.fixture
def ssh_remote(homes):
    with ssh_server(homes) as (remote, _):
        yield remote


def test_claude_code_starts_with_what_it_saved_on_another_machine(programs, report):
    with User(programs) as one, User(programs) as two, ssh_server((one, two)) as (remote, server):
        git_in(one.home, "init", "-q", "--bare", "team.git")
        for user, origin in (one, "git@example.com:me/app.git"), (two, "https://example.com/me/app"):
            git_in(user.project, "remote", "add", "origin", origin)
            user.set_up("claude")
            assert user.memctl("sync", "--everywhere", "--remote", remote, "--yes").returncode == 0
        claude = one.claude()
        assert claude.call("Write", file_path=str(one.memory / "port.md"), content="It is 9090.\n").ok
        assert claude.call("Write", file_path=str(one.index), content="- [Port](port.md) — is 9090\n").ok
        saved = time.monotonic()
        wait_for(lambda: "[Port]" in pushed_to(one.home / "team.git"), timeout=60)
        report(f"sync: pushed {time.monotonic() - saved:.0f} s after the save")
        assert "[Port](port.md) — is 9090" in two.claude().opening

        def start(state):
            sent = json.dumps(event("SessionStart", state, two.project, source="startup"))
            began = time.monotonic()
            done = two.memctl("hook", "--client", "codex", input=sent)
            report(f"sync: the start's hook takes {time.monotonic() - began:.2f} s with the server {state}")
            assert "is 9090" in done.stdout  # A hook that runs out of time prints nothing.

        start("running")
        server.send_signal(signal.SIGSTOP)
        start("frozen")
        assert "is 9090" in two.claude().opening
        start("still frozen")
        server.kill()
        start("stopped")


def test_ssh_syncs_and_opens_no_connection_for_the_user_to_share(homes, ssh_remote):
    assert_both_get_both_notes(homes, ssh_remote)
    assert not any((box.home / "master").exists() for box in homes)


def test_ssh_without_a_key_tries_no_password(homes, ssh_remote):
    (homes[0].home / "user").unlink()
    [problem] = sync(homes[0], ssh_remote)["problems"]
    assert "Permission denied (publickey,password" in problem
    assert "password" not in (homes[0].home / "sshd.log").read_text().lower()


@pytest.fixture
def http_remote(homes):
    """`git http-backend` behind a password."""

    class Backend(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            body = self.rfile.read(int(self.headers["Content-Length"] or 0))
            if self.headers["Authorization"] != f"Basic {base64.b64encode(b'ann:hunter2').decode()}":
                self.wfile.write(b'HTTP/1.0 401 No\r\nWWW-Authenticate: Basic realm="git"\r\n\r\n')
                return
            path, _, query = self.path.partition("?")
            request = {"REQUEST_METHOD": self.command, "PATH_INFO": path, "QUERY_STRING": query}
            request |= {"CONTENT_TYPE": self.headers["Content-Type"] or "", "REMOTE_USER": "ann"}
            env = (
                homes[0].env | request | {"GIT_PROJECT_ROOT": str(homes[0].home), "GIT_HTTP_EXPORT_ALL": "1"}
            )
            answer = subprocess.check_output(["git", "http-backend"], input=body, env=env)
            self.wfile.write(b"HTTP/1.0 200 OK\r\n" + answer)

        do_POST = do_GET

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Backend) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/team.git"
        server.shutdown()


def test_http_syncs_with_a_credential_helper_and_fails_at_once_without(homes, http_remote):
    assert "could not read Username" in sync(homes[0], http_remote)["problems"][0]
    for box in homes:
        (box.home / ".gitconfig").write_text("[credential]\nhelper = store\n")
        (box.home / ".git-credentials").write_text(
            http_remote.replace("//", "//ann:hunter2@").removesuffix("/team.git")
        )
    assert_both_get_both_notes(homes, http_remote)
