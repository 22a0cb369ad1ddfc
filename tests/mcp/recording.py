"""Records the host's answers to the handshake, for the relay to give: python -m tests.mcp.recording"""

import json
from pathlib import Path

from memd.mcp import launch, relay

WITH_HANDSHAKE = ["2025-06-18", "2025-11-25"]
STATELESS = ["2026-07-28"]
"""A client of any other version waits for the host."""
_CLIENT = {"clientInfo": {"name": "x", "version": "1"}}


def stateless_params(version):
    fields = {"protocolVersion": version, "clientCapabilities": {}, **_CLIENT}
    return {"_meta": {f"io.modelcontextprotocol/{key}": value for key, value in fields.items()}}


def results_for(version):
    with launch.serve_here().connection as connection, connection.makefile("rw") as stream:

        def ask(method, **fields):
            print(json.dumps({"jsonrpc": "2.0", "method": method, **fields}), file=stream, flush=True)
            return json.loads(next(filter(str.strip, stream)))["result"] if fields else None

        print(json.dumps(dict.fromkeys(("store", "scope", "agent", "cwd")) | {"env": {}}), file=stream)
        lists = ("tools/list", "prompts/list")
        if version in STATELESS:
            params = stateless_params(version)
            return {method: ask(method, id=method, params=params) for method in ("server/discover", *lists)}
        hello = {"protocolVersion": version, "capabilities": {}, **_CLIENT}
        results = {"initialize": ask("initialize", id=0, params=hello)}
        assert results["initialize"].pop("protocolVersion") == version
        ask("notifications/initialized")
        return results | {method: ask(method, id=method) for method in lists}


if __name__ == "__main__":
    recording = [{"versions": each, "results": results_for(each[-1])} for each in (WITH_HANDSHAKE, STATELESS)]
    Path(relay.RECORDING).write_text(json.dumps(recording, indent=1) + "\n")
