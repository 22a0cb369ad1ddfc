"""`memctl accept`: the owner's yes to what would reach more sessions, or more people."""

from __future__ import annotations

import os
import shlex
from typing import TYPE_CHECKING

import click

from memd import errors, phrases
from memd.cli import asking, output, tables
from memd.cli.call import Call
from memd.cli.options import command
from memd.client import environment

if TYPE_CHECKING:
    from memd import results

_QUESTIONS = {
    "rule": "Give it to sessions as a rule?",
    "pin": "Give it to sessions at their start?",
    "move": "Move it there?",
    "folder": "Let this repository use that folder?",
}


@command("accept", "memctl accept", "memctl accept tabs --store user", write=True)
@click.argument("id", required=False)
@click.option("--if-rev", metavar="REV", help="Only if the note is still at this rev.")
@click.option("--decline", is_flag=True, help="Say no to an agent's move. The note stays where it is.")
def accept(call: Call, id: str | None, if_rev: str | None, decline: bool) -> None:
    """Accept a rule or pin that an agent or a teammate wrote, so that sessions are given it.

    It also carries out an agent's move to a team, and takes the path of a memory folder that a repository
    asks for. With no ID it goes through all that waits: on a terminal it asks, and elsewhere it lists.
    """
    if decline and not id:
        raise click.UsageError("--decline needs an ID.")
    if id and os.path.isdir(os.path.expanduser(id)) and environment.looks_like_path(id):
        id = environment.absolute(id)
    result = call.client().accept(id, if_rev=if_rev, decline=decline, **call.write)
    if call.json:
        output.json(result)
    elif decline:
        output.line(tables.one_line(f"{id} stays where it is"))
    elif result["accepted"]:
        output.line(tables.one_line(f"accepted {result['accepted'][0]['id']}"))
    elif not result["waiting"]:
        output.note("Nothing is waiting.")
    else:
        for each in result["waiting"]:
            _go_through(call, each)


def _go_through(call: Call, waiting: results.Waiting) -> None:
    id, store = waiting["id"], waiting["store"] or None
    output.line(tables.one_line(f"{id} (store {store}): {waiting['title']}" if store else id), output.BOLD)
    client, text = call.client_for(store), waiting["hook"]
    if store and id != "MEMORY":
        text += f"\n\n{client.get(id)['body'].strip()}"
    for line in text.strip().splitlines():
        output.line(f"  {line}".rstrip())
    for cue in waiting.get("when", ()):
        output.line(f"when: {tables.one_line(cue)}", output.CYAN)
    output.line(f"why: {tables.one_line(waiting['why'])}", output.CYAN)
    if not asking.has_terminal():
        guard = ["--if-rev", waiting["rev"]] if waiting["rev"] else []
        accepting = phrases.command("accept", id, *guard, about=id, store=store)
        if not store:  # A folder is accepted for one project.
            accepting = f"cd {shlex.quote(os.getcwd())} && {accepting}"
        output.line(f"To accept it: {accepting}")
        if waiting["kind"] == "move":
            output.line(f"To decline it: {phrases.command('accept', id, '--decline', about=id, store=store)}")
    elif asking.confirm(_QUESTIONS[waiting["kind"]]):
        try:
            client.accept(id, if_rev=waiting["rev"] or None, **call.write)
            output.line(tables.one_line(f"accepted {id}"))
        except (errors.Conflict, errors.NotFound, errors.Exists, errors.Secret) as error:
            output.warnings([f"{error.message}. {error.hint}"])
    elif waiting["kind"] == "move":
        client.accept(id, decline=True, **call.write)
    output.line()
