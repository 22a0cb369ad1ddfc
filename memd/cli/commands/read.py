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
@click.option("--type", metavar="TYPE", help="Only records of this type.")
@click.option("--all", is_flag=True, help="Add superseded and expired records.")
@when_option("--as-of", "The store as it was recorded then.")
@when_option("--valid-at", "The facts that were true then.")
def list_(call: Call, **filters: Any) -> None:
    """List the records in a store."""
    call.report(call.client().list(**filters), _describe_listing)


@command("show", "memctl show deploy --section Rollback", "memctl show MEMORY --as-of 1d")
@id_argument()
@click.option("--section", metavar="HEADING", help="Only the text under this heading.")
@click.option("--seq", type=SEQ, metavar="N", help="As it was after this commit.")
@when_option("--as-of", "As it was recorded then.")
def show(call: Call, id: str, section: str | None, seq: int | None, as_of: str | None) -> None:
    """Print a record.

    The file's text goes to standard output. Its rev, which `edit --if-rev` takes, follows on standard
    error, with who wrote it, from what source, when it was last confirmed, where it applies and when it
    expires. The index is the record MEMORY.
    """

    def describe(record: results.Record) -> None:
        output.verbatim(record["text"] if section is None else record["body"])
        output.note(f"{record['path']} is at rev {record['rev']}", output.DIM)
        for line in _provenance(record["provenance"]):
            output.note(tables.one_line(line), output.DIM)
        output.warnings(record["warnings"])

    call.report(call.client().get(id, section=section, seq=seq, as_of=as_of), describe)


def _provenance(known: results.Provenance) -> list[str]:
    """The header's dates stay as they are written, since a person may have typed anything there."""
    who = f"written by {known['author'] or 'an unknown author'}"
    if known["changed_by"] not in (None, known["author"]):
        who += f", last changed by {known['changed_by']}"
    standing = (
        ("subject:", known["subject"]),
        ("valid from", known["valid_from"]),
        ("valid until", known["valid_until"]),
        ("superseded by", known["superseded_by"]),
    )
    lines = [
        f"{who}; source: {known['source'] or 'not given'}; confirmed {tables.local_time(known['confirmed'])}",
        f"applies in the store {known['store']}; "
        + (f"expires {known['expires']}" if known["expires"] else "no expiry"),
        "; ".join(f"{label} {value}" for label, value in standing if value),
    ]
    return [line for line in lines if line]


def _describe_listing(listing: results.Listing) -> None:
    records = listing["records"]
    if records:
        rows = [(each["id"], each["type"], each["title"], each["hook"]) for each in records]
        tables.table(("ID", "TYPE", "TITLE", "HOOK"), rows, elastic=("TYPE", "TITLE", "HOOK"))
    else:
        output.note("No records. `memctl add` writes one.")
    output.warnings(f"{each['id']}: {warning}" for each in records for warning in each["warnings"])
    output.problems(listing["problems"])
