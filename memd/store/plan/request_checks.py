"""Checks of a commit request that need no store: its size, ids, text, header keys and dates.

They run before the request is queued, so a malformed request is refused without waiting.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from memd import limits
from memd.errors import Invalid, TooLarge
from memd.markdown.header import parse_date
from memd.markdown.scalars import NULLS
from memd.protocol import Add, Change, Edit, Put, target_of
from memd.store.model import layout
from memd.store.plan import lookup, text_checks

_RESERVED_KEYS = ("id", "schema")
_DATE_KEYS = ("valid_from", "valid_until", "expires")


def check(changes: Sequence[Change]) -> None:
    """Raise Invalid or TooLarge if the changes would be refused whatever the store holds."""
    if not changes:
        raise Invalid("the commit has no changes", "Give at least one.")
    if len(changes) > limits.REQUEST_CHANGES:
        raise TooLarge(f"a commit takes at most {limits.REQUEST_CHANGES:,} changes", "Send several commits.")
    for change in changes:
        if isinstance(change, Put):
            _check_put(change)
        else:
            lookup.check_id(change.id)
        if "\0" in "".join(text_checks.supplied_texts(change)):
            raise Invalid(
                f"the text for {target_of(change)} contains a NUL character", "Send text, not binary data."
            )
        if isinstance(change, Add):
            _check_keys(change.set)
            _check_dates(change.set)
        elif isinstance(change, Edit):
            _check_edit(change)


def _check_put(put: Put) -> None:
    layout.check_file_path(put.path)
    if put.text is None and put.if_rev is None:
        raise Invalid(
            f"removing {put.path} could erase someone else's change",
            "Pass the rev that you read as if_rev.",
            missing="if_rev",
        )


def _check_edit(edit: Edit) -> None:
    """Refuse an edit that has bad header keys, replaces the body without a rev, or changes nothing."""
    if edit.set or edit.unset:
        _check_keys([*edit.set, *edit.unset])
        _check_dates(edit.set)
    if edit.body is not None and edit.if_rev is None and not edit.force:
        raise Invalid(
            f"a new body for {edit.id} could overwrite someone else's change",
            "Pass the rev that you read as if_rev, or force; or use append or replace, which need neither.",
            missing="if_rev",
        )
    fields = (edit.append, edit.replace, edit.body, edit.title, edit.hook)
    if fields.count(None) == len(fields) and not (edit.set or edit.unset or edit.create):
        raise Invalid(
            f"the edit of {edit.id} changes nothing", "Give append, replace, body, title, hook or set."
        )


def _check_keys(keys: Iterable[str]) -> None:
    for key in keys:
        if key.casefold().removeprefix("metadata.") in _RESERVED_KEYS:
            raise Invalid(
                f"the header key {key} is reserved for memd", "An id never changes; `move` renames the file."
            )


def _check_dates(values: Mapping[str, Any]) -> None:
    """Refuse a validity date that cannot be parsed, which would silently leave the record current forever."""
    for key, value in values.items():
        if (
            key.casefold() in _DATE_KEYS
            and value is not None
            and value not in tuple(NULLS)
            and parse_date(str(value)) is None
        ):
            raise Invalid(f"{key} cannot be {str(value)[:60]!r}", "Give a date such as 2026-03-01.")
