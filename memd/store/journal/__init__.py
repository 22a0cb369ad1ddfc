"""A store's history in SQLite. No other package has SQL for it."""
