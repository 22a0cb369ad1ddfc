"""An entry's words when no one has given them, and shortening them to fit a line."""

import re

from memd.markdown import credentials, entries, record
from memd.markdown.budget import units
from memd.markdown.text import decode, printable
from memd.store.model.document import Doc
from memd.store.plan.draft import Draft

_TITLE_CHARS = 60
_CLAUSE_END = re.compile(r"[.!?;](?=\s)|[。！？；]|\s[—–](?=\s)")
_LINK = re.compile(r"!?\[([^\[\]]+)\]\([^()]*\)|\[\[([^\[\]]+)\]\]")
_MARKUP = re.compile(r"\A[\s#>*+-]+|\*\*")


def shorten(text: str, limit: int) -> str:
    """At most `limit` characters: up to the end of a clause if one is late enough, else of a word."""
    if len(text) <= limit:
        return text
    head = text[: max(0, limit - 1)]
    clauses = [found.start() for found in _CLAUSE_END.finditer(head)]
    cut = next((at for at in (*clauses[-1:], head.rfind(" ")) if at >= limit // 2), len(head))
    head = head[:cut]
    # Half a code span, link or bold phrase would leave its opening mark showing.
    for opening, closing in (("`", "`"), ("**", "**"), ("[", "]"), ("(", ")")):
        at = head.rfind(opening)
        unclosed = head.count(opening) % 2 if opening == closing else at > head.rfind(closing)
        if unclosed and at >= limit // 3:
            head = head[:at]
        elif unclosed and opening == closing:
            head = head[:at] + head[at + len(opening) :]
    head = head.rstrip(" ,;:—–-(（、，")
    return f"{head}…" if head else ""


def plain(text: str) -> str:
    """One line, fit to be a title or a hook."""
    return "".join(filter(str.isprintable, " ".join(printable(credentials.redact(text[:2000])).split())))


def without_links(text: str) -> str:
    """One plain line, with the words of each link in its place. In a hook, links would show as source."""
    return plain(_LINK.sub(lambda link: link[1] or link[2], text[:2000]).replace("**", ""))


def fit(path: str, title: str, hook: str, limit: int) -> tuple[str, str]:
    """The title and hook, shortened until their line has at most `limit` characters."""
    if units(entries.entry_line(path, title, hook)) > limit:
        title = shorten(title, _TITLE_CHARS if hook else max(_TITLE_CHARS, limit - len(path) - 8)) or title
    whole, room = hook, len(hook)
    while hook and (over := units(entries.entry_line(path, title, hook)) - limit) > 0:
        room = min(room, len(hook)) - max(1, over // 2)
        hook = shorten(whole, room) if room > 10 else ""
    return title, hook


def entry_for(draft: Draft, doc: Doc, title: str | None = None, hook: str | None = None) -> str:
    """A line for a record that has none. What is not given comes from its header, or else its first lines."""
    if title is not None and hook is not None:
        return entries.entry_line(doc.path, title, hook)
    text = decode(draft.read(doc))
    lines = [] if text.binary else record.body_of(text.text)[:4000].split("\n")
    lines = [line for line in lines if line.strip(" \t-=*`#") and not line.startswith(("<!--", "```"))]
    heading = lines.pop(0) if lines and lines[0].startswith("#") else ""
    name = doc.header.get("name") or doc.header.get("title") or _MARKUP.sub("", heading)
    about = doc.header.get("description") or _MARKUP.sub("", next((x for x in lines if x[0] != "#"), ""))
    own_title = shorten(plain(name), _TITLE_CHARS) or plain(doc.id)
    title = own_title if title is None else title
    if hook is None:
        hook = fit(doc.path, title, without_links(about), draft.settings.index.max_line_chars)[1]
    return entries.entry_line(doc.path, title, hook)
