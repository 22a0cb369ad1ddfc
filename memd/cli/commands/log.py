"""`memctl log`. It reads the file, so it works when the daemon does not."""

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
    "-n", "--lines", type=click.IntRange(0, 10**9), default=20, metavar="N", help="The last N (20)."
)
@click.option("-f", "--follow", is_flag=True, help="Keep printing new lines. With --json, one object a line.")
def log(call: Call, lines: int, follow: bool) -> None:
    """Print the daemon's log: commits, refusals, outside writes and jobs."""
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
    """A last line that is still being written is left for the next call."""
    while file and (line := file.readline()):
        if not line.endswith(b"\n"):
            file.seek(-len(line), os.SEEK_CUR)
            return
        yield line


def _follow(path: str, file: BinaryIO | None) -> Iterator[bytes]:
    while True:
        # Look for a successor first, so that the old file is drained after its last write.
        latest = _open(path)
        yield from _whole_lines(file)
        if latest and file and os.path.sameopenfile(latest.fileno(), file.fileno()):
            latest.close()
            if os.fstat(file.fileno()).st_size < file.tell():
                file.seek(0)
        elif latest:
            if file:
                file.close()
            file = latest
            continue
        sys.stdout.flush()
        time.sleep(_POLL_SECONDS)


def _parse(line: bytes) -> dict[str, Any]:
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
    words += [f"{name}={_value(value)}" for name, value in fields.items()]
    output.line(" ".join(words), _LEVEL_STYLES.get(level, ""))


def _value(value: object) -> str:
    if isinstance(value, str) and value and value.isprintable() and " " not in value and '"' not in value:
        return value
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))
