"""Columns whose stored numbers or bytes mean nothing without a label that Arrow does not act on.

These are pandas' periods, and Parquet's intervals and times in UTC. Each is read as plain values,
and its field remembers how it was stored, so that a writer can store it in the same way again.
"""

from __future__ import annotations

import base64
import json
import struct
from collections.abc import Callable
from datetime import UTC, time
from functools import lru_cache, partial
from typing import Any

import pyarrow as pa
from msgspec import Struct

from rowlift.io.formats.arrow.from_python import InexactValue, array_of
from rowlift.io.formats.arrow.to_python import values_of
from rowlift.io.formats.arrow.types import Array, DataType, Field, carried_type, native_field

STORED = b"rowlift.stored"
"""The metadata key under which a field of plain values keeps the field as it was stored."""
PARQUET_TYPE = b"rowlift.parquet_type"
"""The metadata key that names a field's Parquet type, where Arrow lacks that type."""

_INTERVAL = struct.Struct("<3I")
_INTERVAL_TYPE = pa.struct([(name, pa.int64()) for name in ("months", "days", "nanoseconds")])
_WEEKDAYS = ("SUN", "MON", "TUE", "WED", "THU", "FRI", "SAT")
_NUMPY_UNITS = {"Y": "Y", "A": "Y", "M": "M", "D": "D", "H": "h", "T": "m", "min": "m", "S": "s"}
_NUMPY_UNITS |= {unit: unit for unit in ("h", "s", "ms", "us", "ns")}


class Coding(Struct, frozen=True):
    """The two directions between a stored value and its plain one."""

    stored: Field
    plain_type: DataType
    read: Callable[[Any], Any]
    write: Callable[[Any], Any]

    def __reduce__(self) -> tuple[Any, ...]:
        return coding_of, (self.stored,)

    @property
    def plain_field(self) -> Field:
        note = base64.b64encode(pa.schema([self.stored]).serialize())
        return pa.field(self.stored.name, self.plain_type, self.stored.nullable, {STORED: note})

    def plain(self, array: Array) -> Array:
        values = [None if it is None else self.read(it) for it in values_of(array)]
        return array_of(self.plain_type, values)

    def restored(self, values: list[Any]) -> Array:
        """Convert values to their stored form.

        Raises InexactValue unless each would read back unchanged.
        """
        try:
            stored = [None if it is None else self.write(it) for it in values]
        except (
            ArithmeticError,
            AttributeError,
            LookupError,
            TypeError,
            ValueError,
            struct.error,
        ) as error:
            raise InexactValue from error
        array = array_of(carried_type(self.stored.type), stored)
        if values_of(self.plain(array)) != values:
            raise InexactValue
        return array


def coding_of(field: Field) -> Coding | None:
    """The coding of a stored field, if any. Raises NotImplementedError if it cannot be read."""
    metadata = field.metadata or {}
    if metadata.get(PARQUET_TYPE) == b"INTERVAL":
        return Coding(field, _INTERVAL_TYPE, _read_interval, _write_interval)
    if metadata.get(PARQUET_TYPE) == b"TIMETZ":
        return Coding(field, pa.string(), _read_time, _write_time)
    # Once pandas has registered its type, the label is part of the type and not of the metadata.
    if getattr(field.type, "extension_name", None) == "pandas.period":
        return _periods(field, field.type.__arrow_ext_serialize__())
    if metadata.get(b"ARROW:extension:name") == b"pandas.period":
        return _periods(field, metadata[b"ARROW:extension:metadata"])
    return None


@lru_cache(maxsize=256)
def coding_in(note: bytes) -> Coding:
    """The coding that a field's `STORED` metadata describes."""
    coding = coding_of(native_field(base64.b64decode(note)))
    assert coding
    return coding


def _read_interval(stored: bytes) -> dict[str, int]:
    months, days, milliseconds = _INTERVAL.unpack(stored)
    return {"months": months, "days": days, "nanoseconds": milliseconds * 10**6}


def _write_interval(value: dict[str, int]) -> bytes:
    return _INTERVAL.pack(value["months"], value["days"], value["nanoseconds"] // 10**6)


def _read_time(stored: time | str) -> str:
    return f"{stored if isinstance(stored, str) else stored.isoformat()}+00:00"


def _write_time(text: str) -> time | None:
    value = time.fromisoformat(text)
    return value.replace(tzinfo=None) if value.tzinfo == UTC else None


def _periods(field: Field, label: bytes) -> Coding:
    """The coding for pandas periods, stored as a count of the base unit since 1970."""
    frequency = json.loads(label)["freq"]
    unit, _, anchor = frequency.lstrip("0123456789").partition("-")
    coding = partial(Coding, field, pa.string())
    if unit == "Q":
        return coding(
            lambda count: f"{1970 + count // 4}Q{count % 4 + 1}",
            lambda text: (int(text[:-2]) - 1970) * 4 + int(text[-1]) - 1,
        )
    if unit == "W":
        first = _WEEKDAYS.index(anchor) - 10
        return coding(
            lambda count: "/".join(_text("D", first + 7 * count + day) for day in (0, 6)),
            lambda text: (_count("D", text.partition("/")[0]) - first) // 7,
        )
    if unit not in _NUMPY_UNITS:
        raise NotImplementedError(f'the column "{field.name}" has pandas periods of "{frequency}"')
    return coding(partial(_text, _NUMPY_UNITS[unit]), partial(_count, _NUMPY_UNITS[unit]))


def _text(unit: Any, count: int) -> str:
    import numpy as np

    return f"{np.datetime64(count, unit)}{':00' if unit == 'h' else ''}"


def _count(unit: Any, text: str) -> int:
    import numpy as np

    return int(np.datetime64(text, unit).astype(int))
