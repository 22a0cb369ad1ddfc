"""Counts, shortened lists and commands, as messages word them."""

from collections.abc import Container, Mapping, Sequence

TYPE_CHECKING = False
if TYPE_CHECKING:
    from memd.results import Committed, NewsItem

_NEIGHBOUR_CHARS = 110


def count(number: int, noun: str) -> str:
    """Return "1 entry" or "2,000 entries". The noun must have a regular plural."""
    if number != 1:
        noun = f"{noun[:-1]}ies" if noun.endswith("y") and noun[-2] not in "aeiou" else f"{noun}s"
    return f"{number:,} {noun}"


def severity(name: str) -> str:
    """Return the word for a finding's severity. To people, a "note" is a memory file."""
    return "suggestion" if name == "note" else name


def first_few(names: Sequence[str], limit: int, *, total: int | None = None, hint: str = "") -> str:
    """Return "a, b, c and 4 more", with at most `limit` names.

    Give `total` if `names` is only the start of the list. `hint` says where to find the names left out.
    """
    listed = names[:limit]
    more = (len(names) if total is None else total) - len(listed)
    if more <= 0:
        return ", ".join(listed)
    return f"{', '.join(listed)} and {more:,} more" + (f", {hint}" if hint else "")


def command(*words: object, about: str | None = None, store: str | None = None) -> str:
    """Return a quoted `memctl` command line, for `store` if one is given.

    `about` is the id or path among `words`. If it looks like an option, it moves to the end, after `--`.
    """
    import shlex  # Imported late, since every command loads this module.

    last: tuple[str, ...] = ("--store", store) if store else ()
    if about and about.startswith("-"):
        at = words.index(about)
        words, last = (*words[:at], *words[at + 1 :]), (*last, "--", about)
    return shlex.join(map(str, ("memctl", *words, *last)))


class Hint(str):
    """An error's hint whose commands are data, so that the daemon can name the request's store in them.

    Each part is text, or the words of a `memctl` command. `about` is as for `command`.
    """

    parts: "tuple[str | list[object], ...]"
    about: str | None
    store: str | None

    def __new__(
        cls, *parts: "str | list[object]", about: str | None = None, store: str | None = None
    ) -> "Hint":
        hint = super().__new__(cls, _hint_text(parts, about, store, ()))
        hint.parts, hint.about, hint.store = parts, about, store
        return hint

    def for_tools(self, tools: Container[str]) -> str:
        """Return the hint with only a name for each command that is also one of these MCP tools."""
        return _hint_text(self.parts, self.about, self.store, tools)


def _hint_text(
    parts: "tuple[str | list[object], ...]", about: str | None, store: str | None, tools: Container[str]
) -> str:
    # A command at the very end is left bare, so that the rest of its line can be pasted.
    quote, texts = "`" if isinstance(parts[-1], str) else "", []
    for part in parts:
        if isinstance(part, str):
            texts.append(part)
        elif quote and part[0] in tools:
            texts.append(f"`{part[0]}`")
        else:
            texts.append(quote + command(*part, about=about if about in part else None, store=store) + quote)
    return "".join(texts)


def notice(fields: Mapping[str, object]) -> str:
    """Return a `results.Notice` as one line."""
    return f"{fields['message']}. Run: {fields['fix']}"


def writer(origin: Mapping[str, object]) -> str:
    """Return who a `results.Origin` names, as in "Claude Code 3f2a9c1b"."""
    actor, agent, person = (str(origin[key] or "") for key in ("actor", "agent", "person"))
    who = f"{agent} {actor[:8]}" if agent else "an editor or a script" if actor == "outside" else actor
    if person:
        return f"{person}, through {who}" if who else person
    return who or "an unknown writer"


def nearest(notes: Sequence[Mapping[str, object]], timed_out: bool = False) -> str:
    """Return about 400 characters on the `results.Neighbour`s of a new note, or "" if it has none."""
    lines = [f"- {note['id']}: {note['hook'] or note['title']}" for note in notes]
    shown = [line if len(line) <= _NEIGHBOUR_CHARS else f"{line[: _NEIGHBOUR_CHARS - 1]}…" for line in lines]
    if not shown:
        return "the search for the nearest notes ran out of time; `search` finds them" if timed_out else ""
    head = "the nearest notes" + (", as far as there was time to look" if timed_out else "")
    return "\n".join([f"{head}. If one says the same, or the opposite, keep only what is true:", *shown])


def reminders(committed: "Committed") -> list[str]:
    """Return what a commit's result asks its writer to check."""
    lines = [
        nearest(committed.get("similar", ()), committed.get("similar_timed_out", False)),
        *committed.get("reminders", ()),
    ]
    return [line for line in lines if line]


def is_important(item: "NewsItem") -> bool:
    """Return whether this is news that comes first."""
    return item["is_rule"] or item["is_waiting"] or item["kind"] == "removed"


def news_item(item: "NewsItem") -> str:
    labels = " [rule]" * item["is_rule"] + " [waits for accept]" * item["is_waiting"]
    more = f" (and {count(item['more'], 'more line')})" if item["more"] else ""
    return f"{item['id']}{labels}: {item['text']}{more}"


def editor_command(file: str, *, new: bool = False) -> str:
    """Return the command line that opens a file in the user's editor. A `new` one may lack its folder."""
    import shlex

    folder = f"mkdir -p {shlex.quote(file.rpartition('/')[0])} && " if new else ""
    return f"{folder}${{EDITOR:-vi}} {shlex.quote(file)}"
