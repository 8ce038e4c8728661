"""Records as Arrow columns, in a worker.

Each column takes the type that suits this chunk. The type of the whole output is known only
later, so a column that does not give back its very values travels with a copy of them.
"""

from __future__ import annotations

import pickle
from collections.abc import Collection, Iterable
from contextlib import suppress
from decimal import Decimal
from io import BytesIO
from itertools import chain
from types import NoneType
from typing import TYPE_CHECKING, Any, cast
from uuid import UUID

from msgspec import Struct

from rowlift.io.formats.arrow.json_text import json_text, with_text_keys
from rowlift.io.formats.arrow.layout import (
    Seen,
    found_fields,
    is_builtin,
    is_exact,
    kind_of,
    kinds_beside,
    observe,
    settle,
)
from rowlift.io.formats.column_limit import found_keys, limit_keys
from rowlift.io.formats.json.codec import builtin
from rowlift.model.errors import Invalid, Problem
from rowlift.model.flow import Columnar, Part, Shape
from rowlift.model.types import OutOfRange, Row, Type

if TYPE_CHECKING:
    from rowlift.model.columns import Column, Table

_ALIGNMENT = 8
_FINITE_KINDS = ("decimal", "date", "time", "datetime")


class EncodedColumn(Struct, frozen=True):
    """One column of a part. Once it is in a `PackedColumns`, each buffer is a slice of the body."""

    stream: Any
    """An Arrow IPC stream of one column."""
    seen: Seen | None
    """A summary of the values. None if they are still in the type that their file gave them."""
    copy: Any = None
    """A pickled list of the values, or a pickled `Column`."""
    distinct: Any = None
    """For a dictionary column, a stream of its values without their repeats."""
    found: bool = False
    """Whether the column comes from a key that no header, schema or step declares."""


class PackedColumns(Struct, frozen=True):
    """The columns of a part in one buffer, which can cross between processes as one file."""

    body: Any
    columns: list[EncodedColumn]


class _Room(Struct):
    fields: int
    """How many more struct fields a part may build."""


class ArrowEncoder(Struct, frozen=True):
    """Encodes records into parts whose `data` is a `PackedColumns`."""

    hints: dict[str, Type]
    special: frozenset[str]
    """The columns whose native type is not one that `settle` can arrive at."""

    def encode(self, records: list[Row] | Columnar, shape: Shape) -> Part:
        # Encode all records at once, and look for the ones at fault only if that fails.
        try:
            part = self._encoded(records, shape)
            if not _has_misfits(part, records, shape):
                return part
        except (ValueError, TypeError, RecursionError):
            pass
        kept: list[Row] = []
        refused: list[tuple[int, Problem]] = []
        for position, row in enumerate(records if isinstance(records, list) else records.rows()):
            try:
                json_text(row)
                _require_declared_types(row, shape)
                kept.append(row)
            except Invalid as invalid:
                refused.append((position, invalid.problems[0]))
        part = self._encoded(kept, shape)
        return Part(part.data, part.count, part.columns, refused)

    def _encoded(self, records: list[Row] | Columnar, shape: Shape) -> Part:
        if not len(records):
            return Part(PackedColumns(b"", []), 0)
        room = _Room(shape.most_columns)
        if not isinstance(records, list):
            columns = cast("Table", records).columns
            _check_names(columns)
            data = (self._column(name, column, room) for name, column in columns.items())
            return _part(columns, data, len(records), shape)
        keys = list(chain.from_iterable(records))
        even = set(map(type, records)) == {dict} and set(map(len, records)) == {len(records[0])}
        even = even and keys == list(records[0]) * len(records)
        names = dict.fromkeys(records[0] if even else keys)
        if any(type(name) is not str for name in names):
            records = list(map(with_text_keys, records))
            names, even = dict.fromkeys(chain.from_iterable(records)), False
        _check_names(names)
        limit_keys(names, shape)
        # One pass over the records is quicker than one for each column.
        cells = list(chain.from_iterable(map(dict.values, records))) if even else []
        data = (
            self._values(
                name, cells[at :: len(names)] if even else [row.get(name) for row in records], room
            )
            for at, name in enumerate(names)
        )
        return _part(names, data, len(records), shape)

    def _column(self, name: str, column: Column, room: _Room) -> EncodedColumn:
        from rowlift.io.formats.arrow.series import laid_out, stream_of

        hint, array = self.hints.get(name), getattr(column, "array", None)
        if array is not None and hint and hint.native and array.type == _native_type(hint.native):
            distinct = _stream_of(array.unique()) if _is_dictionary(hint.native) else None
            return EncodedColumn(_stream_of(array), None, distinct=distinct)
        series = None if name in self.special else column.series()
        if series is None or not (laid := laid_out(series, hint)):
            return self._values(name, column.values(), room)
        seen, layout, series = laid
        copy = None if is_exact(seen, layout) else pickle.dumps(column, 5)
        return EncodedColumn(stream_of(series), seen, copy)

    def _values(self, name: str, values: list[Any], room: _Room) -> EncodedColumn:
        from rowlift.io.formats.arrow.from_python import InexactValue, array_in, array_of

        hint, values = self.hints.get(name), _without_strangers(values)
        if name in self.special and hint and hint.native:
            with suppress(InexactValue):
                array = array_of(_native_type(hint.native), values)
                return EncodedColumn(_stream_of(array), None, pickled(values))
        seen = observe(values)
        layout = settle(seen, hint)
        room.fields -= found_fields(layout, hint)
        if room.fields < 0 and (layout.fields or layout.item):
            # Later records may yet widen the column to text, so only the sink can tell if it is too
            # wide.
            layout = Type("json")
        stream = _stream_of(array_in(layout, values))
        return EncodedColumn(stream, seen, None if is_exact(seen, layout) else pickled(values))


def _part(names: Collection[str], data: Iterable[EncodedColumn], count: int, shape: Shape) -> Part:
    found, body = found_keys(names, shape), Body()

    def placed(buffer: Any) -> slice | None:
        return None if buffer is None else body.place(buffer)

    columns = [
        EncodedColumn(
            placed(it.stream), it.seen, placed(it.copy), placed(it.distinct), name in found
        )
        for name, it in zip(names, data, strict=True)
    ]
    return Part(PackedColumns(body.joined(), columns), count, tuple(names))


class Body:
    """Buffers that are joined once, at the end. A `BytesIO` would copy them again as it grows."""

    def __init__(self) -> None:
        self._pieces: list[Any] = []
        self._size = 0

    def place(self, buffer: Any) -> slice:
        """Add a buffer, or a list of the pieces of one."""
        # Arrow reads a stream in place only if it is aligned.
        padding, pieces = -self._size % _ALIGNMENT, buffer if type(buffer) is list else [buffer]
        self._pieces += [bytes(padding), *pieces]
        start = self._size + padding
        self._size = start + sum(memoryview(it).nbytes for it in pieces)
        return slice(start, self._size)

    def joined(self) -> pickle.PickleBuffer:
        return pickle.PickleBuffer(b"".join(self._pieces))


def _has_misfits(part: Part, records: list[Row] | Columnar, shape: Shape) -> bool:
    for name, column in zip(part.columns, part.data.columns, strict=True):
        hint = shape.types.get(name)
        if not (hint and column.seen and _may_misfit(name, hint, shape)):
            continue
        if column.seen.kinds <= kinds_beside(hint):
            continue
        if isinstance(records, list):
            values = [row.get(name) for row in records]
        else:
            values = cast("Table", records).columns[name].values()
        if any(_is_misfit(name, value, shape) for value in values):
            return True
    return False


def _may_be_retyped(name: str, shape: Shape) -> bool:
    return shape.written is None or name in shape.written


def _may_misfit(name: str, hint: Type, shape: Shape) -> bool:
    return hint.kind in _FINITE_KINDS or (hint.kind != "any" and not _may_be_retyped(name, shape))


def _is_misfit(name: str, value: Any, shape: Shape) -> bool:
    """Whether the value would turn its column into text, although no step has asked for that."""
    hint = shape.types[name]
    if value is None or not _may_misfit(name, hint, shape):
        return False
    if isinstance(value, Decimal) and not value.is_finite():
        return True
    if _may_be_retyped(name, shape):
        return type(value) is OutOfRange
    cls: type = type(_without_strangers([value])[0])
    return kind_of(cls) not in kinds_beside(hint)


def _require_declared_types(row: Row, shape: Shape) -> None:
    for name, hint in shape.types.items():
        if _is_misfit(name, row.get(name), shape):
            cause = f"{name} has a value that a column of the type {hint.kind} cannot hold"
            raise Invalid(Problem(name, "lossy", f"{cause}; convert it, or make it null"))


def _check_names(names: Iterable[str]) -> None:
    """Raises UnicodeEncodeError for half of a surrogate pair."""
    "".join(names).encode()


def _without_strangers(values: list[Any]) -> list[Any]:
    """Replace NumPy's numbers, enumerations and UUIDs with the plain values they stand for."""
    strange = {cls for cls in set(map(type, values)) - {NoneType} if kind_of(cls) == "json"}
    if not strange:
        return values
    plain = (builtin(value) if type(value) in strange else value for value in values)
    return [str(value) if isinstance(value, UUID) else value for value in plain]


def _native_type(native: bytes) -> Any:
    from rowlift.io.formats.arrow.types import carried_type, native_field

    return carried_type(native_field(native).type)


def _is_dictionary(native: bytes) -> bool:
    from pyarrow import types

    from rowlift.io.formats.arrow.types import native_field

    return types.is_dictionary(native_field(native).type)


def _stream_of(array: Any) -> Any:
    import pyarrow as pa

    from rowlift.io.formats.arrow.arrays import packed

    return packed(pa.RecordBatch.from_arrays([array], names=["v"]))


class _PlainPickler(pickle.Pickler):
    """Leaves out the user's own classes, whose code the reading process does not load."""

    def reducer_override(self, value: Any) -> Any:
        cls = type(value)
        if is_builtin(cls) or isinstance(value, type) or cls.__module__.startswith("rowlift."):
            return NotImplemented
        if isinstance(value, dict):
            return dict, (list(value.items()),)
        if isinstance(value, list | tuple):
            return list, (list(value),)
        with suppress(Invalid):
            if (plain := builtin(value)) is not value:
                return _same, (plain,)
        return NotImplemented


def _same(value: Any) -> Any:
    return value


def pickled(values: list[Any]) -> memoryview:
    out = BytesIO()
    _PlainPickler(out, 5).dump(values)
    return memoryview(out.getvalue())
