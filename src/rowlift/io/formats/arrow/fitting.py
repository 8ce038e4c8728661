"""Columns in the fewer types that Avro and ORC have. A value with no type there becomes text."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import pyarrow as pa
from pyarrow import types

from rowlift.io.formats.arrow.batches import Columns, joined
from rowlift.io.formats.arrow.from_python import array_of
from rowlift.io.formats.arrow.to_python import cast_to, values_of
from rowlift.io.formats.arrow.types import (
    TEXTS,
    DataType,
    carried_type,
    is_list,
    rewritten,
    types_within,
)
from rowlift.io.formats.cells import cell_text
from rowlift.model.specs import WriteOptions

Change = Callable[[DataType], DataType]
"""Gives a format's own type for one that it lacks, and any other unchanged."""

_WIDER = {
    pa.uint8(): pa.int16(),
    pa.uint16(): pa.int32(),
    pa.uint32(): pa.int64(),
    pa.uint64(): pa.decimal128(20, 0),
    pa.float16(): pa.float32(),
    pa.date64(): pa.date32(),
    pa.null(): pa.string(),
}
_PLAIN = WriteOptions()


def _common(kind: DataType) -> DataType:
    if types.is_decimal(kind):
        fits = 0 <= kind.scale <= kind.precision <= 38
        return pa.decimal128(kind.precision, kind.scale) if fits else pa.string()
    textual = types.is_duration(kind) or types.is_interval(kind) or types.is_union(kind)
    return pa.string() if textual or kind == pa.uuid() else _WIDER.get(kind, kind)


def fitted_schema(schema: pa.Schema, change: Change) -> pa.Schema:
    def fitted(kind: DataType) -> DataType:
        return rewritten(carried_type(kind), lambda it: change(_common(it)))

    return pa.schema([(field.name, fitted(field.type)) for field in schema])


def fitted_batch(columns: Columns, change: Change) -> pa.RecordBatch:
    arrays = {}
    for field, pieces, _ in columns:
        array, (target,) = joined(field, pieces), fitted_schema(pa.schema([field]), change).types
        pairs = zip(types_within(array.type), types_within(target), strict=False)
        if any(new in TEXTS and old not in TEXTS for old, new in pairs):
            array = array_of(target, [_spelled(it, target) for it in values_of(array)])
        arrays[field.name] = cast_to(target, array)
    return pa.RecordBatch.from_pydict(arrays)


def _spelled(value: Any, kind: DataType) -> Any:
    if value is None or kind in TEXTS:
        return cell_text(value, _PLAIN)
    if types.is_struct(kind):
        return {it.name: _spelled(value[it.name], it.type) for it in kind}
    if types.is_map(kind):
        pairs = value.items() if isinstance(value, dict) else value
        return [[_spelled(key, kind.key_type), _spelled(it, kind.item_type)] for key, it in pairs]
    return [_spelled(it, kind.value_type) for it in value] if is_list(kind) else value
