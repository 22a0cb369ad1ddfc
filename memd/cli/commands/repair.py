"""The commands that repair a store. Each prints its plan, and changes nothing without --apply."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING

import click

from memd.cli import inputs, output, plans, progress
from memd.cli.call import Call
from memd.cli.options import command, completer, everywhere_option

if TYPE_CHECKING:
    from memd import results


@command("fix", "memctl fix", "memctl fix --everywhere --apply", write=True)
@plans.apply_option
@plans.diff_option
@everywhere_option
def fix(call: Call, apply: bool, diff: bool, everywhere: bool) -> None:
    """Repair the index: dead links, missing entries, and what does not load.

    It does only what needs no reading. Orphans get an entry, and rules come in. From an index that is too
    long, old logs and the end go to an overflow page, word for word. It changes no note's words. To shorten
    an index that loads whole, use `tidy`. Without --apply, it only plans.
    """
    if everywhere:
        plans.for_each_store(call, "fix", partial(_fix_one_of_all, call, apply=apply, diff=diff))
    else:
        _repair(call, "fix", apply, diff)


@command("sweep", "memctl sweep", "memctl sweep --apply", write=True)
@plans.apply_option
@plans.diff_option
def sweep(call: Call, apply: bool, diff: bool) -> None:
    """Re-index orphans, fix dead links, and remove superseded notes.

    Without --apply, it only prints the plan.
    """
    _repair(call, "sweep", apply, diff)


@command(
    "compact", "memctl compact --apply", "memctl compact --index new.md --if-rev REV --apply", write=True
)
@plans.apply_option
@plans.diff_option
@click.option(
    "--index",
    metavar="FILE",
    shell_complete=completer("files"),
    help="Use this text as the new index, and keep elsewhere what it leaves out. - is standard input.",
)
@click.option("--if-rev", metavar="REV", help="The rev of the index that FILE was written from.")
def compact(call: Call, apply: bool, diff: bool, index: str | None, if_rev: str | None) -> None:
    """Shrink the index without losing any text, or apply a proposed one.

    It takes the steps of `fix` for an index that is too long, and fixes no pointer. Without --apply, it only
    prints the plan.
    """
    text = None if index is None else inputs.read_text(index)
    _repair(call, "compact", apply, diff, index=text, if_rev=if_rev)


@command("migrate", "memctl migrate", "memctl migrate --apply", write=True)
@plans.apply_option
@plans.diff_option
def migrate(call: Call, apply: bool, diff: bool) -> None:
    """Add id, schema and confirmed to each header that lacks them.

    Without --apply, it only prints the plan.
    """
    _repair(call, "migrate", apply, diff)


@command("merge", "memctl merge old-name", "memctl merge ~/notes --apply", write=True)
@click.argument("source", shell_complete=completer("stores"))
@plans.apply_option
@plans.diff_option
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


def _fix_one_of_all(call: Call, name: str, read_only: bool, apply: bool, diff: bool) -> results.Repaired:
    with progress.display() as draw:
        result = call.client().fix(apply=apply and not read_only, progress=draw, **call.write)
    if (result["files"] or result["warnings"]) and not call.json:
        output.line(f"== {name} (read-only)" if apply and read_only else f"== {name}", output.BOLD)
        _describe(call, "fix", result, diff)
        output.line()
    return result


def _describe(call: Call, name: str, result: results.Repaired, whole: bool) -> None:
    plans.print_changes(call, result, whole)
    plans.print_outcome(call, name, result, whole)
