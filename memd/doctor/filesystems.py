"""Check that each file system that holds a store supports atomic swaps and locks."""

import json
import subprocess
import sys
from typing import Any

from memd.doctor.check import Check

TIMEOUT_SECONDS = 20.0
_NAME = "file_system"
_MOVE = "Move the store to a local disk (ext4, XFS, Btrfs or APFS), and leave a symlink in its place."


def checks(roots: list[str]) -> list[Check]:
    """Run `memd.doctor.probe` on the store folders `roots`, with a timeout, and return what it found."""
    pipe = subprocess.PIPE
    command = [sys.executable, "-m", "memd.doctor.probe"]
    probe = subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=pipe, cwd="/")
    try:
        output, stderr = probe.communicate(json.dumps(roots).encode(), TIMEOUT_SECONDS)
    except subprocess.TimeoutExpired as timeout:
        probe.kill()  # Do not wait for it: a process that is stuck on a dead mount may never exit.
        output, stderr = timeout.output or b"", None
    lines = [json.loads(line) for line in output.split(b"\n")[:-1]]
    found = [check for line in lines if "root" in line for check in judge(line)]
    if stderr is None:
        last = lines[-1].get("trying", "a store") if lines else "a store"
        message = f"the file system of {last} did not answer within {TIMEOUT_SECONDS:g} s"
        found.append(Check(_NAME, "error", message, "Check that mount, or unmount it."))
    elif probe.returncode:
        cause = stderr.decode(errors="replace").strip().rpartition("\n")[2]
        found.append(
            Check(_NAME, "error", f"the file system test failed: {cause}", "Reinstall memd, then try again.")
        )
    return found or [Check(_NAME, "note", "there is no store yet")]


def judge(abilities: dict[str, Any]) -> list[Check]:
    """Return the checks for one file system, given its result from `probe.abilities`."""
    where = f"the file system of {abilities['root']}"
    problems = []
    if abilities.get("locks") is False:
        problems.append(Check(_NAME, "error", f"{where} cannot lock a folder against a second writer", _MOVE))
    if abilities.get("swap") is False:
        message = f"{where} has no atomic swap, so an outside write that races a commit can be lost"
        problems.append(Check(_NAME, "warning", message, _MOVE))
    if abilities["remote"]:
        message = f"{where} is a network mount: memd polls it, and its lock may not stop another machine"
        problems.append(Check(_NAME, "warning", message, _MOVE))
    if "swap" not in abilities:
        message = f"{where} was not tested: memd found no writable folder on it outside the store"
        return problems or [Check(_NAME, "note", message)]
    return problems or [Check(_NAME, "ok", f"{where} has atomic swaps and locks")]
