"""Finding the right note on demand, at a fixed cost in context."""
