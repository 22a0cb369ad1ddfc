"""Finding the notes that cite a path which the project has deleted or renamed since they were written."""
