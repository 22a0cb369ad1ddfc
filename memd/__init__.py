"""Database guarantees for an agent's Markdown memory directory. Start with `memd.Client`."""

# Every hook call imports this file, so names load lazily and even `typing` is not imported.
TYPE_CHECKING = False

if TYPE_CHECKING:
    from memd.client.api import Client
    from memd.errors import (
        Busy,
        Conflict,
        Denied,
        Exists,
        Internal,
        Invalid,
        IoFailure,
        MemdError,
        NotFound,
        OutcomeUnknown,
        OverBudget,
        Secret,
        TooLarge,
        Unavailable,
    )
    from memd.results import (
        Accepted,
        Activity,
        Audit,
        Brief,
        Budget,
        Commit,
        Committed,
        Context,
        Diff,
        Dismissed,
        Due,
        File,
        Finding,
        Found,
        Handoff,
        HandoffPage,
        Hello,
        History,
        Hit,
        Init,
        Job,
        Lease,
        Listing,
        Moved,
        Neighbour,
        Notice,
        Passage,
        Progress,
        Provenance,
        Purged,
        Record,
        Repaired,
        Report,
        Restored,
        Review,
        ScopeOf,
        Sessions,
        Status,
        Stores,
        Summary,
        Synced,
        SyncState,
        Trace,
        Undone,
        Waiting,
    )
    from memd.version import __version__
else:

    def __getattr__(name):
        if name in __all__:
            from importlib import import_module

            for module in ("version", "errors", "results", "client.api"):
                names = vars(import_module(f"memd.{module}"))
                if name in names:
                    return globals().setdefault(name, names[name])
        raise AttributeError(f"module 'memd' has no attribute {name!r}")

    def __dir__():
        return sorted(__all__)


__all__ = [
    "Accepted",
    "Activity",
    "Audit",
    "Brief",
    "Budget",
    "Busy",
    "Client",
    "Commit",
    "Committed",
    "Conflict",
    "Context",
    "Denied",
    "Diff",
    "Dismissed",
    "Due",
    "Exists",
    "File",
    "Finding",
    "Found",
    "Handoff",
    "HandoffPage",
    "Hello",
    "History",
    "Hit",
    "Init",
    "Internal",
    "Invalid",
    "IoFailure",
    "Job",
    "Lease",
    "Listing",
    "MemdError",
    "Moved",
    "Neighbour",
    "NotFound",
    "Notice",
    "OutcomeUnknown",
    "OverBudget",
    "Passage",
    "Progress",
    "Provenance",
    "Purged",
    "Record",
    "Repaired",
    "Report",
    "Restored",
    "Review",
    "ScopeOf",
    "Secret",
    "Sessions",
    "Status",
    "Stores",
    "Summary",
    "SyncState",
    "Synced",
    "TooLarge",
    "Trace",
    "Unavailable",
    "Undone",
    "Waiting",
    "__version__",
]
