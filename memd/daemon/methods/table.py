"""The handler of every method in `protocol.METHODS`. Each module here lists its own in `HANDLERS`."""

from memd.daemon.context import Services
from memd.daemon.handlers import Handler, Ordered
from memd.daemon.methods import accept, admin, oversight, recall, records, sync, transfer, upkeep, watch
from memd.daemon.methods.hook import Hooks


def handlers(services: Services) -> dict[str, Handler]:
    return {
        **accept.HANDLERS,
        **admin.HANDLERS,
        **records.HANDLERS,
        **upkeep.HANDLERS,
        **recall.HANDLERS,
        **oversight.HANDLERS,
        **sync.HANDLERS,
        **transfer.HANDLERS,
        **watch.HANDLERS,
        # Made here, since it keeps state between a tool's hooks.
        "hook": Ordered(Hooks(services.registry, services.engine, services.seen_files).handle),
    }
