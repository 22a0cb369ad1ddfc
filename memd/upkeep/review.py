"""`review`, which offers a few due records a day, and `renew`. Old records are never removed."""

import contextlib
import math
from collections.abc import Iterable
from concurrent.futures import Future
from datetime import date

from msgspec.structs import replace

from memd import protocol, results, times
from memd.config.settings import DAY, ReviewSettings
from memd.errors import Invalid, MemdError
from memd.markdown import record
from memd.markdown.text import printable
from memd.store import Store, metadata, reads, writes
from memd.store.model import layout, validity
from memd.store.model.catalog import View
from memd.store.model.document import Doc
from memd.store.plan import budget, lookup, record_checks
from memd.store.plan.draft import Draft
from memd.upkeep import review_dates
from memd.upkeep.snapshot import take_snapshot

# A record that states no risk counts as low, so that "low" does not put one ahead of all the others.
_RISKS = {"critical": 4.0, "high": 3.0, "medium": 2.0, "low": 0.0}
_HOOK_TIMEOUT_SECONDS = 0.25


def review(store: Store, params: protocol.Review) -> results.Review:
    snapshot = take_snapshot(store)
    view, settings = snapshot.draft, store.info.settings.review
    now = view.now if params.now is None else times.parse_when(params.now, view.now)
    due_docs = [] if store.generator else queue(view, settings, now)
    if params.all:
        docs = sorted(view.records(), key=lambda doc: (review_dates.due(doc, settings), doc.id))
    elif params.now is None:
        docs = _with_ids(due_docs, _offer_today(store, due_docs, now))
    else:
        docs = _with_ids(due_docs, _todays_ids(store, store.metadata(metadata.REVIEW), due_docs, now))
    return {
        "records": [describe_due(store, view, snapshot.seq, doc, now) for doc in docs],
        "due": len(due_docs),
    }


def job(store: Store) -> str:
    """Run the scheduled review, and return a one-line summary."""
    result = review(store, protocol.Review())
    return (
        f"{result['due']:,} due, {len(result['records']):,} offered today"
        if result["due"]
        else "nothing is due"
    )


def offer(store: Store) -> list[results.Due]:
    """Return today's records to review, for the start of a session.

    This reads no file, and waits only briefly for the writer.
    """
    if store.offline or store.generator:
        return []
    copy, now = store.snapshot(), store.info.clock.now()
    view, seq = copy.catalog, copy.seq
    due_docs = queue(view, store.info.settings.review, now)
    ids = _todays_ids(store, store.metadata(metadata.REVIEW), due_docs, now)
    with contextlib.suppress(MemdError, TimeoutError):
        ids = _offer_today(store, due_docs, now, _HOOK_TIMEOUT_SECONDS)
    return [describe_due(store, view, seq, doc, now) for doc in _with_ids(due_docs, ids)]


def queue(view: View, settings: ReviewSettings, now: float) -> list[Doc]:
    """Return the records that are due for review, riskiest first."""
    index = view.at(layout.INDEX)
    loaded = {entry.target for entry in index.page.entries(view)} if index and index.page else set()
    dates = {doc.id: review_dates.due(doc, settings) for doc in view.records()}

    def urgency(doc: Doc) -> tuple[float, bool, bool, bool, float, str]:
        pinned = doc.header.flag("pinned")
        return -_risk(doc), not pinned, not doc.is_rule, doc.path not in loaded, dates[doc.id], doc.id

    late = (doc for doc in view.records() if dates[doc.id] <= now and validity.is_current(view, doc, now))
    return sorted(late, key=urgency)


def _risk(doc: Doc) -> float:
    stated = (doc.header.get("risk") or "low").strip().casefold()
    try:
        risk = _RISKS[stated] if stated in _RISKS else float(stated)
    except ValueError:
        return 0.0
    return risk if math.isfinite(risk) else 0.0


def _day(now: float) -> str:
    return date.fromtimestamp(now).isoformat()


def _todays_ids(store: Store, offers: dict[str, list[str]], due_docs: list[Doc], now: float) -> list[str]:
    """Return the ids already offered today, plus due ones up to the daily limit.

    Records that have since been renewed keep their places, so that handling five does not bring five more.
    """
    ids = dict.fromkeys([*offers.get(_day(now), ()), *(doc.id for doc in due_docs)])
    return list(ids)[: store.info.settings.review.per_day]


def _offer_today(store: Store, due_docs: list[Doc], now: float, timeout: float | None = None) -> list[str]:
    """Return today's offer, and save it if it has changed."""
    today = _day(now)

    def change(offers: dict[str, list[str]]) -> dict[str, list[str] | None]:
        ids = _todays_ids(store, offers, due_docs, now)
        return {} if ids == offers.get(today, []) else dict.fromkeys(offers) | {today: ids}

    offers = store.metadata(metadata.REVIEW)
    if change(offers):  # Computed again on the writer, since another session may make the offer meanwhile.
        saved = store.update_metadata(metadata.REVIEW, change)
        if store.in_long_write:
            return _todays_ids(store, offers, due_docs, now)
        offers = saved.result(timeout)
    return offers.get(today, [])


def _with_ids(due_docs: list[Doc], ids: Iterable[str]) -> list[Doc]:
    wanted = set(ids)
    return [doc for doc in due_docs if doc.id in wanted]


def describe_due(store: Store, view: View, seq: int, doc: Doc, now: float) -> results.Due:
    """Return a record as `review` lists it."""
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
        "due": times.iso(review_dates.due(doc, store.info.settings.review)),
        "age_days": max(0, int((now - doc.touched) // DAY)),
        "author": stated("author") or store.history().last_actor(doc.id, seq),
        "source": stated("source"),
        "risk": stated("risk"),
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
            f"{doc.path} is not a record, so it never needs a review",
            "`memctl review` lists the records that are due.",
        )
    if params.if_rev is not None and params.if_rev != draft.rev(doc):
        raise record_checks.conflict(draft, doc, f"{doc.id} has changed since rev {params.if_rev[:40]}")
    record_checks.check_schema(doc)
    if doc.header.shape == "unknown":
        raise Invalid(
            f"{doc.path} has a header of unknown shape: {doc.header.problem}",
            f"Fix the header (`memctl edit {doc.id}`), then renew it.",
        )
    if not validity.is_current(draft, doc, draft.now):
        draft.warnings.append(f"{doc.id} is superseded or has expired, and a renewal does not change that")
    saved = draft.text(doc)
    renewed = {"confirmed": times.iso(draft.now), "renewals": review_dates.renewals(doc) + 1}
    text = record.set_keys(saved.text, renewed, saved.eol)
    draft.write(doc.id, doc.path, saved.encode(text), touched=draft.now)
    draft.affected_ids[doc.id] = None
    budget.keep_budget(draft)
