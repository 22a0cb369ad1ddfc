"""Merging a note's header, key by key."""

from typing import Any

from memd.errors import Invalid
from memd.markdown import record
from memd.markdown.dates import parse_date
from memd.markdown.header import read_header
from memd.markdown.text import with_eol
from memd.store.merge.lines import Policy

# Tools set these keys whenever they save, so different values are not a conflict.
_LATEST_WINS = ("confirmed", "modified", "last_updated", "valid_from")
_THEIRS_WINS = ("author", "id", "schema", "renewals", "originsessionid", "node_type")


def merge_headers(base: str, ours: str, theirs: str, eol: str, policy: Policy) -> str | None:
    """Merge the texts of three headers. Return None on a conflict."""
    base, ours, theirs = (with_eol(text, eol) for text in (base, ours, theirs))
    if ours in (base, theirs):
        return theirs
    if theirs == base:
        return ours
    base_values, our_values, their_values = (read_header(text).values for text in (base, ours, theirs))
    wanted = {}
    for key in base_values | our_values:
        old, mine, other = base_values.get(key), our_values.get(key), their_values.get(key)
        if mine in (old, other):
            continue
        is_edit_and_delete = None in (mine, other)
        if other == old:
            wanted[key] = mine
        elif key in _LATEST_WINS:
            if (parse_date(str(mine)) or 0) > (parse_date(str(other)) or 0):
                wanted[key] = mine
        elif key in _THEIRS_WINS and other is not None:
            continue
        elif policy is Policy.REFUSE or (policy is Policy.COPY and not is_edit_and_delete):
            return None
        elif mine is not None:
            wanted[key] = mine
    removed = [key for key, value in wanted.items() if value is None]
    kept = {key: _typed(value) for key, value in wanted.items() if value is not None}
    try:
        return record.set_keys(record.unset_keys(theirs, removed), kept, eol)
    except Invalid:
        return None


def _typed(value: Any) -> Any:
    """Turn "true", "false" and single digits into a bool or an int, so that they are written unquoted."""
    if value in ("true", "false"):
        return value == "true"
    return int(value) if isinstance(value, str) and value in tuple("0123456789") else value
