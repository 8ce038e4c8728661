"""Whether lines of JSON can be a table: whether they have the same keys in the same order."""

from __future__ import annotations

from typing import Any

from msgspec import Raw

from rowlift.io.formats.json.codec import ENCODER, FAILURES, RECORD
from rowlift.io.formats.json.records import BLOCK_BYTES, RecordDecoder, blocks
from rowlift.model.flow import Columnar

_GLANCE_BYTES = 1 << 10
_SCALARS = {str, int, float, bool}


def column_types(lines: bytes) -> dict[str, type] | None:
    """The class of each field. All nulls count as text, and other values with no text as `Raw`.

    The result is None if the records are not even.
    """
    try:
        rows = RECORD.decode_lines(lines)
        keys = list(rows[0]) if rows else []
        if not keys or any(list(row) != keys for row in rows) or b"\\" in ENCODER.encode(keys):
            return None
        return {key: _class_of([row[key] for row in rows]) for key in keys}
    except FAILURES:
        return None


def _class_of(values: list[Any]) -> type:
    found = set(map(type, values)) - {type(None)} or {str}
    if len(found) == 1 and found <= _SCALARS:
        return found.pop()
    if b'"' in ENCODER.encode(values):
        raise ValueError
    return Raw


def table_of(lines: bytes, decoder: RecordDecoder) -> Columnar | None:
    """The lines as a table, or None. Polars is imported only if the first lines are even."""
    # Look at a few bytes first: every chunk is tested, and unsuitable ones usually fail early.
    for size in (_GLANCE_BYTES, BLOCK_BYTES):
        types = column_types(next(blocks(lines, size), b"")) or {}
        read = {key for key in types if decoder.projection.under(key)}
        if not read or any(types[key] is Raw for key in read):
            return None
    from rowlift.io.formats.json.even_columns import split

    return split(lines, types, read, decoder.nesting)
