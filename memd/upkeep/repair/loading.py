"""What a repair changes for the agent: the lines of the index that it stops loading, and starts loading."""

from collections import Counter
from typing import NamedTuple

from memd.markdown.sanitize import sanitize
from memd.markdown.spacing import without_padding
from memd.store.draft import Draft
from memd.store.index import Index, describe_rule, unloaded_rules


class Loading(NamedTuple):
    stops: list[str]
    starts: list[str]
    warnings: list[str]
    """One for each rule that the agent stops loading."""


def compare(draft: Draft) -> Loading:
    """Compare the index that the agent loads before and after the draft."""
    old, new = Index(draft.base, draft.settings.index), Index.of(draft)
    before, after = old.loaded_lines(), new.loaded_lines()
    stops, starts = _missing_from(after, before), _missing_from(before, after)
    rules = unloaded_rules(draft, old, new) if stops else []
    warnings = [f"the agent stops loading a rule: {describe_rule(old, doc)}" for doc in rules]
    return Loading(list(map(_shown, stops)), list(map(_shown, starts)), warnings)


def _missing_from(others: list[str], lines: list[str]) -> list[str]:
    unmatched, missing = Counter(map(without_padding, others)), []
    for line in lines:
        unmatched[without_padding(line)] -= 1
        if unmatched[without_padding(line)] < 0:
            missing.append(line)
    return missing


def _shown(line: str) -> str:
    return sanitize(line)
