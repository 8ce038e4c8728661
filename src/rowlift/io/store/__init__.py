"""A project's data in SQLite."""
