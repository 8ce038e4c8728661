"""Rejected records as JSON with a note of their types, and the way back."""

from __future__ import annotations

import base64
import re
import zlib
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime
from decimal import Context, Decimal, Inexact, InvalidOperation
from functools import lru_cache
from typing import Any

import pyarrow as pa
from pyarrow import types

from rowlift.io.formats.arrow.types import DataType, carried_type, is_list, moment_of, type_of
from rowlift.io.formats.json.codec import dumps
from rowlift.io.formats.moments import from_nanos, parse_nanos, zone_named
from rowlift.model.errors import RunError
from rowlift.model.types import OutOfRange, Row

_OUT_OF_RANGE = re.compile(r"-?infinity|.* BC|24:00:00|\d{5,}-\d\d-\d\d .*")
"""How Postgres spells the dates and times that Python cannot hold."""


def context_of(schema: pa.Schema) -> dict[str, Any]:
    packed = zlib.compress(schema.remove_metadata().serialize().to_pybytes())
    return {"format": "arrow", "schema": base64.b64encode(packed).decode()}


def schema_in(context: dict[str, Any]) -> pa.Schema:
    return _unpacked(str(context.get("schema")))[0]


@lru_cache(maxsize=16)
def _unpacked(text: str) -> tuple[pa.Schema, DataType]:
    try:
        schema = pa.ipc.read_schema(pa.py_buffer(zlib.decompress(base64.b64decode(text))))
    except (ValueError, OSError, zlib.error, pa.ArrowException) as error:
        fix = 'edit only "record" in a file of rejects'
        raise RunError("the column types kept with a reject are damaged", fix) from error
    return schema, carried_type(pa.struct(list(schema)))


def restored(record: Row, context: dict[str, Any]) -> Row:
    row: Row = _typed(_unpacked(str(context.get("schema")))[1], record)
    return row


def _typed(kind: DataType, value: Any) -> Any:
    """Restore a value's type. A value edited into something else is left for the pipeline."""
    if types.is_struct(kind) and isinstance(value, dict):
        kinds = {field.name: field.type for field in kind}
        return {key: _typed(kinds.get(key, pa.null()), item) for key, item in value.items()}
    if types.is_map(kind) and isinstance(value, dict):
        return {key: _typed(kind.item_type, item) for key, item in value.items()}
    if types.is_map(kind) and isinstance(value, list):
        return [_pair((kind.key_type, kind.item_type), pair) for pair in value]
    if is_list(kind) and isinstance(value, list):
        return [_typed(kind.value_type, item) for item in value]
    if isinstance(value, str | int | float | Decimal) and not isinstance(value, bool):
        with suppress(ValueError, ArithmeticError):
            return _scalar(kind, value)
    return value


def _pair(kinds: Sequence[DataType], pair: Any) -> Any:
    return list(map(_typed, kinds, pair)) if isinstance(pair, list) and len(pair) == 2 else pair


def _scalar(kind: DataType, value: Any) -> Any:
    if types.is_floating(kind):
        return float(value)
    if types.is_decimal(kind):
        number = Decimal(value if isinstance(value, str) else dumps(value).decode())
        exact = Context(prec=kind.precision, traps=[Inexact, InvalidOperation])
        with suppress(ArithmeticError):
            return exact.quantize(number, Decimal(1).scaleb(-kind.scale))
        return number
    if not isinstance(value, str):
        return value
    if moment := moment_of(kind):
        name = getattr(kind, "tz", None)
        if _OUT_OF_RANGE.fullmatch(value):
            return OutOfRange.of(moment[0] + "tz" * bool(name), value)
        if moment[0] == "datetime":
            with suppress(ValueError):
                # An edit that added or dropped the offset must not move the time.
                written = datetime.fromisoformat(value)
                if bool(written.tzinfo) != bool(name):
                    return written
        return from_nanos(moment[0], parse_nanos(moment[0], value), name and zone_named(name))
    return base64.b64decode(value, validate=True) if type_of(kind).kind == "bytes" else value
