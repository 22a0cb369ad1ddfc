"""The commands that show what agents have learned and why they believe it, and that take it back."""

from __future__ import annotations

import shutil
from datetime import datetime
from typing import TYPE_CHECKING

import click

from memd import phrases
from memd.cli import asking, output, plans, tables
from memd.cli.call import Call
from memd.cli.options import command, everywhere_option, when_option

if TYPE_CHECKING:
    from memd import results

_SCREEN_LINES = 38
_MARKS = {"learned": "+", "changed": "~", "removed": "-"}
_STYLES = {"learned": output.GREEN, "changed": output.YELLOW, "removed": output.RED}


@command("news", "memctl news", "memctl news --everywhere --since 7d", "memctl news --interactive")
@everywhere_option
@when_option("--since", "Start at this time, and not where you last left off.")
@click.option("--all", "show_all", is_flag=True, help="Show all of it, however long that is.")
@click.option("--interactive", "-i", is_flag=True, help="Ask of each: keep, edit or take back.")
def news(call: Call, everywhere: bool, since: str | None, show_all: bool, interactive: bool) -> None:
    """Show what your agents have learned, changed and removed since you last looked.

    Rules, removals and what waits for `accept` come first. + is learned, ~ is changed and - is removed.
    """
    if interactive and (call.json or not asking.has_terminal()):
        raise click.UsageError("--interactive needs a terminal, and prints no JSON.")
    client = call.client_everywhere() if everywhere else call.client()
    result = client.news(since=since, everywhere=everywhere, mark_read=not interactive)
    stores = [store for store in result["stores"] if store["items"]]
    if call.json:
        return output.json(result)
    output.warnings(result["warnings"])
    if not stores:
        output.note("No news.")
    elif not interactive:
        _print_news(stores, show_all, ["--everywhere"] if everywhere else [], call)
    else:
        from memd.cli import interactive_news

        if interactive_news.run(call, stores):
            client.news(since=since, everywhere=everywhere, mark_read=True)
    return None


def _print_news(stores: list[results.StoreNews], show_all: bool, options: list[str], call: Call) -> None:
    total = sum(len(store["items"]) for store in stores)
    limit = total if show_all else min(total, _SCREEN_LINES)
    while len(lines := _news_lines(stores, limit, show_all)) > _SCREEN_LINES and not show_all and limit > 1:
        limit -= 1
    width = shutil.get_terminal_size((120, 0)).columns
    for text, style in lines:
        output.line(text if len(text) <= width or show_all else f"{text[: width - 1]}…", style)
    if limit < total:
        since = min(store["since"] or "" for store in stores)
        rest = phrases.command(
            "news", *options, "--all", "--since", since, store=call.store and stores[0]["store"]
        )
        output.line(f"And {total - limit:,} more: {rest}", output.DIM)


def _news_lines(stores: list[results.StoreNews], limit: int, is_whole: bool) -> list[tuple[str, str]]:
    """Return the lines and styles of `limit` items: the important ones, and then each store's newest."""
    ranked = sorted(
        (not phrases.is_important(item), rank, number)
        for number, store in enumerate(stores)
        for rank, item in enumerate(store["items"])
    )[:limit]
    groups: dict[tuple[bool, int], dict[str, list[results.NewsItem]]] = {}
    for is_ordinary, rank, number in ranked:
        item = stores[number]["items"][rank]
        writer = f"{phrases.writer(item['origin'])}, {_day(item['origin']['time'])}"
        groups.setdefault((is_ordinary, number), {}).setdefault(writer, []).append(item)
    lines = []
    for (is_ordinary, number), by_writer in sorted(groups.items(), key=lambda group: group[0]):
        for writer, items in by_writer.items():
            lines.append((tables.one_line(f"{stores[number]['store']}: {writer}"), output.BOLD))
            for item in items:
                style = "" if is_ordinary else _STYLES[item["kind"]]
                lines.append((f"  {_MARKS[item['kind']]} {tables.one_line(phrases.news_item(item))}", style))
                if is_whole and item["more"]:
                    lines += [(f"      {tables.one_line(line)}", output.DIM) for line in item["lines"]]
                elif item["was"]:
                    lines.append((f"      was: {tables.one_line(item['was'])}", output.DIM))
    return lines


def _day(time: str) -> str:
    return datetime.fromisoformat(time).astimezone().strftime("%Y-%m-%d")


@command("why", 'memctl why "staging is on port 8080"', free_text=True)
@click.argument("words", metavar="PHRASE", nargs=-1, required=True)
def why(call: Call, words: tuple[str, ...]) -> None:
    """Show every line that has a phrase, whether it loads, and which session wrote it.

    Case and spacing do not count. It covers this session's scopes, and the project's CLAUDE.md, AGENTS.md
    and rule files.
    """
    call.report(call.client().why(" ".join(words)), _describe_why)


def _describe_why(found: results.Why) -> None:
    resumed = set()
    for line in found["lines"]:
        loads = "loads in every session" if line["loads"] else "not loaded"
        output.line(tables.one_line(f"{line['file']}:{line['line']} ({loads})"), output.BOLD)
        output.line(f"  {line['text']}")
        if not (origin := line["origin"]):
            continue
        is_known = origin["actor"] or origin["person"]
        written = f"by {phrases.writer(origin)}, on" if is_known else "before memd kept history, by"
        output.line(f"  written {tables.one_line(written)} {_day(origin['time'])}", output.DIM)
        if origin["resume"] and origin["actor"] not in resumed:
            resumed.add(origin["actor"])
            if origin["transcript"]:
                output.line(f"  transcript: {origin['transcript']}", output.DIM)
            output.line(f"  to ask that session: {origin['resume']}", output.CYAN)
    if more := found["total"] - len(found["lines"]):
        output.line(f"And {phrases.count(more, 'more line')}. A longer phrase finds fewer.")
    for retraction in found["retractions"]:
        output.line(tables.one_line(retraction), output.YELLOW)
    if not found["lines"]:
        output.note("No line has that phrase. `memctl search` finds other wordings.")


@command(
    "retract",
    'memctl retract "port 8080" --correction "Staging is on port 9090."',
    'memctl retract "port 8080" --correction "Staging is on port 9090." --replace-with "port 9090" --apply',
    write=True,
    free_text=True,
)
@click.argument("words", metavar="PHRASE", nargs=-1, required=True)
@click.option("--correction", metavar="TEXT", required=True, help="What is true, in a sentence.")
@click.option("--replace-with", metavar="TEXT", help="Also put this in the phrase's place, in every line.")
@plans.apply_option
@plans.diff_option
def retract(
    call: Call, words: tuple[str, ...], correction: str, replace_with: str | None, apply: bool, diff: bool
) -> None:
    """Take back a false claim, and tell each session that has it.

    The correction is saved as a note. Until no line has the phrase, `audit` lists those lines, and an agent
    that reads one, or saves the claim again, gets the correction.
    """
    done = call.client().retract(
        " ".join(words), correction, replace_with=replace_with, apply=apply, **call.write
    )
    if call.json:
        output.json(done)
    else:
        plans.print_changes(call, done, diff)
        plans.print_outcome(call, "retract", done, diff)
