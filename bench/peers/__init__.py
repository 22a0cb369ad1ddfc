"""The same work on memd and on two other memory servers, through MCP."""
