"""The few lines that are for the user and not the model: a loss, a rule, something to accept, the day's news.

Each is said once. The journal has how far that has come.
"""

import contextlib
import os
from collections.abc import Sequence
from pathlib import Path

from memd import paths, phrases, results
from memd.config.settings import DAY
from memd.errors import MemdError
from memd.markdown import titles
from memd.markdown.sanitize import sanitize
from memd.store import Store, metadata
from memd.upkeep import losses, news, overwrites

_FIRST_SECONDS = 600.0
"""How far back it looks in a store for which nothing was ever announced."""
_UNSAVED_COMMITS = 50
_QUOTED_CHARS = 100
_VERBS = {"learned": "added", "changed": "changed", "removed": "removed"}


class _Progress:
    """The last commit that was checked. It is saved only now and then, since that takes an fsync."""

    def __init__(self, store: Store) -> None:
        saved = store.metadata(metadata.NEWS).get("announced")
        start = (
            store.history().last_before(store.info.clock.now() - _FIRST_SECONDS) if saved is None else saved
        )
        self.checked = self.saved = start
        self.last_rules: set[tuple[str, str | None]] = set()
        """The id and writer of the rules that were last announced as new. A note's entry comes after it."""

    def close(self) -> None:
        """Nothing is held open."""


def line(stores: Sequence[Store], *, at_start: bool = False, first: str = "") -> str:
    """Return what to tell the user now, which is usually nothing."""
    said = [first] if first else []
    wanted = [store for store in stores if store.info.settings.notify and not store.offline]
    with contextlib.suppress(MemdError):
        for store in wanted:
            said += _new_in(store)
        if at_start and not said:
            said = _daily(wanted)
    return " ".join(sanitize(f"memd: {' '.join(said)}").split()) if said else ""


def _new_in(store: Store) -> list[str]:
    progress = store.attached(_Progress)
    after, progress.checked = progress.checked, store.seq
    if after >= progress.checked:
        return []
    items, name = news.items(store, after), store.info.name
    said = _losses(store, after)
    rules = [
        item
        for item in items
        if item["is_rule"] and item["origin"]["agent"] and not item["is_waiting"]
        if item["kind"] != "learned" or (item["id"], item["origin"]["actor"]) not in progress.last_rules
    ]
    progress.last_rules = {
        (item["id"], item["origin"]["actor"]) for item in rules if item["kind"] == "learned"
    }
    if rules:
        said.append(f"{_did(rules)} See: {phrases.command('news', store=name)}")
    if ids := phrases.first_few(sorted({item["id"] for item in items if item["is_waiting"]}), 3):
        said.append(f"Waiting for your yes: {ids}. See: {phrases.command('accept', store=name)}")
    if said or progress.checked - progress.saved > _UNSAVED_COMMITS:
        progress.saved = progress.checked
        store.save_metadata(metadata.NEWS, {"announced": progress.saved})
    return said


def _did(items: list[results.NewsItem]) -> str:
    first = items[0]
    what = f"{_VERBS[first['kind']]} the rule {first['id']}"
    more = f" (and {len(items) - 1} more)" if items[1:] else ""
    return (
        f'{phrases.writer(first["origin"])} {what}: "{titles.shorten(first["text"], _QUOTED_CHARS)}"{more}.'
    )


def _losses(store: Store, after: int) -> list[str]:
    drops, files = store.history().drops(), []
    if drops.since(0, after=after):
        files += [lost.path for lost in losses.of_store(store, lambda drop: drop.seq > after)]
    noted = {
        id: [each for each in found if each["seq"] > after]
        for id, found in store.metadata(metadata.OVERWRITES).items()
    }
    if any(noted.values()):
        files += [lost.path for lost in overwrites.find(store.snapshot().draft(), drops, noted)]
    named, audit = (
        phrases.first_few(list(dict.fromkeys(files)), 3),
        phrases.command("audit", store=store.info.name),
    )
    return [f"Memory was lost from {named}. To get it back, see: {audit}"] if files else []


def _daily(stores: Sequence[Store]) -> list[str]:
    """Return the line about unread news, at most once a day for all projects together."""
    stamp, now = Path(paths.state_dir(), "news-announced"), stores[0].info.clock.now() if stores else 0
    with contextlib.suppress(OSError):
        if abs(now - stamp.stat().st_mtime) < DAY:
            return []
    if not (count := sum(len(news.items(store, news.last_read(store))) for store in stores)):
        return []
    with contextlib.suppress(OSError):
        stamp.touch()
        os.utime(stamp, (now, now))
    return [
        f"{phrases.count(count, 'change')} to your agents' memory since you last looked. See: memctl news"
    ]
