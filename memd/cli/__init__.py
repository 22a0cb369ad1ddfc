"""The `memctl` command line. Start-up is most of a command's time, so modules are imported only as needed."""

import os
import sys


def main() -> int:
    """Run memctl and return its exit code. `hook` and `mcp` bypass click, to answer the agent sooner."""
    if sys.argv[1:2] == ["hook"] and not {"-h", "--help"} & set(sys.argv):
        from memd.cli import relay

        return relay.run(sys.argv[2:])

    if sys.argv[1:2] == ["mcp"] and (options := _plain_options(sys.argv[2:])) is not None:
        from memd.mcp.relay import run as run_relay

        return run_relay(options.get("--store"), options.get("--scope"), options.get("--agent"))

    import gc

    # Importing creates many objects and no garbage, so the garbage collector is off meanwhile. `freeze` then
    # keeps it from scanning those objects later, even at exit.
    gc.disable()
    try:
        from memd.cli.app import run

        gc.freeze()
        gc.enable()
        return run(sys.argv[1:])
    except KeyboardInterrupt:
        return 130


def _plain_options(args: list[str]) -> dict[str, str] | None:
    """Return the options of `memctl mcp`, or None if click must read them or check the environment."""
    options = dict(zip(args[::2], args[1::2], strict=False))
    is_plain = 2 * len(options) == len(args) and options.keys() <= {"--store", "--scope", "--agent"}
    store = options.get("--store", os.environ.get("MEMD_STORE") or "/")
    # A bare word that is also a folder may be either.
    is_clear = all(options.values()) and ("/" in store or not os.path.isdir(store))
    return options if is_plain and is_clear and len(os.environ.get("MEMD_SOCKET", "")) < 100 else None
