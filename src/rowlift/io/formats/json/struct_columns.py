"""Nested columns, gathered a block at a time from values that were decoded as a `Shape` says."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from itertools import chain
from typing import Any, Protocol

import msgspec
import polars as pl
from msgspec import UNSET, Raw

from rowlift.io.formats.json.codec import ENCODER, FAILURES, loads
from rowlift.io.formats.json.shapes import Shape
from rowlift.model.columns import Column, ObjectColumn, SeriesColumn, column_of
from rowlift.model.columns.codes import byte, codes_of
from rowlift.model.columns.table import Elements, Fields, typed_column
from rowlift.model.columns.values import INT
from rowlift.model.rows import column_at

Decoded = Callable[[], list[Any]]
"""Gives a column's values as a function sees them, by decoding their lines again."""
_TRUE = pl.Series([True])


class NestedColumn:
    def __init__(self, parts: Fields | Elements, decoded: Decoded) -> None:
        self._parts, self._decoded = parts, decoded

    def parts(self) -> Fields | Elements:
        return self._parts

    def series(self) -> None:
        return None

    def values(self) -> list[Any]:
        return self._decoded()

    def take(self, positions: pl.Series) -> Column:
        return ObjectColumn(self.values()).take(positions)


class Gatherer(Protocol):
    blank: Any
    """A value to add in the place of one that is absent."""

    def add(self, values: list[Any]) -> None:
        """Append values that stand at one path."""

    def column(self, decoded: Decoded) -> Column:
        """Raises one of FAILURES if a value that was left raw turns out to have a fault."""


def gatherer_of(shape: Shape) -> Gatherer:
    if shape.kind is list and shape.item:
        return _Lists(gatherer_of(shape.item), shape.has_nulls)
    if issubclass(shape.kind, msgspec.Struct):
        return Objects(shape, shape.has_nulls)
    return _Scalars(shape.kind)


class _Scalars:
    blank = None

    def __init__(self, kind: type) -> None:
        self._kind, self._values = kind, list[Any]()

    def add(self, values: list[Any]) -> None:
        self._values += values

    def column(self, decoded: Decoded) -> Column:
        if self._kind is not Raw:
            return typed_column(self._values, self._kind)
        text = ENCODER.encode(self._values)
        # Without the hook that keeps spellings, a fraction takes a fifth of the time.
        with suppress(*FAILURES):
            if ENCODER.encode(values := msgspec.json.decode(text)) == text:
                return column_of(values)
        # The depth of the records has been checked.
        return column_of(loads(text, len(text)))


class _Containers:
    blank: Any = ()

    def __init__(self, has_nulls: bool) -> None:
        self._has_nulls, self._count, self._flags = has_nulls, 0, bytearray()

    def _without_nulls(self, values: list[Any]) -> list[Any]:
        self._count += len(values)
        if not self._has_nulls:
            return values
        self._flags += (flags := bytes([it is not None for it in values]))
        return [self.blank if it is None else it for it in values] if 0 in flags else values

    def _present(self) -> pl.Series:
        return _series(self._flags) if self._has_nulls else _TRUE.new_from_index(0, self._count)


class _Lists(_Containers):
    def __init__(self, items: Gatherer, has_nulls: bool) -> None:
        super().__init__(has_nulls)
        self._items, self._sizes = items, list[int]()

    def add(self, values: list[Any]) -> None:
        values = self._without_nulls(values)
        self._sizes += map(len, values)
        self._items.add(list(chain.from_iterable(values)))

    def column(self, decoded: Decoded) -> Column:
        items = self._items.column(lambda: list(chain.from_iterable(filter(None, decoded()))))
        sizes = pl.Series(self._sizes, dtype=INT)
        return NestedColumn(Elements(self._present(), sizes, items), decoded)


class Objects(_Containers):
    def __init__(self, shape: Shape, has_nulls: bool) -> None:
        super().__init__(has_nulls)
        self._names = dict(zip(shape.members, shape.kind.__struct_fields__, strict=True))
        self._read = {key: gatherer_of(it) for key, it in shape.members.items() if it.read}
        self._having = {key: bytearray() for key in shape.members if shape.may_lack(key)}
        blanks = {self._names[key]: it.blank for key, it in self._read.items()}
        self.blank = shape.kind(**dict.fromkeys(self._names.values()) | blanks)

    def add(self, values: list[Any]) -> None:
        values = self._without_nulls(values)
        for key, flags in self._having.items():
            flags.extend(_each("it.{} is not UNSET", self._names[key])(values, None))
        for key, members in self._read.items():
            form = "blank if (own := it.{}) is UNSET else own" if key in self._having else "it.{}"
            members.add(_each(form, self._names[key])(values, members.blank))

    def column(self, decoded: Decoded) -> Column:
        unread: Column = SeriesColumn(present := self._present())
        columns = dict.fromkeys(self._names, unread)
        for key, members in self._read.items():
            columns[key] = members.column(partial(_members, decoded, key))
        having = {key: _series(flags) for key, flags in self._having.items()}
        return NestedColumn(Fields(present, columns, having), decoded)


@cache
def _each(form: str, field: str) -> Any:
    """A function of structs. It takes a third of the time of `attrgetter`.

    The names of the fields are made of numbers, and never come from the data.
    """
    return eval(
        f"lambda structs, blank: [{form.format(field)} for it in structs]", {"UNSET": UNSET}
    )


def _series(flags: bytearray) -> pl.Series:
    return codes_of(bytes(flags)) == byte(1)


def _members(objects: Decoded, key: str) -> list[Any]:
    return column_at(objects(), [key])
