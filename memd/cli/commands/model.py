"""The `model` command, which installs the embedding model."""

from __future__ import annotations

import sys

import click

from memd.cli import output
from memd.cli.call import Call
from memd.cli.options import command, json_option


@click.group("model", no_args_is_help=False, epilog="\b\nExample:\n  memctl model fetch")
@json_option
def model_group() -> None:
    """Download the model for semantic search."""


@command("fetch", "memctl model fetch", "memctl model fetch --from ./all-MiniLM-L6-v2", store=False)
@click.option(
    "--from", "source", metavar="DIR", help="Copy the model from this folder instead of downloading it."
)
def fetch_command(call: Call, source: str | None) -> None:
    """Download the model (23 MB) into the Hugging Face cache.

    It needs the `semantic` extra. A running daemon finds the model by itself, and computes the records'
    embeddings in the background.
    """
    from memd.embedding import model

    if source == "":
        raise click.UsageError("--from needs a folder.")
    fetched = model.fetch(source, progress=sys.stderr.isatty())
    result = {"path": fetched.folder, "downloaded": source is None}
    call.report(result, lambda _: output.line(f"the model is ready in {fetched.folder}"))


model_group.add_command(fetch_command)
