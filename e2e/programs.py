"""Copies of the agents that belong to this suite. The ones on the path are never used."""

import json
import os
import subprocess
from pathlib import Path
from typing import NamedTuple

import pytest

# The variable that overrides the version, and the version.
_PACKAGES = {
    "@anthropic-ai/claude-code": ("MEMD_E2E_CLAUDE", "2.1.358"),
    "@openai/codex": ("MEMD_E2E_CODEX", "0.177.3"),
    "@google/gemini-cli": ("MEMD_E2E_GEMINI", "0.72.0"),
    "@github/copilot": ("MEMD_E2E_COPILOT", "1.0.102"),
    "opencode-ai": ("MEMD_E2E_OPENCODE1", "1.19.5"),
    "@opencode/cli": ("MEMD_E2E_OPENCODE2", "2.2.5"),
}


class Programs(NamedTuple):
    claude: Path
    codex: Path
    gemini: Path
    copilot: Path
    opencode1: Path
    opencode2: Path
    versions: str


def install(folder):
    """A package that is in `folder` already stays, unless another version is asked for."""
    wanted = [
        f"{package}@{os.environ.get(variable) or default}"
        for package, (variable, default) in _PACKAGES.items()
        if not (found := _version(folder, package)) or found != (os.environ.get(variable) or found)
    ]
    if wanted:
        _npm("install", "--prefix", folder, "--ignore-scripts", "--no-audit", "--no-fund", *wanted)
    return Programs(
        _program(folder, "@anthropic-ai/claude-code-*/claude"),
        _program(folder, "@openai/codex-*/vendor/*/bin/codex"),
        _program(folder, "@google/gemini-cli/bundle/gemini.js"),
        _program(folder, "@github/copilot-*/copilot"),
        _program(folder, "opencode-*-*/bin/opencode"),
        _program(folder, "@opencode/cli-*/bin/opencode"),
        ", ".join(f"{package} {_version(folder, package)}" for package in _PACKAGES),
    )


def _npm(*args):
    advice = "Set MEMD_E2E_AGENTS to a folder where npm has installed " + ", ".join(_PACKAGES) + "."
    try:
        done = subprocess.run(["npm", *args], capture_output=True, text=True, stdin=subprocess.DEVNULL)
    except FileNotFoundError:
        pytest.exit(f"npm is not on the path. {advice}", 1)
    if done.returncode:
        pytest.exit(f"npm failed:\n{done.stderr}\n{advice}", 1)


def _version(folder, package):
    manifest = folder / "node_modules" / package / "package.json"
    return json.loads(manifest.read_bytes())["version"] if manifest.exists() else None


def _program(folder, pattern):
    """With install scripts off, each program is only in the package for this platform."""
    found = sorted((folder / "node_modules").glob(pattern), key=lambda path: len(str(path)))
    if not found:
        pytest.exit(f"{folder}/node_modules has no {pattern}. Empty that folder, and run again.", 1)
    return found[0]
