"""The `audit` and `dismiss` commands. `audit` also works without a daemon."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import click

from memd import errors, phrases
from memd.cli import output, progress, tables
from memd.cli.call import Call
from memd.cli.options import command, everywhere_option, when_option
from memd.client import environment, project
from memd.client.connection import NoDaemon, Sandboxed

if TYPE_CHECKING:
    from memd import results

_SCREEN_LINES = 35
_MAX_EXAMPLES = 3
_EXAMPLE_CHARS = 110
_MIN_MESSAGE_CHARS = 40
_STYLES = {"error": output.RED, "warning": output.YELLOW, "note": output.CYAN}


@command("audit", "memctl audit --everywhere", "memctl audit", "memctl audit --store . --json    # in CI")
@click.option("--all", is_flag=True, help="List every finding in full, not only a few of each kind.")
@when_option("--now", "Check as if it were this time.")
@everywhere_option
def audit(call: Call, all: bool, now: str | None, everywhere: bool) -> None:
    """Check a store, and say how to fix what is wrong.

    It changes nothing, needs no daemon and starts none. It exits 1 if it finds an error or a warning.
    """
    if everywhere:
        _audit_everywhere(call, all, now)
        return
    with progress.display() as draw:
        try:
            result = call.client_if_running().audit(now=now, progress=draw)
        except (NoDaemon, Sandboxed):
            result = _audit_without_daemon(call.store_in_scope() or call.named_store, now, draw)
    call.exit_code = int(any(each["severity"] != "note" for each in result["findings"]))
    call.report(result, lambda _: _describe(call, result, all))


@command("dismiss", "memctl dismiss orphan drafts/plan.md", write=True)
@click.argument("kind")
@click.argument("path")
def dismiss(call: Call, kind: str, path: str) -> None:
    """Silence one finding until its file changes.

    Give KIND and PATH as `memctl audit` shows them.
    """
    call.report(
        call.client().dismiss(kind, path, **call.write),
        lambda result: output.line(f"dismissed {result['kind']} for {result['path']}"),
    )


def _reporting_to(draw: Callable[[results.Progress], None]) -> Callable[[str, int, int], None]:
    return lambda step, done, total: draw({"step": step, "done": done, "total": total})


def _audit_without_daemon(
    store: str | None, now: str | None, draw: Callable[[results.Progress], None]
) -> results.Audit:
    """Audit the store in this process. As in `Call.resolve`, an unknown name may be a directory."""
    from memd.protocol import Audit
    from memd.upkeep.audit import offline

    def run(**where: Any) -> results.Audit:
        request = project.here(Audit, now=now, **where, **environment.identity_params())
        return offline.audit(request, _reporting_to(draw))

    if store is None:
        return run()
    try:
        return run(store=environment.store_name_or_path(store))
    except errors.NotFound:
        if environment.looks_like_path(store) or store == "user" or not os.path.isdir(store):
            raise
        return run(store=environment.absolute(store))


def _audit_everywhere(call: Call, show_all: bool, now: str | None) -> None:
    """Audit in this process, since a daemon would first have to adopt each store."""
    from memd.protocol import Audit
    from memd.upkeep.audit import offline

    call.client_everywhere()
    with progress.display() as draw:
        stores = offline.everywhere(
            project.here(Audit, now=now, **environment.identity_params()),
            _reporting_to(draw),
        )
    call.exit_code = int(any(store.severity for store in stores))
    if call.json:
        output.json({"stores": [store.to_json() for store in stores]})
        return
    if not stores:
        output.note("No stores were found. For a folder with a MEMORY.md, run `memctl audit --store DIR`.")
        return
    audits = [store.audit for store in stores if not isinstance(store.audit, errors.MemdError)]
    rows = [(store.name, store.records, store.loads, store.problems) for store in stores]
    tables.table(("STORE", "NOTES", "THE AGENT LOADS", "TO FIX"), rows)
    for result in audits if show_all else ():
        output.line()
        _describe(call, result, show_all)
    if not show_all and (advice := offline.advice(stores)):
        output.line()
        tables.fields(advice)


def _describe(call: Call, result: results.Audit, show_all: bool) -> None:
    for sentence in result["verdict"].splitlines():
        output.line(sentence, output.BOLD)
    output.line()
    shapes = "{nested:,} nested, {flat:,} flat, {none:,} none, {unknown:,} unknown".format_map(
        result["shapes"]
    )
    budget = [row for row in tables.budget(result["budget"]) if show_all or row[0] != "unloaded"]
    fields = [("store", result["store"]), *budget, ("files", f"{result['files']:,}; headers: {shapes}")]
    tables.fields(fields)
    output.notices(result.get("notices", ()))

    groups: dict[tuple[str, str], list[results.Finding]] = {}
    for finding in result["findings"]:
        groups.setdefault((finding["severity"], finding["kind"]), []).append(finding)
    # The verdict and the totals take five lines. Each kind takes three, besides its examples.
    lines_per_kind = (_SCREEN_LINES - 5 - len(fields)) // max(1, len(groups))
    examples = max(1, min(_MAX_EXAMPLES, lines_per_kind - 3))
    for number, ((severity, kind), group) in enumerate(groups.items()):
        if show_all or not number or lines_per_kind > 3:
            output.line()
        output.line(
            f"{kind}: {phrases.count(len(group), phrases.severity(severity))}", _STYLES.get(severity, "")
        )
        if show_all:
            _list_all(group)
        else:
            _list_examples(group, examples)

    counts = Counter(finding["severity"] for finding in result["findings"])
    totals = ", ".join(
        phrases.count(number, phrases.severity(severity)) for severity, number in counts.items()
    )
    dismissed = f"; {result['dismissed']:,} dismissed" if result["dismissed"] else ""
    hidden = 0 if show_all else sum(len(group[examples:]) for group in groups.values())
    more = f"; {hidden:,} not shown, which --all lists" if hidden else ""
    output.line()
    output.line((totals or "no findings") + dismissed + more, output.BOLD)


def _list_all(group: list[results.Finding]) -> None:
    """Print the findings of one kind. A fix that all of them share is printed once."""
    same_fix = len({finding["fix"] for finding in group}) == 1
    for finding in group:
        output.line(f"  {_one_line(finding)}")
        if not same_fix:
            output.line(f"    fix: {finding['fix']}", output.BOLD)
    if same_fix:
        output.line(f"  fix: {group[0]['fix']}", output.BOLD)


def _list_examples(group: list[results.Finding], examples: int) -> None:
    """Print a few findings of one kind, and one fix: the one that most of them share."""
    fix, fixed = Counter(finding["fix"] for finding in group).most_common(1)[0]
    for finding in sorted(group, key=lambda each: each["fix"] != fix)[:examples]:
        # The path is never cut, since `dismiss` needs it.
        text, width = _one_line(finding), max(_EXAMPLE_CHARS, len(finding["path"]) + _MIN_MESSAGE_CHARS)
        output.line(f"  {text if len(text) <= width else text[: width - 1] + '…'}")
    which = "" if fixed == len(group) else " for the first" if fixed == 1 else f" for {fixed:,} of them"
    output.line(f"  fix{which}: {fix}", output.BOLD)


def _one_line(finding: results.Finding) -> str:
    path, message = finding["path"], finding["message"]
    return tables.one_line(message if message.startswith(f"{path} ") else f"{path}: {message}")
