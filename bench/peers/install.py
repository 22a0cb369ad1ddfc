"""The peers, installed in a folder of their own."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from bench.machine import CHECKOUT
from bench.measure import BenchError

# Pinned, because the switches in products.py that keep them off the network were read in these versions.
BASIC_MEMORY_VERSION = "0.24.1"
REFERENCE_VERSION = "2026.8.31"
REFERENCE_PACKAGE = "@modelcontextprotocol/server-memory"
_NETWORK = ("HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY", "SSL_CERT_FILE", "SSL_CERT_DIR")
_PIP = ("PIP_INDEX_URL", "PIP_EXTRA_INDEX_URL", "PIP_CERT", "PIP_PROXY", "PIP_DEFAULT_TIMEOUT")
_NPM = ("NPM_CONFIG_REGISTRY", "NPM_CONFIG_CAFILE", "NODE_EXTRA_CA_CERTS")


def install_reference(folder: Path) -> None:
    """A peer that is already there, in the pinned version, is left as it is."""
    if folder.is_relative_to(CHECKOUT):
        raise BenchError(f"{folder} is inside the checkout; give --installed a folder outside it")
    folder.mkdir(parents=True, exist_ok=True)
    node = program("node")
    manifest = reference_folder(folder) / "package.json"
    if not (manifest.exists() and f'"version": "{REFERENCE_VERSION}"' in manifest.read_text()):
        print("installing the reference server ...", file=sys.stderr)
        quiet = ["--ignore-scripts", "--no-audit", "--no-fund", "--no-update-notifier"]
        wanted = f"{REFERENCE_PACKAGE}@{REFERENCE_VERSION}"
        output(
            program("npm"),
            "install",
            "--prefix",
            folder / "reference",
            *quiet,
            wanted,
            passed=_NPM,
            beside=node,
        )


def install_basic_memory(folder: Path, python: str | None) -> None:
    venv = folder / "basic-memory"
    if not any(venv.glob(f"lib/*/site-packages/basic_memory-{BASIC_MEMORY_VERSION}.dist-info")):
        print("installing Basic Memory ...", file=sys.stderr)
        output(program(python) if python else _newer_python(), "-m", "venv", venv)
        pip = [venv / "bin/python", "-m", "pip", "install", "--disable-pip-version-check"]
        output(*pip, f"basic-memory=={BASIC_MEMORY_VERSION}", passed=_PIP)


def reference_folder(folder: Path) -> Path:
    return folder / "reference/node_modules" / REFERENCE_PACKAGE


def program(name: str) -> Path:
    if not (found := shutil.which(name)):
        raise BenchError(f"there is no program {name!r}; install it, or put it on PATH")
    return Path(found).absolute()


def output(*command: str | Path, passed: tuple[str, ...] = (), beside: Path | None = None) -> str:
    """Run under a throw-away home. Only a command with `passed` variables gets the network's settings."""
    names = passed and passed + _NETWORK
    env = {name: value for name, value in os.environ.items() if name.upper() in names}
    env["PATH"] = f"{beside.parent}:{os.defpath}" if beside else os.defpath
    with tempfile.TemporaryDirectory(prefix="memd-peers-home-") as home:
        done = subprocess.run(command, env=env | {"HOME": home}, cwd=home, capture_output=True, text=True)
    if done.returncode:
        raise BenchError(f"{command[0]} exited with {done.returncode}: {done.stderr.strip()[-2000:]}")
    return done.stdout.strip()


def _newer_python() -> Path:
    pyenv = Path(os.environ.get("PYENV_ROOT") or Path.home() / ".pyenv")
    candidates = [Path(sys.executable)]
    for minor in (13, 12, 14):
        # A pyenv shim on PATH may not work under another home, so the real ones come first.
        candidates += pyenv.glob(f"versions/3.{minor}.*/bin/python")
        candidates += [Path(found)] if (found := shutil.which(f"python3.{minor}")) else []
    for candidate in candidates:
        try:
            output(candidate, "-c", "import sys; sys.exit(sys.version_info < (3, 12))")
        except BenchError:
            continue
        return candidate
    raise BenchError("Basic Memory needs Python 3.12 or newer; name one with --python")
