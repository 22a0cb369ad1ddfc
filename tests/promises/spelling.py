"""Types as the pinned surface spells them, the same whatever the module layout and the Python version.

A type is a list of alternatives, each pinned on its own line, so that widening a type only adds lines.
"""

import ast
import functools
import inspect
import itertools
import sys
import types
import typing

import click
import msgspec

from memd import results


def is_struct(hint):
    return isinstance(hint, type) and issubclass(hint, msgspec.Struct)


def of(hint):
    """The alternatives of a type hint. Aliases are expanded, and constraints are left out."""
    origin, args = typing.get_origin(hint), typing.get_args(hint)
    if origin in (typing.Annotated, typing.Unpack):
        return of(args[0])
    if origin in (typing.Union, types.UnionType):
        return [each for member in args for each in of(member)]
    if origin is typing.Literal:
        return [repr(value) for value in args]
    if origin:
        return [f"{origin.__name__}[{', '.join(each)}]" for each in itertools.product(*map(of, args))]
    if isinstance(hint, list):  # The parameters of a Callable.
        return [f"[{', '.join(each)}]" for each in itertools.product(*map(of, hint))]
    if hint in (None, types.NoneType, ...):
        return ["..." if hint is ... else "None"]
    if is_struct(hint) and hint.__struct_config__.tag:
        return [f"change {hint.__struct_config__.tag}"]
    # A result's fields have lines of their own. Other structures have no public name, only fields.
    if is_struct(hint) or (typing.is_typeddict(hint) and hint not in vars(results).values()):
        fields = typing.get_type_hints(hint, _namespace(hint.__module__))
        return [f"{{{name}: {each}}}" for name, field in fields.items() for each in of(field)]
    return ["object" if typing.is_typeddict(hint) else hint.__name__]


def of_parameter(parameter):
    """The alternatives of a command's option or argument."""
    if getattr(parameter, "is_flag", False):
        return ["flag"]
    kind = parameter.type
    if isinstance(kind, click.Choice):
        values = [repr(choice) for choice in kind.choices]
    else:
        values = ["integer" if isinstance(kind, click.types.IntParamType) else kind.name]
    count = {1: "", -1: " (any number)"}.get(parameter.nargs, f" ({parameter.nargs} values)")
    return [value + count + mark for value in values for mark in {"", " (repeated)" * parameter.multiple}]


def hints_of(function):
    """The type hints of its parameters, and of its result under "return"."""
    return typing.get_type_hints(function, _namespace(function.__module__))


@functools.cache
def _namespace(module):
    """A module's names, with those that it defines only under `if TYPE_CHECKING`."""
    names = dict(vars(sys.modules[module]))
    for block in ast.parse(inspect.getsource(sys.modules[module])).body:
        if isinstance(block, ast.If) and ast.unparse(block.test) == "TYPE_CHECKING":
            for statement in block.body:
                if isinstance(statement, ast.ImportFrom) and statement.module.startswith("memd."):
                    __import__(statement.module)
                    theirs = _namespace(statement.module)
                    names |= {each.asname or each.name: theirs[each.name] for each in statement.names}
                else:
                    exec(ast.unparse(statement), names)
    return names
