"""The code that changes a store. It runs only on that store's writer thread."""
