"""The `memd` program: parses its arguments, claims the socket, and runs the daemon."""

import argparse
import contextlib
import gc
import os
import resource
import signal
import socket
import sys
from typing import NoReturn

from memd import limits, paths, preload
from memd.daemon import activation
from memd.daemon.endpoint import Endpoint
from memd.errors import Invalid, MemdError
from memd.version import __version__

_USAGE_EXIT = 64
_SWITCH_SECONDS = 0.001


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        # argparse would exit 2, which in an agent's hook blocks the tool.
        self.exit(_USAGE_EXIT, f"{self.format_usage()}memd: {message}\nTo run a command, use memctl.\n")


def main() -> NoReturn:
    parser = _Parser(
        prog="memd",
        description="Serve your agents' memory stores on a Unix socket, in the foreground.",
        epilog="memctl starts memd when it is needed, and `memctl stop` ends it.",
        allow_abbrev=False,
    )
    parser.add_argument("--config", metavar="F", help="read F instead of ~/.config/memd/config.toml")
    parser.add_argument("--version", action="version", version=f"memd {__version__}")
    arguments = parser.parse_args()
    inherited = None
    try:
        inherited = activation.listener()
        _run(arguments.config, inherited)
    except MemdError as error:
        print(f"memd: {error.message}\n{error.hint}".rstrip(), file=sys.stderr)
        if inherited:
            activation.turn_away(inherited, error)
        # launchd restarts a job after every non-zero exit, which with a bad config would never end.
        avoid_respawn = error.exit_code == Invalid.exit_code and os.environ.get("MEMD_SERVICE") == "launchd"
        sys.exit(0 if avoid_respawn else error.exit_code)
    except KeyboardInterrupt:
        pass
    sys.exit(0)


def _run(config_file: str | None, inherited: socket.socket | None) -> None:
    """Serve until told to stop. Return at once if another daemon already serves the socket."""
    paths.make_private_dir(paths.state_dir())
    endpoint = Endpoint(inherited.getsockname() if inherited else paths.socket_path(), inherited)
    if not endpoint.claim():
        print(f"memd: already running on {endpoint.path}", file=sys.stderr)
        return

    # Many clients may each have started a daemon. Only the one that got the lock does the slow imports.
    from memd.config import loader

    settings = loader.load(config_file)
    _prepare_process()

    from memd import system
    from memd.daemon.server import serve

    preload.load(preload.DAEMON)
    # Collect less: imported modules never become garbage, and a commit makes almost no cycles.
    gc.freeze()
    gc.set_threshold(10_000, 1, 1)
    system.share_one_heap()
    serve(settings, endpoint)


def _prepare_process() -> None:
    """Set the working directory, GIL switch interval, signals and open-file limit that the daemon needs."""
    # Leave the working directory, so that it can be unmounted. Make relative paths absolute first.
    for variable in ("HOME", "MEMD_HOME", "CLAUDE_CONFIG_DIR"):
        if value := os.environ.get(variable):
            os.environ[variable] = os.path.abspath(os.path.expanduser(value))
    os.chdir("/")
    # While an audit runs, a commit waits this long for the GIL after each system call. A shorter
    # interval would slow the audit a lot.
    sys.setswitchinterval(_SWITCH_SECONDS)
    # A store uses a kernel file lease (F_SETLEASE) to check whether a file is open elsewhere. Breaking
    # such a lease sends SIGIO, which would kill the process.
    signal.signal(signal.SIGIO, signal.SIG_IGN)
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = 10 * limits.CONNECTIONS  # The most that macOS grants.
    if soft != resource.RLIM_INFINITY and soft < wanted:
        with contextlib.suppress(ValueError, OSError):
            allowed = wanted if hard == resource.RLIM_INFINITY else min(wanted, hard)
            resource.setrlimit(resource.RLIMIT_NOFILE, (allowed, hard))
