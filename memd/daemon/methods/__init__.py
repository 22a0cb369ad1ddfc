"""The socket's methods. `table` maps each name to its handler."""
