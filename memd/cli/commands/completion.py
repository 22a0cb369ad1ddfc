"""The `completion` command, which prints a shell's completion script."""

import click
from click.shell_completion import get_completion_class

from memd.cli import output
from memd.cli.call import COMPLETE_VARIABLE, Call
from memd.cli.options import command


@command(
    "completion",
    'eval "$(memctl completion bash)"     # in ~/.bashrc',
    'eval "$(memctl completion zsh)"      # in ~/.zshrc, after compinit',
    "memctl completion fish | source      # in ~/.config/fish/config.fish",
    store=False,
)
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
def completion(call: Call, shell: str) -> None:
    """Print a shell script for Tab completion of commands, ids and stores."""
    completer = get_completion_class(shell)
    assert completer is not None
    script = completer(
        click.get_current_context().find_root().command, {}, "memctl", COMPLETE_VARIABLE
    ).source()
    call.report({"script": script}, lambda _: output.verbatim(script))
