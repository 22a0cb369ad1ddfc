"""Sharing a store between machines through a git remote."""
