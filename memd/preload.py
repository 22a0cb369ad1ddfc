"""Loads at a process's start what it would otherwise load on first use.

The daemon and the MCP host outlive an upgrade, after which their files are gone or belong to another release.
`tests/mcp/test_upgrade_in_place.py` names what is missing here.
"""

import contextlib
from importlib import import_module

_BOTH = ("concurrent.futures.thread", "pwd", "yaml")
DAEMON = (*_BOTH, "memd.daemon.inotify", "snowballstemmer")
MCP_HOST = (
    *_BOTH,
    "anyio._backends._asyncio",
    "plistlib",
    "memd.client.autostart",
    "memd.client.pid_file",
    "memd.client.upgrade",
)


def load(modules: tuple[str, ...]) -> None:
    for name in modules:
        # One that cannot be loaded here, such as inotify on macOS, is its user's to deal with.
        with contextlib.suppress(Exception):
            import_module(name)
