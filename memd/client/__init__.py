"""The Python client. It imports only the standard library, so that a hook or a script starts fast."""
