"""The click command for `memctl mcp`. Most calls by an agent skip click, and go straight to the relay."""

from memd.cli.call import Call
from memd.cli.options import command


@command("mcp", "memctl mcp", "memctl mcp --store ~/notes")
def mcp(call: Call) -> None:
    """Serve this project's memory to an agent, as MCP tools on standard input and output.

    The agent runs this command itself. `memctl setup` adds it to the agent's settings.
    """
    from memd.mcp import relay

    store = call.named_store
    call.client_for(store)  # Refuses an empty name, or a socket's path that is too long.
    relay.run(store and call.resolve(store), call.scope, call.agent)
