"""Sync against a real ssh server and a real git HTTP server, both on loopback."""

import base64
import getpass
import http.server
import os
import shutil
import socket
import subprocess
import threading

import pytest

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


@pytest.fixture
def ssh_remote(homes):
    """Both homes have an ssh config that shares connections, and the key in it."""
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
        box.env["GIT_SSH_COMMAND"] = f"ssh -F {box.home}/ssh_config"  # ssh does not go by HOME.
    if os.geteuid() == 0:
        os.makedirs("/run/sshd", exist_ok=True)
    log = folder / "sshd.log"
    with subprocess.Popen([SSHD, "-D", "-f", folder / "sshd_config", "-E", log], env={}) as server:
        try:
            wait_for(lambda: log.exists() and "listening" in log.read_text())
            yield f"ssh://{getpass.getuser()}@127.0.0.1{folder}/team.git"
        finally:
            server.terminate()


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
