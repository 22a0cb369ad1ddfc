"""Files that a command is given, read as people save them."""

import json
from typing import Any

from memd import errors, limits
from memd.markdown.text import as_utf8, decode, with_eol


def read_text(path: str) -> str:
    """With no BOM and "\\n" line ends, whatever the file has. `-` is standard input."""
    name = _name(path)
    try:
        with open(0 if path == "-" else path, "rb", closefd=path != "-") as file:
            data = file.read(limits.REQUEST_BYTES + 1)
    except OSError as error:
        kind = errors.NotFound if isinstance(error, FileNotFoundError) else errors.Invalid
        raise kind(
            f"cannot read {name}: {error.strerror}", "Name a file that you can read, or - for standard input."
        ) from None
    if len(data) > limits.REQUEST_BYTES:
        raise errors.TooLarge(
            f"{name} is larger than {limits.REQUEST_BYTES // 2**20} MiB", "Split it into smaller parts."
        )
    decoded = decode(as_utf8(data))
    if decoded.problem:
        raise errors.Invalid(f"{name} {decoded.problem}", "Save it as UTF-8 text, then try again.")
    return with_eol(decoded.text, "\n")


def read_changes(path: str) -> list[dict[str, Any]]:
    name = _name(path)
    hint = 'Give a list such as [{"op": "edit", "id": "deploy", "append": "Ask first."}].'
    try:
        changes = json.loads(read_text(path), object_pairs_hook=_without_repeats)
    except (ValueError, RecursionError) as error:
        raise errors.Invalid(f"{name} is not valid JSON: {error}", hint) from None
    if not isinstance(changes, list) or not all(isinstance(change, dict) for change in changes):
        raise errors.Invalid(f"{name} is not a JSON list of changes", hint)
    return changes


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    for key, value in pairs:
        if key in fields:
            raise ValueError(f"an object has {key!r} twice")
        fields[key] = value
    return fields


def _name(path: str) -> str:
    return "standard input" if path == "-" else path
