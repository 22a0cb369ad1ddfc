"""Runs the system's git, and reads the repository around a folder without changing or fetching anything.

Only `launch` raises. For the rest, any failure (no repository, no git, a repository that git does not trust,
a timeout) returns None or an empty result.
"""

import contextlib
import os
import re
import subprocess
import threading
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import IO, NamedTuple

TIMEOUT_SECONDS = 20.0

# A repository's own config can name programs to run, and a user's can change what `log` prints.
_CONFIG = (
    "core.fsmonitor=",
    f"core.hooksPath={os.devnull}",
    "log.showSignature=false",
    "log.follow=false",
    "log.diffMerges=separate",
    "i18n.logOutputEncoding=UTF-8",
)
_ENVIRONMENT = {
    "GIT_OPTIONAL_LOCKS": "0",
    "GIT_TERMINAL_PROMPT": "0",
    "GIT_NO_LAZY_FETCH": "1",
    "GIT_ALLOW_PROTOCOL": "",  # Stops lazy fetches in a git too old for GIT_NO_LAZY_FETCH.
    "LC_ALL": "C",
}
_CONFIG_FILES = ("GIT_CONFIG_GLOBAL", "GIT_CONFIG_SYSTEM", "GIT_CONFIG_NOSYSTEM")
"""The variables that say where the user's config is, which has `safe.directory`."""
_OPERATIONS = {
    "MERGE_HEAD": "a merge",
    "rebase-merge": "a rebase",
    "rebase-apply": "a rebase",
    "CHERRY_PICK_HEAD": "a cherry-pick",
    "REVERT_HEAD": "a revert",
    "sequencer": "a cherry-pick or a revert",
    "BISECT_LOG": "a bisect",
}
"""By the file that marks it in the git directory, each operation that can stop half way."""
_STASH_DAYS = 7
"""An older stash counts as abandoned."""


class Object(NamedTuple):
    """A git object. `kind` is "blob", "tree", "commit" or "tag"."""

    id: str
    kind: str
    data: bytes


class Change(NamedTuple):
    """A file that a git commit changed.

    `path` is relative to the top of the working tree. `old` and `new` are blob ids, or None for no file.
    """

    path: str
    old: str | None
    new: str | None


class Commit(NamedTuple):
    """A git commit. `authored` is its author time, in seconds since the epoch."""

    id: str
    authored: float
    has_parent: bool
    changes: list[Change]


def launch(
    arguments: Sequence[str],
    *,
    cwd: str,
    config: Iterable[str],
    environment: Mapping[str, str],
    inherit: tuple[str, ...] = (),
    stderr: int = subprocess.DEVNULL,
    new_session: bool = False,
) -> subprocess.Popen[bytes]:
    """Start git with pipes for its input and output. The caller waits for it, and kills it on a timeout.

    `config` holds `key=value` settings. git gets this process's variables and then `environment`, but no
    inherited GIT_* variable unless its name starts with a prefix in `inherit`: inside a git hook, GIT_DIR and
    others name the repository of that hook.
    """
    inherited = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith("GIT_") or name.startswith(inherit)
    }
    return subprocess.Popen(
        ["git", *(word for setting in config for word in ("-c", setting)), *arguments],
        cwd=cwd,
        env={**inherited, **environment},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=stderr,
        start_new_session=new_session,
    )


def top(root: str) -> str | None:
    """Return the top folder of the working tree that contains `root`, or None. Does not run git."""
    folder = os.path.realpath(root)
    while not os.path.exists(os.path.join(folder, ".git")):
        if folder == os.path.dirname(folder):
            return None
        folder = os.path.dirname(folder)
    return folder


def main_checkout(checkout: str) -> str:
    """Return the main working tree of the repository, if `checkout` is a linked worktree, else `checkout`."""
    linked = linked_git_dir(checkout)
    # A linked worktree's git directory has a `commondir`. A submodule's has none: it is its own repository.
    if not linked or not (relative := _read_path(os.path.join(linked, "commondir"))):
        return checkout
    # A worktree that was moved or copied by hand is not the one that the repository knows.
    known_as = os.path.join(linked, _read_path(os.path.join(linked, "gitdir")))
    if os.path.realpath(known_as) != os.path.realpath(os.path.join(checkout, ".git")):
        return checkout
    common = os.path.realpath(os.path.join(linked, relative))
    return os.path.dirname(common) if os.path.basename(common) == ".git" else common


def worktrees(checkout: str) -> list[str]:
    """Return the linked worktrees that a main checkout knows of, even deleted ones. Does not run git."""
    links = Path(checkout, ".git", "worktrees").glob("*/gitdir")
    return [os.path.dirname(os.path.normpath(link.parent / _read_path(str(link)))) for link in links]


def head(root: str) -> str | None:
    """Return the id of the git commit that is checked out."""
    return (run(root, "rev-parse", "--quiet", "--verify", "HEAD") or b"").decode().strip() or None


def head_stamp(checkout: str) -> tuple[object, ...] | None:
    """Return a value that changes whenever HEAD moves, or None if `checkout` is none. Does not run git."""
    git_dir = linked_git_dir(checkout) or os.path.join(checkout, ".git")
    if not (named := _read_path(os.path.join(git_dir, "HEAD"))):
        return None
    common = os.path.join(git_dir, _read_path(os.path.join(git_dir, "commondir")))
    stamp: list[object] = [checkout, named]
    stamp += [_read_path(os.path.join(common, named.removeprefix("ref:").strip()))]
    for file in (f"{common}/packed-refs", *(f"{each}/reftable/tables.list" for each in (common, git_dir))):
        with contextlib.suppress(OSError):
            stamp += [(status := os.stat(file)).st_ino, status.st_mtime_ns]
    return tuple(stamp)


def tracked(root: str, folder: str) -> list[str] | None:
    """Return the paths that git tracks at or below `folder`, in any letter case, relative to `root`."""
    output = run(root, "--no-literal-pathspecs", "ls-files", "-z", "--", f":(icase){folder}")
    return None if output is None else os.fsdecode(output).split("\0")[:-1]


def has_just_written(root: str, path: str) -> bool:
    """Return whether git's index knows this very file, as it does after a checkout or a stash."""
    if not top(root) or not run(root, "ls-files", "--", path):
        return False
    # Unlike `git diff`, this goes by the inode and the times, and so lists a file that another program wrote.
    return run(root, "diff-files", "--name-only", "--", path) == b""


def ignored(root: str, paths: Iterable[str]) -> set[str] | None:
    """Return those of the paths that git ignores, whether or not they exist."""
    # git fails for a path beyond a symlink, so it is asked about the link.
    asked = {path: _up_to_link(root, path) for path in paths}
    with _running(root, "check-ignore", "--no-index", "-z", "--stdin") as process:
        if not process:
            return None
        # Without `./`, git would take a leading colon for pathspec magic.
        output = process.communicate(b"".join(os.fsencode(f"./{path}\0") for path in asked.values()))[0]
        found = {path.removeprefix("./") for path in os.fsdecode(output).split("\0")[:-1]}
        if process.returncode not in (0, 1):  # 1 means that none is ignored.
            return None
        return {path for path in asked if asked[path] in found}


def _up_to_link(root: str, path: str) -> str:
    """Return the first folder of `path` that is a symlink, or else `path`."""
    folders = (path[:at] for at, char in enumerate(path) if char == "/")
    return next((folder for folder in folders if os.path.islink(os.path.join(root, folder))), path)


def reflog(root: str, limit: int) -> list[tuple[str, int, str]]:
    """Return the latest moves of HEAD, newest first: to which commit, when, and by which git command."""
    walk = ("--walk-reflogs", f"--max-count={limit}", "--date=unix", "--format=%H %gd %gs")
    listed = (run(root, "log", *walk, "HEAD", "--") or b"").decode(errors="replace")
    return [(id, int(when), by) for id, when, by in re.findall(r"(?m)^(\w+) HEAD@\{(\d+)\} (\w*)", listed)]


def first_commits(root: str) -> list[str]:
    """Return the commits that HEAD's history starts with, which all clones of a repository share."""
    return (run(root, "rev-list", "--max-parents=0", "HEAD", "--") or b"").decode().split()


def remotes(root: str) -> dict[str, str]:
    """Return the URL of each remote by its name, after git's `insteadOf` rules."""
    return dict(re.findall(r"(?m)^(\S+)\t(.*) \(fetch\)", os.fsdecode(run(root, "remote", "-v") or b"")))


def unfinished(root: str, *, stashes: bool = False) -> str | None:
    """Say what git is in the middle of for the files in `root`, or return None.

    With `stashes`, that includes a recent stash that still applies, since a change to its files would make
    `git stash pop` fail.
    """
    if not (git_dir := _git_dir(root)):
        return None
    for marker, operation in _OPERATIONS.items():
        if os.path.exists(os.path.join(git_dir, marker)):
            return f"git is in the middle of {operation}"
    # A conflict from `git stash pop` or `git checkout --merge` leaves no marker.
    if run(root, "ls-files", "--unmerged", "--", "."):
        return "git has an unresolved conflict in the store"
    if stashes and any(_applies(root, stash) for stash in _recent_stashes(root)):
        return "a git stash has changes to the store"
    return None


def _recent_stashes(root: str) -> list[str]:
    listed = run(root, "log", "--walk-reflogs", "--max-count=20", "--format=%H %ct", "refs/stash", "--")
    rows = map(str.split, (listed or b"").decode().splitlines())
    return [id for id, made in rows if abs(time.time() - int(made)) < _STASH_DAYS * 86400]


def _applies(root: str, stash: str) -> bool:
    """Return whether a stash has Markdown files in `root`, none of which has an uncommitted change."""
    changed = run(root, "diff-tree", "-r", "-z", "--name-only", "--relative", f"{stash}^", stash) or b""
    untracked = run(root, "ls-tree", "-r", "-z", "--name-only", f"{stash}^3") or b""
    paths = [path for path in os.fsdecode(changed + untracked).split("\0") if path.lower().endswith(".md")]

    def is_clean(path: str) -> bool:
        # Not `git status`, which would run the filter programs that a repository's config names.
        file, committed = Path(root, path), reader.read(f"HEAD:./{path}")
        if not (committed and file.is_file()):
            return not committed and not file.exists()
        return file.read_bytes().splitlines() == committed.data.splitlines()

    with objects(root) as reader, contextlib.suppress(OSError):
        return bool(paths) and all(map(is_clean, paths))
    return False


def branch(root: str) -> str | None:
    """Return the branch that is checked out or being rebased, or None on a detached HEAD."""
    git_dir = _git_dir(root)
    for name in ("HEAD", "rebase-merge/head-name", "rebase-apply/head-name") if git_dir else ():
        with contextlib.suppress(OSError), open(f"{git_dir}/{name}", "rb") as file:
            _, found, named = file.read(8192).decode(errors="replace").strip().partition("refs/heads/")
            if named == ".invalid":  # A placeholder: this repository keeps its refs in a reftable.
                current = run(root, "branch", "--show-current") or b""
                return current.decode(errors="replace").strip() or None
            if found:
                return named
    return None


def _git_dir(root: str) -> str | None:
    """Return the git directory of the working tree that holds `root`."""
    checkout = top(root)
    return checkout and (linked_git_dir(checkout) or os.path.join(checkout, ".git"))


def linked_git_dir(checkout: str) -> str | None:
    """Return the directory that `.git` names, if `.git` is a file, as in a linked worktree or a submodule."""
    link = _read_path(os.path.join(checkout, ".git"))
    if not link.startswith("gitdir:"):
        return None
    return os.path.join(checkout, link.removeprefix("gitdir:").strip())


def _read_path(file: str) -> str:
    """Return the text of a small file that names a path, or "" if it is missing or cannot name one."""
    if os.path.isfile(file):  # Opening a pipe would block for ever.
        with contextlib.suppress(OSError), open(file, "rb") as stream:
            text = os.fsdecode(stream.read(8192)).strip()
            return "" if "\0" in text else text
    return ""


class Objects:
    """Reads any number of git objects through one `git cat-file --batch` process."""

    def __init__(self, process: subprocess.Popen[bytes] | None) -> None:
        self._process = process

    def read(self, name: str) -> Object | None:
        """Return the object that `name` refers to, such as an id or "HEAD:path", or None."""
        process = self._process
        if not process or not process.stdin or not process.stdout or "\n" in name:
            return None
        with contextlib.suppress(OSError, ValueError):
            process.stdin.write(os.fsencode(name) + b"\n")
            process.stdin.flush()
            # git's reply "NAME missing" raises ValueError, here or in `int`.
            id, kind, size = process.stdout.readline().decode().split()
            data = process.stdout.read(int(size) + 1)
            if len(data) > int(size):
                return Object(id, kind, data[:-1])
        return None

    def files_in(self, name: str) -> dict[str, str]:
        """Return the blob id of each regular file in a tree, by file name.

        This reads the tree once. Asking git for each path would search the tree once for each file.
        """
        tree, files, at = self.read(name), {}, 0
        while tree and tree.kind == "tree" and (end := tree.data.find(b"\0", at)) >= 0:
            mode, _, file = tree.data[at:end].partition(b" ")
            at = end + 1 + len(tree.id) // 2
            if mode.startswith(b"100"):
                files[os.fsdecode(file)] = tree.data[end + 1 : at].hex()
        return files


@contextlib.contextmanager
def objects(root: str) -> Iterator[Objects]:
    """Yield a reader of the repository's objects."""
    with _running(root, "cat-file", "--batch") as process:
        yield Objects(process)


@contextlib.contextmanager
def log(root: str, pathspec: str) -> Iterator[Iterator[Commit]]:
    """Yield an iterator over the first-parent git commits that changed files matching `pathspec`.

    The newest comes first. A rename shows as a removal and an addition.
    """
    walk = ("--first-parent", "-m", "--root", "--format=%H %at %P", "--no-color", "--no-notes")
    changes = ("--raw", "-z", "--no-abbrev", "--no-renames", "--no-ext-diff", "--no-textconv")
    with _running(top(root) or root, "log", *walk, *changes, "HEAD", "--", pathspec) as process:
        yield _commits(process) if process else iter(())


def _commits(process: subprocess.Popen[bytes]) -> Iterator[Commit]:
    """Parse the output of `git log --raw -z`."""
    assert process.stdout
    fields, commit = _fields(process.stdout), None
    for field in fields:
        words = field.split()
        if field.lstrip().startswith(":") and commit:
            old, new = (id if id.strip("0") else None for id in words[2:4])
            commit.changes.append(Change(next(fields, ""), old, new))
        elif words:
            if commit:
                yield commit
            if len(words) < 2 or not words[1].isdigit():
                return
            commit = Commit(words[0], float(words[1]), len(words) > 2, [])
    if commit and process.wait() == 0:  # After a failure, the last commit may be incomplete.
        yield commit


def _fields(stream: IO[bytes]) -> Iterator[str]:
    """Yield the NUL-terminated fields of `stream` as they arrive."""
    rest = b""
    while chunk := os.read(stream.fileno(), 65_536):
        *whole, rest = (rest + chunk).split(b"\0")
        yield from map(os.fsdecode, whole)


def run(root: str, *arguments: str, timeout: float | None = None) -> bytes | None:
    """Run git in `root`. Return its output, or None if it fails."""
    with _running(root, *arguments, timeout=timeout) as process:
        if not process:
            return None
        output = process.communicate()[0]
        return output if process.returncode == 0 else None


@contextlib.contextmanager
def _running(
    root: str, *arguments: str, timeout: float | None = None
) -> Iterator[subprocess.Popen[bytes] | None]:
    """Yield a git process in `root`, or None if none can start. It is killed on a timeout or on exit."""
    process = None
    if top(root):
        with contextlib.suppress(OSError, ValueError):
            process = launch(
                ["--no-pager", *arguments],
                cwd=root,
                config=_CONFIG,
                environment=_ENVIRONMENT,
                inherit=_CONFIG_FILES,
            )
    if not process:
        yield None
        return
    timer = threading.Timer(timeout or TIMEOUT_SECONDS, process.kill)
    timer.daemon = True
    timer.start()
    with contextlib.suppress(BrokenPipeError), process:
        try:
            yield process
        finally:
            timer.cancel()
            process.kill()
