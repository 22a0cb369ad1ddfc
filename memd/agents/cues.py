"""Matching a command or a path against cues, in the daemon and, from a file of all cues, in the hook.

A cue is text. It is compared word by word, and never compiled or run. `memctl hook` imports this module.
"""

import os

from memd import paths
from memd.agents import shell

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable
    from typing import Literal

    Kind = Literal["command", "derived", "path"]
    """A "derived" cue is a command that memd found in a note's text."""

# What only starts another program, by its first words.
_LAUNCHERS = """
    sudo nohup npx bunx uvx exec python python3 py node bash sh zsh php ruby pwsh
    uv:run poetry:run pipenv:run bundle:exec pnpm:exec pnpm:dlx
""".split()  # noqa: SIM905
_SCRIPT_RUNNERS = ("npm", "pnpm", "yarn", "bun")


def command_of(words: list[str]) -> tuple[list[str], set[str]]:
    """Return a simple command's program with its plain words, and its flags. `-rf` is `-r` and `-f`."""
    words = list(words)
    while len(words) > 1:
        program = os.path.basename(words[0])
        if not (skipped := 2 if f"{program}:{words[1]}" in _LAUNCHERS else int(program in _LAUNCHERS)):
            break
        del words[:skipped]
        while len(words) > 1 and words[0].startswith("-"):
            del words[0]
    if not words:
        return [], set()
    program, rest = os.path.basename(words[0]), words[1:]
    while program == "git" and rest[:1] in (["-C"], ["-c"]):
        del rest[:2]
    plain, flags = [word for word in rest if not word.startswith("-")], set[str]()
    for flag in (word for word in rest if word.startswith("-")):
        flags |= (
            {f"-{letter}" for letter in flag[1:]} if flag[1:].isalpha() else {flag, flag.partition("=")[0]}
        )
    return [program, *(plain[1:] if program in _SCRIPT_RUNNERS and plain[:1] == ["run"] else plain)], flags


def commands_in(line: str) -> list[tuple[list[str], set[str]]]:
    return [command for words in shell.commands(line) if (command := command_of(words))[0]]


def matches_command(kind: "Kind", cue: str, words: list[str], flags: set[str]) -> bool:
    """Return whether a cue's words start the command's, and the command has all its flags."""
    cue_words, cue_flags = (
        [part for part in cue.split("\t") if part.startswith("-") == is_flag] for is_flag in (False, True)
    )
    if kind == "derived" and cue_words == ["git", "checkout"] and "-b" in flags.difference(cue_flags):
        return False
    is_task = kind == "derived" and ":" in cue_words[0]  # Such as `cache:reset`, whichever program runs it.
    return (cue_words[0] in words[1:3] if is_task else words[: len(cue_words)] == cue_words) and flags >= set(
        cue_flags
    )


def matches_path(glob: str, path: str) -> bool:
    """Return whether a relative glob matches a path. One with no slash inside matches at any depth."""
    parts = glob.rstrip("/").split("/")
    names, reached = path.split("/"), {0}
    for part in [*["**"] * (len(parts) == 1), *parts]:
        if part == "**":
            reached = set(range(min(reached, default=len(names) + 1), len(names) + 1))
        else:
            reached = {at + 1 for at in reached if at < len(names) and _matches_name(part, names[at])}
    # A folder's name stands for all that is in it, but `src/*` only for what is directly in it.
    return len(names) in reached or bool(reached and "*" not in parts[-1])


def _matches_name(glob: str, name: str) -> bool:
    first, *others = glob.split("*")
    if not others or not name.startswith(first):
        return glob == name
    at = len(first)
    for piece in others[:-1]:
        if (found := name.find(piece, at)) < 0:
            return False
        at = found + len(piece)
    return name[at:].endswith(others[-1])


def may_match(kinds: "tuple[Kind, ...]", command: str = "", files: "Iterable[str]" = ()) -> bool:
    """Return whether any store has a cue of these kinds for the command, or for one of the files."""
    try:
        with open(paths.cues_file(), encoding="utf-8") as stream:
            listed = stream.read()
    except (OSError, ValueError):
        return False
    for words, flags in commands_in(command) if listed else ():
        for kind in (kind for kind in kinds if kind != "path"):
            starts = words[:3] if kind == "derived" else words[:1]
            found = (cue for start in starts for cue in _starting(listed, kind, start))
            if any(matches_command(kind, cue, words, flags) for cue in found):
                return True
    # Only the daemon knows the project's top folder, so here a glob may start in any.
    globs = _starting(listed, "path", "") if "path" in kinds else []
    return any(matches_path("**/" + glob.lstrip("/"), path) for path in files for glob in globs)


def _starting(listed: str, kind: "Kind", start: str) -> list[str]:
    return [start + rest.partition("\n")[0] for rest in listed.split(f"\n{kind} {start}")[1:]]
