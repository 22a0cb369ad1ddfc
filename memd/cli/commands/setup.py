"""`memctl setup`: show the planned changes, ask for confirmation, apply them, and audit the stores."""

from __future__ import annotations

import contextlib
import os
import shlex
from collections import Counter
from typing import TYPE_CHECKING, Literal, TypedDict

import click

from memd import errors, paths, phrases
from memd.agents import AGENTS, DEFAULT
from memd.cli import asking, output, tables
from memd.cli.call import Call
from memd.cli.commands.model import offer_model
from memd.cli.options import command

if TYPE_CHECKING:
    from collections.abc import Callable

    from memd import results
    from memd.agents.base import Agent
    from memd.setup.edits import Edit


class _File(TypedDict):
    agent: str
    path: str
    change: str | None
    diff: list[str]
    read_only: bool
    paste: str | None


class _Service(TypedDict):
    manager: str | None
    change: Literal["install", "remove"] | None
    plan: list[str]
    done: list[str]


class _Store(TypedDict):
    path: str
    files: int | None
    findings: dict[str, int]
    problem: str | None


class _Result(TypedDict):
    """What `memctl setup --json` prints."""

    applied: bool
    agents: list[str]
    files: list[_File]
    service: _Service
    stopped: int | None
    stores: list[_Store]
    warnings: list[str]
    steps: list[str]


@command("setup", "memctl setup", f"memctl setup {DEFAULT.name} --yes", "memctl setup --remove", store=False)
@click.argument("names", nargs=-1, metavar=" ".join(f"[{name}]" for name in AGENTS))
@click.option("--yes", is_flag=True, help="Do not ask for confirmation.")
@click.option("--dry-run", is_flag=True, help="Show the changes without making them.")
@click.option("--no-service", is_flag=True, help="Do not install or remove the systemd or launchd service.")
@click.option("--remove", is_flag=True, help="Remove what setup added. Stores and history are kept.")
def setup(
    call: Call, names: tuple[str, ...], yes: bool, dry_run: bool, no_service: bool, remove: bool
) -> None:
    """Connect your agents: install hooks, MCP server and service.

    Sets up the agents that you name, or else every agent found on this machine. Shows each change and asks
    first. Your other settings are kept, and no project's files are changed.
    """
    from memd.client import process
    from memd.setup import edits, is_used_after, plan, working_plugin

    agents = _chosen_agents(names, remove)
    planned = plan(agents, remove=remove)
    chosen = [agent.name for agent in agents]
    # The daemon is stopped, and its service removed, only if no other agent still uses memd.
    removes_last = remove and not is_used_after(planned)
    result = _Result(
        applied=False,
        agents=chosen,
        files=_files(planned),
        service=_plan_service(no_service or (remove and not removes_last), remove),
        stopped=None,
        stores=[],
        warnings=[edit.problem for edit in planned if edit.problem],
        steps=[],
    )
    for agent in () if remove or call.json else filter(working_plugin, agents):
        output.line(f"{agent.title} has memd's plugin, which brings the hooks and the MCP server.")
    if not agents:
        result["warnings"].append(
            f"Found no agent. To set one up anyway, name it: `memctl setup {DEFAULT.name}`."
        )
    changes = any(edit.change for edit in planned) or result["service"]["change"]
    must_ask = bool(changes) and not (yes or dry_run)
    if not call.json:
        _describe_plan(result, output.line, autostart=not (remove or no_service))
    elif must_ask and asking.has_terminal():
        _describe_plan(result, output.note, autostart=False)
    if dry_run or (must_ask and not _confirmed()):
        call.report(result, lambda _: _describe_end(result, "Nothing was changed."))
        return

    done = edits.apply(planned)
    result["applied"], result["files"] = True, _files(done)
    for edit in (each for each in done if each.is_read_only):
        call.exit_code = errors.Denied.exit_code
        result["warnings"].append(f"{edit.path} is read-only, so it is yours to change as shown.")
    try:
        _change_service(result["service"])
        if removes_last:
            result["stopped"] = process.stop(paths.socket_path())
    except errors.MemdError as error:
        call.exit_code = error.exit_code
        result["warnings"].append(f"{error.message}. {error.hint}")
    changed = [agent for agent in agents if any(edit.change and edit.agent is agent for edit in done)]
    if remove:
        result["steps"] = [_restart_step(agent) for agent in changed]
        result["steps"] += [
            f"To remove memd's plugin too: `{agent.name} plugin uninstall {shlex.quote(plugin)}`"
            for agent in agents
            if (plugin := agent.enabled_plugin())
        ]
        ending = (
            "Removed memd from the agents' settings. Your stores and their history are kept."
            if changed
            else "No file changed."
            if any(edit.is_read_only for edit in done)
            else "No agent's settings had anything to remove."
        )
    else:
        for agent in changed:
            has_new_hooks = any(edit.change and edit.has_hooks and edit.agent is agent for edit in done)
            result["steps"] += [_restart_step(agent), *(agent.setup_steps if has_new_hooks else ())]
        result["stores"] = _audit_stores(call, result["warnings"])
        unfinished = [edit.agent for edit in done if edit.is_read_only]
        *others, last = [each.title for each in changed if each not in unfinished] or [""]
        otherwise = "The read-only files are left to you." if unfinished else "No file changed."
        ending = f"Set up {', '.join(others)}{' and ' if others else ''}{last}." if last else otherwise
    call.report(result, lambda _: _describe_end(result, ending))
    if not (remove or call.json):
        offer_model(call, may_ask=not yes)


def _chosen_agents(names: tuple[str, ...], remove: bool) -> list[Agent]:
    """Return the named agents. With no names, return those that are installed, or all for `--remove`."""
    from memd.setup import is_found

    for name in names:
        if name.lower() not in AGENTS:
            known = ", ".join(f"`{each}`" for each in AGENTS)
            raise click.UsageError(f"There is no agent {name!r}: setup supports {known}.")
    if names:
        return [AGENTS[name] for name in dict.fromkeys(map(str.lower, names))]
    return [agent for agent in AGENTS.values() if remove or is_found(agent)]


def _restart_step(agent: Agent) -> str:
    return f"Restart any {agent.title} session that is open."


def _files(edits: list[Edit]) -> list[_File]:
    return [
        _File(
            agent=each.agent.name,
            path=each.path,
            change=each.change,
            diff=each.diff,
            read_only=each.is_read_only,
            paste=each.to_paste,
        )
        for each in edits
    ]


def _confirmed() -> bool:
    if not asking.has_terminal():
        raise click.UsageError(
            "Nothing was changed: there is no terminal to ask for confirmation on. Pass --yes to go ahead."
        )
    return asking.confirm()


def _plan_service(skip: bool, remove: bool) -> _Service:
    planned = _Service(manager=None, change=None, plan=[], done=[])
    if skip:
        return planned
    from memd.service import managers
    from memd.setup import service

    planned["manager"] = managers.manager()
    if remove:
        planned["change"] = "remove" if managers.is_installed() else None
    elif planned["manager"] and (steps := service.describe_install()):
        planned["change"], planned["plan"] = "install", steps
    return planned


def _change_service(planned: _Service) -> None:
    if planned["change"]:
        from memd.setup import service

        planned["done"] = service.install() if planned["change"] == "install" else service.remove()


def _audit_stores(call: Call, warnings: list[str]) -> list[_Store]:
    """Audit every known store: through the daemon if it can be reached, else in this process."""
    from memd import protocol
    from memd.client import environment
    from memd.config import loader
    from memd.projects import known_stores, listing, resolve
    from memd.upkeep.audit import offline

    def in_process(path: str) -> results.Audit:
        return offline.audit(protocol.Audit(store=path))

    def through_daemon(path: str) -> results.Audit:
        return call.client_for(path).audit()

    try:
        configured = loader.load(None)
    except errors.MemdError as error:
        warnings.append(f"No store was audited: {error.message}. {error.hint}")
        return []
    known = listing.discovered(configured, environment.variable("CLAUDE_CONFIG_DIR"))
    roots = [store.path for store in known]
    audit = in_process
    with contextlib.suppress(errors.MemdError):
        roots += [store["path"] for store in call.client_for(None).stores()["stores"]]
        audit = through_daemon
    handoffs = resolve.handoffs(known).path
    listed = (path for path in dict.fromkeys(roots) if path != handoffs and known_stores.has_index(path))
    return [_summary(path, audit) for path in listed]


def _summary(path: str, audit: Callable[[str], results.Audit]) -> _Store:
    try:
        result = audit(path)
    except (errors.MemdError, OSError) as error:
        return _Store(path=path, files=None, findings={}, problem=str(error))
    counts = Counter[str](finding["severity"] for finding in result["findings"])
    return _Store(path=path, files=result["files"], findings={**counts}, problem=None)


def _describe_plan(result: _Result, show: Callable[[str, str], None], *, autostart: bool) -> None:
    for file in result["files"]:
        if file["paste"]:
            show(f"{file['path']} is read-only. Merge this into it, or into what generates it:", output.BOLD)
            show(file["paste"].rstrip(), "")
            continue
        if file["read_only"]:
            show(f"{file['path']} is read-only. Take these out of it, or of what generates it:", output.BOLD)
        elif file["change"] or os.path.exists(file["path"]):
            show(f"{file['change'] or 'keep'} {file['path']}", output.BOLD if file["change"] else output.DIM)
        for text in file["diff"]:
            show(f"  {text}", output.GREEN if text.startswith("+") else output.RED)
    service = result["service"]
    if service["change"]:
        show(f"{service['change']} the {service['manager'] or 'memd'} service", output.BOLD)
        for step in service["plan"]:
            show(f"  {step}", "")
    elif autostart and not service["manager"]:
        show("No service manager is running, so memd will start automatically when it is needed.", "")


def _describe_end(result: _Result, ending: str) -> None:
    output.line()
    for text in result["service"]["done"]:
        output.line(text)
    if result["stopped"]:
        output.line(f"stopped memd (pid {result['stopped']})")
    output.line(ending, output.BOLD)
    if stores := result["stores"]:
        output.line()
        tables.table(
            ("STORE", "NOTES", "AUDIT"),
            [(each["path"], each["files"], _audit_column(each)) for each in stores],
        )
        if any(each["findings"] for each in stores):
            output.line("`memctl audit --store STORE` lists the findings, each with its fix.")
    output.warnings(result["warnings"])
    if result["steps"]:
        output.line()
        output.line("Next steps:", output.BOLD)
        for step in result["steps"]:
            output.line(f"  - {step}")


def _audit_column(store: _Store) -> str:
    counts = ", ".join(
        phrases.count(number, phrases.severity(severity)) for severity, number in store["findings"].items()
    )
    return f"not audited: {store['problem']}" if store["problem"] else counts or "no findings"
