"""`memctl mcp`: memory as MCP tools. It is a client of the daemon, and only `server` imports the SDK."""
