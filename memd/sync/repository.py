"""memd's own bare repository for one store, and the remote. It has no work tree, and never touches another.

A store is the branch `memd/NAME`. Its history is one line: each push goes on top of what was fetched.
"""

import contextlib
import glob
import hashlib
import json
import os
import re
import shutil
import signal
import subprocess
import time
from collections.abc import Iterable, Mapping
from typing import NamedTuple

import msgspec

from memd import git
from memd.errors import Unavailable

TIMEOUT_SECONDS = 120.0
_CONFIG = (
    f"core.hooksPath={os.devnull}",
    "core.fsmonitor=",
    "gc.autoDetach=false",
    "protocol.ext.allow=never",
)
# A daemon has no one to ask for a password.
_NO_PROMPTS = {
    "GIT_TERMINAL_PROMPT": "0",
    "GIT_ASKPASS": "false",
    "SSH_ASKPASS_REQUIRE": "never",
    "GCM_INTERACTIVE": "never",
    "LC_ALL": "C",
}
_PASSED_ON = (
    "GIT_SSH",
    "GIT_SSL_",
    "GIT_CONFIG_GLOBAL",
    "GIT_CONFIG_SYSTEM",
    "GIT_CONFIG_NOSYSTEM",
    "GIT_EXEC_PATH",
)
_MOVED = "Moved: "
_CREDENTIALS = re.compile(r"(?<=://)[^/@\s]+@")
_OUTRUN = (
    "non-fast-forward",
    "fetch first",
    "cannot lock ref",
    "failed to update ref",
    "reference already exists",
)


class Item(NamedTuple):
    mode: str
    id: str


class PushRejected(Unavailable):
    """Another machine pushed first."""


def blob_id(data: bytes) -> str:
    return hashlib.sha1(b"blob %d\0%b" % (len(data), data), usedforsecurity=False).hexdigest()


def shown(text: str) -> str:
    """Without the password that a URL may have in it."""
    return _CREDENTIALS.sub("", text)


class Repository:
    def __init__(self, folder: str, remote: str, name: str) -> None:
        self._folder = folder
        self._remote = remote
        self._branch = f"refs/heads/memd/{name}"

    def prepare(self) -> None:
        """Make it, or clear what a killed git left in it."""
        if not os.path.exists(os.path.join(self._folder, "HEAD")):
            self.discard()
            os.makedirs(os.path.dirname(self._folder), mode=0o700, exist_ok=True)
            os.mkdir(self._folder, 0o700)
            self._local("init", "--quiet", "--bare", "--template=", "--object-format=sha1")
        for pattern in ("*.lock", "refs/memd/*.lock"):
            for lock in glob.glob(pattern, root_dir=self._folder):
                os.unlink(os.path.join(self._folder, lock))

    def discard(self) -> None:
        """All of it can be fetched again."""
        shutil.rmtree(self._folder, ignore_errors=True)

    def fetch(self) -> str | None:
        """The remote's last commit of this store, if it has the store."""
        refspec = f"+{self._branch}:refs/memd/remote"
        done = self._git(
            "fetch", "--quiet", "--no-tags", "--no-recurse-submodules", "--", self._remote, refspec
        )
        if done.returncode == 0:
            with open(os.path.join(self._folder, "FETCH_HEAD"), "rb") as fetched:
                return fetched.read(40).decode()
        if b"couldn't find remote ref" in done.stderr:
            return None
        if self._git("fsck", "--connectivity-only", "--no-dangling").returncode:
            self.discard()
        raise self._failure("fetch from", done.stderr)

    def push(self, commit: str) -> None:
        options = ("--quiet", "--no-verify", "--no-signed", "--no-follow-tags", "--recurse-submodules=no")
        done = self._git("push", *options, "--", self._remote, f"{commit}:{self._branch}")
        if done.returncode:
            said = done.stderr.decode(errors="replace")
            if any(sign in said for sign in _OUTRUN):
                raise PushRejected("other machines keep pushing first", "Sync again.")
            raise self._failure("push to", done.stderr)

    def common_ancestor(self, one: str, other: str) -> str | None:
        return one if one == other else self._git("merge-base", one, other).stdout.decode().strip() or None

    def moves(self, base: str | None, head: str) -> dict[str, str]:
        """Where files have moved since `base`. A file with no id in its header is followed by this."""
        first_at: dict[str, str] = {}
        log = self._local("rev-list", "--reverse", "--format=%b", f"{base}..{head}") if base else b""
        for line in log.decode(errors="replace").split("\n"):
            with contextlib.suppress(msgspec.DecodeError):
                if line.startswith(_MOVED):
                    old, new = msgspec.json.decode(line.removeprefix(_MOVED), type=tuple[str, str])
                    first_at[new] = first_at.pop(old, old)
        return {first: last for last, first in first_at.items()}

    def tree(self, commit: str) -> dict[bytes, Item]:
        rows = (row.partition(b"\t") for row in self._local("ls-tree", "-r", "-z", commit).split(b"\0")[:-1])
        return {path: Item(about[:6].decode(), about[-40:].decode()) for about, _, path in rows}

    def sizes(self, ids: Iterable[str]) -> dict[str, int]:
        asked = "".join(f"{id}\n" for id in ids).encode()
        lines = self._local("cat-file", "--batch-check", input=asked).decode().splitlines() if asked else []
        return {words[0]: int(words[2]) for words in map(str.split, lines)}

    def read(self, ids: Iterable[str]) -> dict[str, bytes]:
        asked = "".join(f"{id}\n" for id in ids).encode()
        output, at, blobs = self._local("cat-file", "--batch", input=asked) if asked else b"", 0, {}
        while at < len(output):
            start = output.index(b"\n", at) + 1
            id, _, size = output[at:start].split()
            blobs[id.decode()], at = output[start : start + int(size)], start + int(size) + 1
        return blobs

    def commit(self, parent: str | None, files: Mapping[str, bytes | None], moves: Mapping[str, str]) -> str:
        """A commit with these files changed, or removed where they are None."""
        subject = f"Sync {min(files)}" if len(files) == 1 else f"Sync {len(files):,} files"
        said = "\n".join([subject, "", *(_MOVED + json.dumps(move) for move in moves.items())]).encode()
        host = re.sub(r"[^\w.-]", "", os.uname().nodename, flags=re.ASCII) or "localhost"
        stream = [
            b"commit refs/memd/outgoing\nmark :1\n",
            f"committer memd <memd@{host}> {int(time.time())} +0000\n".encode(),
            b"data %d\n%b\n" % (len(said), said),
            f"from {parent}\n".encode() if parent else b"",
        ]
        for path, data in sorted(files.items(), key=lambda file: file[1] is not None):
            name = b'"%b"' % b"".join(b"\\%03o" % byte for byte in path.encode())
            stream.append(
                b"D %b\n" % name
                if data is None
                else b"M 100644 inline %b\ndata %d\n%b\n" % (name, len(data), data)
            )
        stream.append(b"\nget-mark :1\n")
        # `--force` is for our own scratch ref, which may still be at a commit that was never pushed.
        return self._local("fast-import", "--quiet", "--force", input=b"".join(stream)).decode().strip()

    def _local(self, *args: str, input: bytes = b"") -> bytes:
        done = self._git(*args, input=input)
        if done.returncode or b" missing\n" in done.stdout[:60]:
            self.discard()
            said = done.stderr.decode(errors="replace").strip()[-300:]
            raise Unavailable(
                f"git {args[0]} failed on memd's own copy: {said}", "It was discarded. Sync again."
            )
        return done.stdout

    def _git(self, *args: str, input: bytes = b"") -> subprocess.CompletedProcess[bytes]:
        try:
            process = git.launch(
                [f"--git-dir={self._folder}", *args],
                cwd="/",
                config=_CONFIG,
                environment=_NO_PROMPTS,
                inherit=_PASSED_ON,
                stderr=subprocess.PIPE,
                new_session=True,  # Leaves ssh no terminal to prompt on.
            )
        except FileNotFoundError:
            raise Unavailable("sync needs git, which is not on the daemon's PATH", "Install git.") from None
        with process:
            try:
                output, said = process.communicate(input, TIMEOUT_SECONDS)
            except subprocess.TimeoutExpired:
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
                message = f"git {args[0]} did not finish within {TIMEOUT_SECONDS:g} s"
                raise Unavailable(message, "Check the network, then sync again.") from None
        return subprocess.CompletedProcess(process.args, process.returncode, output, said)

    def _failure(self, doing: str, stderr: bytes) -> Unavailable:
        said = " ".join(
            line.strip()
            for line in stderr.decode(errors="replace").split("\n")
            if not line.startswith("hint:")
        )
        remote = shown(self._remote)
        hint = f"Check that `git ls-remote {remote}` works without asking for anything, then sync again."
        return Unavailable(f"cannot {doing} {remote}: {shown(said).strip()[:400]}", hint)
