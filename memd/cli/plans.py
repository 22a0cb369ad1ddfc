"""What the commands that repair a store share: their options, their plan's output, and --everywhere."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

import click

from memd import errors, phrases
from memd.cli import output, tables
from memd.cli.call import Call
from memd.client import project

if TYPE_CHECKING:
    from memd import results

_LINES_SHOWN, _STEPS_SHOWN = 10, 20
_LAST_SHOWN = 3
"""How many of those are the last of their list. The newest entries of an index are at its end."""
_LINE_CHARS = 110

apply_option = click.option(
    "--apply", is_flag=True, help="Apply the plan, as one commit that `undo` reverses."
)
diff_option = click.option("--diff", is_flag=True, help="Print the whole plan, and the change to each file.")


def for_each_store(call: Call, verb: str, repair: Callable[[str, bool], results.Repaired | None]) -> None:
    """Call `repair` with each store's name and whether it is read-only, while `call` selects that store.

    It returns None for a store that it skips. One store's failure does not stop the others.
    """
    from memd.config import loader
    from memd.projects import listing, resolve
    from memd.protocol import InStore

    call.client_everywhere().hello()
    config, where = loader.load(), project.here(InStore)
    known = sorted(listing.everywhere(config, where, resolve.project_of(where)), key=lambda each: each.name)
    stores, needs_nothing = list[dict[str, object]](), 0
    for store in known:
        call.store = store.path  # For the commands that are suggested.
        stores.append({"name": store.name, "store": store.path})
        try:
            result = repair(store.name, config.settings_for(store.name).read_only)
        except errors.MemdError as error:
            call.exit_code, stores[-1]["error"] = 1, error.to_json()
            output.warnings([f"{store.name}: {error.message}"])
            if error.hint:
                output.note(error.hint, output.CYAN, "hint")
            continue
        stores[-1] |= result or {}
        if not (result and (result["files"] or result["warnings"])):
            needs_nothing += 1
    if call.json:
        output.json({"stores": stores})
    elif not stores:
        output.note("No stores were found.")
    elif needs_nothing == len(stores):
        output.note(f"There is nothing to {verb} in any store.")
    elif needs_nothing:
        output.note(f"There is nothing to {verb} in {needs_nothing:,} of {len(stores):,} stores.")


def print_changes(call: Call, result: results.Repaired, whole: bool) -> None:
    """Print what the agent stops and starts loading, the steps and the warnings."""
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
    _print_some([f"- {step}" for step in result["steps"]], whole, _STEPS_SHOWN)
    if whole and result["files"]:
        output.line()
        tables.diffs(result["files"])
    output.warnings(result["warnings"])


def print_outcome(call: Call, name: str, result: results.Repaired, whole: bool) -> None:
    """Print whether the plan was applied, and what to do next."""
    files = phrases.count(len(result["files"]), "file")
    if result["changed"]:
        # A retry with the same idempotency key returns the seq, but no files.
        output.line(f"seq {result['seq']}" + (f": changed {files}" if result["files"] else ""))
        summary = f"To undo it: {call.suggest('undo', result['seq'])}"
    elif result["files"] and not result["applied"]:
        summary = f"This is a plan: --apply changes {files}." + ("" if whole else " --diff shows how.")
    elif name == "merge":
        history = "The source's history is here." if result["applied"] else "--apply brings only the history."
        summary = f"The merge changes no file. {history}"
    else:
        summary = "It changes nothing." if result["warnings"] else f"There is nothing to {name}."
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
