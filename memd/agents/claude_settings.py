"""Reads Claude Code's settings files, in the order in which Claude Code lets them override each other."""

import glob
import json
import os
from collections.abc import Iterable
from typing import NamedTuple

from memd import system
from memd.agents.base import field

_SMALL_FILE = 4 * 2**20
_MEMORY_VARIABLE = "CLAUDE_CODE_DISABLE_AUTO_MEMORY"


class Setting(NamedTuple):
    value: object
    file: str


def managed_files() -> list[str]:
    """Return the files of the machine's administrator, strongest first."""
    folder = system.CLAUDE_MANAGED_DIR
    drop_ins = glob.glob(f"{glob.escape(folder)}/managed-settings.d/*.json")
    return [*sorted(drop_ins, reverse=True), f"{folder}/managed-settings.json"]


def project_files(cwd: str, root: str) -> list[str]:
    """Return the files of a session that starts in `cwd`, in the repository whose main checkout is `root`.

    The root's shared settings count only for a session that starts there.
    """
    return [*(f"{each}/.claude/settings.local.json" for each in (root, cwd)), f"{cwd}/.claude/settings.json"]


def user_file(config: str) -> str:
    return os.path.join(config, "settings.json")


def all_files(cwd: str, root: str, config: str, option: str | None = None) -> list[str]:
    """`option` is the value of `--settings`, which may be JSON in place of a path."""
    given = [option if _is_json(option) else os.path.join(cwd, option)] if option else []
    return [*managed_files(), *given, *project_files(cwd, root), user_file(config)]


def _is_json(source: str) -> bool:
    return source.lstrip().startswith("{")


def _read(source: str) -> str | bytes:
    if _is_json(source):
        return source
    if not os.path.isfile(source):  # Opening a named pipe would block.
        raise FileNotFoundError
    with open(source, "rb") as stream:
        return stream.read(_SMALL_FILE)


def find(key: str, kind: type, files: Iterable[str]) -> Setting | None:
    """Return the first value of this type. Claude Code also passes over a file that it cannot use."""
    for file in files:
        try:
            if isinstance(value := json.loads(_read(file))[key], kind):
                return Setting(value, file)
        except (OSError, ValueError, LookupError, TypeError, RecursionError):
            continue
    return None


def memory_switch(files: list[str], variable: str | None = None) -> Setting | None:
    """Return the setting that turns auto memory off, with its name as the value. The variable comes first.

    `variable` is its value in the caller's environment, which a settings file overrides.
    """
    in_files = (find("env", dict, [file]) for file in files)
    values = [Setting(field(env.value, _MEMORY_VARIABLE), env.file) for env in in_files if env]
    for value, file in (*values, Setting(variable, "the environment")):
        if word := str(value or "").strip().lower():
            if word in ("1", "true", "yes", "on"):
                return Setting(_MEMORY_VARIABLE, file)
            if word in ("0", "false", "no", "off"):
                return None
            break
    enabled = find("autoMemoryEnabled", bool, files)
    return Setting("autoMemoryEnabled to false", enabled.file) if enabled and not enabled.value else None
