"""What a repair changes for the agent: the lines of the index that it stops loading, and starts loading."""

import re
from collections import Counter
from typing import NamedTuple

from memd import phrases
from memd.markdown import credentials
from memd.markdown.budget import loaded_lines
from memd.markdown.outline import Outline
from memd.markdown.text import printable
from memd.store.model import layout
from memd.store.model.catalog import View
from memd.store.plan import overflow, ranking, titles
from memd.store.plan.draft import Draft

_RULE_CHARS = 120


class Loading(NamedTuple):
    stops: list[str]
    starts: list[str]
    warnings: list[str]
    """One for each rule that the agent stops loading."""


def compare(draft: Draft) -> Loading:
    """Compare the index that the agent loads before and after the draft."""
    before, after = _loaded(draft, draft.base), _loaded(draft, draft)
    stops, starts = _missing_from(after, before), _missing_from(before, after)
    return Loading(
        list(map(_shown, stops)), list(map(_shown, starts)), _rule_warnings(draft, after) if stops else []
    )


def _loaded(draft: Draft, view: View) -> list[str]:
    index, settings = view.at(layout.INDEX), draft.settings.index
    return loaded_lines(overflow.page_of(index).text, settings.max_lines, settings.max_chars) if index else []


def _missing_from(others: list[str], lines: list[str]) -> list[str]:
    unmatched, missing = Counter(others), []
    for line in lines:
        unmatched[line] -= 1
        if unmatched[line] < 0:
            missing.append(line)
    return missing


def _shown(line: str) -> str:
    return credentials.redact(printable(line))


def _words(line: str) -> str:
    """Return a line's words, which stay the same when a link in it is fixed or its bullet changes."""
    return " ".join(re.findall(r"\w+", re.sub(r"\]\([^()]*\)", "", line.replace(ranking.ALSO, "", 1))))


def _rule_warnings(draft: Draft, loaded_after: list[str]) -> list[str]:
    before, settings = draft.sibling(), draft.settings.index
    old, new = overflow.page_of(before.index()), overflow.page_of(draft.index())
    outline, old_cut, new_cut = (
        Outline(old, before),
        overflow.cut_of(old, settings),
        overflow.cut_of(new, settings),
    )
    listed = {doc.id for e in new.entries(draft) if e.line < new_cut and (doc := draft.at(e.target or ""))}
    still_said = set(map(_words, loaded_after)) | {""}
    warnings, reworded = [], 0
    for each in sorted(ranking.rank(before, outline), key=lambda each: each.item.start):
        lines = [line.text for line in old.lines[each.item.start : min(each.item.stop, old_cut)]]
        if not each.is_rule or all(_words(line) in still_said or "<!--" in line for line in lines):
            continue
        rules = ranking.records_of(before, each.item)
        if rules and all(doc.id in listed for doc in rules):
            reworded += 1
        else:
            text = titles.shorten(titles.plain(outline.text(each.item)).lstrip("-*+ "), _RULE_CHARS)
            warnings.append(f"the agent stops loading a rule: {text}")
    if reworded:
        rules_count = phrases.count(reworded, "rule")
        warnings.append(
            f"the agent loads {rules_count} in fewer or other words; the old text is in the notes"
        )
    return warnings
