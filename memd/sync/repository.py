"""A store's bare git repository in the state directory, through which sync fetches and pushes.

It has no working tree, and never touches the user's own repositories. On the remote, a store is the branch
`memd/NAME`. That branch has no merges: each push goes on top of what was last fetched.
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
# git must fail rather than prompt, since a daemon has no user to type a password.
_NO_PROMPTS = {
    "GIT_TERMINAL_PROMPT": "0",
    "GIT_ASKPASS": "false",
    "SSH_ASKPASS_REQUIRE": "never",
    "GCM_INTERACTIVE": "never",
    "LC_ALL": "C",
}
_INHERITED_GIT_VARIABLES = (
    "GIT_SSH",
    "GIT_SSL_",
    "GIT_CONFIG_GLOBAL",
    "GIT_CONFIG_SYSTEM",
    "GIT_CONFIG_NOSYSTEM",
    "GIT_EXEC_PATH",
)
_MOVED = "Moved: "
"""Starts a line in a git commit's message that records a moved file, as JSON: [old path, new path]."""
_CREDENTIALS = re.compile(r"(?<=://)[^/@\s]+@")
_PUSH_REJECTED_TEXTS = (
    "non-fast-forward",
    "fetch first",
    "cannot lock ref",
    "failed to update ref",
    "reference already exists",
)


class Item(NamedTuple):
    """A file in a git tree: its mode and its blob id."""

    mode: str
    id: str


class PushRejected(Unavailable):
    """Another machine pushed first."""


def blob_id(data: bytes) -> str:
    """Return the id that git gives a file with this content."""
    return hashlib.sha1(b"blob %d\0%b" % (len(data), data), usedforsecurity=False).hexdigest()


def shown(text: str) -> str:
    """Return `text` without the user name and password of any URL in it, so that it is safe to show."""
    return _CREDENTIALS.sub("", text)


class Repository:
    def __init__(self, folder: str, remote: str, name: str) -> None:
        self._folder = folder
        self._remote = remote
        self._branch = f"refs/heads/memd/{name}"

    def prepare(self) -> None:
        """Create the repository if it is missing, and delete lock files that a killed git left in it."""
        if not os.path.exists(os.path.join(self._folder, "HEAD")):
            self.discard()
            os.makedirs(os.path.dirname(self._folder), mode=0o700, exist_ok=True)
            os.mkdir(self._folder, 0o700)
            self._git_or_discard("init", "--quiet", "--bare", "--template=", "--object-format=sha1")
        for pattern in ("*.lock", "refs/memd/*.lock"):
            for lock in glob.glob(pattern, root_dir=self._folder):
                os.unlink(os.path.join(self._folder, lock))

    def discard(self) -> None:
        """Delete the repository. Everything in it can be fetched again."""
        shutil.rmtree(self._folder, ignore_errors=True)

    def fetch(self) -> str | None:
        """Fetch the store's branch. Return its last git commit, or None if the remote has no such branch."""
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
        """Push `commit` to the store's branch. Raises PushRejected if another machine pushed first."""
        options = ("--quiet", "--no-verify", "--no-signed", "--no-follow-tags", "--recurse-submodules=no")
        done = self._git("push", *options, "--", self._remote, f"{commit}:{self._branch}")
        if done.returncode:
            stderr = done.stderr.decode(errors="replace")
            if any(text in stderr for text in _PUSH_REJECTED_TEXTS):
                raise PushRejected("other machines keep pushing first", "Sync again.")
            raise self._failure("push to", done.stderr)

    def common_ancestor(self, one: str, other: str) -> str | None:
        return one if one == other else self._git("merge-base", one, other).stdout.decode().strip() or None

    def moves(self, base: str | None, head: str) -> dict[str, str]:
        """Return the files that moved between `base` and `head`, as {old path: new path}.

        Sync needs this to follow a file that has no id in its header.
        """
        original_path: dict[str, str] = {}
        log = self._git_or_discard("rev-list", "--reverse", "--format=%b", f"{base}..{head}") if base else b""
        for line in log.decode(errors="replace").split("\n"):
            with contextlib.suppress(msgspec.DecodeError):
                if line.startswith(_MOVED):
                    old, new = msgspec.json.decode(line.removeprefix(_MOVED), type=tuple[str, str])
                    original_path[new] = original_path.pop(old, old)
        return {first: last for last, first in original_path.items()}

    def tree(self, commit: str) -> dict[bytes, Item]:
        """Return every file in a git commit, by path."""
        rows = (
            row.partition(b"\t")
            for row in self._git_or_discard("ls-tree", "-r", "-z", commit).split(b"\0")[:-1]
        )
        return {path: Item(info[:6].decode(), info[-40:].decode()) for info, _, path in rows}

    def sizes(self, ids: Iterable[str]) -> dict[str, int]:
        """Return the size of each blob, by id."""
        request = "".join(f"{id}\n" for id in ids).encode()
        lines = (
            self._git_or_discard("cat-file", "--batch-check", input=request).decode().splitlines()
            if request
            else []
        )
        return {words[0]: int(words[2]) for words in map(str.split, lines)}

    def read(self, ids: Iterable[str]) -> dict[str, bytes]:
        """Return the content of each blob, by id."""
        request = "".join(f"{id}\n" for id in ids).encode()
        output, at, blobs = (
            self._git_or_discard("cat-file", "--batch", input=request) if request else b"",
            0,
            {},
        )
        while at < len(output):
            start = output.index(b"\n", at) + 1
            id, _, size = output[at:start].split()
            blobs[id.decode()], at = output[start : start + int(size)], start + int(size) + 1
        return blobs

    def commit(self, parent: str | None, files: Mapping[str, bytes | None], moves: Mapping[str, str]) -> str:
        """Create a git commit that changes `files`, and return its id. A value of None removes the file."""
        subject = f"Sync {min(files)}" if len(files) == 1 else f"Sync {len(files):,} files"
        message = "\n".join([subject, "", *(_MOVED + json.dumps(move) for move in moves.items())]).encode()
        host = re.sub(r"[^\w.-]", "", os.uname().nodename, flags=re.ASCII) or "localhost"
        stream = [
            b"commit refs/memd/outgoing\nmark :1\n",
            f"committer memd <memd@{host}> {int(time.time())} +0000\n".encode(),
            b"data %d\n%b\n" % (len(message), message),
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
        # `--force`, because refs/memd/outgoing may still point to a git commit that was never pushed.
        output = self._git_or_discard("fast-import", "--quiet", "--force", input=b"".join(stream))
        return output.decode().strip()

    def _git_or_discard(self, *args: str, input: bytes = b"") -> bytes:
        """Return the output of a local git command. A failure means damage: the repository is deleted."""
        done = self._git(*args, input=input)
        if done.returncode or b" missing\n" in done.stdout[:60]:
            self.discard()
            detail = done.stderr.decode(errors="replace").strip()[-300:]
            raise Unavailable(
                f"git {args[0]} failed in memd's local copy of the remote: {detail}",
                "The copy was deleted, and will be fetched again. Sync again.",
            )
        return done.stdout

    def _git(self, *args: str, input: bytes = b"") -> subprocess.CompletedProcess[bytes]:
        """Run git. Raises Unavailable if git is missing or times out, but not for its exit status."""
        try:
            process = git.launch(
                [f"--git-dir={self._folder}", *args],
                cwd="/",
                config=_CONFIG,
                environment=_NO_PROMPTS,
                inherit=_INHERITED_GIT_VARIABLES,
                stderr=subprocess.PIPE,
                new_session=True,  # Leaves ssh no terminal to prompt on.
            )
        except FileNotFoundError:
            raise Unavailable("sync needs git, which is not on the daemon's PATH", "Install git.") from None
        with process:
            try:
                output, stderr = process.communicate(input, TIMEOUT_SECONDS)
            except subprocess.TimeoutExpired:
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
                message = f"git {args[0]} did not finish within {TIMEOUT_SECONDS:g} s"
                raise Unavailable(message, "Check the network, then sync again.") from None
        return subprocess.CompletedProcess(process.args, process.returncode, output, stderr)

    def _failure(self, doing: str, stderr: bytes) -> Unavailable:
        """Return the error for a failed fetch or push, with git's message and without credentials."""
        detail = " ".join(
            line.strip()
            for line in stderr.decode(errors="replace").split("\n")
            if not line.startswith("hint:")
        )
        remote = shown(self._remote)
        hint = f"Check that `git ls-remote {remote}` works without a prompt, then sync again."
        return Unavailable(f"cannot {doing} {remote}: {shown(detail).strip()[:400]}", hint)
