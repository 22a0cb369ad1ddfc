"""Tell the hooks and server entry that the user wrote from those that setup added.

1. A receipt lists what setup added to its file. Anything else there that runs memctl is the user's.
2. Release 0.2.0 kept no such list, and a receipt can be lost. Then a hook is setup's if setup writes that
   matcher, and either the file has a receipt or it has setup's hooks for the start and around a tool.
3. With no list, a server entry is setup's if the agent has setup's hooks, and the entry has setup's options.
"""

from dataclasses import replace

from memd import errors
from memd.setup import edits, receipts
from memd.setup.hooks import Hooks
from memd.setup.json_server import JsonServer
from memd.setup.part import Part
from memd.setup.receipts import Receipt
from memd.setup.server import NAME
from memd.setup.toml_server import TomlServer


def marked(hooks: Hooks, server: JsonServer | TomlServer) -> tuple[Hooks, Part]:
    """Return one agent's two editors, each told which entries it must leave alone."""
    known, has_our_hooks = receipts.load(), False
    # A file that cannot be read is reported by whoever goes on to use it.
    try:
        with edits.opened(hooks) as (file, text):
            present = hooks.read(text).names
            ours = present & _added_hooks(hooks, text, known.get(file.path))
            hooks, has_our_hooks = replace(hooks, theirs=present - ours), bool(ours)
    except errors.MemdError:
        pass
    try:
        with edits.opened(server) as (file, text):
            receipt = known.get(file.path, Receipt())
            if not server.read(text).names:
                is_theirs = False
            elif receipt.added is not None:
                is_theirs = NAME not in receipt.added
            else:
                is_theirs = not (receipt.made or (has_our_hooks and server.has_setups_options(text)))
            server = replace(server, is_theirs=is_theirs)
    except errors.MemdError:
        pass
    return hooks, server


def _added_hooks(hooks: Hooks, text: str, receipt: Receipt | None) -> frozenset[str]:
    if receipt and receipt.added is not None:
        return frozenset(receipt.added)
    return hooks.wanted_names() if receipt or hooks.has_setups_core(text) else frozenset()
