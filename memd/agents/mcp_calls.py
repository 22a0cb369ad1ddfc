"""What the hook before an MCP tool tells the server: which session is calling, and that it asked the user.

The hook leaves a file that is named after the call. If that fails, history names the agent instead, or the
write waits for `accept`. So every error is ignored.
"""

import contextlib
import json
import os
import time
import zlib

from memd import paths

_KEEP_SECONDS = 3600
"""A call may wait for the user's approval, or never come."""


def announce(agent: str, tool: str, arguments: object, session: str) -> None:
    _write(_file_of(agent, tool, arguments), session)


def note_asked(call_id: str) -> None:
    _write(_file_of("", "", call_id), call_id)


def was_asked(call_id: str) -> bool:
    """The file stays, since the call is sent again if the server dies."""
    with (
        contextlib.suppress(OSError, UnicodeError),
        open(_file_of("", "", call_id), encoding="utf-8") as stream,
    ):
        return stream.read() == call_id
    return False


def _write(file: str, text: str) -> None:
    with contextlib.suppress(OSError, UnicodeError):
        paths.make_private_dir(paths.state_dir())
        os.makedirs(folder := os.path.dirname(file), exist_ok=True)
        with open(file, "w", encoding="utf-8") as stream:
            stream.write(text)
        for entry in os.scandir(folder):
            if _is_old(entry.path):
                os.unlink(entry.path)


def take_session(agent: str, tool: str, arguments: object) -> str | None:
    """Return the agent's session that announced this call, or None."""
    with (
        contextlib.suppress(OSError, UnicodeError),
        open(_file_of(agent, tool, arguments), encoding="utf-8") as stream,
    ):
        session = None if _is_old(stream.name) else stream.read()
        os.unlink(stream.name)
        return session
    return None


def _file_of(agent: str, tool: str, arguments: object) -> str:
    call = json.dumps([agent, tool, arguments or {}], sort_keys=True).encode()
    return os.path.join(paths.state_dir(), "mcp-calls", f"{zlib.crc32(call):08x}")


def _is_old(file: str) -> bool:
    return time.time() - os.stat(file).st_mtime > _KEEP_SECONDS
