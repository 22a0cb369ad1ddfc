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
import shlex
import shutil
import signal
import subprocess
import time
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from typing import NamedTuple, TypeVar

import msgspec

from memd import git
from memd.client import environment
from memd.errors import Invalid, Unavailable
from memd.markdown.text import lines_of
from memd.store import Origin, origins
from memd.store.model.holds import Hold
from memd.sync import ssh
from memd.sync.addresses import shown

T = TypeVar("T")

TIMEOUT_SECONDS = 120.0
_NAME = re.compile(r"[A-Za-z0-9_][A-Za-z0-9_.-]{0,99}")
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
_TOUCHED = "Touched: "
"""Starts a line that gives a record's age, as JSON: [path, blob id, seconds since the epoch]."""
_HELD = "Held: "
"""Starts a line that has the holds of all the git commit's files, as JSON: {path: hold}."""
_ORIGIN = "Origin: "
"""Starts a line that says who wrote some lines, as JSON: [path, origin, the key of each line]."""
_OTHER_HASH_TEXTS = (
    b"mismatched algorithms",
    b"support this repository's hash algorithm",
    b"mismatched hash",
)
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
    """The remote could not update the branch, perhaps since another machine pushed first."""


class OtherHash(Unavailable):
    """The remote uses the other hash function. The repository has been made again with that one."""


class Notes(NamedTuple):
    """What git commits say about their files, in their messages."""

    moves: Mapping[str, str]
    """The new path of each file that moved, by its old path. Sync follows a file with no id by these."""
    touched: Mapping[tuple[str, str], float]
    """By path and blob id, when a record was last touched. A version that was pushed by hand has no time."""
    origins: Mapping[str, Mapping[int, Origin]] = {}
    """Of the lines that the commits add, by path and key. The path "" has all, for a file that has moved."""
    holds: Mapping[str, Hold] | None = None
    """By path. Only a push to the owner's remote has them."""


def check_name(name: str) -> None:
    if not _NAME.fullmatch(name) or ".." in name or name.endswith((".", ".lock")):
        raise Invalid(
            f"{name[:60]!r} is not a valid name for a synced store", "Use letters, digits, _, - and dots."
        )


def check_remote(remote: str) -> None:
    if remote.startswith("-") or not remote.isprintable() or not (":" in remote or os.path.isabs(remote)):
        raise Invalid(f"{shown(remote)[:100]!r} is not a remote", "Give a git URL, or an absolute path.")


class Repository:
    def __init__(self, folder: str, remote: str, name: str = "") -> None:
        self.folder = folder
        self.remote = remote
        self._branch = f"refs/heads/memd/{name}"
        self.hash_name = "sha1"

    def prepare(self) -> None:
        """Create the repository if it is missing, and delete lock files that a killed git left in it."""
        if os.path.exists(os.path.join(self.folder, "HEAD")):
            self.read_hash_name()
        else:
            self.discard()
            os.makedirs(os.path.dirname(self.folder), mode=0o700, exist_ok=True)
            os.mkdir(self.folder, 0o700)
            self._git_or_discard(
                "init", "--quiet", "--bare", "--template=", f"--object-format={self.hash_name}"
            )
        for pattern in ("*.lock", "refs/**/*.lock"):
            for lock in glob.glob(pattern, root_dir=self.folder, recursive=True):
                os.unlink(os.path.join(self.folder, lock))

    def read_hash_name(self) -> None:
        self.hash_name = self._config.get("extensions.objectformat", "sha1")

    @cached_property
    def _config(self) -> dict[str, str]:
        rows = os.fsdecode(self._git("config", "--list", "-z").stdout).split("\0")
        return {key: value for key, _, value in (row.partition("\n") for row in rows)}

    def blob_id(self, data: bytes) -> str:
        """Return the id that git gives a file with this content."""
        return hashlib.new(
            self.hash_name, b"blob %d\0%b" % (len(data), data), usedforsecurity=False
        ).hexdigest()

    def discard(self) -> None:
        """Delete the repository. Everything in it can be fetched again."""
        shutil.rmtree(self.folder, ignore_errors=True)
        self.forget_config()

    def forget_config(self) -> None:
        self.__dict__.pop("_config", None)

    def fetch(self) -> str | None:
        """Fetch the store's branch. Return its last git commit, or None if the remote has no such branch."""
        if not self._fetch(f"+{self._branch}:refs/memd/remote"):
            return None
        with open(os.path.join(self.folder, "FETCH_HEAD"), "rb") as fetched:
            return fetched.readline().split()[0].decode()

    def _fetch(self, refspec: str, *options: str) -> bool:
        """Return whether the remote has that branch."""
        plain = ("--quiet", "--no-tags", "--no-recurse-submodules")
        done = self._transfer("fetch", *plain, *options, refspec=refspec)
        if done.returncode == 0:
            return True
        if b"couldn't find remote ref" in done.stderr:
            return False
        if self._git("fsck", "--connectivity-only", "--no-dangling").returncode:
            self.discard()
        raise self._failure("fetch from", done.stderr)

    def push(self, commit: str) -> None:
        """Push `commit` to the store's branch. Raises PushRejected if the branch could not be updated."""
        options = ("--quiet", "--no-verify", "--no-signed", "--no-follow-tags", "--recurse-submodules=no")
        done = self._transfer("push", *options, refspec=f"{commit}:{self._branch}")
        if done.returncode:
            rejected = any(text.encode() in done.stderr for text in _PUSH_REJECTED_TEXTS)
            raise self._failure("push to", done.stderr, PushRejected if rejected else Unavailable)

    def common_ancestor(self, one: str, other: str) -> str | None:
        return one if one == other else self._git("merge-base", one, other).stdout.decode().strip() or None

    def notes(self, base: str | None, head: str) -> Notes:
        """Return the notes of the git commits after `base`, up to `head`."""
        log = self._git_or_discard(
            "rev-list", "--reverse", "--format=%b", f"{base}..{head}" if base else head
        )
        lines = log.decode(errors="replace").split("\n")
        original_path: dict[str, str] = {}
        for old, new in _noted(lines, _MOVED, tuple[str, str]) if base else ():
            original_path[new] = original_path.pop(old, old)
        moves = {first: last for last, first in original_path.items()}
        ages = _noted(lines, _TOUCHED, tuple[str, str, float])
        return Notes(moves, {(path, id): touched for path, id, touched in ages}, self._origins(base, head))

    def holds(self, commit: str | None) -> dict[str, Hold]:
        """Return the holds at a git commit, by path. One that was made by hand leaves them as they were."""
        options = ("--max-count=1", "--format=%b", f"--grep=^{_HELD}")
        message = self._git_or_discard("rev-list", *options, commit) if commit else b""
        return next(_noted(message.decode(errors="replace").split("\n"), _HELD, dict[str, Hold]), {})

    def _origins(self, base: str | None, head: str) -> dict[str, dict[int, Origin]]:
        """Return who pushed each added line, with what the commit's message says of who wrote it."""
        options = ("--reverse", "--format=%x00%an%x00%at%x00%b%x00", "--patch", "--unified=0", "--no-renames")
        plain = ("--no-ext-diff", "--no-textconv", "--no-color", "--no-show-signature", "--no-mailmap")
        log = self._git_or_discard("log", *options, *plain, f"{base}..{head}" if base else head)
        fields, found = log.decode(errors="replace").split("\0")[1:], {"": dict[int, Origin]()}
        for person, seconds, message, patch in zip(*[iter(fields)] * 4, strict=False):
            added, removed = (
                {origins.key_of(line[1:]) for line in lines_of(patch) if line[:1] == sign} for sign in "+-"
            )
            new = added - removed
            pushed = Origin(float(seconds) if seconds.isdecimal() else 0, "", "sync", "", person[:200])
            found[""] |= dict.fromkeys(new, pushed)
            for path, said, keys in _noted(message.split("\n"), _ORIGIN, tuple[str, Origin, list[int]]):
                origin = Origin(said.time, said.actor[:200], "sync", said.agent[:200], pushed.person)
                for each in (path, ""):
                    found.setdefault(each, {}).update(dict.fromkeys(new.intersection(keys), origin))
        return found

    def past_versions(self, commit: str) -> set[tuple[str, str]]:
        """Return the path and blob id of every version of a file up to this git commit."""
        options = ("--format=", "--raw", "-z", "--root", "--no-abbrev", "--no-renames", "--no-show-signature")
        fields = self._git_or_discard("log", *options, commit).decode(errors="replace").split("\0")
        return {(path, info.split()[3]) for info, path in zip(fields[::2], fields[1::2], strict=False)}

    def tree(self, commit: str) -> dict[bytes, Item]:
        """Return every file in a git commit, by path."""
        rows = (
            row.partition(b"\t")
            for row in self._git_or_discard("ls-tree", "-r", "-z", commit).split(b"\0")[:-1]
        )
        return {path: Item(info[:6].decode(), info.split()[-1].decode()) for info, _, path in rows}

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

    def commit(self, parent: str | None, files: Mapping[str, bytes | None], notes: Notes) -> str:
        """Create a git commit that changes `files`, and return its id. A value of None removes the file."""
        subject = f"Sync {min(files)}" if len(files) == 1 else f"Sync {len(files):,} files"
        moves = (_MOVED + json.dumps(move) for move in notes.moves.items())
        ages = (_TOUCHED + json.dumps([*version, int(touched)]) for version, touched in notes.touched.items())
        groups = ((path, *group) for path, found in notes.origins.items() for group in origins.grouped(found))
        written = (_ORIGIN + msgspec.json.encode(group).decode() for group in groups)
        held = [] if notes.holds is None else [_HELD + msgspec.json.encode(notes.holds).decode()]
        message = "\n".join([subject, "", *moves, *ages, *written, *held]).encode()
        host = re.sub(r"[^\w.-]", "", os.uname().nodename, flags=re.ASCII) or "localhost"
        name, email = (
            re.sub(r"[<>\n\0]", "", self._config.get(key) or default)
            for key, default in (("user.name", environment.user()), ("user.email", f"memd@{host}"))
        )
        stream = [
            b"commit refs/memd/outgoing\nmark :1\n",
            f"author {name} <{email}> {int(time.time())} +0000\n".encode(errors="replace"),
            f"committer memd <memd@{host}> {int(time.time())} +0000\n".encode(),
            b"data %d\n%b\n" % (len(message), message),
            f"from {parent}\n".encode() if parent else b"",
        ]
        for path, data in sorted(files.items(), key=lambda file: file[1] is not None):
            quoted = b'"%b"' % b"".join(b"\\%03o" % byte for byte in path.encode())
            stream.append(
                b"D %b\n" % quoted
                if data is None
                else b"M 100644 inline %b\ndata %d\n%b\n" % (quoted, len(data), data)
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

    def _transfer(self, *args: str, refspec: str) -> subprocess.CompletedProcess[bytes]:
        """Run a git command that talks to the remote. Raises OtherHash."""
        ssh_command = ssh.command(self._config.get("core.sshcommand", ""))
        done = self._git(*args, "--", self.remote, refspec, ssh_command=ssh_command)
        if done.returncode and any(text in done.stderr for text in _OTHER_HASH_TEXTS):
            self.hash_name = "sha256" if self.hash_name == "sha1" else "sha1"
            self.discard()
            self.prepare()
            raise self._failure("reach", done.stderr, OtherHash)
        return done

    def _git(
        self, *args: str, input: bytes = b"", ssh_command: str | None = None
    ) -> subprocess.CompletedProcess[bytes]:
        """Run git. Raises Unavailable if git is missing or times out, but not for its exit status."""
        try:
            process = git.launch(
                [f"--git-dir={self.folder}", *args],
                cwd="/",
                config=_CONFIG,
                environment=_NO_PROMPTS | ({"GIT_SSH_COMMAND": ssh_command} if ssh_command else {}),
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

    def _failure(self, doing: str, stderr: bytes, kind: type[Unavailable] = Unavailable) -> Unavailable:
        """Return the error for a failed fetch or push, with git's message and without credentials."""
        detail = " ".join(
            line.strip()
            for line in stderr.decode(errors="replace").split("\n")
            if not line.startswith("hint:")
        )
        remote = shown(self.remote)
        if kind is PushRejected:
            hint = "If other machines keep pushing first, sync again. Otherwise, fix that in the remote."
        else:
            check = (
                f"Check that `git ls-remote {shlex.quote(remote)}` works without a prompt, then sync again."
            )
            hint = ssh.missing_agent(detail) or check
        return kind(f"cannot {doing} {remote}: {shown(detail).strip()[:600]}", hint)


def _noted(lines: list[str], prefix: str, shape: type[T]) -> Iterator[T]:
    """Yield the value of each line that starts with `prefix`. Anyone may have written them."""
    for line in lines:
        if line.startswith(prefix):
            with contextlib.suppress(msgspec.DecodeError):
                yield msgspec.json.decode(line.removeprefix(prefix), type=shape)
