"""One store: its files, its journal, and the single writer that keeps the two in step.

Rules:

1. Other packages hold a `Store`, whose methods any thread may call. They import this module, `reads`,
   `writes`, `waiting`, `resting`, `model`, `draft`, `index`, `merge`, `checks` and `plan`. The import
   contract in pyproject.toml names the exceptions.
2. Only the writer thread changes the files, the journal or the catalog.
3. Only `journal` has SQL, and only `files` does I/O in the store's folder.
4. A reader never sees a commit past the published seq, since a later one may still be rolled back.

| Object                            | Changed by                        | Read by    |
|-----------------------------------|-----------------------------------|------------|
| `StoreInfo`                       | nobody                            | any thread |
| `State`                           | the writer                        | any thread |
| `Usage`, `ChangedPaths`, the queue | any thread; each has its own lock | any thread |
| `Recorder`, `Scanner`, `Committer` | the writer                        | the writer |
"""

from memd.store.files.folder import MAX_DEBOUNCE_SECONDS, FileRead, Folder, Unreadable
from memd.store.files.swap import create_store
from memd.store.journal import metadata, origins
from memd.store.journal.database import Corrupt, is_corruption, is_refusal, to_json
from memd.store.journal.drops import Drop, Drops
from memd.store.journal.history import History, RetiredFact
from memd.store.journal.metadata import Origin, Timing
from memd.store.journal.past_secrets import PastSecret, PastSecrets
from memd.store.journal.trail import Loss, Trail
from memd.store.journal.versions import Erased, Past
from memd.store.state import Snapshot, StoreInfo
from memd.store.store import Current, Store
from memd.store.writer.jobs import CommitJob
from memd.store.writer.monitor import wake_writers_if_stuck

__all__ = [
    "MAX_DEBOUNCE_SECONDS",
    "CommitJob",
    "Corrupt",
    "Current",
    "Drop",
    "Drops",
    "Erased",
    "FileRead",
    "Folder",
    "History",
    "Loss",
    "Origin",
    "Past",
    "PastSecret",
    "PastSecrets",
    "RetiredFact",
    "Snapshot",
    "Store",
    "StoreInfo",
    "Timing",
    "Trail",
    "Unreadable",
    "create_store",
    "is_corruption",
    "is_refusal",
    "metadata",
    "origins",
    "to_json",
    "wake_writers_if_stuck",
]
