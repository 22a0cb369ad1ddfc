"""What commands share: the options that all of them take, and the client that those options describe."""

from __future__ import annotations

from collections.abc import Callable
from itertools import islice
from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    pass

Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]


class _Command(click.Command):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        # Left alone, click keeps only the last of `--append A --append B`, and A is lost without a word.
        _, _, given = self.make_parser(ctx).parse_args(list(args))
        for option in () if ctx.resilient_parsing else given:
            once = isinstance(option, click.Option) and not (option.multiple or option.is_flag)
            if once and given.count(option) > 1:
                raise click.UsageError(f"{option.opts[-1]} can be given only once.", ctx)
        return super().parse_args(ctx, args)


class _TextCommand(_Command):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """Only `-h` and a single `--word` can be options, so that a misspelt one is still refused."""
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
    """Make a command of a function whose first argument is the `Call`.

    With `free_text`, its arguments are plain words, which may start with a dash.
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
    """The function `name` in `completers`, which is loaded only when the shell asks."""

    def complete(context: click.Context, _: click.Parameter, prefix: str) -> Any:
        from memd.cli import completers

        return getattr(completers, name)(context.obj, prefix)

    return complete


def _keep_json(context: click.Context, _: click.Parameter, value: bool) -> None:
    context.obj.json |= bool(value)


def _keep(context: click.Context, option: click.Parameter, value: str | None) -> None:
    if value is not None:
        setattr(context.obj, str(option.name), value)


def _keep_write(context: click.Context, option: click.Parameter, value: str | None) -> None:
    if value:
        context.obj.write[option.name] = value


def _write_option(flag: str, metavar: str, help: str) -> Decorator:
    return click.option(flag, metavar=metavar, help=help, expose_value=False, callback=_keep_write)


def id_argument(*, required: bool = True) -> Decorator:
    return click.argument("id", required=required, shell_complete=completer("ids"))


def when_option(flag: str, help: str) -> Decorator:
    return click.option(flag, metavar="WHEN", help=f"{help} WHEN is like 2026-03-01, 2026-03-01T14:30 or 2h.")


def file_option(flag: str, help: str) -> Decorator:
    return click.option(flag, metavar="FILE", shell_complete=completer("files"), help=help)


def text_or_file(flag: str, text: str | None, file: str | None) -> str | None:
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
json_option = click.option(
    "--json", is_flag=True, is_eager=True, expose_value=False, callback=_keep_json, help="Print JSON."
)
store_option = click.option(
    "--store",
    metavar="NAME|DIR",
    expose_value=False,
    callback=_keep,
    shell_complete=completer("stores"),
    help="The store. Default: $MEMD_STORE, else this project's.",
)
scope_option = click.option(
    "--scope",
    metavar="SCOPE",
    expose_value=False,
    callback=_keep,
    help="One of this session's stores: project, user, agent, or a team store's name.",
)
agent_option = click.option(
    "--agent",
    metavar="NAME",
    expose_value=False,
    callback=_keep,
    help="Also see this sub-agent's own store. Default: $MEMD_AGENT.",
)
_STORE_OPTIONS = (store_option, scope_option, agent_option)
_WRITE_OPTIONS = (
    _write_option("--reason", "TEXT", "Why, for the history."),
    _write_option("--actor", "NAME", "Who. Default: the agent session, else you."),
    _write_option("--lease", "TOKEN", "A lease that you hold. Default: $MEMD_LEASE."),
    _write_option("--key", "KEY", "A repeat with the same key is not applied again."),
)
SEQ = click.IntRange(min=0)
