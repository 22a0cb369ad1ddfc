"""One store: its files, its journal, and the single writer that keeps them in step."""
