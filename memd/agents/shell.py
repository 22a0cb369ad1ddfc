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
    """A "read" may show the model some of the file. An unknown program gives a "maybe_write"."""

COMMAND_CHARS = 100_000
_HEREDOC = r"""(?ms)(?<!<)<<-?[ \t]*\\?(['"]?)([A-Za-z_][\w-]*)\1([^\n]*)\n(?:.*?^\t*\2$|.*)"""
_WORD = r"""(?:[^\s'"\\|;&()<>]|\\.|'[^']*'|"(?:[^"\\]|\\.)*")+"""
_TOKEN = rf"(?s)#[^\n]*|[\d&]?(>>|>[|&]?|<+&?)|([|;&()\n])|({_WORD})"
_QUOTING = r"""(?s)'([^']*)'|"((?:[^"\\]|\\.)*)"|\\(.)|([^'"\\]+)"""

_PATH_IN_CODE = r"""(?i)(?<![\w./~$-])(?:(?:~|\$HOME)?/[^\s'"`,;()]+|[\w./-]+\.md\b)"""
_BRACES = r"\{([^{},]*(?:,[^{},]*)+)\}"

_KEYWORDS = ("!", "{", "if", "then", "else", "elif", "while", "until", "do")
_PREFIXES = (*_KEYWORDS, "time", "sudo", "env", "command", "export")
SHELLS = ("sh", "bash", "zsh")
_WRITERS = ("rm", "rmdir", "unlink", "trash", "mv", "truncate", "sponge")
_COPIERS = ("cp", "mv", "install", "rsync", "ln")
_READERS = "head tail less egrep fgrep diff cut nl bat sed awk cat tac sort".split()  # noqa: SIM905
_HARMLESS = """
    memctl echo printf ls wc cmp stat file du tree test [ [[ mkdir basename dirname realpath readlink md5sum
    shasum sha256sum find git
""".split()  # noqa: SIM905


def uses(command: str, cwd: str) -> "Iterator[tuple[str, Use]]":
    """Yield the absolute path, which may be a glob, of each Markdown file or folder that the command uses."""
    variables = {"HOME": paths.home(), "PWD": cwd, "OLDPWD": cwd}
    fed = [match[0] for match in re.finditer(_HEREDOC, command)] if "<<" in command else []
    code = re.sub(_HEREDOC, r"<< _\3", command) if fed else command
    outer: list[str] = []
    pushed: list[str] = []
    words: list[str] = []
    redirect = script = ""
    for arrow, separator, word in re.findall(_TOKEN, code.replace("||", ";") + "\n"):
        if arrow:
            redirect = arrow
        elif word and redirect:
            if redirect == "<<" and fed:
                script = fed.pop(0)
            elif "&" not in redirect and redirect != "<<<" and word != "/dev/null":
                use: Use = "read" if "<" in redirect else "write" if redirect == ">>" else "overwrite"
                yield from _named([_expanded(word, variables)], use, variables["PWD"])
            redirect = ""
        elif word and word != "\\\n":
            expanded = _expanded(word, variables)
            name, equals, value = expanded.partition("=")
            if not words and equals and name.isidentifier():
                variables[name] = _expanded("~", variables) + value[1:] if value[:2] == "~/" else value
            elif words or expanded not in _PREFIXES:
                words += _alternatives(expanded) if "{" in word and word[-1] not in "'\"" else [expanded]
        elif separator:
            if words[:1] in (["cd"], ["pushd"], ["popd"]):
                _change_folder(words, variables, pushed)
            elif words:
                yield from _of_program(words, script, variables["PWD"])
            if separator == "(":
                outer.append(variables["PWD"])
            elif separator == ")" and outer:
                variables["PWD"] = outer.pop()
            words, redirect, script = [], "", ""


def commands(line: str) -> "Iterator[list[str]]":
    """Yield the words of each simple command, without quotes or redirects."""
    code = re.sub(_HEREDOC, r"<< _\3", line) if "<<" in line else line
    words, is_redirected = list[str](), False
    for arrow, separator, word in re.findall(_TOKEN, code + "\n"):
        if word and not is_redirected and word != "\\\n":
            if words or word not in _KEYWORDS:
                words.append(_expanded(word, {"HOME": "~"}))
        elif separator and words:
            yield words
            words = []
        is_redirected = bool(arrow)


def has_only_words(line: str) -> bool:
    """Return whether a line is one simple command, with no redirect or comment."""
    return all(word for _, _, word in re.findall(_TOKEN, line))


def _change_folder(words: list[str], variables: dict[str, str], pushed: list[str]) -> None:
    here = variables["PWD"]
    if words[0] == "popd":
        target = pushed.pop() if pushed else here
    elif words[-1] == "-":
        target = variables["OLDPWD"]
    else:
        target = words[-1] if words[1:] else variables["HOME"]
    if words[0] == "pushd":
        pushed.append(here)
    variables["PWD"], variables["OLDPWD"] = os.path.join(here, target), here


def _alternatives(word: str) -> list[str]:
    """Return the words that the first braces of `a/{b,c}.md` stand for."""
    if not (braces := re.search(_BRACES, word)):
        return [word]
    return [word[: braces.start()] + part + word[braces.end() :] for part in braces[1].split(",")]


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
    return "".join(parts)[:COMMAND_CHARS]


def _of_program(words: list[str], script: str, cwd: str) -> "Iterator[tuple[str, Use]]":
    """`script` is the text that the command feeds to the program."""
    if os.path.basename(words[0]) == "git" and words[1:2] in (["rm"], ["mv"]):
        words = words[1:]
    program, options = os.path.basename(words[0]), [word for word in words[1:] if word.startswith("-")]
    names = [word for word in words[1:] if word and not word.startswith("-")]
    if program in _COPIERS and len(names) > 1:
        folder = names.pop(names.index(words[words.index("-t") + 1])) if "-t" in words[:-1] else None
        target = folder or names.pop()
        is_folder = folder or os.path.isdir(os.path.join(cwd, target))
        copies = [os.path.join(target, os.path.basename(name)) for name in names] if is_folder else [target]
        for copy in copies:
            replaces = _is_file_name(copy) and "*" not in copy and not {"-n", "--no-clobber"} & set(options)
            yield from _named([copy], "overwrite" if replaces else "write", cwd)
    if program == "tee":
        appends = any(re.fullmatch("-[ip]*a[ip]*|--append", option) for option in options)
        yield from _named(names, "write" if appends else "overwrite", cwd)
    elif program in _WRITERS:
        yield from _named(names, "write", cwd)
    elif program in ("sed", "gsed", "perl") and any(map(_is_in_place, options)):
        yield from _named(filter(_is_file_name, names), "write", cwd)
    elif program == "find" and not {"-delete", "rm", "sed", "mv"}.isdisjoint(words):
        yield from _named(names[:1], "maybe_write", cwd)
    elif program in ("grep", "rg") or (program == "find" and "cat" in words):  # These read folders too.
        yield from _named(names[:1] if program == "find" else names[1:] or names, "read", cwd)
    elif program in SHELLS and {"-c", "-lc"} & set(options) and names:
        yield from uses(names[0], cwd)
    elif program in _READERS:
        yield from _named(filter(_is_file_name, names), "read", cwd)
    elif program not in _HARMLESS and program not in _COPIERS:
        code = " ".join([script, *(name for name in names if any(sign in name for sign in "'\"("))])
        in_code = (re.sub(r"\A(~|\$HOME)", paths.home(), path) for path in re.findall(_PATH_IN_CODE, code))
        yield from _named(dict.fromkeys([*filter(_is_file_name, names), *in_code]), "maybe_write", cwd)


def _is_in_place(option: str) -> bool:
    """Only switches that take no value may come before the `i`, so `-Mstrict` is none."""
    return re.match(r"-[0-9alnprsuwzE]*i|--in-place", option) is not None


def _is_file_name(word: str) -> bool:
    return word.lower().endswith((".md", "*"))


def _named(words: "Iterable[str]", use: "Use", cwd: str) -> "Iterator[tuple[str, Use]]":
    for word in words:
        path = os.path.normpath(os.path.join(cwd, word))
        # A path with no extension may be a folder, which is gone by the hook after the command.
        is_wanted = _is_file_name(word) or "." not in os.path.basename(path) or os.path.isdir(path)
        if is_wanted and os.path.isabs(path) and not any(sign in path for sign in "\0\n$"):
            yield path, use
