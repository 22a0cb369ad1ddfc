"""Making a folder into a store."""

import os
import time

from memd import errors
from memd.store.files.disk import Disk
from memd.store.files.folder import Folder
from memd.store.files.swap import Swapper
from memd.store.model import layout


def create(root: str) -> bool:
    """Give it an empty index. False if it has one."""
    disk, index = Disk(), os.path.join(root, layout.INDEX)
    try:
        Swapper(Folder(root, notebook=False, follow_symlinks=False), disk).make_folder(root)
        if os.path.lexists(index):
            return False
        disk.write(index, b"", None, time.time_ns())
        disk.sync(index)
        disk.sync(root)
    except FileExistsError:
        return False
    except OSError as error:
        raise errors.from_os(f"make a store in {root}", error) from None
    return True
