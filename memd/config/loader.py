"""Reads config.toml into a `Config`. An unknown key or a bad value keeps the daemon from starting."""

import contextlib
import difflib
import json
import os
import re
import tomllib
from collections.abc import Iterable, Mapping
from typing import Any, TypeVar, get_args

import msgspec
from msgspec import Struct, field
from msgspec.structs import fields, replace

from memd import paths
from memd.config.settings import Duration, DurationByType, Flag, Folder, PositiveDuration, Settings, SweepMode
from memd.errors import Invalid
from memd.markdown.text import as_utf8, decode, with_eol
from memd.times import parse_duration

USER = "user"
"""The name of the personal store."""
EVERY_PROJECT = "*"
"""In `shared_with`, shares a store with all projects."""
_STORE_NAME = re.compile(r"\w[\w.-]{0,99}")

S = TypeVar("S", bound=Struct)


class StoreConfig(Struct, frozen=True):
    """One `[stores.NAME]` table. Its paths are absolute, with symlinks left unresolved."""

    path: str
    settings: Settings
    projects: tuple[str, ...] = ()
    shared_with: tuple[str, ...] = ()


class Config(Struct, frozen=True):
    """The whole config file. `settings` applies to each store that has no table in `stores`."""

    discover: Flag = True
    settings: Settings = field(default_factory=Settings)
    stores: dict[str, StoreConfig] = {}
    exclude: tuple[str, ...] = ()
    """The folders whose projects memd leaves alone."""

    def settings_for(self, name: str) -> Settings:
        return self.stores[name].settings if name in self.stores else self.settings

    def is_shared(self, name: str) -> bool:
        """Return whether this is a team store, which is a scope of other projects' sessions."""
        return name != USER and name in self.stores and bool(self.stores[name].shared_with)

    def projects_of(self, name: str) -> tuple[str, ...]:
        return self.stores[name].projects if name in self.stores else ()


class _ConfigError(Exception):
    """A mistake in the config. `load` adds the file's name, and raises it as Invalid."""

    def __init__(self, key: str, problem: str, hint: str) -> None:
        self.key, self.problem, self.hint = key, problem, hint


def load(path: str | os.PathLike[str] | None = None) -> Config:
    """Return the config in `path`, or else in the default file. Only the default file may be missing."""
    file = os.path.abspath(os.path.expanduser(path)) if path is not None else paths.config_file()
    if path is None:
        paths.check_no_stray_config(os.environ.get("XDG_CONFIG_HOME"))
    if path is None and not os.path.lexists(file):
        return Config()
    try:
        return _config(_read(file), os.path.dirname(file))
    except _ConfigError as error:
        raise Invalid(f"{file}: {error.problem}", error.hint, file=file, key=error.key) from None


def _read(file: str) -> dict[str, Any]:
    try:
        with open(file, "rb") as stream:
            decoded = decode(as_utf8(stream.read()))
        if not decoded.problem:
            return tomllib.loads(with_eol(decoded.text, "\n"))
        problem, hint = decoded.problem, "Save the file as UTF-8."
    except OSError as error:
        problem, hint = f"cannot be read: {error.strerror}", "Check its path and permissions."
    except (ValueError, RecursionError) as error:
        problem, hint = f"not valid TOML: {error}", 'Fix that line. Text needs quotes, as in every = "1h".'
    raise Invalid(f"{file}: {problem}", hint, file=file)


def _bad_value(key: str, value: object, expected: str) -> _ConfigError:
    as_text = json.dumps(value, ensure_ascii=False, default=str)[:80]
    return _ConfigError(key, f"{key} cannot be {as_text}", f"Set it to {expected}.")


def _expected(kind: Any) -> str:
    """Return the description of one of the annotated types in `settings`."""
    return str(get_args(kind)[1].description)


def _value(key: str, value: object, kind: Any) -> Any:
    """Convert a TOML value to `kind`, one of the annotated types in `settings`, and check its constraints."""
    parsed = value
    if kind in (Duration, PositiveDuration):
        parsed = _seconds(key, value)
    elif kind == DurationByType and isinstance(value, dict):
        parsed = _durations_by_type(key, value)
    elif kind == SweepMode and isinstance(value, str):
        parsed = value.strip().lower()
    elif kind == Folder | None:
        parsed = _path(key, value, os.path.dirname(paths.config_file()))
    try:
        return msgspec.convert(parsed, kind)
    except msgspec.ValidationError:
        raise _bad_value(key, value, _expected(kind)) from None


def _seconds(key: str, value: object) -> float:
    if isinstance(value, str):
        with contextlib.suppress(Invalid):
            return parse_duration(value)
    raise _bad_value(key, value, _expected(Duration))


def _durations_by_type(key: str, table: dict[str, object]) -> dict[str, float]:
    durations: dict[str, float] = {}
    for name, value in table.items():
        # A record's type is matched in any letter case.
        if name.casefold() in durations:
            raise _ConfigError(
                f"{key}.{name}",
                f"{key} names {name} twice",
                "Note types ignore letter case. Remove one of the two.",
            )
        durations[name.casefold()] = _value(f"{key}.{name}", value, PositiveDuration)
    return durations


_TABLES: dict[str, tuple[str, ...]] = {
    each.name: each.type.__struct_fields__
    for each in fields(Settings)
    if hasattr(each.type, "__struct_fields__")
}
_STORE_KEYS = ("path", "projects", "shared_with", *Settings.__struct_fields__)
_TOP_SETTINGS = [
    name for name in Settings.__struct_fields__ if name not in ("read_only", "trusted", *_TABLES)
]
_TOP_KEYS = ("discover", "exclude", *_TOP_SETTINGS, "stores", *_TABLES)
_KEYS_BY_PLACE: dict[str, Iterable[str]] = {
    "at the top of the file, before any table": _TOP_KEYS,
    "under [stores.NAME]": _STORE_KEYS,
    **{f"under [{name}]": keys for name, keys in _TABLES.items()},
}


def _table(key: str, value: object, valid: Iterable[str] | None = None) -> dict[str, Any]:
    """Return `value` after checking that it is a table, and that its keys are all in `valid`, if given."""
    if not isinstance(value, dict):
        raise _bad_value(key, value, f"a table, written [{key}]")
    if valid is not None:
        for name in value:
            if name not in valid:
                raise _unknown_key(f"{key}.{name}" if key else name, name, list(valid))
    return value


def _unknown_key(key: str, name: str, valid: list[str]) -> _ConfigError:
    nearest = difflib.get_close_matches(name.lower(), valid, n=1, cutoff=0)[0]
    hint = f"The nearest valid name is {nearest}. Valid here: {', '.join(valid)}."
    if place := next((place for place, keys in _KEYS_BY_PLACE.items() if name in keys), None):
        hint = f"{name} belongs {place}. {hint}"
    return _ConfigError(key, f"unknown key {key}", hint)


def _override(base: S, prefix: str, table: Mapping[str, Any]) -> S:
    """Return a copy of `base` with the fields that `table` sets. `prefix` goes before each key in errors."""
    changes: dict[str, object] = {}
    for each in fields(base):
        if each.name not in table:
            continue
        key, value, inherited = prefix + each.name, table[each.name], getattr(base, each.name)
        if isinstance(inherited, Struct):
            changes[each.name] = _override(
                inherited, f"{key}.", _table(key, value, inherited.__struct_fields__)
            )
        elif isinstance(inherited, dict):
            changes[each.name] = inherited | _value(key, value, each.type)
        else:
            changes[each.name] = _value(key, value, each.type)
    return replace(base, **changes)


def _path(key: str, value: object, folder: str) -> str:
    """Return `value` as an absolute path. A relative path starts at `folder`."""
    if isinstance(value, str) and value.strip() and "\0" not in value:
        expanded = os.path.expanduser(value)
        if not expanded.startswith(("~", "$")):
            return os.path.normpath(os.path.join(folder, expanded))
    raise _bad_value(key, value, _expected(Folder))


def _folders(key: str, value: object, folder: str, wildcard: str | None = None) -> tuple[str, ...]:
    """Return a list of folders as absolute paths. `wildcard` is also accepted, alone or in the list."""
    if value == wildcard:
        value = [value]
    if not isinstance(value, list) or (wildcard is None and EVERY_PROJECT in value):
        raise _bad_value(key, value, 'a list of project folders, as in ["~/code/app"]')
    return tuple(item if item == wildcard else _path(key, item, folder) for item in value)


def _store(name: str, value: object, base: Settings, folder: str) -> StoreConfig:
    key = f"stores.{name}"
    if not _STORE_NAME.fullmatch(name):
        raise _ConfigError(key, f"{name!r} is not a valid store name", "Use letters, digits, _, - and dots.")
    table = _table(key, value, _STORE_KEYS)
    if "path" not in table and name != USER:
        raise _ConfigError(
            f"{key}.path", f"{key}.path is missing", 'Name its folder, as in path = "~/notes".'
        )
    return StoreConfig(
        path=_path(f"{key}.path", table["path"], folder) if "path" in table else paths.user_store(),
        settings=_override(base, f"{key}.", table),
        projects=_folders(f"{key}.projects", table.get("projects", []), folder),
        shared_with=_folders(f"{key}.shared_with", table.get("shared_with", []), folder, EVERY_PROJECT),
    )


def _config(document: dict[str, Any], folder: str) -> Config:
    """Build the `Config` from parsed TOML. Two stores may not have the same folder or the same project."""
    _table("", document, _TOP_KEYS)
    settings = _override(Settings(), "", document)
    tables = _table("stores", document.get("stores", {}))
    stores = {name: _store(name, table, settings, folder) for name, table in tables.items()}
    owners: dict[tuple[str, str], str] = {}
    for name, store in stores.items():
        for key, path in [("path", store.path), *(("projects", project) for project in store.projects)]:
            if (owner := owners.setdefault((key, os.path.realpath(path)), name)) != name:
                problem = f"stores.{name}.{key} and stores.{owner}.{key} both name {path}"
                raise _ConfigError(f"stores.{name}.{key}", problem, "Remove that folder from one of them.")
    exclude = _folders("exclude", document.get("exclude", []), folder)
    return Config(_value("discover", document.get("discover", True), Flag), settings, stores, exclude)
