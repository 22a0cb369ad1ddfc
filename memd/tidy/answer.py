"""Takes the index out of a program's answer, and refuses an answer that is no index or is cut short.

An answer between the prompt's two marker lines is known to be whole. A `tidy.command` may print the bare
index, and then only its form can tell.
"""

import re

from memd.errors import Invalid
from memd.markdown import titles
from memd.markdown.blocks import fence_of
from memd.markdown.line import Line
from memd.markdown.page import Page
from memd.markdown.text import with_eol
from memd.tidy.prompt import END, OPENING, START

_HINT = "Nothing was changed. Run it again, or set tidy.command in the config to use another program."
_QUOTED_CHARS = 200
_FEW_LINES = 10
_PLACEHOLDER = re.compile(r"[-*\s]*+(?:[\[(<!\s-]*+(?:\.\.\.|…)|\[[^\[\]]{4,}+\]\Z)")
"""A line that stands for others, such as "... and so on" or "[rest unchanged]"."""
_OPEN_LINK = re.compile(r"\]\([^()]*\Z|\A\W*+\[[^\]]*\Z")


def index_in(answer: str, old: str, program: str) -> str:
    """Return the proposed index. `old` is the index that `program` was sent. Raises Invalid."""
    text = with_eol(answer.removeprefix("\ufeff"), "\n")
    lines = [line.rstrip() for line in text.split("\n")]
    old_page, is_marked = _parse(old), START in lines or END in lines
    if not text.strip():
        raise Invalid(f"{program} gave no answer", _HINT)
    if is_marked and not (START in lines and END in lines[lines.index(START) :]):
        raise Invalid(f"the answer of {program} is cut short", _HINT)
    if is_marked:
        end = len(lines) - lines[::-1].index(END) - 1
        text = "".join(f"{line}\n" for line in text.split("\n")[lines.index(START) + 1 : end])
    page = _parse(_unwrapped(text, old_page))
    if not is_marked and not _has_paragraphs(old_page):
        page = _without_last_paragraph(page)
    is_remark = not is_marked and _starts_with_a_remark(old_page, page)
    if OPENING in text or is_remark or not _is_version_of(old_page, page):
        quoted = titles.shorten(titles.plain(text), _QUOTED_CHARS)
        raise Invalid(f"the answer of {program} is no index: {quoted!r}", _HINT)
    has_gap = any(map(_PLACEHOLDER.match, set(_written(page)).difference(_written(old_page))))
    if has_gap or (not is_marked and _is_cut_short(old_page, page)):
        raise Invalid(f"the answer of {program} is cut short", _HINT)
    return page.text


def _parse(text: str) -> Page:
    return Page.parse("MEMORY.md", text, "\n")


def _written(page: Page) -> list[str]:
    return [line.text.strip() for line in page.lines if line.text.strip()]


def _unwrapped(text: str, old: Page) -> str:
    """Return the text without what stands above the index's own title, or a code fence around all of it."""
    lines = text.lstrip("\n").split("\n")
    title = next((line for line in _written(old)[:1] if line.startswith("# ")), None)
    start = lines.index(title) if title in lines else 0
    if not start and fence_of(lines[0]) and lines[0].strip() not in _written(old)[:1]:
        start = 1
    fences = [fence_of(line) for line in lines[:start] if fence_of(line)]
    closing = [n for n in range(start, len(lines)) if fences and lines[n].strip() == fences[-1]]
    if fences and not closing:
        return text
    return "\n".join([*lines[start : closing[-1]], ""] if closing else lines[start:])


def _is_paragraph(line: Line) -> bool:
    return line.text[:1].isalpha() and not (line.is_item or line.slots)


def _has_paragraphs(page: Page) -> bool:
    return any(map(_is_paragraph, page.lines))


def _without_last_paragraph(page: Page) -> Page:
    """Return the page without a closing remark: a last line of prose below a blank one."""
    text, _, last = page.text.rstrip("\n").rpartition("\n\n")
    is_remark = text and all(map(_is_paragraph, _parse(last).lines))
    return _parse(f"{text}\n") if is_remark else page


def _starts_with_a_remark(old: Page, new: Page) -> bool:
    """Return whether `new` starts with prose, though `old` does not."""
    return bool(new.lines and old.lines) and _is_paragraph(new.lines[0]) and not _is_paragraph(old.lines[0])


def _is_version_of(old: Page, new: Page) -> bool:
    """Return whether `new` has, below any headings, a line of `old` or a line that lists one of its files."""
    known = set(_written(old))
    for index, line in enumerate(new.lines):
        if line.text.strip() in known and not line.text.startswith(("#", "`", "---")):
            return True
        if (line.is_item or new.slots(index)) and not set(line.stems).isdisjoint(old.stems):
            return True
    # An index of prose may be reworded throughout. It then still has the old title, and more than a remark.
    return _written(old)[:1] == _written(new)[:1] and len(_written(new)) >= _FEW_LINES


def _is_cut_short(old: Page, new: Page) -> bool:
    """Return whether the text stops in the middle of something, or a few lines into a copy of `old`."""
    before, after = _written(old), _written(new)
    if new.blocks and not new.blocks[-1].closed and all(block.closed for block in old.blocks):
        return True
    if len(after) < min(_FEW_LINES, len(before) // 2) and after == before[: len(after)]:
        return True
    last = after[-1]
    if last in before:
        return last.startswith("#") and last != before[-1]
    if not new.text.endswith("\n") or _OPEN_LINK.search(last):
        return True
    # A line of the old index that stops before its end, and not at the end of a sentence or of a link.
    return last[-1] not in ".!?。！？…)" and any(line.startswith(last) for line in before)
