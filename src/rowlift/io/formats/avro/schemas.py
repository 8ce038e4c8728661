"""Avro's types as Arrow's, and back."""

from __future__ import annotations

import struct
from collections.abc import Callable
from functools import partial
from itertools import count
from typing import Any
from uuid import UUID

import numpy as np
import pyarrow as pa
from pyarrow import types

from rowlift.io.formats.arrow.types import DataType, is_list, moment_of
from rowlift.io.formats.moments import from_nanos, zone_named
from rowlift.model.extras import needs_extra

with needs_extra("avro"):
    import fastavro.read

Schema = Any

_PRIMITIVES: dict[str, DataType] = {
    "null": pa.null(),
    "boolean": pa.bool_(),
    "int": pa.int32(),
    "long": pa.int64(),
    "float": pa.float32(),
    "double": pa.float64(),
    "bytes": pa.binary(),
    "string": pa.string(),
}
_UNITS: dict[str, Any] = {"millis": "ms", "micros": "us", "nanos": "ns"}
MOMENTS: dict[tuple[str, str], DataType] = {
    ("int", "date"): pa.date32(),
    ("int", "time-millis"): pa.time32("ms"),
    ("long", "time-micros"): pa.time64("us"),
    **{("long", f"timestamp-{name}"): pa.timestamp(it, "UTC") for name, it in _UNITS.items()},
    **{("long", f"local-timestamp-{name}"): pa.timestamp(it) for name, it in _UNITS.items()},
}
DURATION = ("months", "days", "milliseconds")
_FIXED = {
    ("uuid", 16): pa.uuid(),
    ("duration", 12): pa.struct([(name, pa.int64()) for name in DURATION]),
}
_MOST_DIGITS = 76
_MOST_TYPES = 100_000
"""Named types that each use the one before twice would otherwise take for ever to spell out."""
_OURS = "rowlift-"


def _moment(kind: DataType, value: int, *_: object) -> Any:
    unit, step = moment_of(kind)  # type: ignore[misc]
    return from_nanos(unit, value * step, zone_named("UTC") if getattr(kind, "tz", None) else None)


_READERS: dict[str, Callable[..., Any]] = {
    **{f"{base}-{_OURS}{name}": partial(_moment, it) for (base, name), it in MOMENTS.items()},
    f"float-{_OURS}shortest": lambda value, *_: float(str(np.float32(value))),
    f"fixed-{_OURS}uuid": lambda data, *_: str(UUID(bytes=data)),
    f"fixed-{_OURS}duration": lambda data, *_: dict(
        zip(DURATION, struct.unpack("<III", data), strict=True)
    ),
}
"""For fastavro, under names of their own, so that the user's use of it is not affected.

They give the values that the same types give in Parquet, beyond Python's range too.
"""
fastavro.read.LOGICAL_READERS.update(_READERS)


class Reading:
    """A file's schema as an Arrow type, and with the logical types of `_READERS`."""

    def __init__(self, schema: Schema) -> None:
        """`schema` is from fastavro's `parse_schema`, so that every name is a full one."""
        self._named: dict[str, tuple[DataType, int]] = {}
        self._count = 0
        self.schema, self.type = self._read(schema)

    def _read(self, schema: Schema) -> tuple[Schema, DataType]:
        self._count += 1
        if self._count > _MOST_TYPES:
            raise ValueError(f"its schema has more than {_MOST_TYPES:,} parts")
        if "float" in (schema, isinstance(schema, dict) and schema["type"]):
            return {"type": "float", "logicalType": f"{_OURS}shortest"}, pa.float32()
        if isinstance(schema, str):
            # A type that holds itself, like a union of several, has no one Arrow type.
            kind, size = self._named.get(schema, (_PRIMITIVES.get(schema, pa.null()), 0))
            self._count += size
            return schema, kind
        if isinstance(schema, list):
            branches, kinds = zip(*map(self._read, schema), strict=True)
            some = [it for it, branch in zip(kinds, branches, strict=True) if branch != "null"]
            return list(branches), some[0] if len(some) == 1 else pa.null()
        before = self._count
        own = {key: it for key, it in schema.items() if not key.startswith(("__", "logicalType"))}
        kind = self._logical(schema, own) or self._complex(own)
        if "name" in own:
            self._named[own["name"]] = kind, self._count - before
        return own, kind

    def _logical(self, schema: Schema, own: Schema) -> DataType | None:
        base, name = schema["type"], schema.get("logicalType")
        if name == "decimal" and base in ("bytes", "fixed"):
            own["logicalType"], digits = name, schema["precision"]
            make = pa.decimal128 if digits <= 38 else pa.decimal256
            return make(digits, schema.get("scale", 0)) if digits <= _MOST_DIGITS else pa.null()
        kind = MOMENTS.get((base, name)) or _FIXED.get((name, schema.get("size")))
        if kind:
            own["logicalType"] = _OURS + name
        return kind

    def _complex(self, own: Schema) -> DataType:
        match own["type"]:
            case "record" | "error":
                pairs = [(it["name"], *self._read(it["type"])) for it in own["fields"]]
                own["fields"] = [{"name": name, "type": it} for name, it, _ in pairs]
                return pa.struct([(name, kind) for name, _, kind in pairs])
            case "array":
                own["items"], kind = self._read(own["items"])
                return pa.list_(kind)
            case "map":
                own["values"], kind = self._read(own["values"])
                return pa.map_(pa.string(), kind)
            case "fixed":
                return pa.binary(own["size"])
        return pa.string() if own["type"] == "enum" else _PRIMITIVES[own["type"]]


def in_avro(kind: DataType) -> DataType:
    """The nearest Arrow type that Avro has."""
    if types.is_timestamp(kind):
        return pa.timestamp("ms" if kind.unit == "s" else kind.unit, kind.tz and "UTC")
    if types.is_time(kind):
        return {"s": pa.time32("ms"), "ns": pa.string()}.get(kind.unit, kind)
    if types.is_map(kind) and not types.is_string(kind.key_type):
        return pa.map_(pa.string(), kind.item_type)
    if types.is_fixed_size_binary(kind) or types.is_large_binary(kind):
        return pa.binary()
    if types.is_large_string(kind):
        return pa.string()
    return pa.int32() if kind in (pa.int8(), pa.int16()) else kind


def avro_schema(schema: pa.Schema) -> Schema:
    """The schema for columns of `in_avro` types. Every value may be null."""
    numbers = count()
    simple: dict[DataType, Schema] = {kind: name for name, kind in _PRIMITIVES.items()}
    simple |= {kind: {"type": base, "logicalType": name} for (base, name), kind in MOMENTS.items()}

    def of(kind: DataType) -> Schema:
        if types.is_struct(kind):
            name = f"Record{next(numbers) or ''}"
            fields = [
                {"name": it.name, "type": ["null", of(it.type)], "default": None} for it in kind
            ]
            return {"type": "record", "name": name, "fields": fields}
        if types.is_map(kind):
            return {"type": "map", "values": ["null", of(kind.item_type)]}
        if is_list(kind):
            return {"type": "array", "items": ["null", of(kind.value_type)]}
        if types.is_decimal(kind):
            digits = {"precision": kind.precision, "scale": kind.scale}
            return {"type": "bytes", "logicalType": "decimal", **digits}
        return simple[kind]

    return of(pa.struct(list(schema)))
