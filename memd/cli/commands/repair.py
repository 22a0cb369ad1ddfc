"""The commands that repair a store. Each prints its plan, and changes nothing without --apply."""

from __future__ import annotations

from typing import TYPE_CHECKING

import click

from memd import errors, phrases
from memd.cli import inputs, output, progress, tables
from memd.cli.call import Call
from memd.cli.options import command, completer, everywhere_option
from memd.client import environment

if TYPE_CHECKING:
    from memd import results

_LINES_SHOWN, _STEPS_SHOWN = 10, 20
_LAST_SHOWN = 3
"""How many of those are the last of their list. The newest entries of an index are at its end."""
_LINE_CHARS = 110

_apply = click.option("--apply", is_flag=True, help="Apply the plan, as one commit that `undo` reverses.")
_diff = click.option("--diff", is_flag=True, help="Print the whole plan, and the change to each file.")


@command("fix", "memctl fix", "memctl fix --everywhere --apply", write=True)
@_apply
@_diff
@everywhere_option
def fix(call: Call, apply: bool, diff: bool, everywhere: bool) -> None:
    """Repair the index: its length, dead links and missing entries.

    Orphans get an entry, dead links and duplicates go, and an index that is nearly full shrinks. Rules and
    the first lines stay. It deletes no note and changes no header. Without --apply, it only plans.
    """
    if everywhere:
        _fix_everywhere(call, apply, diff)
    else:
        _repair(call, "fix", apply, diff)


@command("sweep", "memctl sweep", "memctl sweep --apply", write=True)
@_apply
@_diff
def sweep(call: Call, apply: bool, diff: bool) -> None:
    """Re-index orphans, fix dead links, and remove superseded notes.

    Without --apply, it only prints the plan.
    """
    _repair(call, "sweep", apply, diff)


@command(
    "compact", "memctl compact --apply", "memctl compact --index new.md --if-rev REV --apply", write=True
)
@_apply
@_diff
@click.option(
    "--index",
    metavar="FILE",
    shell_complete=completer("files"),
    help="Use this text as the new index, and keep elsewhere what it leaves out. - is standard input.",
)
@click.option("--if-rev", metavar="REV", help="The rev of the index that FILE was written from.")
def compact(call: Call, apply: bool, diff: bool, index: str | None, if_rev: str | None) -> None:
    """Shrink the index without losing any text.

    Long entries are shortened. Then logs, rarely used entries and other prose move out, and rules stay.
    Without --apply, it only prints the plan.
    """
    text = None if index is None else inputs.read_text(index)
    _repair(call, "compact", apply, diff, index=text, if_rev=if_rev)


@command("migrate", "memctl migrate", "memctl migrate --apply", write=True)
@_apply
@_diff
def migrate(call: Call, apply: bool, diff: bool) -> None:
    """Add id, schema and confirmed to each header that lacks them.

    Without --apply, it only prints the plan.
    """
    _repair(call, "migrate", apply, diff)


@command("merge", "memctl merge old-name", "memctl merge ~/notes --apply", write=True)
@click.argument("source", shell_complete=completer("stores"))
@_apply
@_diff
def merge(call: Call, source: str, apply: bool, diff: bool) -> None:
    """Bring another store into this one, as after renaming a project.

    Its notes, entries, ages, history and handoffs come over. Equal notes become one, and different notes of
    one name are both kept. SOURCE, a name or a folder, stays as it is. Without --apply, it only plans.
    """
    _repair(call, "merge", apply, diff, source=call.resolve(source))


def _repair(call: Call, name: str, apply: bool, diff: bool, **params: str | None) -> None:
    with progress.display() as draw:
        method = getattr(call.client(), name)
        result: results.Repaired = method(apply=apply, progress=draw, **params, **call.write)
    call.report(result, lambda _: _describe(call, name, result, diff))


def _fix_everywhere(call: Call, apply: bool, diff: bool) -> None:
    """Fix each store in a commit of its own. One store's failure does not stop the others."""
    from memd.config import known_stores, loader, resolve
    from memd.protocol import InStore

    call.client_everywhere().hello()
    config, where = loader.load(), InStore(**environment.location_params())
    stores, needs_nothing = list[dict[str, object]](), 0
    for store in sorted(
        known_stores.everywhere(config, where, resolve.project_of(where)), key=lambda each: each.name
    ):
        call.store = store.path  # For the commands that are suggested.
        stores.append({"name": store.name, "store": store.path})
        may_apply = apply and not config.settings_for(store.name).read_only
        try:
            with progress.display() as draw:
                result = call.client().fix(apply=may_apply, progress=draw, **call.write)
        except errors.MemdError as error:
            call.exit_code, stores[-1]["error"] = 1, error.to_json()
            output.warnings([f"{store.name}: {error.message}"])
            continue
        stores[-1] |= result
        needs_nothing += not result["files"]
        if result["files"] and not call.json:
            output.line(f"== {store.name}" + " (read-only)" * (apply != may_apply), output.BOLD)
            _describe(call, "fix", result, diff)
            output.line()
    if call.json:
        output.json({"stores": stores})
    else:
        output.note(f"There is nothing to fix in {needs_nothing:,} of {phrases.count(len(stores), 'store')}.")


def _describe(call: Call, name: str, result: results.Repaired, whole: bool) -> None:
    stops, starts, shortened = _pair_shortened(result["stops_loading"], result["starts_loading"])
    for heading, lines in (
        ("The agent stops loading {}:", stops),
        ("The agent starts loading {}:", starts),
        ("The agent loads {} in a shorter form:", shortened),
    ):
        if lines:
            output.line(heading.format(phrases.count(len(lines), "line")), output.BOLD)
            _print_some([f"  {line if whole else _clipped(line)}" for line in lines], whole, _LINES_SHOWN)
            output.line()
    _print_some([f"- {call.add_store_flags(step)}" for step in result["steps"]], whole, _STEPS_SHOWN)
    if whole and result["files"]:
        output.line()
        tables.diffs(result["files"])
    files = phrases.count(len(result["files"]), "file")
    if result["changed"]:
        # A retry with the same idempotency key returns the seq, but no files.
        output.line(f"seq {result['seq']}" + (f": changed {files}" if result["files"] else ""))
        summary = f"To undo it: {call.suggest('undo', result['seq'])}"
    elif result["files"] and not result["applied"]:
        summary = f"This is a plan: --apply changes {files}." + ("" if whole else " --diff shows how.")
    else:
        summary = f"There is nothing to {name}."
    output.warnings(result["warnings"])
    output.note(summary)


def _pair_shortened(stops: list[str], starts: list[str]) -> tuple[list[str], list[str], list[str]]:
    """Return the lines that only stop loading, those that only start, and the shorter form of the others."""
    gone, new, shortened = list(stops), [], []
    for line in starts:
        start, ellipsis, _ = line.partition("…")
        if old := ellipsis and next((old for old in gone if old.startswith(start)), None):
            gone.remove(old)
            shortened.append(line)
        else:
            new.append(line)
    return gone, new, shortened


def _clipped(line: str) -> str:
    return line if len(line) <= _LINE_CHARS else f"{line[: _LINE_CHARS - 1]}…"


def _print_some(lines: list[str], whole: bool, most: int) -> None:
    hidden = 0 if whole or len(lines) <= most + 1 else len(lines) - most
    skipped = range(most - _LAST_SHOWN, most - _LAST_SHOWN + hidden)
    for number, line in enumerate(lines):
        if number not in skipped:
            output.line("  " * line.startswith(" ") + tables.one_line(line).lstrip())
        elif number == skipped.start:
            output.line(f"  and {hidden:,} more", output.DIM)
