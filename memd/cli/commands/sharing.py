"""The commands that share a store between machines."""

from __future__ import annotations

from typing import TYPE_CHECKING

import click

from memd import phrases
from memd.agents import AGENTS
from memd.cli import asking, output, progress, tables
from memd.cli.call import Call
from memd.cli.options import allow_secret_option, body_file_option, command, id_argument, text_or_file

if TYPE_CHECKING:
    from memd import results

_IDS_SHOWN = 10


@command(
    "sync",
    "memctl sync --everywhere --remote git@example.com:me/memory.git",
    "memctl sync --store team --remote git@example.com:team/memory.git --name app",
    "memctl sync",
    write=True,
)
@click.option("--everywhere", is_flag=True, help="Sync all your stores with your other machines.")
@click.option("--remote", metavar="URL", help="The remote's git URL or path. It is saved for later syncs.")
@click.option("--name", metavar="NAME", help="The store's name in the remote. It is saved for later syncs.")
@click.option(
    "--yes",
    is_flag=True,
    help="Go ahead with a first push, or with one store's sync that removes most notes.",
)
@click.option("--off", is_flag=True, help="Forget the remote. No local or remote file changes.")
def sync(call: Call, everywhere: bool, remote: str | None, name: str | None, yes: bool, off: bool) -> None:
    """Pull from a git remote, merge, and push.

    After the first sync, memd also syncs on a schedule. The command exits 1 on a problem or a conflict.
    """
    if off and (remote is not None or name is not None or yes):
        raise click.UsageError("--off cannot be combined with --remote, --name or --yes.")
    if name == "":
        raise click.UsageError("--name cannot be empty.")
    if everywhere and name is not None:
        raise click.UsageError("--name is for one store. Give it without --everywhere, in that project.")
    if everywhere:
        return _sync_everywhere(call, remote, yes, off)
    with progress.display() as draw:
        result = call.client().sync(remote=remote, name=name, yes=yes, off=off, progress=draw, **call.write)
    call.exit_code = int(not result["ok"])
    call.report(result, lambda _: output.line("sync is off") if off else _describe(call, result))
    return None


def _sync_everywhere(call: Call, remote: str | None, yes: bool, off: bool) -> None:
    def run(yes: bool) -> results.SyncedEverywhere:
        with progress.display() as draw:
            result = call.client_everywhere().sync_everywhere(remote=remote, yes=yes, off=off, progress=draw)
        call.exit_code = int(not (result["ok"] and result["applied"]))
        call.report(result, lambda _: output.line("sync is off") if off else _describe_all(call, result))
        return result

    if run(yes)["applied"] or call.json:
        return
    if not asking.has_terminal():
        output.note("Nothing was synced. To go ahead, add --yes.")
    elif asking.confirm():
        run(True)


def _describe_all(call: Call, result: results.SyncedEverywhere) -> None:
    output.line(f"{'synced' if result['applied'] else 'would sync'} with {result['remote']}")
    pushed, pulled = ("pushed", "pulled") if result["applied"] else ("up", "down")
    rows = []
    for each in result["stores"]:
        counts = f"{pushed} {len(each['pushed']):,}, {pulled} {len(each['pulled']):,}, as {each['name']}"
        state = f"left alone: {each['left_alone']}" if "left_alone" in each else each["name"] and counts
        rows.append((each["store"], state or "not synced"))
    if rows:
        tables.fields(rows)
    if result["elsewhere"]:
        output.line(f"in the remote, and joined by no store here: {', '.join(result['elsewhere'])}")
    for each in result["stores"]:
        _describe_trouble(call, each, each["store"])
    if result["applied"] and not any(agent.is_set_up() for agent in AGENTS.values()):
        output.note(
            "To pull at each session's start, and for a new clone, run: memctl setup", output.CYAN, "hint"
        )


@command("resolve", "memctl resolve deploy --keep B", "memctl resolve deploy --body-file both.md", write=True)
@id_argument()
@click.option(
    "--keep", metavar="A|B", help="The side to keep: A is the note, and B the .conflict- copy beside it."
)
@body_file_option
@allow_secret_option
def resolve(call: Call, id: str, keep: str | None, body_file: str | None, allow_secret: bool) -> None:
    """Resolve a sync conflict by keeping one side, or by giving a new body.

    History keeps both texts. The next sync resolves the conflict on the other machines too.
    """
    if (keep is None) == (body_file is None):
        raise click.UsageError("Give either --keep or --body-file.")
    body = text_or_file("--body", None, body_file)
    result = call.client().resolve(id, keep=keep, body=body, allow_secret=allow_secret, **call.write)
    call.report(result, output.committed)


def _id_list(ids: list[str]) -> str:
    return phrases.first_few(ids, _IDS_SHOWN, hint="which --json lists") or "nothing"


def _describe(call: Call, result: results.Synced) -> None:
    remote = f"{result['remote']}, as {result['name']}"
    tables.fields(
        [("remote", remote), ("pulled", _id_list(result["pulled"])), ("pushed", _id_list(result["pushed"]))]
    )
    _describe_trouble(call, result)


def _describe_trouble(call: Call, result: results.Synced, store: str | None = None) -> None:
    output.warnings(f"{store}: {problem}" if store else problem for problem in result["problems"])
    for id in result["conflicts"]:
        output.note(
            f"{tables.one_line(id)} was changed in two ways. Both texts are kept.", output.YELLOW, "conflict"
        )
        output.note(f"  {tables.one_line(call.suggest('resolve', '--keep', 'A', id=id, store=store))}")
    if result["conflicts"]:
        sides = "A is the note, and B the .conflict- copy beside it; --body-file gives a text of your own."
        output.note(f"{sides} `{call.suggest('audit', store=store)}` names the files.", output.CYAN, "hint")
