"""Reads config.toml into `settings`. Anything that is not understood stops the start."""

import difflib
import json
import os
import re
import tomllib
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from msgspec import Struct, field
from msgspec.structs import replace

from memd import paths
from memd.config.settings import Settings
from memd.errors import Invalid
from memd.times import parse_duration

USER = "user"
EVERY_PROJECT = "*"
_STORE_NAME = re.compile(r"\w[\w.-]{0,99}")


class StoreConfig(Struct, frozen=True):
    """Paths are absolute, with links unresolved."""

    path: str
    settings: Settings
    projects: tuple[str, ...] = ()
    shared_with: tuple[str, ...] = ()


class Config(Struct, frozen=True):
    discover: bool = True
    settings: Settings = field(default_factory=Settings)
    stores: dict[str, StoreConfig] = {}

    def settings_for(self, name: str) -> Settings:
        return self.stores[name].settings if name in self.stores else self.settings


class _Fault(Exception):
    """A fault in the config, before the file's name is known."""

    def __init__(self, key: str, problem: str, hint: str) -> None:
        self.key, self.problem, self.hint = key, problem, hint


def load(path: str | os.PathLike[str] | None = None) -> Config:
    """The config in `path`; without one, in the usual place, where there need be no file."""
    file = os.path.abspath(os.path.expanduser(path)) if path is not None else paths.config_file()
    if path is None and not os.path.lexists(file):
        return Config()
    try:
        return _config(_read(file), os.path.dirname(file))
    except _Fault as fault:
        raise Invalid(f"{file}: {fault.problem}", fault.hint, file=file, key=fault.key) from None


def _read(file: str) -> dict[str, Any]:
    try:
        with open(file, "rb") as stream:
            data = stream.read()
        return tomllib.loads(re.sub("\r\n?", "\n", data.decode(json.detect_encoding(data))))
    except OSError as error:
        problem, hint = f"cannot be read: {error.strerror}", "Check its path and permissions."
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        problem, hint = f"line {line} is not UTF-8", "Save the file as UTF-8."
    except (ValueError, RecursionError) as error:
        problem, hint = f"not valid TOML: {error}", 'Mend that line. Text needs quotes, as in every = "1h".'
    raise Invalid(f"{file}: {problem}", hint, file=file)


def _bad(key: str, value: object, wanted: str) -> _Fault:
    shown = json.dumps(value, ensure_ascii=False, default=str)[:80]
    return _Fault(key, f"{key} cannot be {shown}", f"Set it to {wanted}.")


def _flag(key: str, value: object) -> bool:
    if not isinstance(value, bool):
        raise _bad(key, value, "true or false, without quotes")
    return value


def _count(key: str, value: object) -> int:
    if type(value) is not int or not 0 < value < 2**31:
        raise _bad(key, value, "a whole number above 0, without quotes")
    return value


def _size(key: str, value: object) -> float:
    if isinstance(value, bool) or not isinstance(value, int | float) or not 0 < value < 2**31:
        raise _bad(key, value, "a number above 0, without quotes")
    return value


def _wait(key: str, value: object) -> float:
    try:
        if isinstance(value, str):
            return parse_duration(value)
    except Invalid:
        pass
    raise _bad(key, value, 'a duration in quotes: "30s", "10m", "1h" or "7d"')


def _period(key: str, value: object) -> float:
    if not (seconds := _wait(key, value)):
        raise _bad(key, value, "a duration above 0")
    return seconds


def _mode(key: str, value: object) -> object:
    mode = value.strip().lower() if isinstance(value, str) else None
    if mode not in ("report", "reindex", "full"):
        raise _bad(key, value, '"report", "reindex" or "full"')
    return mode


def _ttl(key: str, value: object) -> dict[str, float]:
    if not isinstance(value, dict):
        raise _bad(key, value, 'a duration for each type, as in { default = "30d" }')
    ttls: dict[str, float] = {}
    for kind, ttl in value.items():
        # A record's type is matched in any letter case.
        if kind.casefold() in ttls:
            raise _Fault(
                f"{key}.{kind}", f"{key} names {kind} twice", "Letter case does not count: keep one."
            )
        ttls[kind.casefold()] = _period(f"{key}.{kind}", ttl)
    return ttls


def _command(key: str, value: object) -> tuple[str, ...]:
    if not isinstance(value, list) or not all(isinstance(word, str) and "\0" not in word for word in value):
        raise _bad(key, value, 'a program and its arguments, as in ["llm", "{question}"]')
    return tuple(value)


_TABLES: dict[str, dict[str, Callable[[str, object], object]]] = {
    "index": {"max_lines": _count, "max_chars": _count, "max_line_chars": _count},
    "sweep": {"every": _period, "grace": _wait, "mode": _mode},
    "review": {"every": _period, "per_day": _count, "ttl": _ttl},
    "history": {"keep": _wait, "max_mb": _size},
    "recall": {
        "on_prompt": _flag,
        "brief_chars": _count,
        "handoff_ttl": _period,
        "model": lambda key, value: _path(key, value, os.path.dirname(paths.config_file())),
        "model_idle": _period,
    },
    "sync": {"every": _period},
    "distill": {"command": _command, "timeout": _period, "max_chars": _count},
}
_TOP_KEYS = ("discover", "strict", "follow_symlinks", "stores", *_TABLES)
_STORE_KEYS = ("path", "projects", "shared_with", "read_only", "strict", "follow_symlinks", *_TABLES)
_PLACES: dict[str, Iterable[str]] = {
    "at the top of the file, before any table": _TOP_KEYS,
    "under [stores.NAME]": _STORE_KEYS,
    **{f"under [{name}]": keys for name, keys in _TABLES.items()},
}


def _table(key: str, value: object, valid: Iterable[str] | None = None) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise _bad(key, value, f"a table, written [{key}]")
    if valid is not None:
        for name in value:
            if name not in valid:
                raise _unknown(f"{key}.{name}" if key else name, name, list(valid))
    return value


def _unknown(key: str, name: str, valid: list[str]) -> _Fault:
    nearest = difflib.get_close_matches(name.lower(), valid, n=1, cutoff=0)[0]
    hint = f"The nearest valid name is {nearest}. Valid here: {', '.join(valid)}."
    if place := next((place for place, keys in _PLACES.items() if name in keys), None):
        hint = f"{name} belongs {place}. {hint}"
    return _Fault(key, f"unknown key {key}", hint)


def _settings(base: Settings, prefix: str, table: Mapping[str, Any]) -> Settings:
    """`base`, under the keys that `table` sets."""
    changes: dict[str, object] = {}
    for name in ("strict", "follow_symlinks", "read_only"):
        if name in table:
            changes[name] = _flag(prefix + name, table[name])
    for name, readers in _TABLES.items():
        given = _table(prefix + name, table.get(name, {}), readers)
        values: dict[str, Any] = {key: readers[key](f"{prefix}{name}.{key}", given[key]) for key in given}
        if "ttl" in values:
            values["ttl"] = base.review.ttl | values["ttl"]
        changes[name] = replace(getattr(base, name), **values)
    return replace(base, **changes)


def _path(key: str, value: object, folder: str) -> str:
    if isinstance(value, str) and value.strip() and "\0" not in value:
        expanded = os.path.expanduser(value)
        if not expanded.startswith(("~", "$")):
            return os.path.normpath(os.path.join(folder, expanded))
    raise _bad(key, value, 'a folder, as in "~/notes" or "/srv/notes". Variables are not expanded')


def _folders(key: str, value: object, folder: str, wildcard: str | None = None) -> tuple[str, ...]:
    if value == wildcard:
        value = [value]
    if not isinstance(value, list) or (wildcard is None and EVERY_PROJECT in value):
        raise _bad(key, value, 'a list of project folders, as in ["~/code/app"]')
    return tuple(item if item == wildcard else _path(key, item, folder) for item in value)


def _store(name: str, value: object, base: Settings, folder: str) -> StoreConfig:
    key = f"stores.{name}"
    if not _STORE_NAME.fullmatch(name):
        raise _Fault(key, f"{name!r} cannot name a store", "Use letters, digits, _, - and dots.")
    table = _table(key, value, _STORE_KEYS)
    if "path" not in table and name != USER:
        raise _Fault(f"{key}.path", f"{key}.path is missing", 'Name its folder, as in path = "~/notes".')
    return StoreConfig(
        path=_path(f"{key}.path", table["path"], folder) if "path" in table else paths.user_store(),
        settings=_settings(base, f"{key}.", table),
        projects=_folders(f"{key}.projects", table.get("projects", []), folder),
        shared_with=_folders(f"{key}.shared_with", table.get("shared_with", []), folder, EVERY_PROJECT),
    )


def _config(document: dict[str, Any], folder: str) -> Config:
    _table("", document, _TOP_KEYS)
    settings = _settings(Settings(), "", document)
    tables = _table("stores", document.get("stores", {}))
    stores = {name: _store(name, table, settings, folder) for name, table in tables.items()}
    owners: dict[tuple[str, str], str] = {}
    for name, store in stores.items():
        for key, path in [("path", store.path), *(("projects", project) for project in store.projects)]:
            if (owner := owners.setdefault((key, os.path.realpath(path)), name)) != name:
                problem = f"stores.{name}.{key} and stores.{owner}.{key} both name {path}"
                raise _Fault(f"stores.{name}.{key}", problem, "Keep it in one of them.")
    return Config(_flag("discover", document.get("discover", True)), settings, stores)
