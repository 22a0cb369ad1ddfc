"""`memctl tidy`: the user's own agent proposes a shorter index, which memd checks and files."""

from __future__ import annotations

import time
from functools import partial
from typing import TYPE_CHECKING

from memd import errors, phrases
from memd.cli import asking, drafts, output, plans, progress
from memd.cli.call import Call
from memd.cli.options import command, everywhere_option
from memd.limits import NO_BUDGET

if TYPE_CHECKING:
    from memd import results
    from memd.client.api import Client
    from memd.config.settings import TidySettings

_INDEX = "MEMORY"


@command("tidy", "memctl tidy", "memctl tidy --everywhere --apply", write=True)
@plans.apply_option
@plans.diff_option
@everywhere_option
def tidy(call: Call, apply: bool, diff: bool, everywhere: bool) -> None:
    """Have your agent propose a shorter index.

    It sends the index to tidy.command from the config, or else to an agent that is installed, which gets no
    tools, hooks or memory. memd files all that the proposal leaves out. On a terminal it asks before it
    applies the plan; elsewhere only --apply does. --everywhere takes each index that is nearly full.
    """
    from memd import pipes

    pipes.exit_on_signals()
    if everywhere:
        plans.for_each_store(call, "tidy", partial(_tidy_if_full, call, apply=apply, diff=diff))
        return
    result = _tidy(call, call.client().status(), apply, diff)
    if call.json:
        output.json(result)


def _tidy_if_full(call: Call, name: str, read_only: bool, apply: bool, diff: bool) -> results.Repaired | None:
    status = call.client().status()
    if read_only or not (status["budget"] and status["budget"]["past_mark"]):
        return None
    if not call.json:
        output.line(f"== {name}", output.BOLD)
    return _tidy(call, status, apply, diff)


def _tidy(call: Call, status: results.Status, apply: bool, diff: bool) -> results.Repaired:
    """Get a proposal, print its plan, and apply it if the user says so."""
    from memd.config import loader

    client = call.client()
    index = client.get(_INDEX)
    name, budget = status["name"], status["budget"]
    settings = loader.load().settings_for(name)
    if not budget or budget["max_lines"] == NO_BUDGET:
        raise errors.Invalid(f"the index of {name} has no budget", "So there is nothing to tidy.")
    if settings.read_only:
        raise errors.Denied(f"the store {name} is read-only", "Change `read_only` in the config.")
    if not index["body"].strip():
        raise errors.Invalid(f"the index of {name} is empty", "So there is nothing to tidy.")
    proposal = _propose(client, name, index["body"], budget, settings.tidy)

    def compact(apply: bool) -> results.Repaired:
        try:
            return client.compact(apply=apply, index=proposal, if_rev=index["rev"], **call.write)
        except errors.Conflict:
            message = "the index changed while the proposal was made, so nothing was changed"
            raise errors.Conflict(message, f"Run `{call.suggest('tidy')}` again.") from None
        except errors.MemdError as error:
            error.hint = (
                f"{error.hint} To correct the proposal, edit it, then: {_resume(call, proposal, index)}"
            )
            raise

    result = compact(apply)
    if not call.json:
        plans.print_changes(call, result, diff)
    if result["files"] and not apply:
        if not (asking.has_terminal() and not call.json):
            output.note(f"This is a plan. To apply this very proposal: {_resume(call, proposal, index)}")
            return result
        if not asking.confirm():
            output.note("Nothing was changed.")
            return result
        result = compact(apply=True)
    if not call.json:
        plans.print_outcome(call, "tidy", result, diff)
    return result


def _propose(client: Client, store: str, index: str, budget: results.Budget, settings: TidySettings) -> str:
    from memd.markdown.sanitize import sanitize
    from memd.tidy import answer, prompt, reader

    chosen = reader.choose(settings)
    sent = sanitize(index)
    notes = client.list()["records"]
    size = phrases.count(budget["lines"], "line")
    output.note(f"Sending the index of {store} ({size}) to {chosen.description}. It may take a few minutes.")
    began = time.monotonic()
    with progress.display() as draw:

        def show_wait() -> None:
            draw(
                {
                    "step": f"waiting for {chosen.name}: {time.monotonic() - began:.0f} s",
                    "done": 0,
                    "total": 0,
                }
            )

        said = chosen.ask(prompt.for_one_answer(sent, budget, notes), show_wait)
    return answer.index_in(said, sent, chosen.name)


def _resume(call: Call, proposal: str, index: results.Record) -> str:
    """Save the proposal, since another run would give a different one. Return the command that applies it."""
    file = drafts.save(_INDEX, proposal)
    return call.suggest("compact", "--index", file, "--if-rev", index["rev"], "--apply")
