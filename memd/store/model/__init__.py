"""What memd keeps in memory about a store's files, and what their names mean."""
