"""The commands that find records, pass unfinished work to the next session, and show what sessions used."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import click

from memd import phrases
from memd.cli import output, tables
from memd.cli.call import Call
from memd.cli.options import (
    allow_secret_option,
    body_file_option,
    command,
    everywhere_option,
    id_argument,
    text_or_file,
    when_option,
)

if TYPE_CHECKING:
    from memd import results

_STEP_KINDS = ("tools", "loaded", "injected", "searched", "opened", "written")
_NAMES_SHOWN = 10


@command(
    "search",
    "memctl search which database do we use",
    "memctl search database --valid-at 2026-01-15",
    "memctl search -- --no-verify",
    free_text=True,
)
@click.argument("words", metavar="QUERY", nargs=-1, required=True)
@click.option("--limit", type=click.IntRange(min=1), metavar="N", help="Show at most N hits. Default: 5.")
@click.option("--type", metavar="TYPE", help="Only notes of this type.")
@when_option("--valid-at", "Only notes that were valid at this time.")
@everywhere_option
def search(call: Call, words: tuple[str, ...], everywhere: bool, **filters: Any) -> None:
    """Search the notes, also those that the index does not list.

    QUERY is plain text, and several words need no quotes. Use `context` or `show` to read a hit. The search
    covers all of this session's scopes, unless --store or --scope names one.
    """
    client = call.client_everywhere() if everywhere else call.client()
    found = client.search(" ".join(words), everywhere=everywhere, **filters)
    call.report(found, lambda _: _describe_found(call, found, everywhere))


@command("context", 'memctl context deploy --query "roll back"')
@id_argument()
@click.option("--query", metavar="TEXT", help="Show the passages that best match this text.")
def context(call: Call, id: str, query: str | None) -> None:
    """Show a note's best passages and its related notes.

    Related notes link to it, are linked from it, or were written around the same time.
    """
    call.report(call.client().context(id, query=query), _describe_context)


@command("brief", "memctl brief", 'memctl brief --command "git push --force"')
@click.option(
    "--command", "shell_command", metavar="CMD", help="Show the notes that this command would call up."
)
def brief(call: Call, shell_command: str | None) -> None:
    """Print the text that memd adds at the start of a session.

    The text has the handoff, the pinned notes that the index does not load, and notices. If there are
    none, nothing is printed.
    """

    def describe(result: results.Brief) -> None:
        if result["text"]:
            output.line(result["text"])

    call.report(call.client().brief(command=shell_command), describe)


@command("handoff", "memctl handoff --body-file status.md", "memctl handoff --done", write=True)
@click.option("--body", help="Replace the handoff with this text.")
@body_file_option
@click.option("--done", is_flag=True, help="Remove the handoff, because the work is finished.")
@click.option("--if-rev", metavar="REV", help="Refuse unless the handoff is still at this rev.")
@allow_secret_option
def handoff(call: Call, body: str | None, body_file: str | None, done: bool, **guards: Any) -> None:
    """Read or write the page of unfinished work for this worktree and branch.

    Keep it short, with these parts: goal, done, in progress, blocked, decisions, next step. Each new session
    here gets the handoff, until it expires or --done removes it. With no option, the command prints the
    handoff, and its age on standard error.
    """
    replaces = body is not None or body_file is not None
    if replaces and done:
        raise click.UsageError("Give a body or --done, not both.")
    if not (replaces or done) and (guards["if_rev"] is not None or guards["allow_secret"]):
        raise click.UsageError("Say what to change, with --body, --body-file or --done.")
    body = text_or_file("--body", body, body_file)
    result = call.client().handoff(body, done=done, **guards, **call.write)
    call.report(result, _describe_handoff_change if replaces or done else _describe_handoff)


@command("trace", "memctl trace", 'memctl trace --session "$CLAUDE_CODE_SESSION_ID"')
@click.option("--session", metavar="SESSION", help="Show this session's steps. The start of its id will do.")
def trace(call: Call, session: str | None) -> None:
    """Show what sessions loaded, searched, opened and wrote, and the cost.

    Costs are in characters. Without --session, it also shows how often a search led to a note, the
    searches that found nothing, and the notes that no one has opened.
    """
    call.report(
        call.client().trace(session), _describe_all_sessions if session is None else _describe_session
    )


def _age(days: int) -> str:
    return f"{phrases.count(days, 'day')} old" if days else "under a day old"


def _describe_found(call: Call, found: results.Found, everywhere: bool) -> None:
    hits = found["hits"]
    for hit in hits:
        scope = None if hit.get("scope", "project") == "project" else hit["scope"]
        where = f"scope {scope}, " if scope else ""
        if everywhere:
            where = f"store {hit['store']}, "
        output.line(
            tables.one_line(f"{hit['id']}: {hit['title']} ({where}{_age(hit['age_days'])})"), output.BOLD
        )
        if hit["hook"]:
            output.line(f"  {tables.one_line(hit['hook'])}")
        if hit["snippet"].strip("…") not in f"{hit['title']}. {hit['hook']}":
            output.line(f"  > {tables.one_line(hit['snippet'])}")
        output.line(f"  why: {tables.one_line(hit['why'])}", output.DIM)
        if "held" in hit:
            output.line(f"  not accepted: {tables.one_line(hit['held'])}", output.YELLOW)
        if "seq" in hit:
            show_command = call.suggest("show", "--seq", hit["seq"], id=hit["id"], store=hit["store"])
            output.line(f"  only in history: {tables.one_line(show_command)}", output.DIM)
        elif where:
            show_command = call.suggest("show", id=hit["id"], store=hit["store"])
            output.line(f"  open: {tables.one_line(show_command)}", output.DIM)
    pending = f"; {phrases.count(found['pending'], 'note')} not embedded yet" if found["pending"] else ""
    output.note(f"{phrases.count(len(hits), 'hit')} by {found['mode']} search{pending}", output.DIM)
    output.warnings(found["warnings"])


def _describe_context(result: results.Context) -> None:
    output.line(
        tables.one_line(f"{result['id']}: {result['title']} ({_age(result['age_days'])})"), output.BOLD
    )
    if result["hook"]:
        output.line(f"  {tables.one_line(result['hook'])}")
    for passage in result["passages"]:
        under = f", under {tables.one_line(passage['heading'])}" if passage["heading"] else ""
        output.line()
        output.line(f"line {passage['line']}{under}:", output.CYAN)
        for text in passage["text"].rstrip().split("\n"):
            output.line(f"  {text}".rstrip())
    for heading, records in (
        ("links to", result["links"]),
        ("linked from", result["backlinks"]),
        ("written around the same time", result["around"]),
    ):
        if records:
            output.line()
            output.line(f"{heading}:", output.CYAN)
        for each in records:
            output.line("  " + tables.one_line(f"{each['id']}: {each['title']}"))
    output.warnings(result["warnings"])


def _worktree_label(result: results.Handoff) -> str:
    return result["worktree"] + (f" on {result['branch']}" if result["branch"] else "")


def _describe_handoff(result: results.Handoff) -> None:
    if page := result["handoff"]:
        output.verbatim(page["body"])
        by = f" by {page['author']}" if page["author"] else ""
        output.note(f"the handoff for {_worktree_label(result)} is at rev {page['rev']}", output.DIM)
        output.note(f"written {page['age']} ago{by}; expires {page['expires'] or 'never'}", output.DIM)
    else:
        output.note(
            f"There is no handoff for {_worktree_label(result)}. `memctl handoff --body TEXT` writes one."
        )
    output.warnings(result["warnings"])


def _describe_handoff_change(result: results.Handoff) -> None:
    if page := result["handoff"]:
        output.line(f"the handoff for {_worktree_label(result)} is at rev {page['rev']}")
    elif result["changed"]:
        output.line(f"the handoff for {_worktree_label(result)} is done")
    else:
        output.line(f"no change: there is no handoff for {_worktree_label(result)}")
    output.warnings(result["warnings"])


def _describe_session(result: results.Trace) -> None:
    rows = []
    for step in result["steps"]:
        what = phrases.first_few(step["ids"], _NAMES_SHOWN)
        if step["query"] is not None:
            what = f'"{step["query"]}": {what or "no hits"}'
        rows.append((tables.local_time(step["time"]), step["kind"], f"{step['chars']:,}", what))
    tables.table(("TIME", "STEP", "CHARS", "NOTES"), rows, shrinkable=("NOTES",))
    for session in result["sessions"]:
        output.line()
        output.line("characters: " + ", ".join(f"{n:,} {kind}" for kind, n in session["chars"].items()))


def _describe_all_sessions(result: results.Trace) -> None:
    rows = [
        (
            each["session"],
            tables.local_time(each["last"]),
            *(f"{each['chars'][kind]:,}" for kind in _STEP_KINDS),
        )
        for each in result["sessions"]
    ]
    if rows:
        tables.table(("SESSION", "LAST", *map(str.upper, _STEP_KINDS)), rows)
        output.line()
    if counts := [(cue["id"], cue["stops"], cue["sent_again"], cue["reminders"]) for cue in result["cues"]]:
        tables.table(("NOTE", "STOPS", "SENT AGAIN", "REMINDERS"), counts)
        output.line()
    missed = [f'"{query}"' for query in result["found_nothing"]]
    unopened = phrases.first_few(result["never_opened"], _NAMES_SHOWN, total=result["never_opened_count"])
    tables.fields(
        [
            ("searches", f"{result['searches']:,}, of which {result['followed']:,} led to opening a hit"),
            ("found nothing", phrases.first_few(missed, _NAMES_SHOWN)),
            ("never opened", unopened),
        ]
    )
    if rows:
        output.note("Costs are in characters. --session SESSION shows the steps of one.", output.DIM)
