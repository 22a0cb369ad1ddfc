"""Bytes in, spans out. Nothing here does I/O."""
