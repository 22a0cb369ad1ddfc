"""`memctl mcp`: memory as MCP tools. It is a client of the daemon.

The MCP SDK takes most of a second and 65 MB to load. So each session is a `relay`, which needs only the
standard library, to one `host` process that runs a `server` for each of them.

A relay and a host speak in lines over a Unix socket. A relay that outlives an upgrade may meet a newer host,
so this must not change:

1. The relay's first line is a JSON object: `store`, `scope`, `agent`, `cwd` and `env`.
2. All other lines are MCP messages, or blank. The host sends a blank line once it is ready, and in answer to
   each blank line.
3. A tool call has its idempotency key in `_meta`, under KEY.
4. `python -m memd.mcp.launch ADDRESS` starts a host on the listening socket that is its standard input, and
   `host.serve_one` serves a relay in its own process. A host touches its socket once it has loaded.
"""

KEY = "memd/key"
