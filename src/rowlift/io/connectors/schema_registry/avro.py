"""Avro as JSON, spelt as rowlift writes any typed record, and back with nothing rounded."""

from __future__ import annotations

import json
import struct
from base64 import b64decode
from datetime import datetime
from decimal import Decimal
from io import BytesIO
from typing import Any
from uuid import UUID

import fastavro

from rowlift.io.formats.arrow.json_text import json_texts
from rowlift.io.formats.arrow.types import moment_of
from rowlift.io.formats.avro.schemas import DURATION, MOMENTS, Reading, Schema
from rowlift.io.formats.json.codec import dumps, loads
from rowlift.io.formats.moments import parse_nanos
from rowlift.model.errors import Invalid
from rowlift.model.types import Row, is_exact_as_float

_BITS = {"int": 32, "long": 64}
_CLASSES = {"null": type(None), "boolean": bool, "string": str}
_NOT_FINITE = ("NaN", "Infinity", "-Infinity")


class Codec:
    def __init__(self, text: str, references: dict[str, str]) -> None:
        self._named: dict[str, Schema] = {}
        *others, self._schema = (
            fastavro.parse_schema(json.loads(it), self._named, _ignore_default_error=True)
            for it in [*references.values(), text]
        )
        named: dict[str, Schema] = {}
        *_, self._reading = (
            fastavro.parse_schema(Reading(it).schema, named) for it in [*others, self._schema]
        )
        if not (isinstance(self._reading, dict) and self._reading["type"] == "record"):
            self._reading, self._schema = (
                {
                    "type": "record",
                    "name": "rowlift.Value",
                    "fields": [{"name": "value", "type": it}],
                }
                for it in (self._reading, self._schema)
            )

    def decode(self, data: bytes) -> bytes:
        record: Any = fastavro.schemaless_reader(stream := BytesIO(data), self._reading)
        if stream.tell() != len(data):
            raise ValueError("it has more bytes than its schema needs")
        return json_texts([record])[0]

    def encode(self, record: Row, message_type: str | None) -> bytes:
        value = self._stored(self._schema, loads(json_texts([record])[0]))
        try:
            fastavro.schemaless_writer(data := BytesIO(), self._schema, value)
        except (ValueError, TypeError) as error:
            raise Invalid.because("schema", str(error)[:300]) from None
        return data.getvalue()

    def _stored(self, schema: Schema, value: Any) -> Any:
        """What fastavro must be given for a JSON value. Raises Invalid."""
        if isinstance(schema, list):
            return self._in_union(schema, value)
        if isinstance(schema, str):
            schema = self._named.get(schema, {"type": schema})
        match schema["type"], value:
            case "record", dict():
                return self._record(schema, value)
            case "array", list():
                return [self._under(f"[{at}]", schema["items"], it) for at, it in enumerate(value)]
            case "map", dict():
                return {key: self._under(key, schema["values"], it) for key, it in value.items()}
        try:
            return _scalar(schema, value)
        except (ValueError, TypeError, LookupError, ArithmeticError, struct.error):
            kind = schema.get("logicalType", schema["type"])
            raise Invalid.because("schema", f"the value is not exactly an Avro {kind}") from None

    def _under(self, name: str, schema: Schema, value: Any) -> Any:
        try:
            return self._stored(schema, value)
        except Invalid as invalid:
            raise Invalid(*invalid.under(name)) from None

    def _record(self, schema: Schema, value: Row) -> Row:
        stored = {
            name: self._under(name, field["type"], value.get(name))
            for field in schema["fields"]
            if (name := field["name"]) in value or "default" not in field
        }
        for name in value.keys() - stored.keys():
            raise Invalid(*Invalid.because("schema", "the schema has no such field").under(name))
        return stored

    def _in_union(self, branches: list[Schema], value: Any) -> tuple[str, Any]:
        failure = Invalid.because("schema", "the value fits no type of the union")
        for branch in branches:
            name = branch if isinstance(branch, str) else branch.get("name", branch["type"])
            try:
                return name, self._stored(branch, value)
            except Invalid as invalid:
                failure = failure if name == "null" else invalid
        raise failure


def _scalar(schema: Schema, value: Any) -> Any:
    base, logical = schema["type"], schema.get("logicalType")
    if (moment := MOMENTS.get((base, logical))) and type(value) is str:
        kind, step = moment_of(moment)  # type: ignore[misc]
        if kind == "datetime":
            with_offset = bool(datetime.fromisoformat(value).tzinfo)
            _require(with_offset == bool(moment.tz))
        value, rest = divmod(parse_nanos(kind, value), step)
        _require(not rest)
    if base in _BITS:
        _require(type(value) is int and -1 <= value >> _BITS[base] - 1 <= 0)
    elif base in ("float", "double"):
        return _float(value, single=base == "float")
    elif base in ("bytes", "fixed"):
        return _bytes(schema, value)
    else:
        _require(value in schema["symbols"] if base == "enum" else type(value) is _CLASSES[base])
    return value


def _float(value: Any, *, single: bool) -> float:
    if value in _NOT_FINITE:
        return float(value)
    _require(isinstance(value, float) or (type(value) is int and is_exact_as_float(value)))
    if single:
        (kept,) = struct.unpack("f", struct.pack("f", value))
        _require(any(float(f"{kept:.{digits}g}") == value for digits in (6, 7, 8, 9, 17)))
    return float(value)


def _bytes(schema: Schema, value: Any) -> bytes:
    logical, size = schema.get("logicalType"), schema.get("size")
    if logical == "decimal":
        sign, digits, exponent = Decimal(dumps(value).decode().strip('"')).as_tuple()
        scaled = Decimal((sign, digits, int(exponent) + schema.get("scale", 0)))
        _require(scaled.adjusted() < schema["precision"] or not scaled)
        _require(scaled == scaled.to_integral_value())
        return int(scaled).to_bytes(size or int(scaled).bit_length() // 8 + 1, signed=True)
    if (logical, size) == ("duration", 12):
        return struct.pack("<III", *(value[it] for it in DURATION))
    _require(type(value) is str)
    data = UUID(value).bytes if (logical, size) == ("uuid", 16) else b64decode(value, validate=True)
    _require(size in (None, len(data)))
    return data


def _require(holds: bool) -> None:
    if not holds:
        raise ValueError
