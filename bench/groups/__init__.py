"""One module for each group of measures."""
