"""The audit's verdict: how much of the index the agent loads, and what is wrong, in plain words."""

from collections import Counter

from memd import phrases, results
from memd.store.draft import Draft
from memd.store.index import Index

MEMORY_OFF = "The agent does not load the index, since its auto memory is off."

# By kind: the noun to count, and the words that follow it.
_PROBLEMS = {
    "lost": ("large deletion", ""),
    "secret": ("file", " with a secret"),
    "hidden_text": ("file", " with invisible text"),
    "unreadable": ("unreadable file", ""),
    "clobbered": ("lost write", ""),
    "sync_conflict": ("conflict", ""),
    "retracted": ("file", " with a retracted claim"),
    "dangling": ("dead link", ""),
    "orphan": ("file", " that no agent will find"),
    "unloaded_rule": ("rule", " in overflow"),
    "duplicate": ("duplicate", ""),
    "broad_cue": ("note", " whose `when` cannot apply"),
    "schema": ("header", " that memd cannot fully read"),
}


def verdict(
    draft: Draft,
    used: results.Budget,
    agents: list[results.AgentLoad],
    findings: list[results.Finding],
    tidy: str,
) -> str:
    """Return the two lines. `tidy` is that command for this store."""
    short = "".join(
        f" {each['agent']} has room for only {each['loaded']:,} of its lines, rules first." for each in agents
    )
    return f"{_what_loads(draft, used, tidy)}{short}\n{_what_is_wrong(findings)}"


def _what_loads(draft: Draft, used: results.Budget, tidy: str) -> str:
    if generator := draft.read_cache.folder.generator:
        return f"{generator} generates this folder: memd keeps its history, but does not repair it."
    if Index.of(draft).loads_whole:
        nearly_full = f", but it is nearly full: `{tidy}` proposes a shorter one" if used["past_mark"] else ""
        return f"The agent loads the whole index{nearly_full}."
    loaded = used["loaded"]
    missed = f", and misses {phrases.count(len(used['unloaded']), 'entry')}" if used["unloaded"] else ""
    return f"The agent loads only {loaded:,} of the index's {phrases.count(used['lines'], 'line')}{missed}."


def _what_is_wrong(findings: list[results.Finding]) -> str:
    problems = problems_in(findings)
    return f"To fix: {', '.join(problems)}." if problems else "Nothing needs fixing."


def problems_in(findings: list[results.Finding]) -> list[str]:
    """Return a few words for each kind of error and warning."""
    problems = []
    for kind, number in Counter(each["kind"] for each in findings if each["severity"] != "note").items():
        noun, rest = _PROBLEMS.get(kind, (f"{kind} finding", ""))
        too_long = kind == "over_budget"
        problems.append("an index that is too long" if too_long else phrases.count(number, noun) + rest)
    return problems
