"""The index and its overflow pages: what the agent loads, and where the rest goes.

`loading` has `Index`, which says what loads, and `standing` what is known of each item. Neither reads prose.
`listing` changes a record's entry, and `budget` makes room at a commit. `overflow` keeps the overflow pages,
`filing` puts there what has left the index, and `trims` finds what an agent or a person has taken out.
`reachability` follows the pointers.

Other packages import only this module.
"""

from memd.store.index.budget import keep_budget, link_where_loaded, overflow_notice
from memd.store.index.excerpts import excerpt
from memd.store.index.filing import described_link_size, file_earlier, file_moved
from memd.store.index.listing import (
    entry_for,
    fresh_entry,
    insert_entry,
    insert_unasked,
    move_entry_to_index,
    put_entry,
    set_title_and_hook,
)
from memd.store.index.loading import Index, page_of, share
from memd.store.index.overflow import (
    FIRST_OVERFLOW,
    LINK_SIZE,
    add_earlier,
    add_listings,
    add_to_overflow,
    bring_back,
    is_link_line,
    is_linked,
    link_overflow,
    split_earlier,
)
from memd.store.index.reachability import Reach, records_pointing_at, trace
from memd.store.index.standing import Standing, listed_records, marked_lines, records_of, standings
from memd.store.index.trims import Trim, describe_rule, file_trim, is_almost_empty, unloaded_rules

__all__ = [
    "FIRST_OVERFLOW",
    "LINK_SIZE",
    "Index",
    "Reach",
    "Standing",
    "Trim",
    "add_earlier",
    "add_listings",
    "add_to_overflow",
    "bring_back",
    "describe_rule",
    "described_link_size",
    "entry_for",
    "excerpt",
    "file_earlier",
    "file_moved",
    "file_trim",
    "fresh_entry",
    "insert_entry",
    "insert_unasked",
    "is_almost_empty",
    "is_link_line",
    "is_linked",
    "keep_budget",
    "link_overflow",
    "link_where_loaded",
    "listed_records",
    "marked_lines",
    "move_entry_to_index",
    "overflow_notice",
    "page_of",
    "put_entry",
    "records_of",
    "records_pointing_at",
    "set_title_and_hook",
    "share",
    "split_earlier",
    "standings",
    "trace",
    "unloaded_rules",
]
