"""The commands that change records."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING, Any

import click

from memd import errors
from memd.cli import output
from memd.cli.call import Call
from memd.cli.options import (
    allow_secret_option,
    body_file_option,
    command,
    completer,
    file_option,
    id_argument,
    text_or_file,
)
from memd.client import environment

if TYPE_CHECKING:
    from memd import results

_BOOLEANS = {"true": True, "false": False}


def _parse_pairs(
    _context: click.Context, _option: click.Parameter, values: tuple[str, ...]
) -> dict[str, Any]:
    """Parse the KEY=VALUE arguments of --set. `true` and `false` become booleans; the rest stay text."""
    pairs = {}
    for pair in values:
        key, equals, value = pair.partition("=")
        if not key or not equals:
            raise click.BadParameter(f"{pair!r} is not KEY=VALUE.")
        pairs[key] = _BOOLEANS.get(value, value)
    return pairs


_NEEDS_REV_HINT = (
    "Add --if-rev REV, with the rev that `memctl show` printed, or --force. "
    "--append and --replace need neither."
)
_set = click.option(
    "--set",
    metavar="KEY=VALUE",
    multiple=True,
    callback=_parse_pairs,
    help="Set a header key. May be repeated.",
)
_if_rev = click.option("--if-rev", metavar="REV", help="Refuse unless the note is still at this rev.")


@command("init", "memctl init ~/team-memory", write=True)
@click.argument("dir", required=False, shell_complete=completer("folders"))
def init(call: Call, dir: str | None) -> None:
    """Create a store, or adopt an existing memory folder.

    Without DIR, it acts on the store that other commands would use in this directory.
    """
    for flag, value in ("--store", call.store), ("--scope", call.scope):
        if dir is not None and value is not None:
            raise click.UsageError(f"Give DIR or {flag}, not both.")

    def describe(result: results.Init) -> None:
        output.line(
            f"{'created' if result['created'] else 'found'} the store {result['name']} in {result['store']}"
        )

    client = call.client() if dir is None else call.client_for(dir and environment.absolute(dir))
    call.report(client.init(**call.write), describe)


@command(
    "add", 'memctl add deploy --title Deploys --hook "staging is on 9090" --body-file notes.md', write=True
)
@click.argument("id")
@click.option("--title", required=True, help="The link text of the note's entry in the index.")
@click.option("--hook", required=True, help="One line that tells an agent when to open the note.")
@click.option("--type", metavar="TYPE", help="Usually project, feedback, reference or user.")
@click.option("--body", help="The note's text.")
@body_file_option
@_set
@click.option(
    "--supersedes", metavar="ID", shell_complete=completer("ids"), help="The note that this one replaces."
)
@allow_secret_option
def add(call: Call, id: str, body: str | None, body_file: str | None, **change: Any) -> None:
    """Add a note, and its entry in the index."""
    body = text_or_file("--body", body, body_file)
    call.report(call.client().add(id, body=body, **change, **call.write), output.committed)


@command(
    "edit",
    'memctl edit deploy --replace 8080 9090 --hook "staging is on 9090"',
    'memctl edit lessons --create --append "- run the linter first"',
    write=True,
)
@id_argument()
@click.option("--append", help="Append this text, on a line of its own.")
@file_option("--append-file", "Append a file's text; - is standard input.")
@click.option(
    "--replace", nargs=2, metavar="OLD NEW", help="Replace OLD, which must occur exactly once, with NEW."
)
@click.option("--body", help="Replace the whole body. Needs --if-rev or --force.")
@body_file_option
@click.option("--title", help="A new title for the note's entry.")
@click.option("--hook", help="A new hook for the note's entry.")
@_set
@click.option("--unset", metavar="KEY", multiple=True, help="Remove a header key. May be repeated.")
@_if_rev
@click.option("--force", is_flag=True, help="Replace the body without checking the rev.")
@click.option("--create", is_flag=True, help="Create the note if it does not exist.")
@allow_secret_option
def edit(call: Call, id: str, append_file: str | None, body_file: str | None, **change: Any) -> None:
    """Change a note or its entry.

    --append and --replace apply to the note as it is at that moment, so they need no rev. With no change
    given, on a terminal, the body opens in $VISUAL or $EDITOR.
    """
    if append_file == body_file == "-":
        raise click.UsageError("Only one of --append-file and --body-file can read standard input.")
    change["append"] = text_or_file("--append", change["append"], append_file)
    change["body"] = text_or_file("--body", change["body"], body_file)
    texts = (change[name] for name in ("append", "replace", "body", "title", "hook"))
    if any(text is not None for text in texts) or change["set"] or change["unset"] or change["create"]:
        try:
            result = call.client().edit(id, **change, **call.write)
        except errors.Invalid as error:
            if error.details.get("missing") == "if_rev":  # The daemon's hint names socket fields, not flags.
                error.hint = _NEEDS_REV_HINT
            raise
    elif sys.stdin and sys.stdin.isatty() and sys.stdout.isatty():
        from memd.cli.editor import edit_body

        result = edit_body(call, id, if_rev=change["if_rev"], allow_secret=change["allow_secret"])
    else:
        raise click.UsageError(
            "Say what to change, such as --append TEXT. An editor opens only on a terminal."
        )
    call.report(result, output.committed)


@command("remove", 'memctl rm old-ci --reason "the runner is gone"', write=True)
@id_argument()
@_if_rev
def remove(call: Call, id: str, if_rev: str | None) -> None:
    """Remove a note and its entry (also: rm).

    It stays in the history, so `memctl undo` brings it back.
    """
    call.report(call.client().remove(id, if_rev=if_rev, **call.write), output.committed)


@command("move", "memctl mv deploy ops/deploy.md", "memctl mv be-brief --to user", write=True)
@id_argument()
@click.argument("path", required=False)
@click.option(
    "--to", metavar="SCOPE", help="Move it to this scope's store: user, project, agent or a team's."
)
@_if_rev
@allow_secret_option
def move(
    call: Call, id: str, path: str | None, to: str | None, if_rev: str | None, allow_secret: bool
) -> None:
    """Move a note within its store, or to another scope (also: mv).

    PATH is relative to the store. The note keeps its id, and its index entry follows it.
    """

    def describe(result: results.Moved) -> None:
        if not result.get("waiting"):
            output.line(
                f"seq {result['seq']}: {result['records'][0]['id']} is now in the store {result['to']}"
            )
        output.warnings(result["warnings"])

    if path is not None and to is None:
        call.report(call.client().move(id, path, if_rev=if_rev, **call.write), output.committed)
    elif to is not None and path is None:
        moved = call.client().move_to(id, to, if_rev=if_rev, allow_secret=allow_secret, **call.write)
        call.report(moved, describe)
    else:
        raise click.UsageError("Give either PATH or --to SCOPE.")


@command(
    "apply",
    """echo '[{"op": "edit", "id": "deploy", "append": "Ask first."}]' | memctl apply -""",
    write=True,
)
@click.argument("file", shell_complete=completer("files"))
def apply(call: Call, file: str) -> None:
    """Commit a JSON list of changes, all or nothing.

    Each change has an "op" (add, edit, remove or move), an "id", and that command's options as fields.
    FILE may be - for standard input.
    """
    from memd.cli.inputs import read_changes

    changes = read_changes(file)
    call.report(call.client().commit(changes, **call.write), output.committed)


@command(
    "lease",
    "export MEMD_LEASE=$(memctl lease MEMORY --ttl 10m)",
    'memctl lease MEMORY --release "$MEMD_LEASE"',
    write=True,
)
@id_argument()
@click.option("--ttl", metavar="DURATION", help="How long to hold the lease, such as 30s or 10m.")
@click.option("--release", metavar="TOKEN", help="Release the lease that has this token.")
def lease(call: Call, id: str, ttl: str | None, release: str | None) -> None:
    """Lock a note against other writers for a limited time.

    It prints the lease's token. Writes that pass the token with --lease or $MEMD_LEASE succeed; others wait,
    and are then refused as busy. To renew the lease, run the command again with the token.
    """

    def describe(result: results.Lease) -> None:
        from memd.cli.tables import local_time

        if release is not None:
            output.line(f"{result['id']} is free")
            return
        output.line(result["token"])
        output.note(f"{result['holder']} holds {result['id']} until {local_time(result['expires'])}")

    call.report(call.client().lease(id, ttl=ttl, release=release, **call.write), describe)
