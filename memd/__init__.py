"""Database guarantees for an agent's Markdown memory directory. Start with `memd.Client`."""

# Names load on first use, and even `typing` stays out: every hook call runs this file.
TYPE_CHECKING = False

if TYPE_CHECKING:
    from memd.client import Client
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
        Commit,
        Committed,
        Diff,
        Hello,
        History,
        Init,
        Lease,
        Listing,
        Purged,
        Record,
        Restored,
        Status,
        Stores,
        Summary,
    )
    from memd.version import __version__
else:

    def __getattr__(name):
        if name in __all__:
            from importlib import import_module

            for module in ("version", "errors", "results", "client"):
                names = vars(import_module(f"memd.{module}"))
                if name in names:
                    return globals().setdefault(name, names[name])
        raise AttributeError(f"module 'memd' has no attribute {name!r}")

    def __dir__():
        return sorted(__all__)


__all__ = [
    "Busy",
    "Client",
    "Commit",
    "Committed",
    "Conflict",
    "Denied",
    "Diff",
    "Exists",
    "Hello",
    "History",
    "Init",
    "Internal",
    "Invalid",
    "IoFailure",
    "Lease",
    "Listing",
    "MemdError",
    "NotFound",
    "OutcomeUnknown",
    "OverBudget",
    "Purged",
    "Record",
    "Restored",
    "Secret",
    "Status",
    "Stores",
    "Summary",
    "TooLarge",
    "Unavailable",
    "__version__",
]
