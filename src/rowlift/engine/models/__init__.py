"""Schemas from Python classes. The builder and workers use these, since classes are user code."""
