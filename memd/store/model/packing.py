"""A catalog and its files' signatures, in a fraction of their memory. The bytes never leave this process."""

import io
import pickle
import zlib
from typing import Any

from memd.markdown.page import Page
from memd.store.model.catalog import Catalog

_MAX_FILES_AND_LINES = 4000
"""A larger catalog would take so long to unpack that a hook could notice."""


def is_small(catalog: Catalog) -> bool:
    lines = sum(len(doc.page.lines) for doc in catalog.pages() if doc.page)
    return catalog.count() + lines <= _MAX_FILES_AND_LINES


def pack(value: object) -> bytes:
    pickler = pickle.Pickler(packed := io.BytesIO())
    # A page's text is smaller than its parts, and other threads may be filling its cache.
    pickler.dispatch_table = {Page: lambda page: (Page.parse, (page.path, page.text, page.eol))}
    pickler.dump(value)
    return zlib.compress(packed.getvalue(), 1)


def unpack(packed: bytes) -> Any:
    return pickle.loads(zlib.decompress(packed))
