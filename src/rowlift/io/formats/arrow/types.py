"""Arrow's types beside rowlift's."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import Any

import pyarrow as pa
from msgspec.structs import replace
from pyarrow import types

from rowlift.io.formats.moments import DAY, UNITS, Kind
from rowlift.model.types import Type

# pyarrow's classes are generic over their types, which here are known only at run time.
Array = Any
DataType = Any
Field = Any

CATEGORIES = b"rowlift.categories"
"""The metadata key for the order of an ordered dictionary, which is kept as a JSON array."""

_SIMPLE: dict[str, DataType] = {
    "string": pa.string(),
    "byte": pa.int8(),
    "short": pa.int16(),
    "int": pa.int32(),
    "long": pa.int64(),
    "double": pa.float64(),
    "boolean": pa.bool_(),
    "date": pa.date32(),
    "bytes": pa.binary(),
    "any": pa.null(),
}
_KINDS: dict[DataType, str] = {
    **{arrow: kind for kind, arrow in _SIMPLE.items()},
    pa.large_string(): "string",
    pa.string_view(): "string",
    pa.uuid(): "string",
    pa.large_binary(): "bytes",
    pa.uint8(): "short",
    pa.uint16(): "int",
    pa.uint32(): "long",
    pa.uint64(): "big_integer",
    pa.float16(): "float",
    pa.float32(): "float",
}
TEXTS = (pa.string(), pa.large_string(), pa.string_view())


def declared_types(schema: pa.Schema) -> dict[str, Type]:
    return {field.name: _declared(field) for field in schema}


def _declared(field: Field) -> Type:
    native = pa.schema([field.with_name("")]).serialize().to_pybytes()
    return replace(type_of(carried_type(field.type)), native=native)


@lru_cache(maxsize=4096)
def native_field(native: bytes) -> Field:
    return pa.ipc.read_schema(pa.py_buffer(native)).field(0)


def with_categories(field: Field, dictionary: Array) -> Field:
    """The field, noting the order of its dictionary so that a writer can keep it."""
    if dictionary.type not in TEXTS:
        return field
    order = json.dumps(dictionary.drop_null().to_pylist())
    return field.with_metadata({**(field.metadata or {}), CATEGORIES: order})


def is_ordered(kind: DataType) -> bool:
    return bool(types.is_dictionary(kind) and kind.ordered)


def type_of(kind: DataType) -> Type:
    """What functions receive from an array of a carried type."""
    if types.is_decimal(kind):
        return Type("decimal", precision=kind.precision, scale=kind.scale)
    if moment := moment_of(kind):
        return Type("any" if moment[0] == "duration" else moment[0])
    if types.is_struct(kind):
        return Type("record", fields=tuple((it.name, type_of(it.type)) for it in kind))
    if is_list(kind):
        return Type("array", item=type_of(kind.value_type))
    return Type("bytes" if types.is_fixed_size_binary(kind) else _KINDS.get(kind, "any"))


def arrow_type(layout: Type) -> DataType:
    unit: Any = "ns" if layout.nanos else "us"
    match layout.kind:
        case "json" | "iso":
            return pa.string()
        case "decimal":
            make = pa.decimal128 if layout.precision <= 38 else pa.decimal256
            return make(layout.precision, layout.scale)
        case "datetime":
            return pa.timestamp(unit, layout.zone or None)
        case "time":
            return pa.time64(unit)
        case "duration":
            return pa.duration(unit)
        case "record":
            return pa.struct([(name, arrow_type(inner)) for name, inner in layout.fields])
        case "array":
            assert layout.item
            return pa.list_(arrow_type(layout.item))
    return _SIMPLE[layout.kind]


def moment_of(kind: DataType) -> tuple[Kind, int] | None:
    """For a type that counts time: what it counts, and the nanoseconds in one step."""
    if types.is_date(kind):
        return "date", DAY if types.is_date32(kind) else UNITS["ms"]
    if types.is_timestamp(kind):
        return "datetime", UNITS[kind.unit]
    if types.is_time(kind) or types.is_duration(kind):
        return "time" if types.is_time(kind) else "duration", UNITS[kind.unit]
    return None


def counter_of(kind: DataType) -> DataType:
    return pa.int32() if kind.bit_width == 32 else pa.int64()


def is_list(kind: DataType) -> bool:
    return types.is_list(kind) or types.is_large_list(kind) or types.is_fixed_size_list(kind)


def is_list_view(kind: DataType) -> bool:
    return types.is_list_view(kind) or types.is_large_list_view(kind)


def rewritten(kind: DataType, change: Callable[[DataType], DataType]) -> DataType:
    """The type with `change` applied to it, and then to each type inside it."""

    def inner(field: Field) -> Field:
        return field.with_type(rewritten(field.type, change))

    kind = change(kind)
    if types.is_struct(kind):
        return pa.struct(list(map(inner, kind)))
    if types.is_map(kind):
        return pa.map_(inner(kind.key_field), inner(kind.item_field), kind.keys_sorted)
    if types.is_fixed_size_list(kind):
        return pa.list_(inner(kind.value_field), kind.list_size)
    if is_list(kind):
        return (pa.list_ if types.is_list(kind) else pa.large_list)(inner(kind.value_field))
    return kind


def types_within(kind: DataType) -> Iterator[DataType]:
    yield kind
    for position in range(kind.num_fields):
        yield from types_within(kind.field(position).type)


def carried_type(kind: DataType) -> DataType:
    """The type in which values are worked on: without dictionaries, views or other wrapping."""
    if types.is_primitive(kind) or types.is_string(kind) or types.is_large_string(kind):
        return kind
    return rewritten(kind, _unwrapped)


def without_views(kind: DataType) -> DataType:
    """Replace a dictionary of views, as Polars makes, since pyarrow cannot decode or write one."""
    if not types.is_dictionary(kind):
        return kind
    return pa.dictionary(kind.index_type, carried_type(kind.value_type), kind.ordered)


def _unwrapped(kind: DataType) -> DataType:
    if isinstance(kind, pa.BaseExtensionType) and kind != pa.uuid():
        return _unwrapped(kind.storage_type)
    if types.is_dictionary(kind) or types.is_run_end_encoded(kind):
        return _unwrapped(kind.value_type)
    if is_list_view(kind):
        return pa.large_list(kind.value_field)
    if types.is_string_view(kind):
        return pa.large_string()
    return pa.large_binary() if types.is_binary_view(kind) else kind
