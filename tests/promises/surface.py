"""The public surface, one name or type a line.

At a release, `python -m tests.promises.surface` adds to the pinned lines those whose names the docs show.
"""

import ast
import inspect
import re
import typing
from pathlib import Path

import click
import msgspec

import memd
from memd import errors, protocol
from memd.cli import app
from memd.config import loader, settings
from memd.mcp import tools
from memd.upkeep.audit.checks import CHECKS
from tests.promises import spelling

PIN = Path(__file__).with_name("surface.txt")
SHARED_OPTIONS = {
    "store": {"--store", "--scope", "--agent"},
    "write": {"--reason", "--actor", "--lease", "--key"},
}


def pinned():
    return set(PIN.read_text().splitlines())


def current():
    return {*_commands(app.memctl, "memctl"), *_wire(), *_config(), *_exports(), *_adapters(), *_tools()}


def documented(lines):
    """The lines all of whose names the user docs show. A type, after the colon, is no name."""
    root = Path(memd.__file__).parents[1]
    pages = [root / "README.md", root / "config.example.toml", *root.glob("docs/*.md")]
    shown = set(re.findall(r"\w+", " ".join(page.read_text() for page in pages).lower()))

    def names_in(line):
        return re.findall(r"\w+", re.sub(r"\(.*?\)|: .*", "", line).lower())[1:]

    return {line for line in lines if shown.issuperset(names_in(line))}


def _typed(name, spellings):
    return (f"{name}: {each}" for each in spellings)


def _commands(command, name):
    yield f"command {name}"
    flags = {flag for parameter in command.params for flag in parameter.opts}
    groups = [group for group, members in SHARED_OPTIONS.items() if members <= flags]
    yield from (f"command {name} ({group} options)" for group in groups)
    for parameter in command.params:
        spellings = parameter.opts if isinstance(parameter, click.Option) else [parameter.name.upper()]
        for flag in spellings:
            owner = next((f"({group} options)" for group in groups if flag in SHARED_OPTIONS[group]), name)
            named = f"command {owner} {flag}{' (required)' * parameter.required}"
            yield from _typed(named, spelling.of_parameter(parameter))
    if isinstance(command, click.Group):
        context = click.Context(command)
        aliases = app.ALIASES if command is app.memctl else ()
        for child in (*command.list_commands(context), *aliases):
            yield from _commands(command.get_command(context, child), f"{name} {child}")


def _wire():
    shapes = {f"method {name}": method.params for name, method in protocol.METHODS.items()}
    shapes |= {
        f"change {change.__struct_config__.tag}": change for change in typing.get_args(protocol.Change)
    }
    shared = {"store": protocol.InStore, "write": protocol.Write}
    for name, shape in shapes.items():
        groups = [group for group, base in shared.items() if issubclass(shape, base)]
        yield from (name, *(f"{name} ({group} parameters)" for group in groups))
        for field in msgspec.structs.fields(shape):
            inherited = (group for group in groups if field.name in shared[group].__struct_fields__)
            owner = next((f"method ({group} parameters)" for group in inherited), name)
            named = f"{owner} {field.encode_name}{' (required)' * field.required}"
            yield from _typed(named, spelling.of(field.type))
    for name, method in protocol.METHODS.items():
        yield from _fields(f"result {name} ", method.result)
    yield from (f"exit {error.exit_code} {error.kind}" for error in errors.MemdError.__subclasses__())
    yield f"exit {app.USAGE_EXIT} usage"
    yield from (f"finding {kind}" for kind in CHECKS)


def _fields(prefix, result):
    """A result's fields by their paths, such as `hits.id`. The types that hold them have no public names."""
    if not typing.is_typeddict(result):
        for inner in typing.get_args(result):
            yield from _fields(prefix, inner)
        return
    for field, hint in typing.get_type_hints(result).items():
        always = [" (always)"] if field in result.__required_keys__ else []
        yield from (f"{prefix}{field}{mark}" for mark in always)
        yield from _typed(f"{prefix}{field}", spelling.of(hint))
        yield from _fields(f"{prefix}{field}.", hint)


def _config():
    """The types are those of the values once read, so a duration is a float."""
    shared = typing.get_type_hints(settings.Settings)
    top = typing.get_type_hints(loader.Config) | shared
    store = typing.get_type_hints(loader.StoreConfig) | shared
    del top["settings"], top["read_only"], store["settings"]
    keys = top | {f"stores.NAME.{key}": hint for key, hint in store.items()}
    tables = [hint for hint in shared.values() if spelling.is_struct(hint)]
    for table, shape in shared.items():
        if shape in tables:
            keys |= {f"{table}.{key}": hint for key, hint in typing.get_type_hints(shape).items()}
    for key, hint in keys.items():
        yield f"config {key}"
        is_table = key == "stores" or hint in tables
        yield from _typed(f"config {key}", ["table"] if is_table else spelling.of(hint))


def _exports():
    yield from (f"export {name}" for name in memd.__all__ if hasattr(memd, name))
    for name, method in vars(memd.Client).items():
        if name == "__init__" or not name.startswith("_"):
            parameters = inspect.signature(method).parameters
            yield from (f"export Client.{name} {parameter}" for parameter in parameters)
            for parameter, hint in spelling.hints_of(method).items():
                owner = "Client (write parameters)" if parameter == "write" else f"Client.{name} {parameter}"
                yield from _typed(f"export {owner}", spelling.of(hint))


def _adapters():
    """Read as text, since the frameworks take seconds to import."""
    for file in Path(memd.__file__).parent.glob("integrations/*.py"):
        source = file.read_text()
        exported = "".join(line for line in source.splitlines() if line.startswith("__all__"))
        for adapter in (each for each in ast.parse(source).body if isinstance(each, ast.ClassDef)):
            if f'"{adapter.name}"' in exported:
                [init] = (each for each in adapter.body if getattr(each, "name", None) == "__init__")
                parameters = (*init.args.args, *init.args.kwonlyargs)
                yield from (
                    f"export integrations.{file.stem}.{adapter.name} {each.arg}" for each in parameters
                )


def _tools():
    for name, tool in tools.TOOLS.items():
        yield from (f"tool {name} {field}{' (required)' * (field in tool.required)}" for field in tool.fields)
        for field, hint in tool.fields.items():
            yield from _typed(f"tool {name} {field}", spelling.of(hint))


if __name__ == "__main__":
    PIN.write_text("".join(f"{line}\n" for line in sorted(pinned() | documented(current()))))
