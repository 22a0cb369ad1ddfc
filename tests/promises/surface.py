"""The public surface, one name a line. `python -m tests.promises.surface` pins what is new."""

import inspect
import typing
from pathlib import Path

import click
import msgspec

import memd
from memd import errors, protocol, results
from memd.cli import app
from memd.config import loader
from memd.daemon.methods.table import METHODS
from memd.mcp import tools
from memd.upkeep.audit.checks import CHECKS

PIN = Path(__file__).with_name("surface.txt")


def pinned():
    return set(PIN.read_text().splitlines())


def current():
    return {*_commands(app.memctl, "memctl"), *_wire(), *_config(), *_exports(), *_tools()}


def _commands(command, name):
    yield f"command {name}"
    for parameter in command.params:
        spellings = parameter.opts if isinstance(parameter, click.Option) else [parameter.name.upper()]
        yield from (f"command {name} {each}{' (required)' * parameter.required}" for each in spellings)
    if isinstance(command, click.Group):
        context = click.Context(command)
        aliases = app.ALIASES if command is app.memctl else ()
        for child in (*command.list_commands(context), *aliases):
            yield from _commands(command.get_command(context, child), f"{name} {child}")


def _wire():
    shapes = {f"method {name}": method.params for name, method in METHODS.items()}
    shapes |= {
        f"change {change.__struct_config__.tag}": change for change in typing.get_args(protocol.Change)
    }
    for name, shape in shapes.items():
        yield name
        yield from (
            f"{name} {field.name}{' (required)' * field.required}" for field in msgspec.structs.fields(shape)
        )
    for name, result in vars(results).items():
        if typing.is_typeddict(result):
            yield from (f"result {name} {field}" for field in result.__annotations__)
    yield from (f"exit {error.exit_code} {error.kind}" for error in errors.MemdError.__subclasses__())
    yield f"exit {app.USAGE_EXIT} usage"
    yield from (f"finding {kind}" for kind in CHECKS)


def _config():
    yield from (f"config {key}" for key in loader._TOP_KEYS)
    yield from (f"config stores.NAME.{key}" for key in loader._STORE_KEYS)
    yield from (f"config {table}.{key}" for table, keys in loader._TABLES.items() for key in keys)


def _exports():
    yield from (f"export {name}" for name in memd.__all__ if hasattr(memd, name))
    for name, method in vars(memd.Client).items():
        if name == "__init__" or not name.startswith("_"):
            yield from (
                f"export Client.{name} {parameter}" for parameter in inspect.signature(method).parameters
            )


def _tools():
    for name, tool in tools.TOOLS.items():
        yield from (f"tool {name} {field}{' (required)' * (field in tool.required)}" for field in tool.fields)


if __name__ == "__main__":
    PIN.write_text("".join(f"{line}\n" for line in sorted(pinned() | current())))
