"""Builds the brief: the handoff, pinned records that the index did not load, personal rules, and notices.

The brief is computed on each request, has a size limit, and is empty if there is nothing to report.
"""

from collections.abc import Sequence
from itertools import accumulate

from memd import phrases, results
from memd.config.settings import Settings
from memd.markdown import record, titles
from memd.markdown.sanitize import sanitize
from memd.markdown.text import decode
from memd.session import scopes as scoping
from memd.session.scopes import Scope
from memd.store import reads, waiting
from memd.store.index import Index
from memd.store.model import holds, layout, validity
from memd.store.model.catalog import Catalog
from memd.store.model.document import Doc

_MAX_IDS_IN_NOTICE = 5
_PINNED_BODY_CHARS = 400
_MIN_SECTION_CHARS = 80
_RULES = "The user's rules for every project (scope user):"
_SHARED_RULES = "The rules of the user and of their team:"


def brief(
    scopes: Sequence[Scope], handoff: results.HandoffPage | None, limit: int, *, urgent: Sequence[str] = ()
) -> results.Brief:
    """Return the brief of a session that has loaded the project's index."""
    loaded = {scope.name for scope in scopes if scope.kind == "project"}
    text, given = compose(scopes, handoff, limit, loaded=loaded, urgent=urgent)
    return {"text": text, "ids": [doc.id for _, doc in given]}


def limit_for(scopes: Sequence[Scope], default: Settings) -> int:
    """Return the most characters that a brief may have. The narrowest scope's settings decide."""
    return (scopes[0].store.info.settings if scopes else default).recall.brief_chars


def compose(
    scopes: Sequence[Scope],
    handoff: results.HandoffPage | None,
    limit: int,
    *,
    loaded: set[str],
    with_notices: bool = True,
    loads_index: bool = True,
    urgent: Sequence[str] = (),
) -> tuple[str, list[tuple[Scope, Doc]]]:
    """Return the brief's text, of at most `limit` characters, and the records in it.

    `loaded` names each store whose index the session has. `urgent` are notices that go
    before the stores' own. `loads_index` is false if memd gives the session its index.
    """
    online = [scope for scope in scopes if not scope.store.offline]
    catalogs = {scope: _refreshed_catalog(scope) for scope in online}
    notice_lines = [
        line
        for scope in online
        if with_notices and scope.name in loaded
        for line in notices(scope, catalogs[scope], loads_index=loads_index)
    ]
    tail = "\n".join(f"memd: {line}" for line in (*urgent, *notice_lines))
    tail = tail if len(tail) <= limit // 2 else titles.shorten(tail, limit // 2)
    pinned = [
        (scope, doc) for scope in online for doc in _unloaded_pinned(online, scope, catalogs[scope], loaded)
    ]

    shared = [
        scope for scope in reversed(online) if scope.kind in ("user", "team") and scope.name not in loaded
    ]
    rules = [rule for scope in shared for rule in _rules(online, scope) if rule not in pinned]
    prose = [line for scope in shared if scope.kind == "user" for line in _prose(scope)]
    has_team_rules = any(scope.kind == "team" for scope, _ in rules)

    room, parts = limit - len(tail) - 2, []
    if handoff:
        parts.append(_format_handoff(handoff, room * 3 // 4 if pinned or rules or prose else room))
        room -= len(parts[0]) + 2
    labelled = any(scope.kind != "project" for scope in scopes)
    share = room * len(pinned) // max(1, len(pinned) + len(rules) + len(prose))
    listed, pinned_shown = _format_records(
        "Pinned memories:",
        pinned,
        catalogs,
        max(share, room // 2) if rules or prose else room,
        labelled=labelled,
    )
    ruled, rules_shown = _format_records(
        _SHARED_RULES if has_team_rules else _RULES,
        rules,
        catalogs,
        room - len(listed) - 2,
        labelled=has_team_rules,
        last=prose,
    )
    text = sanitize("\n\n".join(filter(None, (*parts, listed, ruled, tail))))
    return text[:limit], pinned_shown + rules_shown


def _refreshed_catalog(scope: Scope) -> Catalog:
    """Return the store's catalog after rechecking only MEMORY.md. A full scan would delay the session."""
    scope.store.refresh_paths([layout.INDEX])
    return scope.store.snapshot().catalog


def notices(scope: Scope, catalog: Catalog, *, loads_index: bool = True) -> list[str]:
    """Return the notices for a store: that its index is over budget."""
    index = Index(catalog, scope.store.index_settings)
    if index.loads_whole:
        return []
    if not loads_index:
        effect = ""  # memd cuts it in another way, and says so at the end of what it gives.
    elif unloaded := index.usage()["unloaded"]:
        effect = f", so {len(unloaded)} of its entries did not load ({_first_ids(unloaded)})"
    else:
        effect = ", so its end did not load"
    fix = phrases.command("fix", "--apply", store=scope.name)
    return [f"{layout.INDEX} is over its budget{effect}. `{fix}` makes room."]


def _first_ids(ids: list[str]) -> str:
    return phrases.first_few([id[:100] for id in ids], _MAX_IDS_IN_NOTICE)


def _format_handoff(page: results.HandoffPage, room: int) -> str:
    """Return the handoff with a heading, truncated to `room` characters, or an empty string if none fits."""
    head = f"Handoff for this worktree and branch, written {page['age']} ago:\n"
    end = "\n[Truncated. Read all of it with `memctl handoff` or the memd tool `handoff`.]"
    body = sanitize(page["body"]).strip()
    if len(head) + len(body) <= room:
        return head + body
    return head + body[: room - len(head) - len(end)] + end if room > len(head) + len(end) else ""


def _unloaded_pinned(scopes: Sequence[Scope], scope: Scope, catalog: Catalog, loaded: set[str]) -> list[Doc]:
    """Return the scope's current pinned records that are neither loaded nor hidden, rules first."""
    store, now = scope.store, scope.store.info.clock.now()
    index = Index(catalog, store.index_settings)
    docs = (doc for doc in catalog.records() if "pinned" in doc.header.values and doc.header.flag("pinned"))
    wanted = (
        d
        for d in docs
        if validity.is_current(catalog, d, now)
        and not (scope.name in loaded and index.loads(d))
        and not store.is_held(d)
        and not scoping.records_hiding(scopes, scope, d, now)
    )
    return sorted(wanted, key=lambda doc: (not doc.is_rule, -store.usage.score(doc, now), doc.id))


def _rules(scopes: Sequence[Scope], scope: Scope) -> list[tuple[Scope, Doc]]:
    """Return the accepted rules of the personal store or a team's, most used first."""
    store, draft = scope.store, scope.store.snapshot().draft()
    docs = [
        doc
        for doc in draft.records()
        if holds.is_given(draft, doc, scope.kind)
        and validity.is_current(draft, doc, draft.now)
        and not holds.is_held(draft, doc, store.holds.get(doc.id))
        and not scoping.records_hiding(scopes, scope, doc, draft.now)
    ]
    docs.sort(key=lambda doc: (not doc.is_rule, -draft.usage_score(doc), doc.id))
    return [(scope, doc) for doc in docs]


def _prose(personal: Scope) -> list[str]:
    """Return the accepted lines of the personal index that are no entries. Any of them may be a rule."""
    index = Index.of(personal.store.snapshot().draft())
    free, _ = waiting.split_prose(index, personal.store.holds.get(layout.INDEX_ID))
    return [line for line in index.outline.excerpt(free).splitlines() if line.strip()] if free else []


def _format_records(
    heading: str,
    records: list[tuple[Scope, Doc]],
    catalogs: dict[Scope, Catalog],
    room: int,
    *,
    labelled: bool,
    last: Sequence[str] = (),
) -> tuple[str, list[tuple[Scope, Doc]]]:
    """Return the text of as many records as fit in `room` characters, then of `last`, and those records.

    The records leave up to half of the room for `last`. If all fit, each record gets an equal share of the
    spare room for the start of its body.
    """
    if not (total := len(records) + len(last)) or room < _MIN_SECTION_CHARS:
        return "", []
    room -= len(heading) + len(f"\n... and {total:,} more.")
    lines = [_summary_line(scope, doc, catalogs, labelled) for scope, doc in records]
    spare = min(_PINNED_BODY_CHARS, (room - _length([*lines, *last])) // max(1, len(records)) - 3)
    lines = _fitting(lines, room - min(_length(last), room // 2))
    last = _fitting(last, room - _length(lines))
    for at, (scope, doc) in enumerate(records if spare > _MIN_SECTION_CHARS // 2 else ()):
        body = record.body_of(decode(scope.store.read(doc, scope.store.seq)).text)
        if (start := titles.shorten(titles.plain(sanitize(body)), spare)) and not lines[at].endswith(start):
            lines[at] += f"\n  {start}"
    left_out = total - len(lines) - len(last)
    more = [f"... and {left_out:,} more."] if left_out else []
    return "\n".join([heading, *lines, *last, *more]), records[: len(lines)]


def _length(lines: Sequence[str]) -> int:
    return sum(len(line) + 1 for line in lines)


def _fitting(lines: Sequence[str], room: int) -> list[str]:
    """Return as many of the first lines as fit in `room` characters."""
    return list(lines[: sum(used <= room for used in accumulate(len(line) + 1 for line in lines))])


def _summary_line(scope: Scope, doc: Doc, catalogs: dict[Scope, Catalog], labelled: bool) -> str:
    summary = reads.summarize(catalogs[scope], doc)
    where = f" (scope {scope.label})" if labelled else ""
    line = titles.shorten(
        titles.plain(sanitize(f"- {doc.id}{where}: {summary['title']} — {summary['hook']}")).rstrip(" —"), 300
    )
    if hides := scoping.records_hidden_by(list(catalogs), scope, doc, scope.store.info.clock.now()):
        line += f" (hides {', '.join(f'{other.id} of {wider.label}' for wider, other in hides[:2])})"
    return line
