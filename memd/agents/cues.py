"""Matching a command or a path against cues, in the daemon and, from a file of all cues, in the hook.

A cue is text. It is compared word by word, and never compiled or run. `memctl hook` imports this module.
"""

import os

from memd import paths
from memd.agents import shell

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator
    from typing import Literal

    Kind = Literal["command", "derived", "path"]
    """A "derived" cue is a command that memd found in a note's text."""
    Command = tuple[list[str], set[str], set[int]]
    """A program with its plain words, its flags, and the places of the words that may be a flag's value."""

# What only starts another program, by its first words.
_LAUNCHERS = """
    sudo env command time timeout nice nohup xargs exec npx bunx uvx python py node bash sh zsh php ruby pwsh
    uv:run poetry:run pipenv:run bundle:exec pnpm:exec pnpm:dlx
""".split()  # noqa: SIM905
_SCRIPT_RUNNERS = ("npm", "pnpm", "yarn", "bun")
_MAX_WORDS_BEFORE_PROGRAM = 30


def commands_in(line: str) -> "list[Command]":
    return [command for words in shell.commands(line) for command in readings(words)]


def readings(words: list[str]) -> "Iterator[Command]":
    """Yield a simple command as it is written, and then each command that it may start.

    memd does not know which flags take a value, so `sudo -u me ls` may start `me ls`, or `ls`.
    """
    starts, variables = {0}, set[str]()
    for at, word in enumerate(words[:_MAX_WORDS_BEFORE_PROGRAM]):
        if at not in starts:
            continue
        if word.startswith("-"):
            starts |= {at + 1, at + 2} if _may_take_value(word) and word != "-m" else {at + 1}
        elif "=" in word and word.partition("=")[0].isidentifier():
            variables.add(f"-{word}")  # A cue asks for a variable as it does for a flag.
            starts.add(at + 1)
        elif word.rstrip("smhd").replace(".", "").isdigit():  # The duration of `timeout`.
            starts.add(at + 1)
        else:
            yield _command(words[at:], variables)
            if _program(word) in shell.SHELLS and words[at + 1 : -1] in (["-c"], ["-lc"]):
                yield from commands_in(words[-1])
                return
            starts.add(at + launcher_words(words[at : at + 2]))


def launcher_words(words: list[str]) -> int:
    """Return how many of a command's first words only start another program."""
    program = _program(words[0])
    return 2 if words[1:] and f"{program}:{words[1]}" in _LAUNCHERS else int(program in _LAUNCHERS)


def _program(word: str) -> str:
    name = os.path.basename(word)
    return "python" if name.rstrip("0123456789.") == "python" else name


def _may_take_value(word: str) -> bool:
    return word.startswith("-") and "=" not in word and word != "--"


def _command(words: list[str], variables: set[str]) -> "Command":
    """`-rf` is `-r` and `-f`, and `npm run build` is `npm build`."""
    plain, flags, values = [_program(words[0])], set(variables), set[int]()
    for at, word in enumerate(words[1:], 1):
        if word.startswith("-") and word[1:].isalpha():
            flags |= {f"-{letter}" for letter in word[1:]}
        elif word.startswith("-"):
            flags |= {word, word.partition("=")[0]}
        elif not (word == "run" and plain[0] in _SCRIPT_RUNNERS and len(plain) == 1 + len(values)):
            if _may_take_value(words[at - 1]):
                values.add(len(plain))
            plain.append(word)
    return plain, flags, values


def matches_command(kind: "Kind", cue: str, command: "Command") -> bool:
    """Return whether a cue's words start the command's, and the command has all its flags."""
    words, flags, values = command
    program, *rest = cue.split("\t")
    cue_words = [program, *(part for part in rest if not part.startswith("-"))]
    cue_flags = [part for part in rest if part.startswith("-")]
    if kind == "derived" and cue_words == ["git", "checkout"] and "-b" in flags.difference(cue_flags):
        return False
    is_task = kind == "derived" and ":" in cue_words[0]  # Such as `cache:reset`, whichever program runs it.
    has_words = cue_words[0] in words[1:3] if is_task else _starts_with(cue_words, words, values)
    return has_words and all(any(_matches_name(wanted, flag) for flag in flags) for wanted in cue_flags)


def _starts_with(wanted: list[str], words: list[str], values: set[int]) -> bool:
    """The words at the places `values` may be passed over."""
    counts = {0}
    for at, word in enumerate(words):
        longer = {count + 1 for count in counts if _matches_name(wanted[count], word)}
        counts = counts | longer if at in values else longer
        if not counts or len(wanted) in counts:
            break
    return len(wanted) in counts


def matches_path(glob: str, path: str) -> bool:
    """Return whether a relative glob matches a path. One with no slash inside matches at any depth."""
    parts = (glob if "/" in glob.rstrip("/") else f"**/{glob}").removeprefix("./").rstrip("/").split("/")
    names, reached = path.split("/"), {0}
    for part in parts:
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
    for each in commands_in(command) if listed else ():
        for kind in (kind for kind in kinds if kind != "path"):
            starts = each[0][: 3 if kind == "derived" else 1]
            found = (cue for start in starts for cue in _starting(listed, kind, start))
            if any(matches_command(kind, cue, each) for cue in found):
                return True
    # Only the daemon knows the project's top folder, so here a glob may start in any.
    globs = _starting(listed, "path", "") if "path" in kinds else []
    return any(
        matches_path("**/" + glob.removeprefix("./").lstrip("/"), path) for path in files for glob in globs
    )


def _starting(listed: str, kind: "Kind", start: str) -> list[str]:
    return [start + rest.partition("\n")[0] for rest in listed.split(f"\n{kind} {start}")[1:]]
