"""`memctl hook` as click knows it. An agent's call goes straight to `relay`, before click is imported."""

import click

from memd.agents import AGENTS
from memd.cli import relay
from memd.cli.call import Call
from memd.cli.options import command


@command("hook", "memctl hook < event.json", store=False)
@click.option("--client", type=click.Choice(list(AGENTS)), help="Whose event this is. Default: a guess.")
def hook(call: Call, client: str | None) -> None:
    """Answer one event of an agent's hooks. `memctl setup` installs it.

    It always exits 0, within two seconds.
    """
    relay.run(["--client", client] if client else [])
