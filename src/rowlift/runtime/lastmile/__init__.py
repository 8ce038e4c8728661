"""Last-mile transformations: a class of the user's, or a ready one, reshapes a written file."""
