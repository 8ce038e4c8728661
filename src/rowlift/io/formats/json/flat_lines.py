"""Whether JSON Lines looks flat: every record has the same keys, and each key one plain type."""

from __future__ import annotations

import re

import msgspec

from rowlift.io.formats.json.codec import ENCODER, FAILURES
from rowlift.model.types import Row

_LOOSE = (b'": ', b'":'), (b', "', b',"'), (b"\r\n", b"\n")
"""Python's `json` module puts these spaces in by default."""
_ESCAPES = re.compile(rb"(?:\\(?:u[0-9a-fA-F]{4}|.))+")


def compact(data: bytes) -> bytes:
    """Respell escapes as the codec does, and drop the spaces and CRs that the first line shows."""
    first = data[: data.find(b"\n") + 1]
    for loose, tight in _LOOSE:
        if loose in first:
            data = data.replace(loose, tight)
    data = _ESCAPES.sub(_respelled, data)
    return data if data.endswith(b"\n") else data + b"\n"


def _respelled(escapes: re.Match[bytes]) -> bytes:
    try:
        return ENCODER.encode(msgspec.json.decode(b'"%b"' % escapes[0]))[1:-1]
    except FAILURES:
        return escapes[0]


def classes_of(rows: list[Row]) -> dict[str, type] | None:
    """The class of each field, if these records would make a table. All nulls count as text."""
    keys = list(rows[0]) if rows else []
    if not keys or any(list(row) != keys for row in rows):
        return None
    found: dict[str, set[type]] = {key: {type(row[key]) for row in rows} for key in keys}
    classes = {key: kinds - {type(None)} or {str} for key, kinds in found.items()}
    if any(len(kinds) > 1 or not kinds <= {str, int, float, bool} for kinds in classes.values()):
        return None
    return {key: kinds.pop() for key, kinds in classes.items()}
