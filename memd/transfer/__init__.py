"""Bringing records from one store into another: `merge`, and `move --to`."""
