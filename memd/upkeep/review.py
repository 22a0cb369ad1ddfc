"""`review`, which offers a few due records a day, and `renew`. Old records are never removed."""

import contextlib
from collections.abc import Iterable
from concurrent.futures import Future
from datetime import date

from msgspec.structs import replace

from memd import protocol, results, times
from memd.errors import Invalid, MemdError
from memd.markdown import record, titles
from memd.markdown.sanitize import sanitize
from memd.markdown.text import printable
from memd.phrases import Hint
from memd.store import Store, metadata, reads, writes
from memd.store.draft import Draft
from memd.store.index import keep_budget
from memd.store.model import validity
from memd.store.plan import lookup, record_checks
from memd.upkeep import review_dates, review_queue
from memd.upkeep.citations.checker import Checker
from memd.upkeep.review_queue import Doubt
from memd.upkeep.snapshot import UpkeepSnapshot, take_snapshot

_HOOK_TIMEOUT_SECONDS = 0.25
_EXCERPT_CHARS = 300
_EXCERPT_LEAD_CHARS = 100


def review(store: Store, params: protocol.Review) -> results.Review:
    snapshot = take_snapshot(store)
    view = snapshot.draft
    now = view.now if params.now is None else times.parse_when(params.now, view.now)
    broken = store.attached(Checker).undismissed(view.records())
    waiting = [] if store.generator else review_queue.queue(store, view, broken, now)
    if params.all:
        every = review_queue.doubts(store, view, view.records(), broken, now)
        doubts = sorted(every, key=lambda doubt: (doubt.due, doubt.doc.id))
    elif params.now is None:
        doubts = _with_ids(waiting, _offer_today(store, waiting, now))
    else:
        doubts = _with_ids(waiting, _todays_ids(store, store.metadata(metadata.REVIEW), waiting, now))
    return {"records": [describe_due(store, snapshot, doubt, now) for doubt in doubts], "due": len(waiting)}


def job(store: Store) -> str:
    """Run the scheduled review, and return a one-line summary."""
    result = review(store, protocol.Review())
    return (
        f"{result['due']:,} due, {len(result['records']):,} offered today"
        if result["due"]
        else "nothing is due"
    )


def offer(store: Store) -> list[results.Summary]:
    """Return today's records to review, for the start of a session.

    This waits only briefly for the check of citations, and for the writer.
    """
    if store.offline or store.generator:
        return []
    view, now = store.snapshot().catalog, store.info.clock.now()
    broken = store.attached(Checker).undismissed(view.records(), _HOOK_TIMEOUT_SECONDS)
    waiting = review_queue.queue(store, view, broken, now)
    ids = _todays_ids(store, store.metadata(metadata.REVIEW), waiting, now)
    with contextlib.suppress(MemdError, TimeoutError):
        ids = _offer_today(store, waiting, now, _HOOK_TIMEOUT_SECONDS)
    return [reads.summarize(view, doubt.doc) for doubt in _with_ids(waiting, ids)]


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


def _offer_today(store: Store, waiting: list[Doubt], now: float, timeout: float | None = None) -> list[str]:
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
        offers = saved.result(timeout)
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
        "excerpt": _excerpt(snapshot.text(doc).text[doc.header.end :].strip() or summary["hook"], doubt),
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
    renewed = {"confirmed": times.iso(draft.now), "renewals": review_dates.renewals(doc) + 1}
    text = record.set_keys(saved.text, renewed, saved.eol)
    draft.write(doc.id, doc.path, saved.encode(text), touched=draft.now)
    draft.affected_ids[doc.id] = None
    keep_budget(draft)
