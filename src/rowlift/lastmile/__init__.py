"""Transformations of a file after it has been written."""
