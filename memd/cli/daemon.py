"""The commands about the daemon itself."""

from __future__ import annotations

import os
import sys
import time
from typing import TYPE_CHECKING

import click

from memd import errors
from memd.cli import layout, output
from memd.cli.options import Call, command, completer
from memd.connection import NoDaemon

if TYPE_CHECKING:
    from memd import results

_STOP_SECONDS = 60.0


@command("status", "memctl status")
def status(call: Call) -> None:
    """Show the daemon, and this store's budget and jobs.

    It says which store is used here, and why. It never starts the daemon: with none running, it exits 6.
    """
    call.report(call.client(autostart=False).status(), _describe_status)


@command("stores", "memctl stores", "memctl stores --forget ~/old-notes", store=False)
@click.option(
    "--forget", metavar="STORE", shell_complete=completer("stores"), help="Stop serving it. Its files stay."
)
def stores(call: Call, forget: str | None) -> None:
    """List the stores that memd knows."""
    call.report(call.client_for(None).stores(forget=forget and call.resolve(forget)), _describe_stores)


@command("stop", "memctl stop", store=False)
def stop(call: Call) -> None:
    """Stop the daemon, once it has finished its queue.

    It is no error if none is running.
    """
    try:
        pid = call.client_for(None).stop()
    except NoDaemon:
        call.report({"pid": None}, lambda _: output.line("memd is not running"))
        return
    deadline = time.monotonic() + _STOP_SECONDS
    while _is_running(pid):
        if time.monotonic() > deadline:
            raise errors.Busy(
                f"memd (pid {pid}) has not ended after {_STOP_SECONDS:g} s",
                "See `memctl log`. Killing it loses nothing that it acknowledged.",
                pid=pid,
            )
        time.sleep(0.01)
    call.report({"pid": pid}, lambda _: output.line(f"stopped memd (pid {pid})"))


def _is_running(pid: int) -> bool:
    try:
        os.kill(pid, 0)
        if sys.platform == "linux":
            # In a container with no init, an ended daemon stays a zombie.
            with open(f"/proc/{pid}/stat", "rb") as stat:
                return stat.read().rpartition(b")")[2].split()[0] != b"Z"
    except OSError:
        return False
    return True


def _describe_status(status: results.Status) -> None:
    rows: list[tuple[str, object]] = [
        ("daemon", f"memd {status['version']}, pid {status['pid']}"),
        ("socket", status["socket"]),
        ("store", status["store"] or "none"),
    ]
    if "name" in status:
        rows.append(("name", status["name"]))
    rows.append(("why", status["why"]))
    if "managed" in status:
        rows.append(("managed", "yes" if status["managed"] else "no, until its first write through memd"))
    if offline := status.get("offline"):
        rows.append(("offline", offline))
    if "records" in status:
        rows.append(("records", f"{status['records']:,}, at seq {status.get('seq')}"))
    if budget := status["budget"]:
        rows += layout.budget(budget)
    for lease in status.get("leases", ()):
        rows.append(
            ("lease", f"{lease['holder']} holds {lease['id']} until {layout.local_time(lease['expires'])}")
        )
    rows += [(job["name"], _describe_job(job)) for job in status.get("jobs", ())]
    layout.fields(rows)
    output.problems(status.get("problems", ()))


def _describe_job(job: results.Job) -> str:
    text = f"next {layout.local_time(job['next'])}"
    if job["last"] is None:
        return f"{text}; has not run yet"
    return f"{text}; {'ran' if job['ok'] else 'FAILED'} {layout.local_time(job['last'])}: {job['result']}"


def _describe_stores(result: results.Stores) -> None:
    known = result["stores"]
    if not known:
        output.note("No stores yet. `memctl init DIR` makes one.")
        return
    rows = [(each["name"], _state(each), each["records"], each["origin"], each["path"]) for each in known]
    layout.table(("NAME", "STATE", "RECORDS", "ORIGIN", "PATH"), rows)
    output.warnings(f"{each['name']}: {each['problem']}" for each in known if each["problem"])


def _state(store: results.KnownStore) -> str:
    return ", ".join([store["state"], *["managed"] * store["managed"], *["stranded"] * store["stranded"]])
