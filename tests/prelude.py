"""Code that a Python process runs before its own, to shorten a wait or break a disk. It needs no pytest."""

from tests.macos import conditions

# Python only prints an error in sitecustomize, and the process would go on unpatched.
_SITECUSTOMIZE = """
import os, pkgutil, traceback

def patch(target, value):
    owner, _, name = target.rpartition(".")
    owner = pkgutil.resolve_name(owner)
    original = getattr(owner, name)
    setattr(owner, name, value)
    return original

try:
    exec({code!r})
except BaseException:
    traceback.print_exc()
    os._exit(70)
"""

RESTLESS = """
import threading, time
from memd.store import resting
def keep_resting():
    while True:
        time.sleep(0.005)
        resting.rest_idle(0)
threading.Thread(target=keep_resting, daemon=True).start()
patch("memd.store.writer.queue._LINGER_SECONDS", 0.001)
"""
"""Puts every store to rest at every chance, also in the middle of a request."""


def install(folder, code):
    """Return the environment in which Python runs `code` first, and exits if it fails.

    `code` may call `patch("module.name", value)`, which returns the old value and fails if there is none.
    """
    folder.mkdir(exist_ok=True)
    code = conditions.CODE * conditions.SIMULATED + code
    (folder / "sitecustomize.py").write_text(_SITECUSTOMIZE.format(code=code))
    return {"PYTHONPATH": str(folder)}
