"""Reading and writing the files in a store's folder."""
