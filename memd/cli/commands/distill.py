"""The `distill` command, which answers a question from a large file. It does not use the daemon."""

import click
from msgspec.structs import replace

from memd import phrases, pipes
from memd.cli import output
from memd.cli.call import Call
from memd.cli.options import command, completer
from memd.client import environment, project
from memd.config import loader
from memd.config.settings import DistillSettings
from memd.distill import delegate, passages, source
from memd.markdown.text import printable


@command(
    "distill",
    'memctl distill build.log --question "why did the build fail?"',
    'git diff main | memctl distill - --question "what changed about retries?"',
)
@click.argument("file", shell_complete=completer("files"))
@click.option("--question", required=True, metavar="TEXT", help="What you want to know.")
@click.option(
    "--max-chars",
    type=click.IntRange(min=1),
    metavar="N",
    help="Limit the answer to N characters. Default: distill.max_chars in the config.",
)
def distill(call: Call, file: str, question: str, max_chars: int | None) -> None:
    """Answer a question from a large log, diff or transcript.

    It prints the best passages with their line numbers, or the output of distill.command if the config
    sets one. FILE may be - for standard input.
    """
    question = printable(question)
    if not question.strip():
        raise click.UsageError("Say what you want to know, with --question TEXT.")
    settings = _settings(call)
    settings = replace(settings, max_chars=max_chars or settings.max_chars)
    with source.opened(file) as blocks:
        if settings.command:
            pipes.exit_on_signals()
            text, truncated = delegate.ask(blocks, question, settings)
            result = {"mode": "command", "text": text, "truncated": truncated, "passages": []}
            remark = f"The answer was cut at {settings.max_chars:,} characters." if truncated else ""
            if not text.strip():
                remark = f"{settings.command[0]} gave no answer."
        else:
            found = passages.best(blocks, question, settings.max_chars)
            text, remark = found.text, _remark(found, source.name_of(file))
            result = {
                "mode": "passages",
                "text": text,
                "truncated": found.truncated,
                "passages": found.passages,
                "lines": found.lines,
                "matching_lines": found.matching_lines,
            }

    def describe(_: object) -> None:
        output.verbatim(text)
        if remark:
            output.note(remark, output.DIM)

    call.report(result, describe)


def _remark(found: passages.Excerpt, name: str) -> str:
    """Return a note on why the answer is empty or partial, if it is."""
    lines = phrases.count(found.lines, "line")
    if not found.matching_lines:
        return f"Nothing in {name} ({lines}) matches the question. Try words that the text itself would use."
    if not found.text:
        return "No passage fits in so few characters. Raise --max-chars."
    matched = f"The question matches {found.matching_lines:,} of {lines}; these are the best passages."
    return matched if found.truncated else ""


def _settings(call: Call) -> DistillSettings:
    """Return the distill settings of the selected store, or else the config's top-level ones."""
    configured = loader.load()
    defaults = configured.settings.distill
    named = call.store_in_scope() or call.named_store
    if named is None and all(store.settings.distill == defaults for store in configured.stores.values()):
        return defaults

    from memd import errors, protocol
    from memd.projects import resolve

    store = None if named is None else environment.store_name_or_path(named)
    try:
        choice = resolve.choose(project.here(protocol.InStore, store=store), configured)
    except (errors.NotFound, errors.Denied):
        # A store may override distill.command to keep its text private, so a misspelt store name must not
        # fall back to the default command.
        if named is not None:
            raise
        return defaults
    return configured.settings_for(choice.store.name).distill if choice.store.origin == "config" else defaults
