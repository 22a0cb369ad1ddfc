"""The `model` command, which installs the embedding model."""

from __future__ import annotations

import contextlib
import sys
import time

import click

from memd import errors
from memd.cli import asking, output, progress
from memd.cli.call import Call
from memd.cli.options import command, json_option

_POLL_SECONDS = 0.3


@click.group("model", no_args_is_help=False, epilog="\b\nExample:\n  memctl model fetch")
@json_option
def model_group() -> None:
    """Download the model for search by meaning."""


@command("fetch", "memctl model fetch", "memctl model fetch --from ./all-MiniLM-L6-v2", store=False)
@click.option("--from", "source", metavar="DIR", help="Copy the model from DIR.")
def fetch_command(call: Call, source: str | None) -> None:
    """Download the embedding model (23 MB), and embed your notes.

    It needs the `semantic` extra. The daemon does the embedding. On a terminal, this shows how far it is.
    """
    from memd.embedding import model

    if source == "":
        raise click.UsageError("--from needs a folder.")
    fetched = model.fetch(source, progress=sys.stderr.isatty())
    result = {"path": fetched.folder, "downloaded": source is None, "warnings": []}
    call.report(result, lambda _: output.line(f"the model is ready in {fetched.folder}"))
    if sys.stderr.isatty():
        _follow_embedding(call)


def offer_model(call: Call, *, may_ask: bool) -> None:
    """If search goes by keywords only, offer the download, or else say how to get it."""
    from memd.config import loader
    from memd.embedding import extra, model

    try:
        if (configured := loader.load(None).settings.recall.model) or (
            extra.is_installed() and model.find(configured)
        ):
            return
        if not (extra.is_installed() and may_ask and asking.has_terminal()):
            how = "memctl model fetch" if extra.is_installed() else extra.install_command()
            output.line(f"\nSearch goes by keywords only. To find notes by meaning too, run: {how}")
        elif asking.confirm("To find notes by meaning, download a model of 23 MB from Hugging Face?"):
            output.line(f"the model is ready in {model.fetch(progress=True).folder}")
            _follow_embedding(call)
    except errors.MemdError as error:  # The set-up itself has worked.
        output.warnings([f"{error.message}. {error.hint}"])


def _follow_embedding(call: Call) -> None:
    """Show the progress of each store's embedding until it ends, or until the user has had enough."""
    with contextlib.suppress(errors.MemdError, KeyboardInterrupt), progress.display() as draw:
        for store in call.client_for(None).stores()["stores"]:
            client, total = call.client_for(store["path"]), store["records"] or 0
            step = f"Ctrl-C leaves this to the daemon: embedding {store['name']}"
            while total and (pending := client.status().get("not_embedded")):
                draw({"step": step, "done": max(0, total - pending), "total": total})
                time.sleep(_POLL_SECONDS)


model_group.add_command(fetch_command)
