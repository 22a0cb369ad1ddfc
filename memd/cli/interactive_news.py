"""`news --interactive`: shows each item on a terminal, and asks what to do with it."""

from memd import errors, phrases, results
from memd.cli import asking, editor, output, tables
from memd.cli.call import Call
from memd.client.api import Client


def run(call: Call, stores: list[results.StoreNews]) -> bool:
    """Return whether the user has gone through all of it."""
    items = [(store["store"], item) for store in stores for item in store["items"]]
    items.sort(key=lambda pair: not phrases.is_important(pair[1]))
    for number, (store, item) in enumerate(items, 1):
        call.store, call.scope = store, None
        output.line()
        writer = phrases.writer(item["origin"])
        output.line(
            tables.one_line(f"({number} of {len(items)}) {store}: {writer} {item['kind']}"), output.BOLD
        )
        output.line(f"  {tables.one_line(phrases.news_item(item))}")
        for line in item["lines"]:
            output.line(f"    {tables.one_line(line)}", output.DIM)
        while True:
            choice, _ = asking.choose(
                "[k]eep, [e]dit, [t]ake back or [q]uit? ", ("keep", "edit", "take", "quit")
            )
            if choice == "quit":
                return False
            try:
                _carry_out(call, choice, item)
                break
            except (
                errors.Conflict,
                errors.NotFound,
                errors.Invalid,
                errors.Busy,
                errors.Secret,
                errors.Denied,
            ) as error:
                output.warnings([f"{error.message}. {error.hint}"])
    return True


def _carry_out(call: Call, choice: str, item: results.NewsItem) -> None:
    if choice == "edit":
        output.committed(editor.edit_body(call, item["id"], if_rev=None, allow_secret=False))
    elif choice == "take":
        done = _take_back(call.client(), item)
        output.warnings(done["warnings"])
        output.line(
            f"Taken back. To reverse that: {call.suggest('undo', done['seq'])}"
            if done["changed"]
            else "No change."
        )
    elif item["is_waiting"]:
        output.note(f"It still waits for: {call.suggest('accept', id=item['id'])}", output.DIM)


def _take_back(client: Client, item: results.NewsItem) -> results.Undone:
    """Undo what the item's writer has done to this note since, and nothing else of theirs."""
    first = client.diff(item["seq"])
    commits = client.history(by=first["actor"], since=first["time"], limit=2**31)["commits"]
    others = {"MEMORY", *(id for commit in commits for id in commit["ids"])} - {item["id"]}
    return client.undo(by=first["actor"], since=first["time"], keep=sorted(others))
