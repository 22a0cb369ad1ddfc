"""What each file system that holds a store can do."""

import json
import subprocess
import sys
from typing import Any

from memd.doctor.check import Check

SECONDS = 20.0
_NAME = "file_system"
_MOVE = "Move the store to a local disk (ext4, XFS, Btrfs or APFS), and leave a symlink in its place."


def checks(roots: list[str]) -> list[Check]:
    pipe = subprocess.PIPE
    command = [sys.executable, "-m", "memd.doctor.probe"]
    probe = subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=pipe, cwd="/")
    try:
        output, said = probe.communicate(json.dumps(roots).encode(), SECONDS)
    except subprocess.TimeoutExpired as late:
        probe.kill()  # With no wait: a dead mount may not even let it die.
        output, said = late.output or b"", None
    lines = [json.loads(line) for line in output.split(b"\n")[:-1]]
    found = [check for line in lines if "root" in line for check in judge(line)]
    if said is None:
        last = lines[-1].get("trying", "a store") if lines else "a store"
        message = f"the file system of {last} did not answer in {SECONDS:g} s"
        found.append(Check(_NAME, "error", message, "Check that mount, or unmount it."))
    elif probe.returncode:
        cause = said.decode(errors="replace").strip().rpartition("\n")[2]
        found.append(Check(_NAME, "error", f"the probe failed: {cause}", "Reinstall memd, then try again."))
    return found or [Check(_NAME, "note", "there is no store yet")]


def judge(found: dict[str, Any]) -> list[Check]:
    where = f"the file system of {found['root']}"
    faults = []
    if found.get("locks") is False:
        faults.append(Check(_NAME, "error", f"{where} cannot lock a folder against a second writer", _MOVE))
    if found.get("swap") is False:
        message = f"{where} has no atomic swap, so an outside write that races a commit can be lost"
        faults.append(Check(_NAME, "warning", message, _MOVE))
    if found["remote"]:
        message = f"{where} is a network mount: memd polls it, and its lock may not stop another machine"
        faults.append(Check(_NAME, "warning", message, _MOVE))
    if "swap" not in found:
        return faults or [Check(_NAME, "note", f"{where} was not tried: it has no room outside the store")]
    return faults or [Check(_NAME, "ok", f"{where} has atomic swaps and locks")]
