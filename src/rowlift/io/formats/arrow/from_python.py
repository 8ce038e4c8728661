"""Python values as Arrow arrays, exactly or not at all.

The arrays are built from buffers, because `pyarrow.array` imports pandas, truncates floats and
nanoseconds, and reads naive datetimes as UTC.
"""

from __future__ import annotations

import struct
from array import array as packed
from collections.abc import Iterable, Sequence
from decimal import Context, Decimal, DecimalException, Inexact, InvalidOperation
from itertools import accumulate, chain, repeat
from operator import is_not
from types import NoneType
from typing import Any
from uuid import UUID

import pyarrow as pa
from pyarrow import types

from rowlift.io.formats.arrow.arrays import refloated
from rowlift.io.formats.arrow.json_text import json_text
from rowlift.io.formats.arrow.layout import kind_of
from rowlift.io.formats.arrow.types import Array, DataType, Field, arrow_type, is_list, moment_of
from rowlift.io.formats.moments import Kind, has_offset, to_nanos
from rowlift.model.types import Type

_DIGITS = bytes.maketrans(b"\0\1", b"01")
_INTEGER_CODES = {8: "b", 16: "h", 32: "i", 64: "q"}
_FLOAT_CODES = {16: "e", 64: "d"}


class InexactValue(ValueError):
    """The type would alter a value."""


def array_in(layout: Type, values: Sequence[Any]) -> Array:
    """Values in a layout that was settled for them. Raises Invalid for those with no JSON text."""
    return array_of(arrow_type(layout), _conformed(layout, values))


def _conformed(layout: Type, values: Sequence[Any]) -> Sequence[Any]:
    if layout.kind == "json":
        return [None if value is None else json_text(value) for value in values]
    if layout.kind == "iso":
        return [None if value is None else json_text(value).strip('"') for value in values]
    if not _has_text(layout):
        return values
    if item := layout.item:
        return [None if value is None else _conformed(item, value) for value in values]
    return [
        value and {key: _conformed(inner, [value.get(key)])[0] for key, inner in layout.fields}
        for value in values
    ]


def _has_text(layout: Type) -> bool:
    inner = [layout.item] if layout.item else [part for _, part in layout.fields]
    return layout.kind in ("json", "iso") or any(map(_has_text, inner))


def array_of(kind: DataType, values: Sequence[Any]) -> Array:
    """Values in a carried type. Raises InexactValue, or UnicodeEncodeError for a lone surrogate."""
    try:
        return _array(kind, values)
    except UnicodeEncodeError:
        raise
    except (OverflowError, DecimalException, ValueError) as error:
        raise InexactValue from error


def _array(kind: DataType, values: Sequence[Any]) -> Array:
    classes = set(map(type, values))
    nulls = NoneType in classes
    classes.discard(NoneType)
    if not classes and not types.is_nested(kind):
        return pa.nulls(len(values), kind)
    validity = _bitmap(map(is_not, values, repeat(None))) if nulls else None

    def filled(filler: Any, *kinds: str) -> Sequence[Any]:
        _require(all(kind_of(cls) in kinds for cls in classes))
        return [filler if value is None else value for value in values] if nulls else values

    def made(*buffers: Any, children: list[Array] | None = None) -> Array:
        wrapped: Any = [validity, *map(pa.py_buffer, buffers)]
        return pa.Array.from_buffers(kind, len(values), wrapped, children=children)

    if types.is_boolean(kind):
        return made(_bitmap(filled(False, "boolean")))
    if types.is_integer(kind):
        code = _INTEGER_CODES[kind.bit_width]
        signed = types.is_signed_integer(kind)
        return made(packed(code if signed else code.upper(), filled(0, "long")))
    if types.is_float32(kind):
        return _singles(_array(pa.float64(), values))
    if types.is_floating(kind):
        return made(_floats(kind, filled(0.0, "double", "long"), classes))
    if types.is_decimal(kind):
        return made(_decimals(kind, filled(0, "decimal", "long")))
    if moment := moment_of(kind):
        return made(packed(_INTEGER_CODES[kind.bit_width], _counts(kind, *moment, values, classes)))
    if kind in (pa.string(), pa.large_string()):
        texts = filled("", "string")
        joined = "".join(texts)
        sized = texts if joined.isascii() else map(str.encode, texts)
        return made(_offsets(kind, sized), joined.encode())
    if kind in (pa.binary(), pa.large_binary()):
        blobs = filled(b"", "bytes")
        return made(_offsets(kind, blobs), b"".join(blobs))
    if types.is_fixed_size_binary(kind):
        blobs = filled(bytes(kind.byte_width), "bytes")
        _require(set(map(len, blobs)) == {kind.byte_width})
        return made(b"".join(blobs))
    if kind == pa.uuid():
        texts = filled(str(UUID(int=0)), "string")
        _require(all(str(UUID(text)) == text for text in texts))
        return made(b"".join(UUID(text).bytes for text in texts))
    if types.is_struct(kind):
        records = filled({}, "record")
        _require(set(chain.from_iterable(records)) <= {field.name for field in kind})
        spare = values.count(None)
        return made(children=[_child(f, [it.get(f.name) for it in records], spare) for f in kind])
    if types.is_map(kind):
        maps = filled((), "record", "array")
        return made(_offsets(kind, maps), children=[_entries(kind, maps)])
    if is_list(kind):
        size = getattr(kind, "list_size", None)
        lists = filled([None] * (size or 0), "array")
        _require(size is None or set(map(len, lists)) <= {size})
        spare = values.count(None) * (size or 0)
        items = _child(kind.value_field, list(chain.from_iterable(lists)), spare)
        return made(*([_offsets(kind, lists)] if size is None else []), children=[items])
    raise InexactValue


def _require(fits: bool) -> None:
    if not fits:
        raise InexactValue


def _bitmap(flags: Iterable[bool]) -> pa.Buffer:
    digits = bytes(flags).translate(_DIGITS)[::-1]
    return pa.py_buffer(int(digits, 2).to_bytes((len(digits) + 7) // 8, "little"))


def _offsets(kind: DataType, values: Iterable[Any]) -> packed[int]:
    large = kind in (pa.large_string(), pa.large_binary()) or types.is_large_list(kind)
    return packed("q" if large else "i", accumulate(map(len, values), initial=0))


def _child(field: Field, values: list[Any], under_nulls: int) -> Array:
    child = _array(field.type, values)
    _require(field.nullable or child.null_count <= under_nulls)
    return child


def _entries(kind: DataType, maps: Sequence[Any]) -> Array:
    pairs = [pair for it in maps for pair in (it.items() if isinstance(it, dict) else it)]
    _require(all(isinstance(pair, list | tuple) and len(pair) == 2 for pair in pairs))
    fields = [kind.key_field, kind.item_field]
    children = [_child(field, [pair[at] for pair in pairs], 0) for at, field in enumerate(fields)]
    return pa.StructArray.from_arrays(children, fields=fields)


def _floats(kind: DataType, values: Sequence[Any], classes: set[type]) -> bytes:
    form = struct.Struct(f"{len(values)}{_FLOAT_CODES[kind.bit_width]}")
    data = form.pack(*(values if classes == {float} else map(float, values)))
    if kind.bit_width < 64 or classes != {float}:
        _require(all(a == b or a != a for a, b in zip(form.unpack(data), values, strict=True)))
    return data


def _singles(doubles: Array) -> Array:
    """Convert doubles to float32. Each must be kept exactly, or in its shortest digits."""
    import pyarrow.compute as pc

    singles = refloated(doubles, pa.float32())
    read, exact = refloated(singles, doubles.type), singles.cast(doubles.type)
    altered = pc.and_(pc.not_equal(read, doubles), pc.not_equal(exact, doubles))
    _require(not pc.any(pc.and_not(altered, pc.is_nan(doubles))).as_py())
    return singles


def _decimals(kind: DataType, values: Sequence[Any]) -> bytes:
    exact = Context(prec=kind.precision, traps=[Inexact, InvalidOperation])
    scale, width, step = kind.scale, kind.byte_width, Decimal(1).scaleb(-kind.scale)
    units = (int(exact.scaleb(exact.quantize(value, step), scale)) for value in values)
    return b"".join(it.to_bytes(width, "little", signed=True) for it in units)


def _counts(
    kind: DataType, moment: Kind, step: int, values: Sequence[Any], classes: set[type]
) -> list[int]:
    zoned = bool(getattr(kind, "tz", None))
    allowed = {moment, "date"} if moment == "datetime" and not zoned else {moment}
    _require(set(map(kind_of, classes)) <= allowed)
    if moment in ("datetime", "time"):
        _require(all(has_offset(value) == zoned for value in values if value is not None))
    nanos = [0 if value is None else to_nanos(value) for value in values]
    _require(not any(count % step for count in nanos))
    return [count // step for count in nanos]
