"""`memctl`. Its start-up time is most of a command's time, so nothing is imported before it is needed."""

import sys


def main() -> int:
    if sys.argv[1:2] == ["hook"] and not {"-h", "--help"} & set(sys.argv):
        from memd.cli import relay

        return relay.run(sys.argv[2:])

    import gc

    # Importing makes many objects and no garbage. Frozen, they are not searched again, even at exit.
    gc.disable()
    try:
        from memd.cli.app import run

        gc.freeze()
        gc.enable()
        return run(sys.argv[1:])
    except KeyboardInterrupt:
        return 130
