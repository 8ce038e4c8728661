"""Gives values the types of a table's columns, exactly or not at all.

Left to themselves, the libraries would cut off nanoseconds and cast between text and numbers.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

import pyarrow as pa
from pyarrow import types

from rowlift.io.formats.arrow.from_python import InexactValue, array_of
from rowlift.io.formats.arrow.layout import settle, text_paths
from rowlift.io.formats.arrow.to_python import cast_to
from rowlift.io.formats.arrow.types import TEXTS, Array, DataType, carried_type, is_list, rewritten
from rowlift.io.formats.arrow.unify import ColumnPiece
from rowlift.io.formats.cells import cell_texts
from rowlift.model.specs import WriteOptions
from rowlift.model.types import Type

_WIDER: dict[DataType, DataType] = {
    pa.null(): pa.string(),
    pa.large_string(): pa.string(),
    pa.large_binary(): pa.binary(),
    pa.uint8(): pa.int16(),
    pa.uint16(): pa.int32(),
    pa.uint32(): pa.int64(),
    pa.uint64(): pa.decimal128(20, 0),
    pa.float16(): pa.float32(),
    pa.date64(): pa.date32(),
}


def common_type(kind: DataType) -> DataType | None:
    """The type that both formats have for one that is not nested, if there is any."""
    if isinstance(kind, pa.BaseExtensionType) or types.is_duration(kind) or types.is_time(kind):
        return None
    if types.is_timestamp(kind):
        return pa.timestamp("us", kind.tz and "UTC")
    if types.is_decimal(kind):
        fits = 0 <= kind.scale <= kind.precision <= 38
        return pa.decimal128(kind.precision, kind.scale) if fits else None
    return pa.binary() if types.is_fixed_size_binary(kind) else _WIDER.get(kind, kind)


def column_type(kind: DataType, stored: Callable[[DataType], DataType | None]) -> DataType:
    """The type of a new column. What the format has no type for is text."""

    def change(inner: DataType) -> DataType:
        if is_list(inner):
            return pa.list_(inner.value_type)
        return inner if types.is_nested(inner) else stored(inner) or pa.string()

    return rewritten(carried_type(kind), change)


def in_type(kind: DataType, piece: ColumnPiece, hint: Type | None) -> Array:
    """A chunk's column in the type of a table's column. Raises InexactValue."""
    array = piece.array
    if array.null_count == len(array):
        return pa.nulls(len(array), kind)
    is_widened = piece.seen and any(text_paths("column", settle(piece.seen, hint)))
    if is_widened or _family(array.type) != _family(kind):
        return from_values(kind, piece.values())
    try:
        return cast_to(kind, array)
    except pa.ArrowInvalid:
        raise InexactValue from None


def from_values(kind: DataType, values: list[Any]) -> Array:
    """Raises InexactValue."""
    return array_of(kind, _with_text(kind, values))


def _with_text(kind: DataType, values: list[Any]) -> list[Any]:
    """Spell as in CSV whatever stands where the type has text."""
    if kind in TEXTS:
        return cell_texts(values, WriteOptions())
    if is_list(kind):
        return [
            _with_text(kind.value_type, list(it)) if isinstance(it, list | tuple) else it
            for it in values
        ]
    if not types.is_struct(kind):
        return values
    inner = {it.name: it.type for it in kind}
    return [
        {key: _with_text(inner.get(key, pa.null()), [it])[0] for key, it in value.items()}
        if isinstance(value, dict)
        else value
        for value in values
    ]


def _family(kind: DataType) -> DataType:
    """A type that stands for all of those between which Arrow's own cast checks every value."""

    def change(inner: DataType) -> DataType:
        if types.is_integer(inner):
            return pa.int64()
        if types.is_timestamp(inner):
            return pa.timestamp("us", inner.tz and "UTC")
        if types.is_decimal(inner):
            return pa.decimal128(1, 0)
        if types.is_large_list(inner):
            return pa.list_(inner.value_field)
        return _WIDER[inner] if inner in (pa.large_string(), pa.large_binary()) else inner

    return rewritten(kind, change)


def misfits(kind: DataType, values: list[Any], start: int = 0) -> Iterator[int]:
    """The positions of the values that the type cannot hold, found by halving."""
    try:
        from_values(kind, values)
    except InexactValue:
        if half := len(values) // 2:
            yield from misfits(kind, values[:half], start)
            yield from misfits(kind, values[half:], start + half)
        else:
            yield start
