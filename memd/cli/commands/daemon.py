"""The commands that inspect and stop the daemon: `status`, `stores` and `stop`."""

from __future__ import annotations

from typing import TYPE_CHECKING

import click

from memd import errors, paths, phrases
from memd.cli import output, tables
from memd.cli.call import Call
from memd.cli.options import command, completer
from memd.client import environment
from memd.client.connection import NoDaemon

if TYPE_CHECKING:
    from memd import results


@command("status", "memctl status")
def status(call: Call) -> None:
    """Show the daemon, and this store's budget, scopes, sync and jobs.

    It says which store commands use in this directory, and why. It never starts the daemon, and exits 6 if
    none is running.
    """
    try:
        result = call.client_if_running().status()
    except NoDaemon as error:
        if environment.may_autostart():
            error.hint = "It starts when a command needs it, such as `memctl stores`."
        raise
    call.report(result, _describe_status)


@command("stores", "memctl stores", "memctl stores --forget ~/old-notes", store=False)
@click.option(
    "--forget",
    metavar="STORE",
    shell_complete=completer("stores"),
    help="Stop serving this store. Its files are kept.",
)
def stores(call: Call, forget: str | None) -> None:
    """List the stores that memd knows."""
    call.report(call.client_for(None).stores(forget=forget and call.resolve(forget)), _describe_stores)


@command("stop", "memctl stop", store=False)
def stop(call: Call) -> None:
    """Stop the daemon, once it has finished its queued writes.

    It is not an error if none is running. The service stays installed, and the next command that needs the
    daemon starts it again.
    """
    from memd.client import pid_file, process
    from memd.service import managers

    socket = paths.socket_path()
    backend = managers.serving(socket)
    if backend and managers.is_waiting(backend):
        backend.stop()  # Stop the service first: connecting to its socket would start the daemon.
    try:
        pid = process.stop(socket)
    except (errors.Unavailable, errors.Busy):
        if not (backend and backend.is_active()):
            raise
        pid = pid_file.read(socket)  # The daemon hangs, so its service manager has to end it.
    if backend:
        backend.stop()
    call.report(
        {"pid": pid}, lambda _: output.line(f"stopped memd (pid {pid})" if pid else "memd is not running")
    )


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
        rows.append(("notes", f"{status['records']:,}, at seq {status.get('seq')}"))
    if budget := status["budget"]:
        rows += tables.budget(budget)
    for lease in status.get("leases", ()):
        rows.append(
            ("lease", f"{lease['holder']} holds {lease['id']} until {tables.local_time(lease['expires'])}")
        )
    if scopes := status.get("scopes"):
        rows.append(("scopes", ", ".join(map(_describe_scope, scopes))))
    if (pending := status.get("not_embedded")) is not None:
        rows.append(
            ("search", f"by meaning; {phrases.count(pending, 'note')} to embed" if pending else "by meaning")
        )
    if sync := status.get("sync"):
        last = f"last tried {tables.local_time(sync['last'])}" if sync["last"] else "not synced yet"
        problems = f", with {phrases.count(len(sync['problems']), 'problem')}" if sync["problems"] else ""
        rows.append(("remote", f"{sync['remote']}, as {sync['name']}; {last}{problems}"))
    rows += [(job["name"], _describe_job(job)) for job in status.get("jobs", ())]
    tables.fields(rows)
    output.notices(status.get("notices", ()))
    output.warnings(f"sync: {problem}" for problem in (sync["problems"] if sync else ()))
    output.problems(status.get("problems", ()))


def _describe_scope(scope: results.ScopeOf) -> str:
    details = [scope["store"]] if scope["store"] != scope["scope"] else []
    if scope["read_only"]:
        details.append("read-only")
    return scope["scope"] + (f" ({', '.join(details)})" if details else "")


def _describe_job(job: results.Job) -> str:
    text = f"next {tables.local_time(job['next'])}"
    if job["last"] is None:
        return f"{text}; has not run yet"
    return f"{text}; {'ran' if job['ok'] else 'FAILED'} {tables.local_time(job['last'])}: {job['result']}"


def _describe_stores(result: results.Stores) -> None:
    known = result["stores"]
    if not known:
        output.note("No stores yet. `memctl init DIR` makes one.")
        return
    rows = [(each["name"], _state(each), each["records"], each["origin"], each["path"]) for each in known]
    tables.table(("NAME", "STATE", "NOTES", "ORIGIN", "PATH"), rows)
    output.warnings(f"{each['name']}: {each['problem']}" for each in known if each["problem"])


def _state(store: results.KnownStore) -> str:
    marks = {"managed": store["managed"], "stranded": store["stranded"], "merged": store.get("merged_into")}
    return ", ".join([store["state"], *(name for name, holds in marks.items() if holds)])
