"""Where tasks run: one pool, over processes or threads."""
