"""The version of memd, and of its socket protocol."""

__version__ = "0.3.0"
PROTOCOL = 1
