"""Asking the user a question on the terminal."""

import sys


def has_terminal() -> bool:
    return sys.stdin is not None and sys.stdin.isatty()


def confirm(question: str = "Go ahead?") -> bool:
    sys.stdout.flush()
    print(f"\n{question} [y/N] ", end="", file=sys.stderr, flush=True)
    return sys.stdin.readline().strip().lower() in ("y", "yes")


def choose(question: str, names: tuple[str, ...]) -> tuple[str, str]:
    """Return the name that the user picks, and the words after it. End of input picks the last."""
    while True:
        try:
            word, _, rest = input(question).strip().partition(" ")
        except EOFError:
            return names[-1], ""
        if choice := next((name for name in names if word.lower() in (name, name[0])), None):
            return choice, rest.strip()
