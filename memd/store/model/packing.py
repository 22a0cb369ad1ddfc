"""A catalog in a fraction of its memory. The bytes never leave this process."""

import io
import pickle
import zlib

from memd.markdown.page import Page
from memd.store.model.catalog import Catalog

_MAX_FILES_AND_LINES = 4000
"""A larger catalog would take so long to unpack that a hook could notice."""


def pack(catalog: Catalog) -> bytes | None:
    """Return None for a catalog that is too large."""
    if (
        catalog.count() + sum(len(doc.page.lines) for doc in catalog.pages() if doc.page)
        > _MAX_FILES_AND_LINES
    ):
        return None
    pickler = pickle.Pickler(packed := io.BytesIO())
    # A page's text is smaller than its parts, and other threads may be filling its cache.
    pickler.dispatch_table = {Page: lambda page: (Page.parse, (page.path, page.text, page.eol))}
    pickler.dump(catalog)
    return zlib.compress(packed.getvalue(), 1)


def unpack(packed: bytes) -> Catalog:
    catalog: Catalog = pickle.loads(zlib.decompress(packed))
    return catalog
