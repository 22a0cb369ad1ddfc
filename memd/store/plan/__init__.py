"""Turning a request into changes to a draft. This package reads files, and writes nothing."""
