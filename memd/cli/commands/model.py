"""The `model` command, which installs the embedding model and the reranker."""

from __future__ import annotations

import sys

import click

from memd import errors
from memd.cli import output
from memd.cli.call import Call
from memd.cli.options import command, json_option


@click.group("model", no_args_is_help=False, epilog="\b\nExample:\n  memctl model fetch")
@json_option
def model_group() -> None:
    """Download the models for semantic search."""


@command("fetch", "memctl model fetch", "memctl model fetch --from ./all-MiniLM-L6-v2", store=False)
@click.option(
    "--from", "source", metavar="DIR", help="Copy the model from DIR, and the reranker from DIR/reranker."
)
def fetch_command(call: Call, source: str | None) -> None:
    """Download the embedding model (23 MB) and the reranker (91 MB).

    It needs the `semantic` extra. A running daemon finds the models by itself, and computes the notes'
    embeddings in the background.
    """
    from memd.embedding import model

    if source == "":
        raise click.UsageError("--from needs a folder.")
    fetched, reranker, warnings = model.fetch(source, progress=sys.stderr.isatty()), None, []
    try:
        reranker = model.fetch_reranker(source, progress=sys.stderr.isatty()).folder
    except errors.MemdError as error:  # Search by meaning works without it.
        warnings = [f"{error.message}. {error.hint}"]

    def describe(_: object) -> None:
        output.line(f"the model is ready in {fetched.folder}")
        if reranker:
            output.line(f"the reranker is ready in {reranker}")
        output.warnings(warnings)

    result = {
        "path": fetched.folder,
        "downloaded": source is None,
        "reranker": reranker,
        "warnings": warnings,
    }
    call.report(result, describe)


model_group.add_command(fetch_command)
