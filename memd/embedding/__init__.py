"""The embedding model: fetching it, and running it in a process of its own."""
