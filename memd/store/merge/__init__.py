"""The one three-way merge, behind sync, both undos and `restore --lost`.

*Ours* is the store as it is. *Theirs* has the changes to bring in, made to the common *base*. An undo is a
merge whose base is the store after a commit, and whose theirs is the store before it.

What only one side changed, or both changed alike, is taken. For the rest, a note and a page go by this table:

                                    REFUSE (undo)     COPY (sync)            COMBINE (restore --lost)
    A file
      both edit                     by line, and a header by key
      one edits, one deletes        conflict          the edit stays         the edit stays
      one moves, one edits          the edited file, at the new path
      both move                     conflict          their path             their path
      both add                      the longer, if it starts with the other; else as for "both edit" a line.
                                    Two indexes are combined.
    A line
      both edit                     conflict          theirs, and a copy     both
      one edits, one deletes        conflict          the edit stays         the edit stays
      both add at one place         both, theirs first. A heading that both start with stands once.
      both add it at two places     both, but once for a list item under one heading, and for COMBINE
      one moves                     the other side's change follows the line
    An entry, on whichever page
      both edit                     the title and the hook each as a line; COMBINE keeps ours
      one edits, one deletes        as a line. That holds too if the other side deletes the whole note.
      both add                      ours              theirs, and a copy     ours
      one adds, one deletes its note    the note and the entry go, with a warning if the entry is ours

`lines`, `headers`, `files` and `listings` each merge one of these, and `stores` puts them together.
`reverting` applies that to commits, and `overwrites` to writes that were made from an old copy.
Other packages import only this module.
"""

from memd.store.merge.lines import Policy, merge_text, units_of
from memd.store.merge.listings import replace_prose, retarget_entry
from memd.store.merge.overwrites import erased_lines, gone_back, lost_lines, put_back
from memd.store.merge.reverting import Revert
from memd.store.merge.stores import Clash, Outcome, merge

__all__ = [
    "Clash",
    "Outcome",
    "Policy",
    "Revert",
    "erased_lines",
    "gone_back",
    "lost_lines",
    "merge",
    "merge_text",
    "put_back",
    "replace_prose",
    "retarget_entry",
    "units_of",
]
