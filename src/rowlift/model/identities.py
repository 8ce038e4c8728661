"""What a reject keeps so that a replay can recognise its destinations and its child after edits.

Both are stored, so a field may be added only at the end, and with a default.
"""

from __future__ import annotations

import re
from typing import Annotated

from msgspec import Meta, Struct

_NUMBERED = r"step[-_ ]?\d+( \(\d+\))?|.* \(step \d+\)"


def given_name(name: str) -> str:
    """The name that the author gave a step, or "" for a default name such as `step 2`."""
    return "" if re.fullmatch(_NUMBERED, name) else name


class Identity(Struct, frozen=True, array_like=True):
    """One destination of a pipeline. The digests are empty where they were not recorded."""

    name: str
    type: str
    settings: str = ""
    """A digest of the destination's parameters."""
    address: str = ""
    """A digest of the parameters other than credentials and headers."""
    function: str = ""
    """A digest of the destination's own transformer, if it has one."""
    id: str = ""
    """The id that a server gives the destination, which survives edits."""


class Siblings(Struct, frozen=True, array_like=True):
    """Checksums of the records that one fan-out gave, as seen from one of them."""

    count: int
    position: Annotated[int, Meta(ge=0)]
    whole: int
    keys: tuple[int, ...]
    """A checksum of the values of each field that tells the records apart."""
    each: bytes
    """A four-byte checksum per record.

    A large fan-out keeps only this record's, if it is unique.
    """

    def __post_init__(self) -> None:
        if self.position >= self.count:
            raise ValueError("the position is past the count")


def unknown_siblings(child: tuple[int, ...]) -> tuple[Siblings, ...]:
    """Checksums that match no fan-out, for a child of which only the position was recorded."""
    return tuple(Siblings(index + 2, index, -1, (), b"") for index in child)
