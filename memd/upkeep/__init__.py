"""Finding and mending the ways in which a store rots. Checks and planners only work on a draft."""
