"""Arrow arrays as plain Python values. pandas plays no part, and no value is out of reach."""

from __future__ import annotations

from itertools import islice, repeat
from typing import Any

import pyarrow as pa
from pyarrow import types

from rowlift.io.formats.arrow.arrays import as_list, refloated
from rowlift.io.formats.arrow.from_python import array_of
from rowlift.io.formats.arrow.types import (
    Array,
    DataType,
    carried_type,
    counter_of,
    is_list,
    is_list_view,
    moment_of,
    rewritten,
    types_within,
    without_views,
)
from rowlift.io.formats.moments import from_nanos, zone_named
from rowlift.model.rows import rows_from
from rowlift.model.types import Row

_INTERVAL = ("months", "days", "nanoseconds")


def carried(array: Array) -> Array:
    """One contiguous array of the `carried_type`."""
    if isinstance(array, pa.ChunkedArray):
        if not array.num_chunks:
            return pa.nulls(0, carried_type(array.type))
        chunks = list(map(carried, array.chunks))
        return chunks[0] if len(chunks) == 1 else pa.concat_arrays(chunks)
    target = carried_type(array.type)
    if array.type == target:
        return array
    if isinstance(array, pa.ExtensionArray):
        return carried(array.storage)
    if types.is_dictionary(array.type):
        return carried(array.dictionary).take(array.indices)
    if types.is_run_end_encoded(array.type):
        import pyarrow.compute as pc

        return carried(pc.call_function("run_end_decode", [array]))
    return cast_to(target, array)


def cast_to(target: DataType, array: Array) -> Array:
    if array.type == target:
        return array
    # pyarrow's casts give wrong lengths for list views, and for lists of the null type.
    if any(is_list_view(it) or types.is_null(it) for it in types_within(array.type)):
        return array_of(target, values_of(array))
    return array.cast(rewritten(array.type, without_views)).cast(target)


def rows_of(data: pa.RecordBatch | pa.Table) -> list[Row]:
    columns = [values_of(carried(column)) for column in data.columns]
    return _records(data.schema.names, columns, data.num_rows)


def values_of(array: Array) -> list[Any]:
    """The values of a carried array. Bytes that are not UTF-8 stay in text as lone surrogates."""
    kind = array.type
    if moment := moment_of(kind):
        return _moments(array, *moment)
    if types.is_struct(kind):
        children = [values_of(carried(child)) for child in array.flatten()]
        return _nulled(array, _records([field.name for field in kind], children, len(array)))
    if types.is_map(kind):
        lists = values_of(as_list(array))
        return [None if pairs is None else _mapping(pairs) for pairs in lists]
    if is_list(kind) or is_list_view(kind):
        items = iter(values_of(carried(array.flatten())))
        lengths = array.value_lengths().to_pylist()
        return [None if length is None else list(islice(items, length)) for length in lengths]
    if types.is_float32(kind):
        array = refloated(array, pa.float64())
    if kind == pa.uuid():
        return [value and str(value) for value in array.to_pylist()]
    if types.is_interval(kind):
        return [it and dict(zip(_INTERVAL, it, strict=True)) for it in array.to_pylist()]
    try:
        values: list[Any] = array.to_pylist()
    except UnicodeDecodeError:
        raw = array.cast(pa.large_binary()).to_pylist()
        return [None if it is None else it.decode("utf-8", "surrogateescape") for it in raw]
    return values


def _moments(array: Array, kind: Any, step: int) -> list[Any]:
    name = getattr(array.type, "tz", None)
    zone = zone_named(name) if name else None
    counts = array.view(counter_of(array.type)).to_pylist()
    made = {it: None if it is None else from_nanos(kind, it * step, zone) for it in set(counts)}
    return list(map(made.__getitem__, counts))


def _records(names: list[str], columns: list[list[Any]], count: int) -> list[Row]:
    return rows_from(names, zip(*columns, strict=True) if columns else repeat((), count))


def _nulled(array: Array, values: list[Any]) -> list[Any]:
    if not array.null_count:
        return values
    valid = array.is_valid().to_pylist()
    return [value if kept else None for value, kept in zip(values, valid, strict=True)]


def _mapping(entries: list[Row]) -> Any:
    """A dict where the keys are distinct text, and otherwise a list of [key, value]."""
    pairs = [list(entry.values()) for entry in entries]
    texts = {key: value for key, value in pairs if isinstance(key, str)}
    return texts if len(texts) == len(pairs) else pairs
