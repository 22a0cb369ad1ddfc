"""Finding records by keywords and by meaning. The search index can always be rebuilt from the files."""
