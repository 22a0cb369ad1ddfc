"""Reads the config: which settings apply to each store."""
