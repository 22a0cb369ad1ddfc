"""What the agent loads of the index. Other modules ask `Index`, and never work that out themselves."""

from functools import cached_property

from memd import results
from memd.config.settings import IndexSettings
from memd.limits import MARK
from memd.markdown.budget import Size, first_unloaded_line, loaded_lines, measure
from memd.markdown.outline import Outline
from memd.markdown.page import Page
from memd.store.draft import Draft
from memd.store.model import layout
from memd.store.model.catalog import View
from memd.store.model.document import Doc


def share(settings: IndexSettings, percent: int) -> Size:
    """Return this percentage of the index's budget."""
    return Size(settings.max_lines * percent // 100, settings.max_chars * percent // 100)


def page_of(doc: Doc) -> Page:
    """Return the parsed page of a doc that is known to be the index or an overflow page."""
    assert doc.page
    return doc.page


class Index:
    """One version of the index. It is read-only, and each part is computed when it is first used."""

    def __init__(self, view: View, settings: IndexSettings, page: Page | None = None) -> None:
        """`page` is a version other than the one that `view` has."""
        doc = view.at(layout.INDEX)
        self.view, self.settings = view, settings
        self.page = page or (page_of(doc) if doc else Page.parse(layout.INDEX, "", "\n"))

    @classmethod
    def of(cls, draft: Draft) -> "Index":
        """Return the index as the draft has it now."""
        return cls(draft, draft.settings.index)

    def with_text(self, text: str) -> "Index":
        return Index(self.view, self.settings, self.page.with_text(text))

    @cached_property
    def outline(self) -> Outline:
        return Outline(self.page, self.view)

    @cached_property
    def size(self) -> Size:
        return measure(self.page.text)

    @cached_property
    def cut(self) -> int:
        """The first line that the agent does not load, which is the number of lines if it loads all."""
        cut = first_unloaded_line(self.page.text, self.settings.max_lines, self.settings.max_chars)
        return len(self.page.lines) if cut is None else cut

    def room(self, percent: int) -> Size:
        """Return this percentage of the budget."""
        return share(self.settings, percent)

    def fits(self, percent: int) -> bool:
        return self.size.fits(self.room(percent))

    @property
    def loads_whole(self) -> bool:
        return self.fits(100)

    @property
    def is_past_mark(self) -> bool:
        return not self.fits(MARK)

    def loads(self, doc: Doc) -> bool:
        """Return whether the agent loads an entry for this file."""
        entry = self.page.entry(doc.path, self.view)
        return entry is not None and entry.line < self.cut

    def mentions(self, doc: Doc) -> bool:
        """Return whether the agent loads any pointer to this file, be it an entry or not."""
        return any(line < self.cut for line, _ in self.page.pointers_to(doc.path, self.view))

    def loaded_lines(self) -> list[str]:
        """Return the lines that the agent loads, without their line ends, and leaving out blank ones."""
        return loaded_lines(self.page.text, self.settings.max_lines, self.settings.max_chars)

    def usage(self) -> results.Budget:
        """Report how much of its budget the index uses, and which records' entries do not load."""
        unloaded, loaded = list[str](), self.size
        if not self.loads_whole:
            loaded = measure("".join(line.text for line in self.page.lines[: self.cut]))
            entries = self.page.entries(self.view)
            above = {entry.target for entry in entries if entry.line < self.cut}
            docs = (self.view.at(each.target) for each in entries if each.target and each.target not in above)
            unloaded = list(dict.fromkeys(doc.id for doc in docs if doc))
        pages = (page_of(doc) for doc in self.view.pages() if doc.role == "overflow")
        lines = (line for page in pages for line in page.lines)
        return {
            "lines": self.size.lines,
            "chars": self.size.chars,
            "max_lines": self.settings.max_lines,
            "max_chars": self.settings.max_chars,
            "past_mark": self.is_past_mark,
            "loaded": loaded.lines,
            "unloaded": unloaded,
            "overflow": sum(len(line.slots) for line in lines if line.is_item or line.is_row),
        }
