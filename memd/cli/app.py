"""Lists memctl's commands, runs the requested one, and turns its result or error into an exit code."""

from __future__ import annotations

import contextlib
import os
import sys
from collections.abc import Iterable, Iterator
from importlib import import_module

import click

from memd import errors
from memd.cli import output
from memd.cli.call import COMPLETE_VARIABLE, Call
from memd.cli.options import agent_option, json_option, scope_option, store_option
from memd.version import __version__

MODULES = {
    "Read": ("read",),
    "Write": ("write",),
    "History": ("oversight", "history"),
    "Upkeep": ("audit", "repair", "tidy", "upkeep"),
    "Recall": ("recall", "distill"),
    "Sharing": ("accept", "sharing"),
    "Agents": ("setup", "hook", "mcp"),
    "Daemon": ("daemon", "log", "doctor", "service", "model"),
    "Shell": ("completion",),
}
"""The modules in `memd.cli.commands`, by their heading in --help. Each lists its commands in source order."""
EVERYDAY = ("audit", "fix", "tidy", "setup", "news", "why", "retract", "search", "history", "undo")
"""The commands that --help shows first."""
ALIASES = {"rm": "remove", "mv": "move"}
USAGE_EXIT = 64

_ALL_MODULES = [module for modules in MODULES.values() for module in modules]
_SLOW_TO_IMPORT = {"distill"}


def _commands_in(modules: Iterable[str]) -> Iterator[click.Command]:
    """Yield the top-level commands of these modules, importing each module only when it is reached."""
    for module in modules:
        members = vars(import_module(f"memd.cli.commands.{module}")).values()
        commands = [each for each in members if isinstance(each, click.Command)]
        nested = {sub for each in commands if isinstance(each, click.Group) for sub in each.commands.values()}
        yield from (each for each in commands if each not in nested)


def _find(name: str) -> click.Command | None:
    """Return the command with this name or alias, after importing as few modules as possible."""
    name = ALIASES.get(name, name)
    likeliest_first = sorted(_ALL_MODULES, key=lambda module: (module != name, module in _SLOW_TO_IMPORT))
    return next((each for each in _commands_in(likeliest_first) if each.name == name), None)


class _LazyGroup(click.Group):
    """A group that imports a command's module only when that command is needed."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return [str(each.name) for each in _commands_in(_ALL_MODULES)]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return _find(cmd_name)

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        command = self.get_command(ctx, args[0])
        if command is None and not ctx.resilient_parsing:
            from difflib import get_close_matches

            guesses = "".join(
                f" Did you mean `{name}`?"
                for name in get_close_matches(args[0], self.list_commands(ctx), n=1)
            )
            raise click.UsageError(f"There is no command {args[0]!r}.{guesses}", ctx)
        return args[0], command, args[1:]

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        width = max(map(len, self.list_commands(ctx)))
        groups = {"Everyday": [*filter(None, map(_find, EVERYDAY))]}
        for heading, modules in MODULES.items():
            groups[heading] = [each for each in _commands_in(modules) if each.name not in EVERYDAY]
        for heading, commands in groups.items():
            with formatter.section(heading):
                formatter.write_dl(
                    [(f"{each.name:{width}}", each.get_short_help_str(100)) for each in commands]
                )

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        """Put the commands before the options, which few people need."""
        self.format_commands(ctx, formatter)
        click.Command.format_options(self, ctx, formatter)


@click.group(
    "memctl",
    cls=_LazyGroup,
    no_args_is_help=False,
    context_settings={"help_option_names": ["-h", "--help"]},
    epilog="""\b
Which repair? Each shows its plan first, and loses no text.
  fix      Start here. It is sweep and compact together, and rewords nothing.
  sweep    Only mends pointers: dead links, orphans, superseded notes.
  compact  Only makes room, by moving what does not fit to a linked page.
  tidy     Asks your agent what should leave the index, which takes a reader.

`memctl COMMAND --help` shows a command's options and an example.""",
)
@store_option
@scope_option
@agent_option
@json_option
@click.version_option(__version__, message="memctl %(version)s")
def memctl() -> None:
    """Keep your coding agents' memory whole. Start with `memctl audit --everywhere`, then `memctl setup`."""


def run(args: list[str]) -> int:
    """Run the command in `args`, print any error, and return the exit code."""
    output.prepare()
    call = Call()
    try:
        return _dispatch(args, call)
    except BrokenPipeError:
        return call.exit_code  # The reader, such as `head`, closed the pipe. That is no error.
    except click.ClickException as error:
        context = getattr(error, "ctx", None)
        hint = f"See `{context.command_path if context else 'memctl'} --help`."
        # Parsing may have failed before it reached --json.
        call.json |= "--json" in args
        return _fail(call, {"kind": "usage", "message": error.format_message(), "hint": hint}, USAGE_EXIT)
    except Exception as error:
        doing = "run the command"
        if isinstance(error, OSError):
            doing = f"use {error.filename}" if error.filename else "write the output"
        elif not isinstance(error, errors.MemdError):
            import traceback

            output.note(traceback.format_exc().rstrip())
        failure = errors.explain(error, doing)
        return _fail(call, failure.to_json(), failure.exit_code)
    finally:
        call.close()
        output.finish()


def _dispatch(args: list[str], call: Call) -> int:
    if instruction := os.environ.get(COMPLETE_VARIABLE):
        from memd.cli.completers import print_completions

        print_completions(memctl, instruction, call)
        return 0
    code = 0
    try:
        with memctl.make_context("memctl", list(args) or ["--help"], obj=call) as context:
            memctl.invoke(context)
    except click.exceptions.Exit as done:
        code = done.exit_code
    sys.stdout.flush()
    return code or call.exit_code


def _fail(call: Call, error: dict[str, object], code: int) -> int:
    """Print the error, as JSON or as text, and return `code`."""
    with contextlib.suppress(OSError):
        if call.json:
            output.json({"error": error})
        else:
            output.error(error)
    return code
