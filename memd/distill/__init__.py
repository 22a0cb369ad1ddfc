"""Answers a question from a large file. It runs in the client, and knows nothing of the daemon."""
