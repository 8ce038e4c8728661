"""The `limits` of a pipeline file."""

from __future__ import annotations

import re
from decimal import Decimal

from rowlift.catalog.document import Node, keys_of, settings
from rowlift.model.specs import Limits

_POWERS = {"k": 1, "m": 2, "g": 3}


def read_limits(node: Node | None) -> Limits:
    if node is None:
        return Limits()
    entries = node.mapping(keys_of(Limits))
    values = settings(entries, Limits, {key: _size for key in entries if key.endswith("_bytes")})
    for key, value in values.items():
        if value == 0:
            raise entries[key].expected("at least 1", "leave it out for the default")
    return Limits(**values)


def _size(node: Node) -> int:
    if (size := bytes_in(node.text())) is None:
        raise node.expected("a size", "write a number of bytes, or one such as 512KiB or 128MiB")
    return size


def bytes_in(text: str) -> int | None:
    """The bytes in a size such as 512KiB, or None if the text is not a size."""
    found = re.fullmatch(r"([0-9]{1,12}(?:\.[0-9]{1,6})?) ?(?:([kmg])(i?))?b?", text.lower())
    if not found or ("." in found[1] and not found[2]):
        return None
    return int(Decimal(found[1]) * (1024 if found[3] else 1000) ** _POWERS.get(found[2], 0))
