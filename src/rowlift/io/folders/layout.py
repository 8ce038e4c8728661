"""The settings of a folder of parts."""

from msgspec import Struct

from rowlift.model.specs import MIB


class Layout(Struct, frozen=True, kw_only=True):
    partition_by: tuple[str, ...] = ()
    mode: str = "replace"
    file_bytes: int = 128 * MIB
    file_seconds: float = 60
    suffix: str = ""
    """By default, the format's own."""
    generated: int = 0
    """For generation, the number of parts in each partition.

    As in Spark, the parts are then simply numbered, and the folder may hold any schemas.
    """
