"""Regular expressions, where Python's and Polars' are sure to find the same matches."""

from rowlift.engine.lift.primitives.regex import functions, matches

__all__ = ["functions", "matches"]
