"""Library calls that have a form much quicker than one call for each value.

The rows and the arguments that these decline are still mapped, as `lift.objects` describes.
"""

from rowlift.engine.lift.primitives.libraries import digests, encodings, nulls, urls

__all__ = ["digests", "encodings", "nulls", "urls"]
