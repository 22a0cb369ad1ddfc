"""Whether the sync with the owner's other machines works."""

from memd.doctor.check import Check
from memd.sync import own_remote
from memd.sync.addresses import shown


def checks() -> list[Check]:
    if not (remote := own_remote.load()):
        return []
    fix = "Run `memctl sync --everywhere` to try again."
    return [
        Check("sync", "warning", f"{name}: {failure.reason}" if name else failure.reason, fix)
        for name, failure in remote.failures.items()
    ] or [Check("sync", "ok", f"your stores sync through {shown(remote.url)}")]
