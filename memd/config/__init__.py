"""Reads the config, and decides which store a request refers to and which settings apply to it."""
