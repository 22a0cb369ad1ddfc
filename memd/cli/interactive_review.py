"""`review --interactive`: shows each of today's notes on a terminal, and asks what to do with it."""

from collections import Counter

from memd import errors, phrases, results
from memd.cli import asking, editor, output, tables
from memd.cli.call import Call

_QUESTION = "[k]eep, [e]dit, [r]emove, [s]kip or [q]uit? "
_CHOICES = ("keep", "edit", "remove", "skip", "quit")
_OUTCOMES = {"keep": "kept", "edit": "edited", "remove": "removed", "skip": "skipped"}


def run(call: Call, records: list[results.Due]) -> None:
    output.note("Words after k or r go into the history as the reason.", output.DIM)
    outcomes = Counter[str]()
    for number, due in enumerate(records, 1):
        output.line()
        output.line(tables.one_line(f"({number} of {len(records)}) {due['id']}: {due['title']}"), output.BOLD)
        try:
            choice = _review_one(call, due)
        except (errors.Conflict, errors.NotFound, errors.Invalid, errors.Busy, errors.Secret) as error:
            output.warnings([f"{error.message}. {error.hint}"])
            choice = "skip"
        if choice == "quit":
            break
        outcomes[_OUTCOMES[choice]] += 1
    output.line()
    summary = ", ".join(f"{count} {outcome}" for outcome, count in outcomes.items())
    output.line(f"{phrases.count(outcomes.total(), 'note')} reviewed" + (f": {summary}" if summary else ""))


def _review_one(call: Call, due: results.Due) -> str:
    """Show a note, carry out the user's choice, and return it. A note that changes meanwhile is refused."""
    client = call.client()
    record = client.get(due["id"])
    id, rev = record["id"], record["rev"]
    for line in (record["hook"], "", *record["body"].strip().split("\n"), ""):
        output.line(f"  {line}".rstrip())
    for reason in due["why"]:
        output.line(f"why: {tables.one_line(reason)}", output.CYAN)
    while True:
        choice, reason = asking.choose(_QUESTION, _CHOICES)
        if choice == "keep":
            done = client.renew(id, if_rev=rev, reason=reason or "read and kept in an interactive review")
        elif choice == "remove":
            done = client.remove(id, if_rev=rev, reason=reason or "removed in an interactive review")
            output.note(f"To bring it back: {call.suggest('undo', done['seq'])}", output.DIM)
        elif choice == "edit":
            done = editor.edit_body(call, id, if_rev=rev, allow_secret=False)
        else:
            return choice
        output.committed(done)
        if done["changed"]:
            return choice
