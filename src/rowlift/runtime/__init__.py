"""Moves chunks from a source through supervised workers to sinks, and keeps the account."""
