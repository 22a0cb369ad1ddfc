"""Making a title and hook for a record when none was given, and shortening them to fit on a line."""

import re

from memd.markdown import credentials, entries, record
from memd.markdown.blocks import literal_lines
from memd.markdown.budget import units
from memd.markdown.text import decode, printable
from memd.store.model.document import Doc
from memd.store.plan.draft import Draft

_TITLE_CHARS = 60
_BODY_CHARS = 20_000
# A line with words that is no table row, image or HTML tag.
_WORDS = re.compile(r"(?!\s*+(?:[|<]|\[?!\[))\W*+\w")
_CLAUSE_END = re.compile(r"[.!?;](?=\s)|[。！？；]|\s[—–](?=\s)")
_LINK = re.compile(r"!?\[([^\[\]]+)\]\([^()]*\)|\[\[([^\[\]]+)\]\]")
_BOLD = re.compile(r"(?<![\w/*])\*\*(?=[^\s/])((?:(?!\*\*).){1,400})\*\*")
_MARKUP = re.compile(r"\A[\s#>*+-]+|\*\*")


def shorten(text: str, limit: int) -> str:
    """Cut `text` to at most `limit` characters, ending in "…" if it was cut.

    The cut is at the end of a clause, or else of a word, if that keeps at least half of `limit`.
    """
    if len(text) <= limit:
        return text
    head = text[: max(0, limit - 1)]
    clauses = [found.start() for found in _CLAUSE_END.finditer(head)]
    cut = next((at for at in (*clauses[-1:], head.rfind(" ")) if at >= limit // 2), len(head))
    head = head[:cut]
    # A cut inside a code span, link or bold phrase would leave its opening delimiter unmatched.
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
    """Return `text` as one printable line with credentials redacted, for use as a title or hook."""
    return "".join(filter(str.isprintable, " ".join(printable(credentials.redact(text[:2000])).split())))


def without_links(text: str) -> str:
    """Return `plain(text)` without link or bold markup, which a hook would show as raw Markdown."""
    return plain(_LINK.sub(lambda link: link[1] or link[2], _BOLD.sub(r"\1", text[:2000])))


def fit(path: str, title: str, hook: str, limit: int) -> tuple[str, str]:
    """Return the title and hook, shortened so that their entry fits in `limit` characters if it can."""
    if units(entries.entry_line(path, title, hook)) > limit:
        title = shorten(title, _TITLE_CHARS if hook else max(_TITLE_CHARS, limit - len(path) - 8)) or title
    full_hook, room = hook, len(hook)
    while hook and (excess := units(entries.entry_line(path, title, hook)) - limit) > 0:
        room = min(room, len(hook)) - max(1, excess // 2)
        hook = shorten(full_hook, room) if room > 10 else ""
    return title, hook


def entry_for(draft: Draft, doc: Doc, title: str | None = None, hook: str | None = None) -> str:
    """Return an entry line for a record.

    A title or hook that is not given comes from the record's header, or else from the first lines of its
    body.
    """
    if title is not None and hook is not None:
        return entries.entry_line(doc.path, title, hook)
    text = decode(draft.read(doc))
    if text.is_garbled():
        return entries.entry_line(doc.path, plain(doc.id) if title is None else title, hook or "")
    lines = [] if text.binary else record.body_of(text.text)[:_BODY_CHARS].split("\n")
    literal = literal_lines(lines)
    lines = [line for n, line in enumerate(lines) if n not in literal and _WORDS.match(line)]
    heading = lines[0] if lines and lines[0].startswith("#") else ""
    name = doc.header.get("name") or doc.header.get("title") or _MARKUP.sub("", heading)
    summary = doc.header.get("description") or _MARKUP.sub("", next((x for x in lines if x[0] != "#"), ""))
    default_title = shorten(plain(name), _TITLE_CHARS) or plain(doc.id)
    title = default_title if title is None else title
    if hook is None:
        hook = fit(doc.path, title, without_links(summary), draft.settings.index.max_line_chars)[1]
    return entries.entry_line(doc.path, title, hook)
