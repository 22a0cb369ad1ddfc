"""One target under atheris, which takes over the process: `python -m fuzz.engine TARGET [FLAGS]`."""

import sys

import atheris

_INSTRUMENTED = [
    "memd.markdown",
    "memd.daemon.jsonrpc",
    "memd.agents",
    "memd.store.merge",
    "memd.store.model.cues",
    "memd.tidy",
]

with atheris.instrument_imports(include=_INSTRUMENTED):
    from fuzz.targets import TARGETS

# atheris ignores a name that matches no module, and would fuzz without coverage.
if unknown := [name for name in _INSTRUMENTED if name not in sys.modules]:
    sys.exit(f"no fuzz target imports {', '.join(unknown)}")

atheris.Setup([sys.argv[0], *sys.argv[2:]], TARGETS[sys.argv[1]])
atheris.Fuzz()
