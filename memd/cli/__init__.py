"""The `memctl` command line. Start-up is most of a command's time, so modules are imported only as needed."""

import sys


def main() -> int:
    """Run memctl and return its exit code. `memctl hook` bypasses click, to answer the agent sooner."""
    if sys.argv[1:2] == ["hook"] and not {"-h", "--help"} & set(sys.argv):
        from memd.cli import relay

        return relay.run(sys.argv[2:])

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
