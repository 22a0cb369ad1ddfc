"""The project's own instruction files, such as CLAUDE.md, which memd only reads."""

import glob
import os
import re
from collections.abc import Iterator
from pathlib import Path

from memd import git, limits, protocol, results, times
from memd.agents import AGENTS
from memd.markdown.sanitize import sanitize
from memd.markdown.text import decode

_BLAME_SECONDS = 2.0


def files_of(project: protocol.Project | None) -> Iterator[tuple[str, str]]:
    """Yield the path and text of each. One that a symlink puts outside the project is left out."""
    if not project:
        return
    top = project.checkout or project.root
    folders = [
        folder
        for folder in (Path(project.folder), *Path(project.folder).parents)
        if folder.is_relative_to(top)
    ]
    patterns = dict.fromkeys(pattern for agent in AGENTS.values() for pattern in agent.instruction_files)
    found = (
        os.path.realpath(folder / name)
        for folder in folders or [Path(top)]
        for pattern in patterns
        for name in sorted(glob.glob(pattern, root_dir=folder, recursive=True))
    )
    for file in map(Path, dict.fromkeys(found)):
        is_readable = file.is_relative_to(top) and os.access(file, os.R_OK) and file.is_file()
        if is_readable and file.stat().st_size <= limits.FILE_BYTES:
            yield str(file), decode(file.read_bytes()).text


def origin_of(file: str, number: int) -> results.Origin | None:
    """Return who committed this line, counted from 0, if git knows."""
    folder, name = os.path.split(file)
    arguments = ("blame", "--porcelain", "--no-textconv", f"-L{number + 1},+1", "--", name)
    blamed = (git.run(folder, *arguments, timeout=_BLAME_SECONDS) or b"").decode(errors="replace")
    found = re.match(r"(?!0{40})[^\n]*\nauthor (.*)\n.*\nauthor-time (\d{1,10})\n", blamed)
    if not found:
        return None
    return {
        "time": times.iso(int(found[2])),
        "actor": None,
        "agent": None,
        "person": sanitize(found[1]),
        "transcript": None,
        "resume": None,
    }
