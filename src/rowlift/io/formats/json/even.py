"""JSON Lines as a table, where every record has the same keys in the same order.

msgspec decodes each line to a struct with the types that the first lines had. The table stands
only if writing those structs gives the input back, so a wrong guess costs only the attempt.
"""

from __future__ import annotations

from contextlib import suppress
from functools import lru_cache
from itertools import chain
from typing import Any

import msgspec
from msgspec import Raw
from msgspec.structs import astuple

from rowlift.io.formats.json.codec import ENCODER, FAILURES, RECORD
from rowlift.io.formats.json.records import BLOCK_BYTES, RecordDecoder, blocks
from rowlift.model.flow import Columnar

_GLANCE_BYTES = 1 << 10
_TABLE_BLOCK_BYTES = 1 << 19
"""Smaller blocks cost more calls to Polars, and larger ones fall out of the processor's cache."""
_TEXTS = msgspec.json.Decoder(list[str | None])
_SCALARS = {str, int, float, bool}

_Types = dict[str, Any]


def column_types(lines: bytes) -> _Types | None:
    """The class of each field, or None for one that has several. All nulls count as text.

    The result is None if the records are not even.
    """
    try:
        rows = RECORD.decode_lines(lines)
    except FAILURES:
        return None
    keys = list(rows[0]) if rows else []
    # Lines are compared without their spaces, so keys must differ in more than those.
    distinct = len({key.replace(" ", "") for key in keys}) == len(keys)
    if not (keys and distinct) or any(list(row) != keys for row in rows):
        return None
    found = {key: {type(row[key]) for row in rows} - {type(None)} or {str} for key in keys}
    return {key: it.pop() if len(it) == 1 and it <= _SCALARS else None for key, it in found.items()}


def table_of(lines: bytes, decoder: RecordDecoder) -> Columnar | None:
    """The lines as a table, or None. Polars is imported only if the first lines are even."""
    read = {}
    # Look at a few bytes first: every chunk is tested, and unsuitable ones usually fail early.
    for size in (_GLANCE_BYTES, BLOCK_BYTES):
        types = column_types(next(blocks(lines, size), b"")) or {}
        read = {key: types[key] for key in types if decoder.projection.under(key)}
        if not read or None in read.values():
            return None
    lines += b"" if lines.endswith(b"\n") else b"\n"
    typed = {key: kind or Raw for key, kind in types.items()}
    # The encoder spells some escapes and numbers in its own way, but it leaves raw values alone.
    untyped = {key: Raw if read.get(key, str) is str else read[key] for key in types}
    for attempt in (typed, untyped):
        # An integer may be too large for a column.
        with suppress(*FAILURES, OverflowError, TypeError):
            return _table(lines, attempt, read, decoder)
    return None


def _table(lines: bytes, types: _Types, read: _Types, decoder: RecordDecoder) -> Columnar:
    import polars as pl

    from rowlift.model.columns import Column, ObjectColumn, SeriesColumn, Table
    from rowlift.model.columns.values import CLASS_DTYPES

    pieces: dict[str, list[Any]] = {key: [] for key in types}
    height, width = 0, len(types)
    for block in blocks(lines, _TABLE_BLOCK_BYTES):
        cells = list(chain.from_iterable(map(astuple, _records(block, types, decoder))))
        height += len(cells) // width
        for at, (key, kind) in enumerate(types.items()):
            values = cells[at::width]
            if kind is Raw and key in read:
                kind, values = str, _TEXTS.decode(ENCODER.encode(values))
            pieces[key] += values if kind is Raw else [pl.Series(values, dtype=CLASS_DTYPES[kind])]
    columns: dict[str, Column] = {
        key: ObjectColumn(it) if type(it[0]) is Raw else SeriesColumn(pl.concat(it, rechunk=True))
        for key, it in pieces.items()
    }
    return Table(columns, height)


def _records(block: bytes, types: _Types, decoder: RecordDecoder) -> list[Any]:
    """A struct for each line. Raises one of FAILURES unless they account for the block."""
    records = _decoder(tuple(types.items())).decode_lines(block)
    written = ENCODER.encode_lines(records)
    whole = written == block or _tight(written) == _tight(block)
    if not whole or (Raw in types.values() and not decoder.are_sound(block, len(records))):
        raise ValueError
    return records


def _tight(lines: bytes) -> bytes:
    return lines.translate(None, b" \r")


@lru_cache(maxsize=32)
def _decoder(types: tuple[tuple[str, Any], ...]) -> msgspec.json.Decoder[Any]:
    """Raises ValueError for a key that a struct cannot have."""
    keys = {f"field_{at}": key for at, (key, _) in enumerate(types)}
    kinds = [kind if kind is Raw else kind | None for _, kind in types]
    record = msgspec.defstruct("Record", zip(keys, kinds, strict=True), rename=keys, gc=False)
    return msgspec.json.Decoder(record)
