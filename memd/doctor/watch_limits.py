"""Check how close this user's programs are to Linux's inotify limits."""

import contextlib
import os
from pathlib import Path

from memd import system
from memd.doctor.check import Check

_NEARLY_FULL = 0.9


def checks(proc: Path | None = None) -> list[Check]:
    proc = proc or Path(system.PROC or os.devnull)
    try:
        limits = {
            kind: int((proc / f"sys/fs/inotify/max_user_{kind}").read_text())
            for kind in ("instances", "watches")
        }
    except OSError:
        return [Check("watch_limits", "note", "this system reports no inotify limits")]
    used = _used(proc)
    usage = {kind: f"{used[kind]:,} of {limit:,} inotify {kind}" for kind, limit in limits.items()}
    problems = [
        Check(
            "watch_limits",
            "warning",
            f"{usage[kind]} are in use; when they run out, memd polls, which is slower",
            f"Run `sudo sysctl fs.inotify.max_user_{kind}={max(4 * limit, 1024)}`, save that setting in "
            "/etc/sysctl.d/, then run `memctl stop`.",
        )
        for kind, limit in limits.items()
        if used[kind] >= _NEARLY_FULL * limit
    ]
    return problems or [Check("watch_limits", "ok", f"{' and '.join(usage.values())} are in use")]


def _used(proc: Path) -> dict[str, int]:
    """Count the inotify instances and watches of all this user's processes."""
    used = {"instances": 0, "watches": 0}
    for process in proc.glob("[0-9]*"):
        with contextlib.suppress(OSError):  # The process has exited, or cannot be inspected.
            for name in os.listdir(process / "fd") if process.stat().st_uid == os.geteuid() else ():
                with contextlib.suppress(OSError):
                    if os.readlink(process / "fd" / name) == "anon_inode:inotify":
                        used["watches"] += (process / "fdinfo" / name).read_bytes().count(b"inotify wd:")
                        used["instances"] += 1
    return used
