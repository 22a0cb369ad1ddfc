"""Prints all of memctl's output.

A pipe gets text unchanged. A terminal gets colour, and control characters in the text are escaped.
"""

from __future__ import annotations

import io
import json as jsonlib
import os
import sys
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, TextIO

from memd import phrases

if TYPE_CHECKING:
    from memd import results

BOLD, DIM, RED, GREEN, YELLOW, CYAN = "1", "2", "31", "32", "33", "36"

# Escape sequences can rewrite the screen or fill the clipboard; direction marks can reorder a line.
_CONTROLS = [*range(0x09), *range(0x0B, 0x20), *range(0x7F, 0xA0)]
_DIRECTION_MARKS = [*range(0x2028, 0x202F), *range(0x2066, 0x206A)]
_ESCAPES = {code: ascii(chr(code))[1:-1] for code in _CONTROLS + _DIRECTION_MARKS}
_CONFLICT_LINES = 40
_RECORDS_SHOWN = 10


def prepare() -> None:
    """Make stdout and stderr safe to write to: present, and able to encode any text."""
    for name in ("stdout", "stderr"):
        stream = getattr(sys, name)
        if stream is None:
            setattr(sys, name, io.StringIO())
        elif isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding=None if stream.isatty() else "utf-8", errors="backslashreplace")


def finish() -> None:
    """Flush the output, and redirect a broken stream to /dev/null.

    Otherwise Python's flush at exit would report a closed pipe, and change the exit code.
    """
    for stream in (sys.stdout, sys.stderr):
        try:
            stream.flush()
        except OSError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def visible(text: str) -> str:
    """Return `text` with control characters and direction marks spelled out as escapes."""
    return text.replace("\r\n", "\n").translate(_ESCAPES)


def line(text: str = "", style: str = "") -> None:
    """Print one line on stdout."""
    sys.stdout.write(_styled(text, style, sys.stdout) + "\n")


def verbatim(text: str) -> None:
    """Print `text` on stdout: unchanged to a pipe, escaped and with a final newline on a terminal."""
    if sys.stdout.isatty() and text:
        text = visible(text).removesuffix("\n") + "\n"
    sys.stdout.write(text)


def note(text: str, style: str = "", label: str = "") -> None:
    """Print a remark on stderr, ignoring a failure to write. With a `label`, only the label is styled."""
    sys.stdout.flush()
    head = f"{_styled(f'{label}:', style, sys.stderr)} " if label else ""
    try:
        sys.stderr.write(head + _styled(text, "" if label else style, sys.stderr) + "\n")
    except OSError:
        return


def warnings(messages: Iterable[str]) -> None:
    for message in messages:
        note(message, YELLOW, "warning")


def problems(files: Iterable[results.Problem]) -> None:
    """Print a warning for each file that has a problem, naming the file."""
    warnings(
        each["message"] if each["path"] in each["message"] else f"{each['path']}: {each['message']}"
        for each in files
    )


def notices(found: Iterable[results.Notice]) -> None:
    """Print each notice about the project, and its command."""
    for each in found:
        line()
        line(each["message"][:1].upper() + each["message"][1:] + ".", YELLOW)
        line(f"  {each['fix']}", BOLD)


def error(fields: Mapping[str, object]) -> None:
    """Print an error's message and hint. For a conflict, also print the record's current text."""
    finish()
    note(str(fields["message"]), RED, "error")
    if fields.get("hint"):
        note(str(fields["hint"]), CYAN, "hint")
    if isinstance(text := fields.get("text"), str) and fields["kind"] == "conflict":
        lines = text.replace("\r\n", "\n").removesuffix("\n").split("\n")
        note(f"It now reads, at rev {fields.get('rev')}:")
        note("\n".join(f"  | {each}".rstrip() for each in lines[:_CONFLICT_LINES]))
        if (more := len(lines) - _CONFLICT_LINES) > 0:
            note(f"  ... and {phrases.count(more, 'more line')}, which `memctl show` prints")


def json(value: object, *, one_line: bool = False) -> None:
    """Print `value` as JSON, indented on a terminal unless `one_line` is set."""
    terminal = sys.stdout.isatty()
    text = jsonlib.dumps(value, ensure_ascii=False, indent=2 if terminal and not one_line else None)
    if terminal:
        text = text.translate({code: f"\\u{code:04x}" for code in _ESCAPES})
    sys.stdout.write(text + "\n")


def committed(result: results.Committed) -> None:
    """Print a commit's seq, the new rev of each record, and any warnings."""
    head = f"seq {result['seq']}" if result["changed"] else "no change"
    for record in result["records"][:_RECORDS_SHOWN]:
        line(f"{head}: {record['id']} is " + (f"at rev {record['rev']}" if record["rev"] else "removed"))
    if not result["records"]:
        line(head)
    elif (total := len(result["records"])) > _RECORDS_SHOWN:
        line(f"{head}: and {total - _RECORDS_SHOWN:,} more, {total:,} in all; --json lists them")
    warnings(result["warnings"])
    for reminder in phrases.reminders(result):
        note(reminder, CYAN, "hint")


def _styled(text: str, style: str, stream: TextIO) -> str:
    if not stream.isatty():
        return text
    plain = not style or os.environ.get("NO_COLOR") or os.environ.get("TERM") == "dumb"
    return visible(text) if plain else f"\x1b[{style}m{visible(text)}\x1b[0m"
