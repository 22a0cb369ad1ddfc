"""The commands that read records."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import click

from memd.cli import output, tables
from memd.cli.call import Call
from memd.cli.options import SEQ, command, id_argument, when_option

if TYPE_CHECKING:
    from memd import results


@command("list", "memctl list --type feedback")
@click.option("--type", metavar="TYPE", help="Only notes of this type.")
@click.option("--all", is_flag=True, help="Also list superseded and expired notes.")
@when_option("--as-of", "List the store as it was at this time.")
@when_option("--valid-at", "Only notes that were valid at this time.")
def list_(call: Call, **filters: Any) -> None:
    """List the notes in a store."""
    call.report(call.client().list(**filters), _describe_listing)


@command("show", "memctl show deploy --section Rollback", "memctl show MEMORY --as-of 1d")
@id_argument()
@click.option("--section", metavar="HEADING", help="Only the text under this heading.")
@click.option("--seq", type=SEQ, metavar="N", help="Show the note as it was after this commit.")
@when_option("--as-of", "Show the note as it was at this time.")
def show(call: Call, id: str, section: str | None, seq: int | None, as_of: str | None) -> None:
    """Print a note.

    The file's text goes to standard output. Standard error gets the note's rev (for `edit --if-rev`),
    author, source, store, last confirmation and expiry. To print the index, use the id MEMORY.
    """

    def describe(record: results.Record) -> None:
        output.verbatim(record["text"] if section is None else record["body"])
        output.note(f"{record['path']} is at rev {record['rev']}", output.DIM)
        for line in _provenance_lines(record["provenance"]):
            output.note(tables.one_line(line), output.DIM)
        output.warnings(record["warnings"])

    call.report(call.client().get(id, section=section, seq=seq, as_of=as_of), describe)


def _provenance_lines(provenance: results.Provenance) -> list[str]:
    """Return lines that say who wrote a record and when it is valid.

    Dates from the header are not reformatted, since a person may have typed anything there.
    """
    who = f"written by {provenance['author'] or 'an unknown author'}"
    if provenance["changed_by"] not in (None, provenance["author"]):
        who += f", last changed by {provenance['changed_by']}"
    validity = (
        ("subject:", provenance["subject"]),
        ("valid from", provenance["valid_from"]),
        ("valid until", provenance["valid_until"]),
        ("superseded by", provenance["superseded_by"]),
    )
    confirmed = tables.local_time(provenance["confirmed"])
    lines = [
        f"{who}; source: {provenance['source'] or 'not given'}; confirmed {confirmed}",
        f"applies in the store {provenance['store']}; "
        + (f"expires {provenance['expires']}" if provenance["expires"] else "no expiry"),
        "; ".join(f"{label} {value}" for label, value in validity if value),
    ]
    return [line for line in lines if line]


def _describe_listing(listing: results.Listing) -> None:
    records = listing["records"]
    if records:
        rows = [(each["id"], each["type"], each["title"], each["hook"]) for each in records]
        tables.table(("ID", "TYPE", "TITLE", "HOOK"), rows, shrinkable=("TYPE", "TITLE", "HOOK"))
    else:
        output.note("No notes. `memctl add` writes one.")
    output.warnings(f"{each['id']}: {warning}" for each in records for warning in each["warnings"])
    output.problems(listing["problems"])
