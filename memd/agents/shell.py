"""Finds the Markdown files and folders that a shell command names, and what it does to each.

It follows quotes, `cd`, and the variables that the command itself sets. It does not see a path that a script
or another command builds. `memctl hook` runs it for every shell command, and `shlex` would be slower, and
would not tell a quoted `>` from a redirect.
"""

import os
import re

from memd import paths

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator
    from typing import Literal

    Use = Literal["read", "maybe_write", "write", "overwrite"]
    """A "read" shows the model the whole file. An unknown program gives a "maybe_write"."""

_COMMAND_CHARS = 20_000
_HEREDOC = r"""(?ms)(?<!<)<<-?[ \t]*\\?(['"]?)([A-Za-z_][\w-]*)\1([^\n]*)\n(?:.*?^\t*\2$|.*)"""
_WORD = r"""(?:[^\s'"\\|;&()<>]|\\.|'[^']*'|"(?:[^"\\]|\\.)*")+"""
_TOKEN = rf"(?s)#[^\n]*|[\d&]?(>>|>[|&]?|<+&?)|([|;&()\n])|({_WORD})"
_QUOTING = r"""(?s)'([^']*)'|"((?:[^"\\]|\\.)*)"|\\(.)|([^'"\\]+)"""

_PREFIXES = "! { if then else elif while until do time sudo env command export".split()  # noqa: SIM905
_WRITERS = ("rm", "rmdir", "unlink", "trash", "mv", "truncate", "sponge")
_COPIERS = ("cp", "mv", "install", "rsync", "ln")
_READERS = """
    memctl echo printf ls head tail less wc grep egrep fgrep rg diff cmp stat file du tree test [ [[ cut nl
    bat mkdir basename dirname realpath readlink md5sum shasum sha256sum sed awk find cat git
""".split()  # noqa: SIM905


def without_heredocs(command: str) -> str:
    """Return the start of the command, without the text that it feeds to programs."""
    return (re.sub(_HEREDOC, r"\3", command) if "<<" in command else command)[:_COMMAND_CHARS]


def uses(command: str, cwd: str) -> "Iterator[tuple[str, Use]]":
    """Yield the absolute path, which may be a glob, of each Markdown file or folder that the command uses."""
    variables = {"HOME": paths.home(), "PWD": cwd}
    outer: list[str] = []
    words: list[str] = []
    redirect, is_shown = "", True
    for arrow, separator, word in re.findall(_TOKEN, without_heredocs(command).replace("||", ";") + "\n"):
        if arrow:
            redirect = arrow
        elif word and redirect:
            if ">" in redirect and "&" not in redirect and word != "/dev/null":
                is_shown, target = False, _expanded(word, variables)
                yield from _named([target], "write" if redirect == ">>" else "overwrite", variables["PWD"])
            redirect = ""
        elif word and word != "\\\n":
            word = _expanded(word, variables)
            name, equals, value = word.partition("=")
            if not words and equals and name.isidentifier():
                variables[name] = _expanded("~", variables) + value[1:] if value[:2] == "~/" else value
            elif words or word not in _PREFIXES:
                words.append(word)
        elif separator:
            if words[:1] in (["cd"], ["pushd"]):
                variables["PWD"] = os.path.join(variables["PWD"], words[-1] if words[1:] else paths.home())
            elif words:
                yield from _of_program(words, variables["PWD"], is_shown and separator != "|")
            if separator == "(":
                outer.append(variables["PWD"])
            elif separator == ")" and outer:
                variables["PWD"] = outer.pop()
            words, redirect, is_shown = [], "", True


def _expanded(word: str, variables: dict[str, str]) -> str:
    """Return a word without its quotes, and with `~` and the known variables replaced."""
    home = variables["HOME"] if word.partition("/")[0] == "~" else ""
    word = word[1:] if home else word
    if not any(sign in word for sign in "'\"\\$"):
        return home + word
    parts = [home]
    for literal, quoted, escaped, bare in re.findall(_QUOTING, word):
        text = quoted or bare
        if "$" in text:
            text = re.sub(r"\$(?:\{(\w+)\}|(\w+))", lambda m: variables.get(m[1] or m[2], m[0]), text)
        parts.append(literal or escaped.strip("\n") or text)
    return "".join(parts)[:_COMMAND_CHARS]


def _of_program(words: list[str], cwd: str, is_shown: bool) -> "Iterator[tuple[str, Use]]":
    if os.path.basename(words[0]) == "git" and words[1:2] in (["rm"], ["mv"]):
        words = words[1:]
    program, options = os.path.basename(words[0]), [word for word in words[1:] if word.startswith("-")]
    names = [word for word in words[1:] if word and not word.startswith("-")]
    flags = "".join(option.partition(".")[0] for option in options if not option.startswith("--"))
    if program in _COPIERS and len(names) > 1:
        *names, target = names
        is_folder = os.path.isdir(os.path.join(cwd, target))
        inside = [os.path.join(target, os.path.basename(name)) for name in names]
        yield from _named(inside if is_folder else [target], "write", cwd)
    if program == "tee":
        yield from _named(names, "write" if "a" in flags or "--append" in options else "overwrite", cwd)
    elif program in _WRITERS:
        yield from _named(names, "write", cwd)
    elif program in ("sed", "gsed", "perl") and ("i" in flags or "--in-place" in "".join(options)):
        yield from _named(filter(_is_file_name, names), "write", cwd)
    elif program == "find" and not {"-delete", "rm", "sed", "mv"}.isdisjoint(words):
        yield from _named(names[:1], "maybe_write", cwd)
    elif program == "cat" and is_shown:
        yield from _named(filter(_is_file_name, names), "read", cwd)
    elif program not in _READERS and program not in _COPIERS:
        yield from _named(filter(_is_file_name, names), "maybe_write", cwd)


def _is_file_name(word: str) -> bool:
    return word.lower().endswith((".md", "*"))


def _named(words: "Iterable[str]", use: "Use", cwd: str) -> "Iterator[tuple[str, Use]]":
    for word in words:
        path = os.path.normpath(os.path.join(cwd, word))
        # A path with no extension may be a folder, which is gone by the hook after the command.
        is_wanted = _is_file_name(word) or "." not in os.path.basename(path) or os.path.isdir(path)
        if is_wanted and os.path.isabs(path) and not any(sign in path for sign in "\0\n$"):
            yield path, use
