"""The `service` command, which installs or removes the systemd or launchd service."""

from __future__ import annotations

import click

from memd.cli import output
from memd.cli.call import Call
from memd.cli.options import command


@command("service", "memctl service install", "memctl service remove", store=False)
@click.argument("action", type=click.Choice(["install", "remove"]))
def service_command(call: Call, action: str) -> None:
    """Install or remove the systemd or launchd service.

    The service starts memd at login, so that edits are recorded before any agent runs. Where there is no
    service manager, `install` says so and changes nothing. `remove` also stops memd.
    """
    from memd.service import managers
    from memd.setup import service

    if action == "install":
        done, unchanged = service.install(), "the service is installed and running"
    else:
        done, unchanged = service.remove(), "no service is installed"
    result = {"manager": managers.manager(), "installed": managers.is_installed(), "done": done}
    call.report(result, lambda _: output.line("\n".join(done) or unchanged))
