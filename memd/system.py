"""Everything that memd does differently on Linux and on macOS, apart from their service managers.

Use these names through the module, as `system.has_writer`, so that tests can give Linux the conditions of
macOS.
"""

import contextlib
import ctypes
import errno
import fcntl
import os
import re
import signal
import socket
import struct
import sys
import threading
import unicodedata

LINUX, MACOS = sys.platform == "linux", sys.platform == "darwin"
SOCKET_BYTES = 107 if LINUX else 103
"""The longest path that a socket address holds."""
PROC = "/proc" if LINUX else None
MOUNT_PROGRAM = "/sbin/mount" if MACOS else None
FILE_EVENTS = "inotify" if LINUX else "FSEvents" if MACOS else None
STAT_IDENTIFIES = MACOS
"""Whether `os.stat` tells a folder from a later one with the same inode. Linux needs statx for that."""
CLAUDE_COMPOSES_PATHS = MACOS
CLAUDE_MANAGED_DIR = "/Library/Application Support/ClaudeCode" if MACOS else "/etc/claude-code"
FULL_BACKLOG_REFUSES = MACOS
"""Whether connecting to a busy socket fails as connecting to a dead one does. Linux answers EAGAIN."""
UNSUPPORTED = frozenset({errno.EINVAL, errno.ENOSYS, errno.ENOTSUP, errno.EOPNOTSUPP})
"""The errors with which a file system says that it lacks an operation."""
EXCHANGE, NO_REPLACE = 0x2, 0x4 if MACOS else 0x1
"""The flags of `rename`."""

_AT_FDCWD = -100
_START_WRITING = 2  # SYNC_FILE_RANGE_WRITE
_INODE_AND_BIRTH = 0x100 | 0x800  # STATX_INO and STATX_BTIME
_ARENA_MAX = -8  # M_ARENA_MAX
_ACL = "system.posix_acl_access"
_ACL_AND_ATTRIBUTES = 0x1 | 0x4  # COPYFILE_ACL and COPYFILE_XATTR
_ARGUMENTS = (1, 49)  # CTL_KERN and KERN_PROCARGS2
_DATA_VOLUME = "/System/Volumes/Data"
"""macOS lists a mount on /Users/x/share under this folder."""
_NICENESS = 10
"""Not the lowest priority: a thread that is starved while it holds the GIL would block the others."""
_UTILITY = 0x11
"""QOS_CLASS_UTILITY, the like of that on macOS."""
_libc = ctypes.CDLL(None, use_errno=True)
HAS_RENAME_FLAGS = hasattr(_libc, "renamex_np" if MACOS else "renameat2")


# Files


def rename(source: str, target: str, flag: int) -> bool:
    """Rename with `EXCHANGE` or `NO_REPLACE`. Returns False if the file system lacks that flag."""
    old, new = os.fsencode(source), os.fsencode(target)
    failed = (
        _libc.renamex_np(old, new, flag) if MACOS else _libc.renameat2(_AT_FDCWD, old, _AT_FDCWD, new, flag)
    )
    if failed and (code := ctypes.get_errno()) not in UNSUPPORTED:
        raise OSError(code, os.strerror(code), target)
    return not failed


def flush(descriptor: int) -> None:
    """Make a file or folder durable."""
    if sys.platform == "darwin":
        try:
            fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)  # Plain fsync stops at the drive's cache.
            return
        except OSError as error:
            if error.errno not in UNSUPPORTED | {errno.ENOTTY}:
                raise
    os.fsync(descriptor)


def start_writeback(path: str) -> None:
    """Start writing a file to the disk, without waiting. macOS cannot."""
    if LINUX:
        descriptor = os.open(path, os.O_RDONLY | os.O_CLOEXEC)
        _libc.sync_file_range(descriptor, ctypes.c_int64(0), ctypes.c_int64(0), _START_WRITING)
        os.close(descriptor)


def has_writer(descriptor: int) -> bool | None:
    """Return whether any process has this file open for writing, or None if the system cannot tell.

    Linux refuses a read lease (F_SETLEASE) on a file that is open for writing, so this tries to take one.
    """
    if sys.platform != "linux":
        return None
    try:
        # If the file is opened during the lease, the kernel signals this process. The default signal,
        # SIGIO, would kill it; SIGURG is ignored.
        fcntl.fcntl(descriptor, fcntl.F_SETSIG, signal.SIGURG)
        fcntl.fcntl(descriptor, fcntl.F_SETLEASE, fcntl.F_RDLCK)
    except OSError as error:
        return True if error.errno == errno.EAGAIN else None
    fcntl.fcntl(descriptor, fcntl.F_SETLEASE, fcntl.F_UNLCK)
    return False


def identity_of(folder: str) -> str | None:
    """Return a folder's inode and time of birth, which a rename keeps and no copy has. None if unknown."""
    if STAT_IDENTIFIES:
        try:
            status = os.stat(folder)
        except OSError:
            return None
        return f"{status.st_ino}:{getattr(status, 'st_birthtime', 0)}"
    answer = ctypes.create_string_buffer(256)
    if not hasattr(_libc, "statx") or _libc.statx(
        _AT_FDCWD, os.fsencode(folder), 0, _INODE_AND_BIRTH, answer
    ):
        return None
    known, inode, seconds, nanoseconds = struct.unpack_from("=I28xQ40xqI", answer)  # From a struct statx.
    return f"{inode}:{seconds}.{nanoseconds}" if known & _INODE_AND_BIRTH == _INODE_AND_BIRTH else None


def copy_extended_attributes(source: str, target: str) -> None:
    """Give `target` the ACL and the extended attributes of `source`, and no other ACL. Raises OSError."""
    if sys.platform != "linux":
        if _libc.copyfile(os.fsencode(source), os.fsencode(target), None, _ACL_AND_ATTRIBUTES):
            raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
        return
    names = os.listxattr(source)
    if _ACL in os.listxattr(target) and _ACL not in names:  # It has inherited its folder's.
        os.removexattr(target, _ACL)
    for name in names:
        with contextlib.suppress(PermissionError):  # Only root may set some, such as a security label.
            os.setxattr(target, name, os.getxattr(source, name))


def mounts() -> str:
    """Return the mounted file systems in the format of /proc/self/mounts, or "" if they are unknown."""
    if MOUNT_PROGRAM:
        return _mounts_listed_by(MOUNT_PROGRAM)
    if PROC:
        with contextlib.suppress(OSError), open(f"{PROC}/self/mounts", "rb") as stream:
            return os.fsdecode(stream.read())
    return ""


def _mounts_listed_by(program: str) -> str:
    """Convert lines such as `//me@nas/a on /Volumes/My Share (smbfs, nodev)`."""
    import subprocess

    try:
        listed = subprocess.run([program], capture_output=True, stdin=subprocess.DEVNULL, timeout=5).stdout
    except (OSError, subprocess.TimeoutExpired):
        return ""
    lines = []
    for point, kind in re.findall(r"(?m)^.*? on (/.*) \(([^,()]+)[^()]*\)$", os.fsdecode(listed)):
        if point.startswith(f"{_DATA_VOLUME}/"):
            point = point.removeprefix(_DATA_VOLUME)
        escaped = point.replace("\\", "\\134").replace(" ", "\\040")
        lines.append(f"- {escaped} {kind}\n")
    return "".join(lines)


def as_claude_spells(path: str) -> str:
    """Return a path in the Unicode form from which Claude Code names a project's folder."""
    return unicodedata.normalize("NFC", path) if CLAUDE_COMPOSES_PATHS else path


# Processes


def arguments_of(pid: int) -> list[str]:
    """Return a process's command line, or nothing if it cannot be read."""
    if sys.platform == "linux":
        with contextlib.suppress(OSError), open(f"/proc/{pid}/cmdline", "rb") as stream:
            return os.fsdecode(stream.read()).split("\0")[:-1]
        return []
    answer, size = ctypes.create_string_buffer(2**20), ctypes.c_size_t(2**20)
    if _libc.sysctl((ctypes.c_int * 3)(*_ARGUMENTS, pid), 3, answer, ctypes.byref(size), None, 0):
        return []
    # The count comes first, then the program's path and padding, then the arguments.
    (count,), rest = struct.unpack_from("i", answer), answer.raw[4 : size.value].partition(b"\0")[2]
    return os.fsdecode(rest.lstrip(b"\0")).split("\0")[:count]


def peer_uid(connection: socket.socket) -> int:
    """Return the uid of the process at the other end of `connection`."""
    if sys.platform == "linux":
        _, uid, _ = struct.unpack("iII", connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))
    else:
        # SOL_LOCAL and LOCAL_PEERCRED return a struct xucred, which starts with its version and the uid.
        _, uid = struct.unpack_from("II", connection.getsockopt(0, 1, 76))
    return int(uid)


def is_running(pid: int) -> bool:
    """Return whether this user has a process with this pid that has not exited.

    One that has exited stays a zombie until its parent notices, and for ever in a container with no init.
    """
    try:
        os.kill(pid, 0)
        if PROC:
            with open(f"{PROC}/{pid}/stat", "rb") as stat:
                return stat.read().rpartition(b")")[2].split()[0] != b"Z"
    except OSError:
        return False
    import subprocess

    state = subprocess.run(["/bin/ps", "-o", "stat=", "-p", str(pid)], capture_output=True).stdout.strip()
    return state[:1] not in (b"", b"Z")


def share_one_heap() -> None:
    """Keep glibc from giving each thread a heap of its own, whose free space no other thread can use."""
    if hasattr(_libc, "malloc_trim"):
        _libc.mallopt(_ARENA_MAX, 1)


def give_back_memory() -> None:
    """Return freed memory to the system. glibc keeps it unless it is asked."""
    if hasattr(_libc, "malloc_trim"):
        _libc.malloc_trim(0)


def lower_thread_priority() -> None:
    """Lower the priority of the calling thread only."""
    with contextlib.suppress(OSError):
        if MACOS:
            _libc.pthread_set_qos_class_self_np(_UTILITY, 0)
        else:
            os.setpriority(os.PRIO_PROCESS, threading.get_native_id(), _NICENESS)
