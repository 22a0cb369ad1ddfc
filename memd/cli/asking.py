"""Asking the user for a yes or no on the terminal."""

import sys


def has_terminal() -> bool:
    return sys.stdin is not None and sys.stdin.isatty()


def confirm() -> bool:
    sys.stdout.flush()
    print("\nGo ahead? [y/N] ", end="", file=sys.stderr, flush=True)
    return sys.stdin.readline().strip().lower() in ("y", "yes")
