"""What memd does for coding agents: their hooks, their MCP server, and setting both up."""
