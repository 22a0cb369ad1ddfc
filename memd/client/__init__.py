"""The Python client. It imports only the standard library, so that a hook or a script starts fast.

The one exception is filelock, which is imported when a daemon must be started or replaced.
"""
