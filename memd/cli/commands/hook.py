"""The click command for `memctl hook`, mainly for `--help`. An agent's call skips click and runs `relay`."""

import click

from memd.agents import AGENTS
from memd.cli import relay
from memd.cli.call import Call
from memd.cli.options import command


@command("hook", "memctl hook < event.json", store=False)
@click.option(
    "--client",
    type=click.Choice(list(AGENTS)),
    help="The agent that sent the event. Default: detect it from the event.",
)
def hook(call: Call, client: str | None) -> None:
    """Handle one agent hook event, read from standard input.

    `memctl setup` installs this command in the agent's settings. It always exits 0, within two seconds.
    """
    relay.run(["--client", client] if client else [])
