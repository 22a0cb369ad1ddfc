"""The `mcp` command. The MCP SDK is slow to import, so it is loaded only when the server runs."""

from memd.cli.call import Call
from memd.cli.options import command


@command("mcp", "memctl mcp", "memctl mcp --store ~/notes")
def mcp(call: Call) -> None:
    """Serve this project's memory to an agent, as MCP tools on standard input and output.

    The agent runs this command itself. `memctl setup` adds it to the agent's settings.
    """
    from memd.mcp.server import serve

    store = call.named_store
    serve(store and call.resolve(store), call.scope, call.agent)
