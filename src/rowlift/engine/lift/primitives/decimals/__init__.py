"""`Decimal`, exact to the number of places, while the digits fit in 64 bits."""

from rowlift.engine.lift.primitives.decimals import arithmetic, division, rounding, text

__all__ = ["arithmetic", "division", "rounding", "text"]
