"""The `log` command. It reads the log file directly, so it works without the daemon."""

import json
import os
import sys
import time
from collections import deque
from collections.abc import Iterator
from typing import Any, BinaryIO

import click

from memd import paths
from memd.cli import output, tables
from memd.cli.call import Call
from memd.cli.options import command

_POLL_SECONDS = 0.1
_LEVEL_STYLES = {"warning": output.YELLOW, "error": output.RED, "critical": output.RED}


@command("log", "memctl log -n 50 -f", store=False)
@click.option(
    "-n",
    "--lines",
    type=click.IntRange(0, 10**9),
    default=20,
    metavar="N",
    help="Print the last N lines. Default: 20.",
)
@click.option(
    "-f", "--follow", is_flag=True, help="Keep printing new lines. With --json, one object per line."
)
def log(call: Call, lines: int, follow: bool) -> None:
    """Print the daemon's log: commits, refused requests, outside writes and jobs."""
    path = paths.log_file()
    if file := _open(path):
        click.get_current_context().call_on_close(file.close)
    recent = deque(_whole_lines(file), maxlen=lines)
    if len(recent) < lines and (rotated := _open(f"{path}.1")):
        with rotated:
            recent.extendleft(reversed(deque(_whole_lines(rotated), maxlen=lines - len(recent))))
    if call.json and not follow:
        output.json({"lines": [*map(_parse, recent)]})
        return
    for line in recent:
        _print(call, line)
    if follow:
        for line in _follow(path, file):
            _print(call, line)
    elif file is None and not recent:
        output.note(f"There is no log yet at {path}.")


def _open(path: str) -> BinaryIO | None:
    try:
        return open(path, "rb")
    except FileNotFoundError:
        return None


def _whole_lines(file: BinaryIO | None) -> Iterator[bytes]:
    """Yield the file's complete lines. A last line that is still being written is left for the next call."""
    while file and (line := file.readline()):
        if not line.endswith(b"\n"):
            file.seek(-len(line), os.SEEK_CUR)
            return
        yield line


def _follow(path: str, file: BinaryIO | None) -> Iterator[bytes]:
    """Yield new lines for ever, switching to the new file when the log is rotated."""
    while True:
        # Open the path before reading on, so that a rotated file is read to its very end before the switch.
        latest = _open(path)
        yield from _whole_lines(file)
        if latest and file and os.path.sameopenfile(latest.fileno(), file.fileno()):
            latest.close()
            if os.fstat(file.fileno()).st_size < file.tell():
                file.seek(0)  # The file was truncated.
        elif latest:
            if file:
                file.close()
            file = latest
            continue
        sys.stdout.flush()
        time.sleep(_POLL_SECONDS)


def _parse(line: bytes) -> dict[str, Any]:
    """Return a log line's fields. A line that is not a JSON object becomes the `event` field."""
    try:
        fields = json.loads(line)
    except ValueError:
        fields = None
    return fields if isinstance(fields, dict) else {"event": line.decode(errors="replace").rstrip()}


def _print(call: Call, line: bytes) -> None:
    fields = _parse(line)
    if call.json:
        output.json(fields, one_line=True)
        return
    level = str(fields.pop("level", "-"))
    try:
        when = tables.local_time(fields.pop("time"))
    except (KeyError, TypeError, ValueError):
        when = "-"
    words = [when, f"{level:7}", str(fields.pop("event", "-"))]
    words += [f"{name}={_format_value(value)}" for name, value in fields.items()]
    output.line(" ".join(words), _LEVEL_STYLES.get(level, ""))


def _format_value(value: object) -> str:
    """Return a simple string as it is, and any other value as JSON."""
    if isinstance(value, str) and value and value.isprintable() and " " not in value and '"' not in value:
        return value
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))
