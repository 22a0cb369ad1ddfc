"""One target under atheris, which takes over the process: `python -m fuzz.engine TARGET [FLAGS]`."""

import sys

import atheris

with atheris.instrument_imports(include=["memd.markdown", "memd.daemon.jsonrpc"]):
    from fuzz.targets import TARGETS

atheris.Setup([sys.argv[0], *sys.argv[2:]], TARGETS[sys.argv[1]])
atheris.Fuzz()
