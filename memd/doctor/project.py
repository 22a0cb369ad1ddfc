"""Check that the agent finds the memory of the project in the working directory."""

import contextlib

from memd.client import project
from memd.config.loader import Config
from memd.doctor.check import Check
from memd.errors import NotFound
from memd.projects import notices
from memd.protocol import InStore


def checks(config: Config) -> list[Check]:
    where = project.here(InStore)
    with contextlib.suppress(NotFound):
        return [
            Check(
                each["kind"],
                "note" if each["kind"] == "agent_store" else "warning",
                each["message"],
                f"Run `{each['fix']}`.",
            )
            for each in notices.for_request(where, config)
            if each["kind"] != "no_project"
        ]
    return []
