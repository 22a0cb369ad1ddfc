"""A note's cues: the commands and paths in its header key `when`, and the commands that its words name.

Only about four in five of those that are derived from the words are right, so they never stop anything.
"""

import re
from collections.abc import Iterator
from itertools import takewhile
from typing import TYPE_CHECKING, NamedTuple

from memd import paths
from memd.agents import cues, shell
from memd.markdown import titles
from memd.markdown.sanitize import sanitize
from memd.markdown.scalars import NULLS
from memd.store.model import logs
from memd.store.model.document import Doc

if TYPE_CHECKING:
    from memd.agents.cues import Kind

MAX_CUES, _CUE_CHARS, _SENTENCE_CHARS, _WORDS = 50, 300, 300, 3
_SCRIPT = re.compile(r"[\w.-]+\.(?:sh|py|[cm]?js|ts|rb|pl|ps1|bat)")
_PLAIN_WORD = re.compile(r"[A-Za-z_][\w:@./-]*")
_CODE = re.compile(r"`([^`\n]{3,300})`")
# Without backticks, only a known program or a task's name shows that words are a command.
_PROGRAM = (
    r"git|gh(?: (?:pr|issue|run|release|repo))?|(?:npm|pnpm|yarn)(?: run)?|docker(?: compose)?"
    r"|kubectl|terraform|cargo|dotnet|pip"
)
_TASK = r"[a-z]{2,}(?::[a-z][a-z-]+)+(?![\w/])"
_IN_PROSE = re.compile(rf"(?<![\w/.`-])(?:(?:{_PROGRAM}) [a-z][\w:-]*(?: --?[A-Za-z][\w-]*)*|{_TASK})")
_READERS = (
    *("cat", "cd", "echo", "find", "grep", "head", "ls", "rg", "tail", "wc"),
    *("git\tstatus", "git\tlog", "git\tdiff", "git\tshow"),
)
_LIST = '["git stash", "*.lock"]'
# What a writer may expect to have a meaning that it has not, and how to write it instead.
_MISTAKES = (
    (r"""\A(?:\[.*\]\Z|\[["']|\{'|- )""", f"it is no list of texts. Quote each item, as in {_LIST}"),
    (r"\A\w+\(.*\)\Z", "it names a tool. Give only what is inside the brackets"),
    (",", f"commas and braces make no list. Give each item by itself, as in {_LIST}"),
    (r"\A[!^$]|\A\S*[?|\\]", "only `*` and `**` are special. Write it with those"),
    (r"\A(?:\S*/)?\.\./\S*\Z", "it has `..`. Start at the project's top folder, at `/` or at `~/`"),
)


class Cue(NamedTuple):
    kind: "Kind"
    text: str
    """A glob, or a command's words and flags with tabs between."""
    sentence: str = ""
    """For a derived cue: the words that it was found in."""


def stated_in(doc: Doc) -> list[str]:
    """Return the values of the header key `when`, as text."""
    value = doc.header.values.get("when") if doc.role == "record" else None
    texts = (str(each).strip() for each in (value if isinstance(value, list) else [value or ""]))
    return [text for text in texts if text not in NULLS]


def stated(doc: Doc) -> list[Cue]:
    return [cue for text in stated_in(doc)[:MAX_CUES] for cue in of_value(text)]


def of_value(text: str) -> list[Cue]:
    """Return the cues that a value of `when` stands for. A script is both a path and a command."""
    return [] if _mistake_in(text) else [*_stated_paths(text), *_stated_commands(text)]


def fault_of(text: str) -> str | None:
    """Return why a value of `when` never applies, and how to write it. Return None if it does apply."""
    if of_value(text):
        return None
    if re.fullmatch(r"[\w-]+", text):
        return f"it is too broad. Add a subcommand or a flag, or for a file write `**/{text[:60]}`"
    return _mistake_in(text) or (
        "it is too broad. Give a program with its subcommand or flag, or a path with a name in it"
    )


def _mistake_in(text: str) -> str | None:
    if len(text) > _CUE_CHARS or not text.isprintable():
        return f"it is not one line of at most {_CUE_CHARS} characters. Give a list, as in {_LIST}"
    if advice := next((advice for sign, advice in _MISTAKES if re.search(sign, text)), None):
        return advice
    if " " in text and not shell.has_only_words(text):
        return "it is more than one command's words. Give the one command to stop, with no pipe or redirect"
    return None


def _stated_paths(text: str) -> list[Cue]:
    first = text.split()[0]
    if first == text:
        is_path = bool(re.search(r"[/.*]|\A[A-Z][\w-]*\Z", text)) and not text.endswith(":*")
    else:
        is_path = "/" in first or bool(re.search(r"(?:\.\w+|/\**)\Z", text))
    if not is_path or not re.search(r"\w", text):
        return []
    if text.startswith("/"):  # It is absolute, or starts at the project's top folder as in .gitignore.
        return [Cue("path", text), Cue("path", f".{text}")]
    return [Cue("path", re.sub(r"\A~(?=/)", lambda _: paths.home(), text))]


def _stated_commands(text: str) -> list[Cue]:
    """A last ` *` or `:*` may stand for nothing, as it does in an agent's permissions."""
    written = next(cues.readings(next(shell.commands(text.removesuffix(" *")), [])), None)
    if not written or not shell.has_only_words(text):
        return []
    (program, *words), flags, _ = written
    is_script = _SCRIPT.fullmatch(program) or (text.startswith("./") and " " not in text)
    is_program = program and "*" not in text.split()[0].partition("=")[0] + program
    is_specific = is_program and ("".join(words).strip("*") or flags or is_script)
    found = [Cue("command", "\t".join([program, *words, *sorted(flags)]))] if is_specific else []
    return found + _stated_commands(text[:-2]) if text.endswith(":*") else found


def derived(doc: Doc, entry: tuple[str, str] | None, body: str) -> list[Cue]:
    """Return the commands that a note names. `entry` is its title and hook. Only a rule's `body` is used."""
    if doc.role != "record" or "when" in doc.header.values:
        return []
    found: dict[str, Cue] = {}
    for summary in filter(None, (doc.header.get("description"), entry and " — ".join(filter(None, entry)))):
        for text in (*_CODE.findall(summary), *_IN_PROSE.findall(summary)):
            for cue in _commands(text):
                found.setdefault(cue, Cue("derived", cue, sentence(summary)))
    name = set(re.findall(r"[a-z0-9]+", f"{doc.id} {doc.header.get('name') or ''}".lower()))
    for number, paragraph in enumerate(_paragraphs(body) if doc.is_rule else ()):
        for words in re.split(r"(?<=[.!?])\s+(?=[A-Z*`])|\n(?=\s*[-*+] )", paragraph):
            for cue in (cue for text in _CODE.findall(words) for cue in _commands(text)):
                subcommand = [word for word in cue.split("\t") if word[0] != "-"][1:2]
                if number == 0 or name.intersection(subcommand):
                    found.setdefault(cue, Cue("derived", cue, sentence(words)))
    return [] if not found or logs.is_log(doc) else list(found.values())[:MAX_CUES]


def _commands(text: str) -> Iterator[str]:
    for written in shell.commands(re.sub(r"<[\w -]+>", "$_", text)):
        started = (each[:2] for each in cues.readings(written) if not cues.launcher_words(each[0]))
        words, flags = next(started, ([], set[str]()))
        plain = list(takewhile(_PLAIN_WORD.fullmatch, words))[: 1 + _WORDS]
        is_specific = plain and (plain[1:] or flags or _SCRIPT.fullmatch(plain[0]) or ":" in plain[0])
        if is_specific and plain[0] not in _READERS and "\t".join(plain[:2]) not in _READERS:
            yield "\t".join([*plain, *sorted(flag for flag in flags if re.fullmatch(r"--?\w[\w-]*", flag))])


def _paragraphs(body: str) -> list[str]:
    parts = (re.sub(r"(?m)^#.*", "", part).strip() for part in re.split(r"\n\s*\n", body))
    return [part for part in parts if part]


def own_sentence(doc: Doc, entry: tuple[str, str] | None, body: str) -> str:
    """Return what a note says, in a sentence or two of its own: its summary, and then its opening."""
    summary, opening = (
        doc.header.get("description") or (entry[1] if entry else ""),
        "".join(_paragraphs(body)[:1]),
    )
    if not summary or summary.casefold() in opening.casefold():
        return sentence(opening or (entry[0] if entry else doc.id))
    return sentence(f"{summary.rstrip('.')}. {opening}")


def sentence(text: str) -> str:
    return titles.shorten(" ".join(sanitize(text).split()), _SENTENCE_CHARS)
