"""`memctl mcp`: one store as MCP tools. It is a client of the daemon, and only `server` imports the SDK."""
