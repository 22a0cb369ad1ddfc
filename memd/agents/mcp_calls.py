"""Tells the MCP server which session is calling, for an agent whose MCP requests do not say.

The hook before the tool leaves the session's id in a file that is named after the call, and the server takes
it. If that fails, history names the agent instead, so every error is ignored.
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
    with contextlib.suppress(OSError, UnicodeError):
        file = _file_of(agent, tool, arguments)
        paths.make_private_dir(paths.state_dir())
        os.makedirs(folder := os.path.dirname(file), exist_ok=True)
        with open(file, "w", encoding="utf-8") as stream:
            stream.write(session)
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
