"""The `semantic` extra: whether it is installed, and how to add it to this kind of install."""

import os
import shlex
import sys
from importlib import metadata
from importlib.util import find_spec


def is_installed() -> bool:
    return all(find_spec(name) for name in ("numpy", "onnxruntime", "tokenizers"))


def install_command() -> str:
    """It names the extra's packages and not memd, whose source may be gone or have moved on."""
    rows = (each.partition(";") for each in metadata.requires("agent-memd") or ())
    packages = [package.strip() for package, _, marker in rows if "semantic" in marker]
    if os.path.exists(os.path.join(sys.prefix, "pipx_metadata.json")):
        installer = ["pipx", "inject", os.path.basename(sys.prefix)]
    elif find_spec("pip"):
        installer = [sys.executable, "-m", "pip", "install"]
    else:  # uv makes environments with no pip.
        installer = ["uv", "pip", "install", "--python", sys.executable]
    return f"{shlex.join([*installer, *packages])} && memctl model fetch"
