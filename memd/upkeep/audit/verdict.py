"""The audit's verdict: how much of the index the agent loads, and what is wrong, in plain words."""

from collections import Counter

from memd import phrases, results
from memd.markdown.budget import measure
from memd.store.plan import budget
from memd.store.plan.draft import Draft
from memd.store.plan.overflow import page_of

# By kind: the noun to count, and the words that follow it.
_PROBLEMS = {
    "lost": ("large deletion", ""),
    "secret": ("file", " with a secret"),
    "unreadable": ("unreadable file", ""),
    "clobbered": ("lost write", ""),
    "sync_conflict": ("conflict", ""),
    "dangling": ("dead link", ""),
    "orphan": ("file", " that no agent will find"),
    "duplicate": ("duplicate", ""),
    "schema": ("header", " that memd cannot fully read"),
}


def verdict(draft: Draft, used: results.Budget, findings: list[results.Finding]) -> str:
    return f"{_what_loads(draft, used)}\n{_what_is_wrong(findings)}"


def _what_loads(draft: Draft, used: results.Budget) -> str:
    if generator := draft.read_cache.folder.generator:
        return f"{generator} generates this folder: memd keeps its history, but does not repair it."
    page = page_of(draft.index())
    cut = budget.page_cut(page, draft.settings.index)
    if cut is None:
        nearly_full = ", but it is nearly full" if used["past_mark"] else ""
        return f"The agent loads the whole index{nearly_full}."
    loaded = measure("".join(line.text for line in page.lines[:cut])).lines
    missed = f", and misses {phrases.count(len(used['unloaded']), 'entry')}" if used["unloaded"] else ""
    return f"The agent loads only {loaded:,} of the index's {phrases.count(used['lines'], 'line')}{missed}."


def _what_is_wrong(findings: list[results.Finding]) -> str:
    problems = []
    for kind, number in Counter(each["kind"] for each in findings if each["severity"] != "note").items():
        noun, rest = _PROBLEMS.get(kind, (f"{kind} finding", ""))
        too_long = kind == "over_budget"
        problems.append("an index that is too long" if too_long else phrases.count(number, noun) + rest)
    return f"To fix: {', '.join(problems)}." if problems else "Nothing needs fixing."
