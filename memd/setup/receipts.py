"""What a settings file was like before setup, as far as the file itself cannot show it afterwards.

Without a receipt, removal still takes out memd's entries and the containers that they leave empty.
"""

import os

import msgspec
from msgspec import Struct

from memd import paths
from memd.setup import textfile
from memd.setup.jsontext import BadSettingsFile


class Receipt(Struct, frozen=True, omit_defaults=True):
    made: bool = False
    folders: list[str] = []
    """Made for the file, deepest first."""
    blank: str | None = None
    """Its text, if that was only white space."""
    kept: dict[str, str] = {}


def _path() -> str:
    return os.path.join(paths.state_dir(), "setup.json")


def load() -> dict[str, Receipt]:
    try:
        return msgspec.json.decode(textfile.load(_path()).text, type=dict[str, Receipt])
    except (BadSettingsFile, msgspec.DecodeError):
        return {}


def note(path: str, receipt: Receipt | None) -> None:
    """With None, forget `path`."""
    before = load()
    after = {other: each for other, each in before.items() if other != path}
    if receipt and receipt != Receipt():
        after[path] = receipt
    if after != before:
        paths.make_private_dir(paths.state_dir())
        data = msgspec.json.format(msgspec.json.encode(after)) + b"\n"
        file = textfile.raw(_path())
        textfile.swap(file, data if after else None)
