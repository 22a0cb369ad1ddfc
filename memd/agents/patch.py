"""Finds the files that a patch names, in the `*** Begin Patch` format that several agents use."""

import re

_HEADER = r"(?m)^[^\S\n]*\*\*\* ((?:Add|Update|Delete) File|Move to): (.*\S)"
"""A line that names a file; white space around it is ignored. Not compiled, to keep imports fast."""
_MAX_FILES = 50


def markdown_headers(patch: str) -> str:
    """Return only the lines of the patch that name a Markdown file."""
    lines = map(str.strip, patch.split("\n"))
    return "\n".join(line for line in lines if line.startswith("*** ") and ".md" in line.lower())


def files(patch: str) -> list[tuple[str, bool]]:
    """Return each path, and whether the patch replaces that file's whole text."""
    return [(path, verb in ("Add File", "Move to")) for verb, path in re.findall(_HEADER, patch)[:_MAX_FILES]]
