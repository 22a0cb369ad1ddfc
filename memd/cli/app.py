"""Lists memctl's commands, runs the requested one, and turns its result or error into an exit code."""

from __future__ import annotations

import contextlib
import os
import sys
from importlib import import_module

import click

from memd import errors
from memd.cli import output
from memd.cli.call import COMPLETE_VARIABLE, Call
from memd.cli.options import agent_option, json_option, scope_option, store_option
from memd.version import __version__

# Heading in --help -> the module that defines the commands -> their names.
COMMANDS: dict[str, dict[str, tuple[str, ...]]] = {
    "Read": {"read": ("list", "show")},
    "Write": {"write": ("init", "add", "edit", "remove", "move", "apply", "lease")},
    "History": {"history": ("history", "diff", "undo", "restore", "purge")},
    "Upkeep": {
        "audit": ("audit", "dismiss"),
        "upkeep": ("sweep", "compact", "migrate", "review", "renew", "report"),
    },
    "Recall": {"recall": ("search", "context", "brief", "handoff", "trace"), "distill": ("distill",)},
    "Sharing": {"sharing": ("sync", "resolve")},
    "Agents": {"setup": ("setup",), "hook": ("hook",), "mcp": ("mcp",)},
    "Daemon": {
        "daemon": ("status", "stores", "stop"),
        "log": ("log",),
        "doctor": ("doctor",),
        "service": ("service",),
        "model": ("model",),
    },
    "Shell": {"completion": ("completion",)},
}
ALIASES = {"rm": "remove", "mv": "move"}
USAGE_EXIT = 64

_MODULES = {name: module for group in COMMANDS.values() for module, names in group.items() for name in names}


class _LazyGroup(click.Group):
    """A group that imports a command's module only when that command is needed."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_MODULES)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        name = ALIASES.get(cmd_name, cmd_name)
        if name not in _MODULES:
            return None
        members = vars(import_module(f"memd.cli.commands.{_MODULES[name]}")).values()
        return next(each for each in members if isinstance(each, click.Command) and each.name == name)

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        command = self.get_command(ctx, args[0])
        if command is None and not ctx.resilient_parsing:
            from difflib import get_close_matches

            guesses = "".join(
                f" Did you mean `{name}`?" for name in get_close_matches(args[0], _MODULES, n=1)
            )
            raise click.UsageError(f"There is no command {args[0]!r}.{guesses}", ctx)
        return args[0], command, args[1:]

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        width = max(map(len, _MODULES))
        for heading, modules in COMMANDS.items():
            commands = [self.get_command(ctx, name) for names in modules.values() for name in names]
            with formatter.section(heading):
                formatter.write_dl(
                    [(f"{each.name:{width}}", each.get_short_help_str(100)) for each in commands if each]
                )


@click.group(
    "memctl",
    cls=_LazyGroup,
    no_args_is_help=False,
    context_settings={"help_option_names": ["-h", "--help"]},
    epilog="`memctl COMMAND --help` shows a command's options and an example.",
)
@store_option
@scope_option
@agent_option
@json_option
@click.version_option(__version__, message="memctl %(version)s")
def memctl() -> None:
    """Read and change an agent's Markdown memory through memd, which starts by itself when needed."""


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
    except errors.MemdError as error:
        return _fail(call, error.to_json(), error.exit_code)
    except OSError as error:
        failure = errors.from_os(f"use {error.filename}" if error.filename else "write the output", error)
        return _fail(call, failure.to_json(), failure.exit_code)
    except Exception as error:
        import traceback

        output.note(traceback.format_exc().rstrip())
        bug = errors.Internal(f"memctl failed: {error!r}", "This is a bug in memd. Please report it.")
        return _fail(call, bug.to_json(), bug.exit_code)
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
            output.error({**error, "hint": call.add_store_flags(str(error.get("hint") or ""))})
    return code
