"""A note's cues: the commands and paths in its header key `when`, and the commands that its words name.

Only about four in five of those that are derived from the words are right, so they never stop anything.
"""

import re
from collections.abc import Iterator
from itertools import takewhile
from typing import TYPE_CHECKING, NamedTuple

from memd import paths
from memd.agents import cues
from memd.markdown import titles
from memd.markdown.sanitize import sanitize
from memd.store.model import logs
from memd.store.model.document import Doc

if TYPE_CHECKING:
    from memd.agents.cues import Kind

_MAX_CUES, _CUE_CHARS, _SENTENCE_CHARS, _WORDS = 50, 300, 300, 3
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


class Cue(NamedTuple):
    kind: "Kind"
    text: str
    """A glob, or a command's words and flags with tabs between."""
    sentence: str = ""
    """For a derived cue: the words that it was found in."""


def stated_in(doc: Doc) -> list[str]:
    """Return the values of the header key `when`."""
    value = doc.header.values.get("when") if doc.role == "record" else None
    values = value if isinstance(value, list) else [doc.header.get("when")] if value else []
    return [text.strip() for text in values[:_MAX_CUES] if isinstance(text, str) and text.strip()]


def of_value(text: str) -> list[Cue]:
    """Return the cues that a value of `when` stands for: none if it is too broad, and two for a script."""
    first, found = text.split()[0], list[Cue]()
    if len(text) > _CUE_CHARS or not text.isprintable():
        return []
    is_one_word = first == text
    is_path = "*" in first or text.endswith("/") or (is_one_word and bool(re.search(r"[/.]|\A[A-Z]", text)))
    if (is_path or ("/" in first and "*" in text)) and re.search(r"\w", text):
        found.append(Cue("path", re.sub(r"\A~(?=/)", lambda _: paths.home(), text.removeprefix("./"))))
    for words, flags in cues.commands_in(text.removesuffix(" *"))[-1:] if "*" not in first else ():
        if words[1:] or flags or _SCRIPT.fullmatch(words[0]) or (is_one_word and text.startswith("./")):
            found.append(Cue("command", "\t".join([*words, *sorted(flags)])))
    return found


def stated(doc: Doc) -> list[Cue]:
    return [cue for text in stated_in(doc) for cue in of_value(text)]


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
    return [] if not found or logs.is_log(doc) else list(found.values())[:_MAX_CUES]


def _commands(text: str) -> Iterator[str]:
    for words, flags in cues.commands_in(re.sub(r"<[\w -]+>", "$_", text)):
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
