"""Remember what each settings file was like before setup, so that `setup --remove` can restore it exactly.

Without a receipt, removal goes by the rules in `ownership`, and takes the containers that it leaves empty.
"""

import os

import msgspec
from msgspec import Struct

from memd import paths
from memd.setup import textfile
from memd.setup.jsontext import BadSettingsFile


class Receipt(Struct, frozen=True, omit_defaults=True):
    made: bool = False
    """Whether setup created the file."""
    folders: list[str] = []
    """The folders that setup created for the file, deepest first."""
    blank: str | None = None
    """The file's text, if it was only white space."""
    kept: dict[str, str] = {}
    """What `Part.to_restore` returned, such as the text of each empty list that setup filled."""
    added: list[str] | None = None
    """The `PartState.names` of the entries that are setup's. None in a receipt of release 0.2.0."""


def _path() -> str:
    return os.path.join(paths.state_dir(), "setup.json")


def load() -> dict[str, Receipt]:
    """Return the receipts by settings file. A missing or damaged setup.json counts as empty."""
    try:
        return msgspec.json.decode(textfile.load(_path()).text, type=dict[str, Receipt])
    except (BadSettingsFile, msgspec.DecodeError):
        return {}


def save(path: str, receipt: Receipt | None) -> None:
    """Store the receipt for the settings file `path`, or delete it if `receipt` is None."""
    before = load()
    after = {other: each for other, each in before.items() if other != path}
    if receipt and receipt != Receipt():
        after[path] = receipt
    if after != before:
        paths.make_private_dir(paths.state_dir())
        data = msgspec.json.format(msgspec.json.encode(after)) + b"\n"
        file = textfile.raw(_path())
        textfile.swap(file, data if after else None)
