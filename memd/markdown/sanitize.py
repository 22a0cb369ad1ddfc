"""The one filter on text that memd gives an agent, and its inverse for text that the agent writes back."""

import re
from collections.abc import Iterator
from typing import Any

from memd.errors import Invalid
from memd.markdown import credentials
from memd.markdown.text import printable

# Joiners, direction marks and variation selectors belong in emoji and many scripts, but not in long runs.
_HIDING = re.compile(
    "(?P<flag>\U0001f3f4[\U000e0030-\U000e0039\U000e0061-\U000e007a]{3,6}\U000e007f)"
    "|[\U000e0000-\U000e007f\u202a-\u202e\u2066-\u2069]+"
    "|[\u200b-\u200f\u2060-\u2064\ufe00-\ufe0f\ufeff\U000e0100-\U000e01ef]{4,}"
)
_BLANK = re.compile("[\x00-\x08\x0e-\x1f\x7f-\x84\x86-\x9f\xad\u180e\u200b\u2060-\u2064]|(?<=[\\s\\S])\ufeff")


def hidden_text(text: str) -> Iterator[int]:
    """Yield the offset of each run of invisible characters that can carry text, or reorder it."""
    return (match.start() for match in _HIDING.finditer("" if text.isascii() else text) if not match["flag"])


def without_hidden_text(text: str) -> str:
    return text if text.isascii() else _HIDING.sub(lambda match: match["flag"] or "", text)


def without_invisible(text: str) -> str:
    """Like `without_hidden_text`, and without the control characters and spaces that have no width."""
    return _BLANK.sub("", without_hidden_text(text))


def sanitize(text: str) -> str:
    """Return `text` with no invisible characters, and with each credential replaced by its kind."""
    return credentials.redact(without_invisible(printable(text)))


def sanitize_all(value: Any) -> Any:
    """Return a JSON value with each of its strings sanitized."""
    if isinstance(value, dict):
        return {sanitize_all(key): sanitize_all(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [sanitize_all(each) for each in value]
    return sanitize(value) if isinstance(value, str) else value


def with_credentials(text: str, original: str) -> str:
    """Return `text`, which was made from the sanitized `original`, with the credentials put back.

    Raises Invalid if a changed line could mean any of several.
    """
    secrets: dict[str, set[str]] = {}
    for found in credentials.find(original) if "[a" in text else ():
        secrets.setdefault(f"[{found.name}]", set()).add(original[found.start : found.end].replace("\r", ""))
    if not any(mark in text for mark in secrets):
        return text
    true_lines: dict[str, list[str]] = {}
    for line in original.splitlines():
        # Of a private key, the first line alone would be found.
        if any(mark in (shown := sanitize(line)) for mark in secrets) and "PRIVATE KEY" not in line:
            true_lines.setdefault(shown, []).append(line)

    def restore(match: re.Match[str]) -> str:
        line = match[0]
        if same := true_lines.get(line):
            return same.pop(0) if len(same) > 1 else same[0]
        for mark in (mark for mark in secrets if mark in line):
            if len(secrets[mark]) > 1:
                raise Invalid(
                    f"{mark} stands for one of several credentials, and a changed line does not show which",
                    "Leave that line as it is, or take the credential out of it.",
                )
            line = line.replace(mark, min(secrets[mark]))
        return line

    return re.sub(r"[^\r\n]+", restore, text)


def as_written(shown: str, original: str) -> str:
    """Return the passage of `original` that reads as `shown` without its invisible characters, or `shown`."""
    if shown in original or shown not in without_invisible(original):
        return shown
    gap = "[" + re.escape("".join(set(original) - set(without_invisible(original)))) + "]*+"
    found = re.search(gap.join(map(re.escape, shown)), original) if gap != "[]*+" else None
    return found[0] if found else shown
