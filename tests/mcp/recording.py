"""Records the host's answers to the handshake, for the relay to give: python -m tests.mcp.recording"""

import json
from pathlib import Path

from memd.mcp import launch, relay

VERSIONS = ["2025-06-18", "2025-11-25"]
"""A client of any other version waits for the host."""


def results_for(version):
    client = {"protocolVersion": version, "capabilities": {}, "clientInfo": {"name": "x", "version": "1"}}
    with launch.serve_here() as connection, connection.makefile("rw") as stream:

        def ask(method, **fields):
            print(json.dumps({"jsonrpc": "2.0", "method": method, **fields}), file=stream, flush=True)
            return json.loads(next(filter(str.strip, stream)))["result"] if fields else None

        print(json.dumps(dict.fromkeys(("store", "scope", "agent", "cwd")) | {"env": {}}), file=stream)
        results = {"initialize": ask("initialize", id=0, params=client)}
        assert results["initialize"].pop("protocolVersion") == version
        ask("notifications/initialized")
        return results | {method: ask(method, id=method) for method in ("tools/list", "prompts/list")}


if __name__ == "__main__":
    recording = {"versions": VERSIONS, "results": results_for(VERSIONS[-1])}
    Path(relay.RECORDING).write_text(json.dumps(recording, indent=1) + "\n")
