"""Which store a request means, and with which settings."""
