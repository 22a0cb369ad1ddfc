"""A long mixed load on one store, and the check that nothing acknowledged was lost."""
