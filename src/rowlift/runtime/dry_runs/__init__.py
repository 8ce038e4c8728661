"""Runs that deliver nothing: previews, tests, explanations and drafts."""
