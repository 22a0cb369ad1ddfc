"""The commands that show, undo, restore and erase a store's history."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import click

from memd import errors, phrases
from memd.cli import asking, output, tables
from memd.cli.call import Call
from memd.cli.options import SEQ, command, id_argument, when_option
from memd.client import environment

if TYPE_CHECKING:
    from memd import results

_IDS_SHOWN, _SESSION_IDS_SHOWN = 3, 10

_since = when_option("--since", "With --by: only commits since this time.")


@command("history", "memctl history deploy --since 7d", "memctl history --sessions")
@id_argument(required=False)
@when_option("--since", "Only commits since this time.")
@click.option("--by", metavar="ACTOR", help="Only this actor's commits. The start of its name is enough.")
@click.option("--limit", type=click.IntRange(min=1), metavar="N", help="Only the newest N.")
@click.option("--sessions", is_flag=True, help="List each session or other actor once, with what it changed.")
def history(call: Call, id: str | None, sessions: bool, **filters: Any) -> None:
    """List commits, newest first: who changed what, and why."""
    if sessions:
        call.report(call.client().sessions(id, **filters), _describe_sessions)
    else:
        call.report(call.client().history(id, **filters), _describe_history)


@command("diff", "memctl diff 42", "memctl diff --by 3f2a")
@click.argument("seq", type=SEQ, required=False)
@click.option("--by", metavar="ACTOR", help="Show the net change of this actor's commits.")
@_since
def diff(call: Call, seq: int | None, by: str | None, since: str | None) -> None:
    """Show what one commit, or one session, changed."""
    _check_commits(seq, by, since=since)

    def describe(commit: results.Diff) -> None:
        when, what = tables.local_time(commit["time"]), f"seq {commit['seq']}"
        if seqs := commit.get("seqs"):
            what = f"{phrases.count(len(seqs), 'commit')} up to {what}"
        output.line(f"{what}, {when}, by {commit['actor']} ({commit['source']})", output.YELLOW)
        if commit["reason"]:
            output.line(commit["reason"])
        output.line()
        tables.diffs(commit["files"])

    call.report(call.client().diff(seq, by=by, since=since), describe)


@command("undo", "memctl undo 42", "memctl undo --by 3f2a --dry-run", write=True)
@click.argument("seq", type=SEQ, required=False)
@click.option("--by", metavar="ACTOR", help="Undo this actor's commits. The start of its name is enough.")
@_since
@click.option("--keep", metavar="ID", multiple=True, help="With --by: leave this note as it is.")
@click.option("--dry-run", is_flag=True, help="Print the plan, and change nothing.")
def undo(call: Call, seq: int | None, by: str | None, dry_run: bool, **options: Any) -> None:
    """Reverse one commit, or all commits by one session.

    The undo is a new commit. For one commit, it is refused if a later one changed the same note. With --by
    it keeps what others changed, and is refused only if they changed the same lines.
    """
    _check_commits(seq, by, **options)

    def describe_plan(plan: results.Undone) -> None:
        tables.diffs(plan["files"])
        files = phrases.count(len(plan["files"]), "file")
        output.note(
            f"This is a plan: the undo changes {files}." if plan["files"] else "There is nothing to undo."
        )

    result = call.client().undo(seq, by=by, dry_run=dry_run, **options, **call.write)
    call.report(result, describe_plan if dry_run else output.committed)


def _check_commits(seq: int | None, by: str | None, **needing_by: object) -> None:
    if (seq is None) == (by is None):
        raise click.UsageError("Give either SEQ or --by ACTOR.")
    for name, value in needing_by.items():
        if value not in (None, ()) and by is None:
            raise click.UsageError(f"--{name} needs --by.")


@command("restore", "memctl restore deploy --seq 41", "memctl restore --all --as-of 2h --apply", write=True)
@id_argument(required=False)
@click.option("--seq", type=SEQ, metavar="N", help="Restore the state after this commit.")
@when_option("--as-of", "Restore the state at this time.")
@click.option(
    "--all", is_flag=True, help="Restore the whole store. Prints the plan, unless --apply is given."
)
@click.option("--apply", is_flag=True, help="With --all: apply the plan.")
@click.option("--prune", is_flag=True, help="With --all: also remove the files that were created later.")
@click.option(
    "--lost", is_flag=True, help="Bring back what the audit reports as lost, and keep later changes."
)
def restore(call: Call, id: str | None, lost: bool, **options: Any) -> None:
    """Restore a note, or the whole store, to an earlier state."""
    if lost:
        if any(value is not None and value is not False for value in options.values()):
            raise click.UsageError("--lost takes only an ID.")
        call.report(call.client().restore_lost(id, **call.write), output.committed)
        return
    if (id is not None) == options["all"]:
        raise click.UsageError("Give either ID or --all.")
    if (options["seq"] is None) == (options["as_of"] is None):
        raise click.UsageError("Give either --seq N or --as-of WHEN.")
    if options["prune"] and not options["all"]:
        raise click.UsageError("--prune needs --all.")
    call.report(call.client().restore(id, **options, **call.write), _describe_restored)


@command("purge", "memctl purge deploy --yes", "memctl purge --all --store ~/old-notes", write=True)
@id_argument(required=False)
@click.option("--all", is_flag=True, help="Erase the store's whole history.")
@click.option("--yes", is_flag=True, help="Do not ask. Required without a terminal.")
def purge(call: Call, id: str | None, all: bool, yes: bool) -> None:
    """Erase a note's past versions permanently, or a store's whole history.

    No file changes. To get rid of a secret, edit it out first.
    """
    if (id is None) != all:
        raise click.UsageError("Give either an ID or --all.")
    effect = f"This erases every past version of {id or 'every file in the store'} and cannot be undone."
    if not yes and environment.identity_params():
        raise errors.Denied(effect.rstrip("."), "Ask the user to run this command in a terminal.")
    if not yes and not asking.has_terminal():
        raise click.UsageError(f"{effect} Add --yes.")
    if not yes and not asking.confirm(f"{effect} Go ahead?"):
        raise errors.Denied("nothing was erased", "Answer y, or add --yes.")

    def describe(result: results.Purged) -> None:
        output.line(f"erased {phrases.count(result['versions'], 'past version')} of {result['id']}")
        output.warnings(result["warnings"])

    client = call.client()
    call.report(
        client.purge(id, yes=True, **call.write) if id else client.purge_all(yes=True, **call.write), describe
    )


def _describe_history(result: results.History) -> None:
    rows = [
        (
            each["seq"],
            tables.local_time(each["time"]),
            each["source"],
            each["actor"],
            phrases.first_few(each["ids"], _IDS_SHOWN),
            each["reason"],
        )
        for each in result["commits"]
    ]
    if rows:
        tables.table(
            ("SEQ", "TIME", "SOURCE", "ACTOR", "NOTES", "REASON"), rows, shrinkable=("NOTES", "REASON")
        )
    else:
        output.note("No commits match.")


def _describe_sessions(result: results.Sessions) -> None:
    rows = [
        (
            each["actor"],
            tables.local_time(each["last"]),
            each["commits"],
            phrases.first_few(each["ids"], _SESSION_IDS_SHOWN),
        )
        for each in result["sessions"]
    ]
    if rows:
        tables.table(("ACTOR", "LAST WRITE", "COMMITS", "NOTES"), rows, shrinkable=("NOTES",))
    else:
        output.note("No commits match.")


def _describe_restored(result: results.Restored) -> None:
    if result["applied"]:
        output.committed(result)
    else:
        tables.diffs(result["files"])
        output.warnings(result["warnings"])
    for path in result["kept"]:
        output.note(f"{path} is newer and stays; --prune removes it.")
    if not result["applied"]:
        planned = f"This is a plan: --apply changes {phrases.count(len(result['files']), 'file')}."
        output.note(planned if result["files"] else "There is nothing to restore.")
