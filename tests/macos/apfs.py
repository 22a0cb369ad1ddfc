"""A FUSE file system, in memory, that keeps a name as it was given but ignores its case and Unicode form.

`python -m tests.macos.apfs DIR` mounts it until its standard input closes.
"""

import errno
import itertools
import os
import stat
import sys
import time
import unicodedata

import pyfuse3
import trio
from pyfuse3 import FileInfo, FUSEError

_CACHE_SECONDS = 3600


def _key(name):
    return unicodedata.normalize("NFD", os.fsdecode(name)).casefold()


class Node:
    def __init__(self, inode, mode, uid, gid):
        self.attributes = attributes = pyfuse3.EntryAttributes()
        attributes.st_ino, attributes.st_mode, attributes.st_uid, attributes.st_gid = inode, mode, uid, gid
        attributes.st_nlink, attributes.attr_timeout = 0, _CACHE_SECONDS
        self.data = bytearray()
        self.children = {}
        """By key: the name as it was given, and the node."""
        self.touch()

    def touch(self):
        self.attributes.st_mtime_ns = self.attributes.st_ctime_ns = time.time_ns()
        self.attributes.st_size = len(self.data)

    def entry(self, cached=False):
        # The kernel must ask again for a file's name: it cannot know when another spelling was removed.
        is_folder = stat.S_ISDIR(self.attributes.st_mode)
        self.attributes.entry_timeout = _CACHE_SECONDS if cached and is_folder else 0
        return self.attributes


class Apfs(pyfuse3.Operations):
    supports_dot_lookup = False

    def __init__(self):
        super().__init__()
        root = Node(pyfuse3.ROOT_INODE, stat.S_IFDIR | 0o755, os.getuid(), os.getgid())
        root.attributes.st_nlink = 1
        self.nodes, self.listings = {pyfuse3.ROOT_INODE: root}, {}
        self.numbers = itertools.count(pyfuse3.ROOT_INODE + 1)

    def _child(self, parent, name):
        if not (found := self.nodes[parent].children.get(_key(name))):
            raise FUSEError(errno.ENOENT)
        return found

    def _attach(self, parent, name, node):
        if _key(name) in self.nodes[parent].children:
            raise FUSEError(errno.EEXIST)
        self.nodes[parent].children[_key(name)] = name, node
        self.nodes[parent].touch()
        node.attributes.st_nlink += 1
        node.attributes.st_ctime_ns = time.time_ns()
        return node.entry(cached=True)

    def _detach(self, parent, name):
        _, node = self._child(parent, name)
        del self.nodes[parent].children[_key(name)]
        self.nodes[parent].touch()
        node.attributes.st_nlink -= 1
        return node

    def _make(self, parent, name, mode, context, data=b""):
        if len(name) > 255:
            raise FUSEError(errno.ENAMETOOLONG)
        node = Node(next(self.numbers), mode, context.uid, context.gid)
        self.nodes[node.attributes.st_ino] = node
        node.data[:] = data
        node.touch()
        return self._attach(parent, name, node)

    async def lookup(self, parent, name, context):
        spelled, node = self._child(parent, name)
        return node.entry(cached=spelled == name)

    async def getattr(self, inode, context):
        return self.nodes[inode].attributes

    async def setattr(self, inode, wanted, fields, handle, context):
        node = self.nodes[inode]
        if fields.update_size:
            node.data[:] = node.data[: wanted.st_size].ljust(wanted.st_size, b"\0")
            node.touch()
        for field in ("mode", "uid", "gid", "mtime"):
            if getattr(fields, f"update_{field}"):
                name = "st_mtime_ns" if field == "mtime" else f"st_{field}"
                setattr(node.attributes, name, getattr(wanted, name))
        node.attributes.st_ctime_ns = time.time_ns()
        return node.attributes

    async def mknod(self, parent, name, mode, device, context):
        return self._make(parent, name, mode, context)

    async def mkdir(self, parent, name, mode, context):
        return self._make(parent, name, stat.S_IFDIR | mode, context)

    async def symlink(self, parent, name, target, context):
        return self._make(parent, name, stat.S_IFLNK | 0o777, context, target)

    async def create(self, parent, name, mode, flags, context):
        attributes = self._make(parent, name, mode, context)
        return FileInfo(fh=attributes.st_ino), attributes

    async def link(self, inode, parent, name, context):
        return self._attach(parent, name, self.nodes[inode])

    async def readlink(self, inode, context):
        return bytes(self.nodes[inode].data)

    async def unlink(self, parent, name, context):
        if self._child(parent, name)[1].children:
            raise FUSEError(errno.ENOTEMPTY)
        self._detach(parent, name)

    rmdir = unlink

    async def rename(self, old_parent, old_name, new_parent, new_name, flags, context):
        if flags & pyfuse3.RENAME_EXCHANGE:
            (old_name, one), (new_name, other) = (
                self._child(old_parent, old_name),
                self._child(new_parent, new_name),
            )
            self._detach(old_parent, old_name), self._detach(new_parent, new_name)
            self._attach(old_parent, old_name, other), self._attach(new_parent, new_name, one)
            return
        if replaced := self.nodes[new_parent].children.get(_key(new_name)):
            new_name = replaced[0]  # APFS keeps the spelling of the file that is replaced.
            await self.unlink(new_parent, new_name, context)
        self._attach(new_parent, new_name, self._detach(old_parent, old_name))

    async def open(self, inode, flags, context):
        if flags & os.O_TRUNC:
            self.nodes[inode].data.clear()
            self.nodes[inode].touch()
        return FileInfo(fh=inode)

    async def read(self, inode, offset, size):
        return bytes(self.nodes[inode].data[offset : offset + size])

    async def write(self, inode, offset, data):
        node = self.nodes[inode]
        node.data.extend(bytes(max(0, offset - len(node.data))))
        node.data[offset : offset + len(data)] = data
        node.touch()
        return len(data)

    async def opendir(self, inode, context):
        handle = next(self.numbers)
        self.listings[handle] = inode, list(self.nodes[inode].children.items())
        return handle

    async def readdir(self, handle, start, token):
        inode, listing = self.listings[handle]
        for position, (key, _) in enumerate(listing[start:], start + 1):
            found = self.nodes[inode].children.get(key)
            if found and not pyfuse3.readdir_reply(token, found[0], found[1].entry(cached=True), position):
                break

    async def releasedir(self, handle):
        del self.listings[handle]

    async def release(self, handle):
        """A handle is only the inode's number, so there is nothing to free."""

    async def statfs(self, context):
        return pyfuse3.StatvfsData()


async def _serve():
    async with trio.open_nursery() as nursery:
        nursery.start_soon(pyfuse3.main)
        print("mounted", flush=True)
        await trio.lowlevel.wait_readable(sys.stdin)
        pyfuse3.terminate()


if __name__ == "__main__":
    # Only root may let other users in, as one test needs to.
    pyfuse3.init(
        Apfs(), sys.argv[1], pyfuse3.default_options | ({"allow_other"} if os.getuid() == 0 else set())
    )
    try:
        trio.run(_serve)
    finally:
        pyfuse3.close()
