"""Reviews: when a record is due, which are offered first, and `renew`. Old records are never removed."""

import hashlib
import math
import re
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import Future
from datetime import date
from typing import NamedTuple

from msgspec.structs import replace

from memd import phrases, protocol, results, times
from memd.config.settings import DAY, ReviewSettings
from memd.errors import Invalid
from memd.markdown import record, titles
from memd.markdown.sanitize import sanitize
from memd.markdown.text import printable
from memd.phrases import Hint
from memd.store import Store, metadata, reads, writes
from memd.store.draft import Draft
from memd.store.index import Index, keep_budget
from memd.store.model import validity
from memd.store.model.catalog import View
from memd.store.model.document import Doc
from memd.store.model.logs import is_log
from memd.store.plan import lookup, record_checks
from memd.upkeep.citations import check
from memd.upkeep.citations.check import Broken
from memd.upkeep.citations.checker import Checker
from memd.upkeep.snapshot import UpkeepSnapshot, take_snapshot

NEVER = 253_402_214_400.0
"""The due date of a dated log: 9999-12-31, so that `due` is a date for every record."""
_LONGEST_TTL = 365 * DAY
_MAX_CONFIGURED_TTL = 1000 * _LONGEST_TTL
"""Caps a configured TTL, so that the due date can still be formatted."""


def renewals(doc: Doc) -> int:
    stated = doc.header.get("renewals") or ""
    return int(stated) if stated.isascii() and stated.isdigit() and len(stated) < 6 else 0


def ttl(doc: Doc, settings: ReviewSettings) -> float:
    """Return the seconds between a record's reviews.

    Each renewal doubles the interval, up to a year. Otherwise a large store's queue would never drain.
    """
    base = min(settings.ttl.get(doc.implied_type, settings.ttl["default"]), _MAX_CONFIGURED_TTL)
    return max(base, min(base * (1 << min(renewals(doc), 30)), _LONGEST_TTL))


def due(doc: Doc, settings: ReviewSettings) -> float:
    """Return when a record is due: its TTL after it was last touched, plus or minus a third.

    The jitter comes from a hash, so a restart does not change the date.
    """
    if is_log(doc):
        return NEVER
    seed = hashlib.sha256(f"{doc.id}\n{times.iso(doc.touched)[:10]}".encode()).digest()
    jitter = int.from_bytes(seed[:8]) / 2**64
    return doc.touched + ttl(doc, settings) * (2 + 2 * jitter) / 3


def is_due(doc: Doc, settings: ReviewSettings, now: float) -> bool:
    # Each session's start asks this of every record, so a recent one is spared the hash.
    return now - doc.touched >= min(settings.ttl.values()) * 2 / 3 and due(doc, settings) <= now


# A record that states no risk counts as low, so that "low" does not put one ahead of all the others.
_RISKS = {"critical": 4.0, "high": 3.0, "medium": 2.0, "low": 0.0}
_MIN_USES = 0.1
"""One read falls below this after about seven weeks."""
_OPEN_WORK = re.compile(
    r"\b(?:in[ _-]progress|in flight|ongoing|under ?way|wip|pending|blocked|paused|deferred|unfinished"
    r"|awaiting|waiting (?:on|for)|not (?:yet|started|merged|deployed)|next steps?|planned|backlog|deadline"
    r"|still open|open (?:work|items?|questions?|issues?|bugs?|PRs?)|(?:this|next) (?:week|sprint)"
    r"|tomorrow)\b|\b(?-i:TODO|OPEN|ACTIVE|NEXT|RESUME)\b|🚧|⏳|진행 ?중|進行中|进行中",
    re.I,
)


class Doubt(NamedTuple):
    """What speaks for checking a record."""

    doc: Doc
    due: float
    broken: Sequence[Broken]
    is_open_work: bool
    is_loaded: bool
    """Whether every session gets its entry."""
    is_opened: bool
    """Whether an agent has read it lately."""

    @property
    def is_project_fact(self) -> bool:
        return self.doc.implied_type in ("", "project")

    def order(self) -> tuple[object, ...]:
        return (
            not self.broken,
            -_risk(self.doc),
            not self.is_project_fact,
            self.doc.is_rule,
            not self.is_open_work,
            -(self.is_loaded + self.is_opened + self.doc.header.flag("pinned")),
            -len(self.broken),
            self.due,
            self.doc.id,
        )

    def reasons(self, now: float) -> list[str]:
        if self.due == NEVER:
            return ["is a dated log, so it never falls due"]
        kind = "a project fact" if self.is_project_fact else "a fact"
        if self.doc.is_rule:
            kind = "a rule"
        age = phrases.count(self.doc.age_days(now), "day")
        reasons = (
            (_risk(self.doc) > 0, "its header gives it a raised risk"),
            (self.is_open_work, "describes open work, which may be finished by now"),
            (True, f"is {kind} that was last touched {age} ago"),
            (self.is_loaded, "every session loads its entry"),
            (self.is_opened, "agents have opened it lately"),
        )
        cited = [check.describe(self.broken)] if self.broken else []
        return cited + [reason for holds, reason in reasons if holds]


def doubts(
    store: Store, view: View, docs: Sequence[Doc], broken: Mapping[str, Sequence[Broken]], now: float
) -> list[Doubt]:
    """Return the doubt about each of `docs`. This reads no file."""
    index = Index(view, store.index_settings)
    return [
        Doubt(
            doc,
            due(doc, store.info.settings.review),
            broken.get(doc.id, ()),
            _is_open_work(view, doc),
            index.loads(doc) or doc.header.flag("pinned"),
            store.usage.uses(doc, now) >= _MIN_USES,
        )
        for doc in docs
    ]


def queue(store: Store, view: View, broken: Mapping[str, Sequence[Broken]], now: float) -> list[Doubt]:
    """Return the records that are due or have a broken citation, the most doubtful first."""
    settings = store.info.settings.review
    docs = [
        doc
        for doc in view.records()
        if (doc.id in broken or is_due(doc, settings, now)) and validity.is_current(view, doc, now)
    ]
    return sorted(doubts(store, view, docs, broken, now), key=Doubt.order)


def _is_open_work(view: View, doc: Doc) -> bool:
    # In a sentence, "todo" is also Spanish and Portuguese for "all".
    is_todo = (doc.status or "").strip(" .*_`").casefold() == "todo"
    return not doc.is_rule and (is_todo or _OPEN_WORK.search(_summary(view, doc)[:1000]) is not None)


def _summary(view: View, doc: Doc) -> str:
    parts = (*(view.title_and_hook(doc) or ()), doc.header.get("description"), doc.status)
    return ". ".join(filter(None, parts))


def _risk(doc: Doc) -> float:
    stated = (doc.header.get("risk") or "low").strip().casefold()
    try:
        risk = _RISKS[stated] if stated in _RISKS else float(stated)
    except ValueError:
        return 0.0
    return risk if math.isfinite(risk) else 0.0


_EXCERPT_CHARS = 300
_EXCERPT_LEAD_CHARS = 100


def review(store: Store, params: protocol.Review) -> results.Review:
    snapshot = take_snapshot(store)
    view = snapshot.draft
    now = view.now if params.now is None else times.parse_when(params.now, view.now)
    broken = store.attached(Checker).undismissed(view.records())
    waiting = [] if store.generator else queue(store, view, broken, now)
    if params.all:
        every = doubts(store, view, view.records(), broken, now)
        shown = sorted(every, key=lambda doubt: (doubt.due, doubt.doc.id))
    elif params.now is None:
        shown = _with_ids(waiting, _offer_today(store, waiting, now))
    else:
        shown = _with_ids(waiting, _todays_ids(store, store.metadata(metadata.REVIEW), waiting, now))
    return {"records": [describe_due(store, snapshot, doubt, now) for doubt in shown], "due": len(waiting)}


def job(store: Store) -> str:
    """Run the scheduled review, and return a one-line summary."""
    result = review(store, protocol.Review())
    return (
        f"{result['due']:,} due, {len(result['records']):,} offered today"
        if result["due"]
        else "nothing is due"
    )


def _day(now: float) -> str:
    return date.fromtimestamp(now).isoformat()


def _todays_ids(store: Store, offers: dict[str, list[str]], waiting: list[Doubt], now: float) -> list[str]:
    """Return the ids already offered today, plus due ones up to the daily limit.

    Records that have since been renewed keep their places, so that handling five does not bring five more.
    One that is still waiting gives way to a broken citation.
    """
    offered, ids = offers.get(_day(now), []), dict.fromkeys(doubt.doc.id for doubt in waiting)
    broken = [doubt.doc.id for doubt in waiting if doubt.broken]
    handled = [id for id in offered if id not in ids]
    chosen = [*dict.fromkeys([*handled, *broken, *offered, *ids])][: store.info.settings.review.per_day]
    return offered if set(chosen) == set(offered) else chosen


def _offer_today(store: Store, waiting: list[Doubt], now: float) -> list[str]:
    """Return today's offer, and save it if it has changed."""
    today = _day(now)

    def change(offers: dict[str, list[str]]) -> dict[str, list[str] | None]:
        ids = _todays_ids(store, offers, waiting, now)
        return {} if ids == offers.get(today, []) else dict.fromkeys(offers) | {today: ids}

    offers = store.metadata(metadata.REVIEW)
    if change(offers):  # Computed again on the writer, since another session may make the offer meanwhile.
        saved = store.update_metadata(metadata.REVIEW, change)
        if store.in_long_write:
            return _todays_ids(store, offers, waiting, now)
        offers = saved.result()
    return offers.get(today, [])


def _with_ids(waiting: list[Doubt], ids: Iterable[str]) -> list[Doubt]:
    wanted = set(ids)
    return [doubt for doubt in waiting if doubt.doc.id in wanted]


def _excerpt(body: str, doubt: Doubt) -> str:
    """Return the body from just before its first broken citation, or else from its start, as one line."""
    text = " ".join(sanitize(body).split())
    at = max(0, text.find(doubt.broken[0].cited)) if doubt.broken else 0
    start = text.find(" ", at - _EXCERPT_LEAD_CHARS, at) + 1 if at > _EXCERPT_LEAD_CHARS else 0
    return titles.shorten("…" * bool(start) + text[start:], _EXCERPT_CHARS)


def describe_due(store: Store, snapshot: UpkeepSnapshot, doubt: Doubt, now: float) -> results.Due:
    """Return a record as `review` lists it."""
    view, doc = snapshot.draft, doubt.doc
    summary = reads.summarize(view, doc)

    def stated(key: str) -> str | None:
        value = doc.header.get(key)
        return value and printable(value)

    return {
        "id": doc.id,
        "rev": summary["rev"],
        "path": doc.path,
        "title": summary["title"],
        "hook": summary["hook"],
        "type": stated("type"),
        "touched": times.iso(doc.touched),
        "due": times.iso(doubt.due),
        "age_days": doc.age_days(now),
        "author": stated("author") or store.history().last_actor(doc.id, snapshot.seq),
        "source": stated("source"),
        "risk": stated("risk"),
        "why": doubt.reasons(now),
        "excerpt": _excerpt(
            snapshot.draft.text(doc).text[doc.header.end :].strip() or summary["hook"], doubt
        ),
    }


def renew(store: Store, params: protocol.Renew) -> Future[results.Committed]:
    writes.check_writable(store)
    params = replace(params, id=store.id_for(params.id))
    if not (params.reason or "").strip():
        raise Invalid(
            f"renewing {params.id[:200]} needs a reason", "Say how you know that it still holds (--reason)."
        )
    intent = ["renew", params.id, params.if_rev]
    request = writes.job_for(params, lambda draft: _renew(draft, params), intent)
    request.ids = [params.id]
    return store.commit(request)


def _renew(draft: Draft, params: protocol.Renew) -> None:
    doc = lookup.find(draft, params.id)
    if not doc:
        raise lookup.not_found(draft, params.id)
    if doc.role != "record":
        raise Invalid(
            f"{doc.path} is not a note, so it never needs a review",
            Hint(["review"], " lists the notes that are due."),
        )
    if params.if_rev is not None and params.if_rev != draft.rev(doc):
        raise record_checks.conflict(draft, doc, f"{doc.id} has changed since rev {params.if_rev[:40]}")
    record_checks.check_schema(doc)
    if doc.header.shape == "unknown":
        raise Invalid(
            f"{doc.path} has a header of unknown shape: {doc.header.problem}",
            Hint("Fix the header (", ["edit", doc.id], "), then renew it.", about=doc.id),
        )
    if not validity.is_current(draft, doc, draft.now):
        draft.warnings.append(f"{doc.id} is superseded or has expired, and a renewal does not change that")
    saved = draft.text(doc)
    renewed = {"confirmed": times.iso(draft.now), "renewals": renewals(doc) + 1}
    text = record.set_keys(saved.text, renewed, saved.eol)
    draft.write(doc.id, doc.path, saved.encode(text), touched=draft.now)
    draft.affected_ids[doc.id] = None
    keep_budget(draft)
