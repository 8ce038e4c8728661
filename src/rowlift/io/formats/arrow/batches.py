"""The rows of one batch, which a worker gathers from several parts and encodes."""

from __future__ import annotations

import mmap
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import pyarrow as pa
from msgspec import Struct
from pyarrow import types

from rowlift.io.files.file_buffer import in_file
from rowlift.io.formats.arrow.arrays import unpacked
from rowlift.io.formats.arrow.to_python import carried, cast_to
from rowlift.io.formats.arrow.types import Array, DataType, Field, carried_type

T = TypeVar("T")

Columns = Iterator[tuple[Field, list[Array], Array | None]]
"""Each field of a batch, with its pieces in order, and its dictionary if it needs one."""


class PartRows(Struct, frozen=True):
    """Some rows of one part. The part's bytes travel by reference."""

    body: Any
    columns: list[slice | Array]
    """For each column, the slice of `body` with its stream, or an array of just these rows."""
    start: int
    stop: int

    def array(self, index: int) -> Array:
        column = self.columns[index]
        if not isinstance(column, slice):
            return column
        return array_in_stream(memoryview(self.body)[column])[self.start : self.stop]


def array_in_stream(stream: Any) -> Array:
    return carried(unpacked(stream).column(0))


def retyped(array: Array, kind: DataType) -> Array:
    """Convert an array to `kind`. Polars sends decimals and datetimes as their stored integers."""
    if array.type == kind:
        return array
    stored = types.is_decimal(kind) or (types.is_timestamp(kind) and array.type == pa.int64())
    return array.view(kind) if stored else cast_to(kind, array)


def joined(field: Field, pieces: list[Array]) -> Array:
    """One array of the field's carried type."""
    kind = carried_type(field.type)
    return pa.concat_arrays([retyped(piece, kind) for piece in pieces])


def in_field_type(field: Field, array: Array, dictionary: Array | None) -> Array:
    """Convert a carried array to the field's type. Any `dictionary` must hold every value."""
    kind = field.type
    if dictionary is None:
        return array if array.type == kind else array.cast(kind)
    import pyarrow.compute as pc

    indices = pc.index_in(array, value_set=dictionary).cast(kind.index_type)
    values = dictionary.cast(kind.value_type)
    return pa.DictionaryArray.from_arrays(indices, values, ordered=kind.ordered)


def encoded_batch(
    encode: Callable[[Columns], T],
    schema: bytes,
    rows: list[PartRows],
    dictionaries: dict[str, Array],
) -> T:
    """Gather and encode one batch, in a worker. `schema` is a serialized Arrow schema."""
    fields = pa.ipc.read_schema(pa.py_buffer(schema))
    return encode(_columns(fields, rows, dictionaries))


def _columns(schema: pa.Schema, rows: list[PartRows], dictionaries: dict[str, Array]) -> Columns:
    files = [file for it in rows if (file := in_file(it.body))]
    for index, field in enumerate(schema):
        yield field, [it.array(index) for it in rows], dictionaries.get(field.name)
        # The pages of a column that is done need not stay in this process.
        for file in files:
            file.madvise(mmap.MADV_DONTNEED)
