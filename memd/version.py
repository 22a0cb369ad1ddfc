"""The release, and the socket protocol that it speaks."""

__version__ = "0.1.0"
PROTOCOL = 1
