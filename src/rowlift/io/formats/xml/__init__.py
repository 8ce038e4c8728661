"""XML documents, whose records are the elements at one path."""
