"""The `limits` of a pipeline file."""

from __future__ import annotations

from rowlift.catalog.document import Node, keys_of, settings
from rowlift.catalog.values import bytes_in
from rowlift.model.specs import Limits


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
