"""The commands that review a store's records and report on it."""

from __future__ import annotations

import os
import sys
from typing import TYPE_CHECKING

import click

from memd import errors, phrases
from memd.cli import output, progress, tables
from memd.cli.call import Call
from memd.cli.options import command, completer, everywhere_option, id_argument, when_option

if TYPE_CHECKING:
    from memd import results


@command("review", "memctl review --interactive", "memctl review --all")
@click.option("--interactive", "-i", is_flag=True, help="Show each note, and ask what to do with it.")
@click.option("--all", is_flag=True, help="List every note with its due date, soonest first.")
@when_option("--now", "Review as if it were this time.")
def review(call: Call, interactive: bool, all: bool, now: str | None) -> None:
    """Show today's notes to review, the most doubtful first."""
    if interactive and (all or call.json):
        raise click.UsageError("--interactive goes with neither --all nor --json.")
    if interactive and not (sys.stdin and sys.stdin.isatty()):
        raise click.UsageError("--interactive needs a terminal. Without it, `review` lists the same notes.")
    result = call.client().review(all=all, now=now)
    if interactive and result["records"]:
        from memd.cli import interactive_review

        interactive_review.run(call, result["records"])
    else:
        call.report(result, _describe_calendar if all else lambda _: _describe_review(call, result))


@command("renew", 'memctl renew deploy --reason "HOW YOU CHECKED"', write=True)
@id_argument()
@click.option("--if-rev", metavar="REV", help="Refuse unless the note is still at this rev.")
def renew(call: Call, id: str, if_rev: str | None) -> None:
    """Confirm that one note is still true.

    It needs --reason: say how you know. The time until the note's next review then doubles, up to a year.
    """
    if not (call.write.get("reason") or "").strip():
        raise click.UsageError("Say how you know that it is still true, with --reason TEXT.")
    call.report(call.client().renew(id, if_rev=if_rev, **call.write), output.committed)


@command("report", "memctl report memory.html")
@click.argument("file", metavar="FILE.html", shell_complete=completer("files"))
@everywhere_option
def report(call: Call, file: str, everywhere: bool) -> None:
    """Write one HTML page on the store's health.

    The page shows the budget, the findings, upcoming reviews, the index's size over time and who wrote what.
    """
    path = os.path.realpath(file)
    hint = "Name an HTML file, such as memory.html."
    if os.path.isdir(path) or file.endswith("/"):
        raise errors.Invalid(f"{file or '.'} is a directory", hint)
    if any(name.lower().endswith(".md") for name in (file, path)):
        raise errors.Invalid(f"{file} is a Markdown file, and the report could replace a note", hint)
    if not os.path.isdir(os.path.dirname(path)):
        raise errors.NotFound(
            f"there is no folder {os.path.dirname(path)}", "Create the folder, or choose another path."
        )
    client = call.client_everywhere() if everywhere else call.client()
    with progress.display() as draw:
        page = client.report(everywhere=everywhere, progress=draw)["html"].encode(errors="replace")
    try:
        with open(file, "wb") as target:
            target.write(page)
    except OSError as error:
        raise errors.from_os(f"write {file}", error) from None
    call.report({"path": path}, lambda _: output.line(f"wrote {path}"))


def _describe_review(call: Call, result: results.Review) -> None:
    """Print each record that is due, with the commands that renew, edit, supersede or remove it."""
    for record in result["records"]:
        id = record["id"]
        output.line(tables.one_line(f"{id}: {record['title']}"), output.BOLD)
        if record["hook"]:
            output.line(f"  {tables.one_line(record['hook'])}")
        output.line(f"  > {tables.one_line(record['excerpt'])}")
        for reason in record["why"]:
            output.line(f"  why: {tables.one_line(reason)}", output.CYAN)
        details = [
            f"{phrases.count(record['age_days'], 'day')} old",
            f"author: {record['author'] or 'unknown'}",
            f"source: {record['source'] or 'unknown'}",
            *([f"risk: {record['risk']}"] if record["risk"] else []),
        ]
        output.line(f"  {tables.one_line('; '.join(details))}", output.DIM)
        successor = ("NEW-ID", "--supersedes", id, "--title", "TITLE", "--hook", "HOOK", "--body", "TEXT")
        for choice, line in (
            ("renew", call.suggest("renew", "--reason", "WHY", id=id)),
            ("edit", call.suggest("edit", id=id)),
            ("supersede", call.suggest("add", *successor)),
            ("remove", call.suggest("remove", id=id)),
        ):
            output.line(f"  {choice:9}  {line}")
        output.line()
    shown, due = len(result["records"]), result["due"]
    if shown:
        output.note(f"To go through them one by one: {call.suggest('review', '--interactive')}", output.DIM)
    if not due:
        output.note("Nothing is due for review.")
    elif due > shown:
        output.note(f"{due - shown:,} more of {due:,} due can wait for another day. --all lists every note.")


def _describe_calendar(result: results.Review) -> None:
    rows = [
        (
            each["id"],
            "never" if each["due"].startswith("9999") else tables.local_time(each["due"])[:10],
            each["age_days"],
            each["type"],
            each["author"],
            each["source"],
        )
        for each in result["records"]
    ]
    if rows:
        tables.table(
            ("ID", "DUE", "DAYS OLD", "TYPE", "AUTHOR", "SOURCE"), rows, shrinkable=("AUTHOR", "SOURCE")
        )
    output.note(f"{result['due']:,} of {phrases.count(len(rows), 'note')} due.")
