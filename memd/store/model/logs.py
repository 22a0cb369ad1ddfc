"""Which records are dated logs: they tell what happened at some time, so later events do not falsify them."""

import re
from collections import Counter
from collections.abc import Iterable

from memd.markdown.dates import parse_date
from memd.store.model.document import Doc

_LOG_TYPES = ("log", "session", "journal", "retro", "handoff")
_MONTH = r"(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)"
_MONTH_TAIL = r"(?:uary|ruary|ch|il|e|y|ust|t|tember|ober|ember)?"
# These match a path in lower case, in which a space has replaced each `_`, `-` and `.`.
_DATED_PATH = re.compile(
    r"(?<!\d)20\d\d(?:[ /](?:0[1-9]|1[0-2])(?!\d)|(?:0[1-9]|1[0-2])[0-3]\d)"
    rf"|\b{_MONTH}{_MONTH_TAIL} ?(?:[0-3]?\d|20\d\d)\b",
    re.I,
)
# A leading "session" or "log" is not enough, since `session_store` and `log_format` are about code.
_LOG_PATH = re.compile(
    r"\b(?:retros?|retrospective|handoffs?|handover|changelog|worklog|devlog|diary)\b"
    r"|\b(?:sessions?|logs?|journal)(?:/|\Z| ?\d| (?:summary|notes?|progress|recap|history)\b)"
    r"|\b(?:archived?|daily)/"
)
_DAY = re.compile(r"(?<!\d)(20\d\d)[ /]?(\d\d)[ /]?(\d\d)(?!\d)")
_SERIES = 3
"""So many paths that differ only in their numbers are a series, such as one note a day."""


def is_log(doc: Doc) -> bool:
    if doc.implied_type in _LOG_TYPES:
        return True
    return not doc.is_rule and bool(_DATED_PATH.search(_words(doc)) or _LOG_PATH.search(_words(doc)))


def days_of(docs: Iterable[Doc]) -> dict[str, float]:
    """Return, by id, the day of each record that surely is the log of one day.

    A date in the path is not enough, since a living note may be named for the day on which it was begun.
    """
    dated = [(doc, day) for doc in docs if not doc.is_rule and (day := _DAY.search(_words(doc)))]
    series = Counter(_without_numbers(doc) for doc, _ in dated)
    days = {}
    for doc, day in dated:
        starts_name = day.start() <= doc.path.rfind("/") + 1
        says_log = doc.implied_type in _LOG_TYPES or _LOG_PATH.search(_words(doc))
        is_sure = starts_name or says_log or series[_without_numbers(doc)] >= _SERIES
        if is_sure and (when := parse_date("-".join(day.groups()))):
            days[doc.id] = when
    return days


def _words(doc: Doc) -> str:
    return re.sub(r"[_.-]", " ", doc.path[:-3].lower())


def _without_numbers(doc: Doc) -> str:
    return re.sub(r"\d+", "", doc.path)
