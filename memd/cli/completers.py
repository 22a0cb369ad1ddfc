"""Shell completion. A press of Tab never starts the daemon, never waits long, and never prints an error."""

import contextlib
import re

import click
from click.shell_completion import CompletionItem, shell_complete

from memd.cli import output
from memd.cli.call import COMPLETE_VARIABLE, Call
from memd.client import environment
from memd.errors import MemdError

_CLIENT_OPTIONS = {"autostart": False, "timeout": 1.0}
# bash inserts a completion unquoted, and a file's name can be anything, such as `$(reboot).md`.
_PLAIN_WORD = re.compile(r"[\w./@%+=-]+")


def print_completions(root: click.Command, instruction: str, call: Call) -> None:
    """Answer the shell's completion request. `instruction` is the value of COMPLETE_VARIABLE."""
    with contextlib.suppress(Exception):
        shell_complete(root, {"obj": call}, "memctl", COMPLETE_VARIABLE, instruction)


def ids(call: Call, prefix: str) -> list[CompletionItem]:
    """Complete a record's id."""
    try:
        records = call.client(**_CLIENT_OPTIONS).list(all=True)["records"]
    except MemdError:
        return []
    return _matching({"MEMORY": "the index"} | {each["id"]: each["title"] for each in records}, prefix)


def stores(call: Call, prefix: str) -> list[CompletionItem]:
    """Complete a store's name, or else a directory."""
    names = []
    if not environment.looks_like_path(prefix):
        with contextlib.suppress(MemdError):
            known = call.client_for(None, **_CLIENT_OPTIONS).stores()["stores"]
            names = _matching({each["name"]: each["path"] for each in known}, prefix)
    return names or folders(call, prefix)


def files(call: Call, prefix: str) -> list[CompletionItem]:
    """Have the shell complete a file's path."""
    return [CompletionItem(prefix, type="file")]


def folders(call: Call, prefix: str) -> list[CompletionItem]:
    """Have the shell complete a directory's path."""
    return [CompletionItem(prefix, type="dir")]


def _matching(words: dict[str, str], prefix: str) -> list[CompletionItem]:
    """Return the words that start with `prefix` and need no quoting, each with its description."""
    return [
        CompletionItem(word, help=" ".join(output.visible(description).split()))
        for word, description in words.items()
        if word.startswith(prefix) and _PLAIN_WORD.fullmatch(word)
    ]
