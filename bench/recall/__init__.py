"""Recall at 5, for any store and any file of queries. The built-in set is model-labelled."""
