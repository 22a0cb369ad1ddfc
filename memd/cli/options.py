"""The `command` decorator, and the options and arguments that several commands share."""

from __future__ import annotations

from collections.abc import Callable
from itertools import islice
from typing import Any

import click

Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]


class _Command(click.Command):
    """A command that refuses a repeated option, unless the option is meant to be repeated."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        # By default, click keeps only the last of `--append A --append B`, and silently drops A.
        _, _, given = self.make_parser(ctx).parse_args(list(args))
        for option in () if ctx.resilient_parsing else given:
            once = isinstance(option, click.Option) and not (option.multiple or option.is_flag)
            if once and given.count(option) > 1:
                raise click.UsageError(f"{option.opts[-1]} can be given only once.", ctx)
        return super().parse_args(ctx, args)


class _TextCommand(_Command):
    """A command whose arguments are free text, and so may start with a dash."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """Treat only `-h` and `--word` as options. An unknown `--word` is refused, as it may be a typo."""
        arity = {
            flag: 0 if option.is_flag else option.nargs
            for option in self.get_params(ctx)
            if isinstance(option, click.Option)
            for flag in option.opts
        }
        options, words, rest = list[str](), list[str](), iter(args)
        for arg in rest:
            flag = arg.partition("=")[0]
            if arg == "--":
                words += rest
            elif arg in arity or (flag.startswith("--") and len(flag.split()) == 1):
                values = [*islice(rest, arity.get(arg, 0))]
                options += [arg, *values]
                if len(values) < arity.get(arg, 0):
                    return super().parse_args(ctx, options)
            else:
                words.append(arg)
        return super().parse_args(ctx, args if ctx.resilient_parsing else [*options, "--", *words])


def command(
    name: str, *examples: str, store: bool = True, write: bool = False, free_text: bool = False
) -> Callable[..., click.Command]:
    """Return a decorator that makes a command of a function whose first argument is the `Call`.

    `examples` end its --help. `store` adds --store, --scope and --agent, and `write` adds --reason, --actor,
    --lease and --key. With `free_text`, the command's arguments may start with a dash.
    """

    def make(function: Callable[..., None]) -> click.Command:
        epilog = "\b\nExample:\n" + "\n".join(f"  {example}" for example in examples)
        made = click.command(name, cls=_TextCommand if free_text else _Command, epilog=epilog)(
            click.pass_obj(function)
        )
        for option in [*(_WRITE_OPTIONS if write else ()), *(_STORE_OPTIONS if store else ()), json_option]:
            option(made)
        return made

    return make


def completer(name: str) -> Callable[[click.Context, click.Parameter, str], Any]:
    """Return a completion callback that calls `completers.<name>`, importing that module only on Tab."""

    def complete(context: click.Context, _: click.Parameter, prefix: str) -> Any:
        from memd.cli import completers

        return getattr(completers, name)(context.obj, prefix)

    return complete


def _save_json(context: click.Context, _: click.Parameter, value: bool) -> None:
    context.obj.json |= bool(value)


def _save_option(context: click.Context, option: click.Parameter, value: str | None) -> None:
    """Save a shared option's value on the `Call`, instead of passing it to the command's function."""
    if value is not None:
        setattr(context.obj, str(option.name), value)


def _save_write_option(context: click.Context, option: click.Parameter, value: str | None) -> None:
    if value:
        context.obj.write[option.name] = value


def _write_option(flag: str, metavar: str, help: str) -> Decorator:
    return click.option(flag, metavar=metavar, help=help, expose_value=False, callback=_save_write_option)


def id_argument(*, required: bool = True) -> Decorator:
    return click.argument("id", required=required, shell_complete=completer("ids"))


def when_option(flag: str, help: str) -> Decorator:
    """Return an option that takes a date, a time or a duration ago."""
    return click.option(flag, metavar="WHEN", help=f"{help} WHEN is like 2026-03-01, 2026-03-01T14:30 or 2h.")


def file_option(flag: str, help: str) -> Decorator:
    return click.option(flag, metavar="FILE", shell_complete=completer("files"), help=help)


def text_or_file(flag: str, text: str | None, file: str | None) -> str | None:
    """Return the text given with `flag`, or the contents of the file given with `flag`-file."""
    if file is None:
        return text
    if text is not None:
        raise click.UsageError(f"Give {flag} or {flag}-file, not both.")
    from memd.cli.inputs import read_text

    return read_text(file)


body_file_option = file_option("--body-file", "Read the body from a file; - is standard input.")
allow_secret_option = click.option(
    "--allow-secret", is_flag=True, help="Accept text that looks like a credential."
)
everywhere_option = click.option("--everywhere", is_flag=True, help="Cover every store on this machine.")
json_option = click.option(
    "--json", is_flag=True, is_eager=True, expose_value=False, callback=_save_json, help="Print JSON."
)
store_option = click.option(
    "--store",
    metavar="NAME|DIR",
    expose_value=False,
    callback=_save_option,
    shell_complete=completer("stores"),
    help="The store to use. Default: $MEMD_STORE, else this project's store.",
)
scope_option = click.option(
    "--scope",
    metavar="SCOPE",
    expose_value=False,
    callback=_save_option,
    help="Which of the session's stores to use: project, user, agent, or a team store's name.",
)
agent_option = click.option(
    "--agent",
    metavar="NAME",
    expose_value=False,
    callback=_save_option,
    help="Add this sub-agent's store to the scopes. Default: $MEMD_AGENT.",
)
_STORE_OPTIONS = (store_option, scope_option, agent_option)
_WRITE_OPTIONS = (
    _write_option("--reason", "TEXT", "The reason for the change, saved in the history."),
    _write_option(
        "--actor", "NAME", "Who makes the change. Default: the agent session, else your user name."
    ),
    _write_option("--lease", "TOKEN", "The token of a lease that you hold. Default: $MEMD_LEASE."),
    _write_option("--key", "KEY", "An idempotency key: a retry with the same key is not applied twice."),
)
SEQ = click.IntRange(min=0)
