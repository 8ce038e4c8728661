"""What all kinds of table share: cutting one into slices, and putting the results together.

A column whose values come out as they went in is taken from the caller's table, so its dtype is
exact whatever it is. Any other is typed as it would be in an Arrow file.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Sequence
from datetime import date
from itertools import chain
from types import NoneType
from typing import Any

import polars as pl

from rowlift.api.frames.columns import FrameSlice, Untouched, column_over
from rowlift.api.memory import Piece
from rowlift.columns import Column, ObjectColumn, Table
from rowlift.columns.values import BOOL, FLOAT, INT, TEXT
from rowlift.formats.arrow.types import native_field
from rowlift.formats.arrow.unify import Unifier, to_table
from rowlift.model.errors import Place, RunError
from rowlift.model.flow import Sample, Shape, Wanted
from rowlift.model.names import respell
from rowlift.model.specs import Limits
from rowlift.model.types import Type

_PLAIN = {TEXT: "string", INT: "long", FLOAT: "double", BOOL: "boolean"}
_EXACT = frozenset((str, int, bool, bytes, date, NoneType, set, frozenset))
"""Classes whose equal values do not differ."""
_SPELLED_KINDS = ("string", "record", "array", "any")


class Frame(ABC):
    source = "the table"
    columnar = suits_threads = True

    def __init__(self, labels: Sequence[Any], height: int) -> None:
        self.labels, self._height = list(labels), height
        self._numbers: dict[str, int] = {}
        self._types: dict[str, Type] = {}
        self._needed: list[str] = []

    @abstractmethod
    def type_at(self, number: int) -> Type | None: ...

    @abstractmethod
    def cells(self, number: int, start: int, stop: int) -> Any:
        """Part of a column, as `column_over` takes it."""

    @abstractmethod
    def taken(self, positions: pl.Series) -> Frame:
        """Those rows, in a table that the caller's later changes cannot reach."""

    @abstractmethod
    def build(self, columns: dict[Any, Any]) -> Any:
        """A table of this kind and height.

        A column is the number of one of this table's, or a `Made`.
        """

    def __len__(self) -> int:
        return self._height

    def sample(self, wanted: Wanted, needed: set[str] | None, limits: Limits) -> Sample:
        names = respell(list(map(str, self.labels)), wanted.names)
        for name, count in Counter(names).items():
            if count > 1:
                cause = f'{count} columns are called "{name}"'
                raise RunError(cause, "rename all but one", Place(self.source))
        self._numbers = {name: number for number, name in enumerate(names)}
        self._needed = [name for name in names if needed is None or name in needed]
        types = {name: self.type_at(self._numbers[name]) for name in self._needed}
        self._types = {name: kind for name, kind in types.items() if kind}
        spelled = [
            name
            for name, kind in types.items()
            if name in wanted.names and (not kind or kind.kind in _SPELLED_KINDS)
        ]
        first = self._slice(spelled, 0, min(wanted.sample_rows, len(self)))
        rows = first.records(False, False)[0] if first.height else []
        assert isinstance(rows, list)
        return Sample(self.source, tuple(names), dict(self._types), rows)

    def slice(self, start: int, stop: int) -> FrameSlice:
        return self._slice(self._needed, start, stop)

    def _slice(self, names: Sequence[str], start: int, stop: int) -> FrameSlice:
        cells = {name: self.cells(self._numbers[name], start, stop) for name in names if stop}
        return FrameSlice(cells, stop - start)

    def originals(self, positions: list[int]) -> Callable[[], list[Any]]:
        frame, count = self.taken(pl.Series(positions, dtype=pl.UInt32)), len(positions)

        def rows() -> list[Any]:
            cells = {it: frame.cells(number, 0, count) for number, it in enumerate(frame.labels)}
            return FrameSlice(cells, count).originals(range(count))

        return rows

    def assemble(self, pieces: list[Piece], shape: Shape) -> Any:
        origins = [pl.Series(piece.origins, dtype=pl.UInt32) for piece in pieces]
        moved = [it + piece.start for it, piece in zip(origins, pieces, strict=True) if piece.start]
        positions = pl.concat([*origins[: len(origins) - len(moved)], *moved] or [_NO_ROWS])
        kept = self.taken(positions)
        tables = [_as_table(piece.records) for piece in pieces]
        hidden = self._numbers.keys() - self._needed
        found = [name for table in tables for name in table.columns]
        columns: dict[Any, Any] = {}
        for name in dict.fromkeys([*shape.columns, *found] if hidden or not tables else found):
            number, hint = self._numbers.get(name), shape.types.get(name)
            label = (
                name if number is None or str(self.labels[number]) != name else self.labels[number]
            )
            if name in hidden and name not in found:
                columns[label] = number
                continue
            parts = [it.columns.get(name) or ObjectColumn([None] * len(it)) for it in tables]
            sources = {it.name if isinstance(it, Untouched) else None for it in parts}
            source = sources.pop() if len(sources) == 1 else None
            if source is not None and not _retyped(self._types.get(source), hint):
                columns[label] = self._numbers[source]
                continue
            parts = kept._with_values(parts, tables, self._numbers)
            if (
                number is not None
                and not _retyped(self._types.get(name), hint)
                and kept._holds(number, parts, tables)
            ):
                columns[label] = number
            else:
                columns[label] = Made(str(name), parts, list(map(len, tables)), hint, number)
        return kept.build(columns)

    def _with_values(
        self, parts: list[Column], tables: list[Table], numbers: dict[str, int]
    ) -> list[Column]:
        """An untouched column comes back without its values."""
        return [
            column_over(self.cells(numbers[it.name], *span)) if isinstance(it, Untouched) else it
            for it, span in zip(parts, _spans(tables), strict=True)
        ]

    def _holds(self, number: int, parts: list[Column], tables: list[Table]) -> bool:
        return all(
            _same_columns(column_over(self.cells(number, *span)), part)
            for part, span in zip(parts, _spans(tables), strict=True)
        )


_NO_ROWS = pl.Series([], dtype=pl.UInt32)


def _spans(tables: list[Table]) -> list[tuple[int, int]]:
    spans, start = [], 0
    for table in tables:
        spans.append((start, start := start + len(table)))
    return spans


def _retyped(old: Type | None, new: Type | None) -> bool:
    return new is not None and new != old


def _as_table(records: Any) -> Table:
    if isinstance(records, Table):
        return records
    names = dict.fromkeys(chain.from_iterable(records))
    return Table({it: ObjectColumn([row.get(it) for row in records]) for it in names}, len(records))


def _same_columns(old: Column, new: Column) -> bool:
    after = new.series()
    before = None if after is None else old.series()
    if before is None or after is None or before.dtype != after.dtype:
        return _same(old.values(), new.values())
    # Polars takes 0.0 and -0.0 to be equal.
    return before.equals(after) and (before.dtype != FLOAT or (1 / before).equals(1 / after))


def _same(old: Any, new: Any) -> bool:
    """Equal in every way that shows: 1 is not 1.0, nor 1.50 1.5, and NaN is NaN."""
    if old is new:
        return True
    if type(old) is not type(new):
        return False
    if type(old) in _EXACT:
        return bool(old == new)
    if type(old) in (list, tuple):
        classes = list(map(type, old))
        if classes != list(map(type, new)):
            return False
        return bool(old == new) if _EXACT.issuperset(classes) else all(map(_same, old, new))
    if type(old) is dict:
        return _same(list(old.items()), list(new.items()))
    if type(old) is float:
        return old.hex() == new.hex()
    # An array's `==` gives an array, which counts as a change.
    return (old == new) is True and (repr(old), str(old)) == (repr(new), str(new))


class Made:
    """A column that steps wrote. `replaces` is the number of the one that had its name."""

    def __init__(
        self,
        name: str,
        parts: list[Column],
        heights: list[int],
        hint: Type | None,
        replaces: int | None,
    ) -> None:
        self.name, self._parts, self._heights = name, parts, heights
        self.hint, self.replaces = hint, replaces

    def values(self) -> list[Any]:
        return [value for part in self._parts for value in part.values()]

    def series(self) -> pl.Series | None:
        """The values, if they are all of one plain type that needs no conversion."""
        found = [_plain_series(part) for part in self._parts]
        parts = [part for part in found if part is not None]
        if len(parts) < len(found) or len({part.dtype for part in parts}) != 1:
            return None
        kind = _PLAIN.get(parts[0].dtype)
        if kind is None or (self.hint and (self.hint.kind != kind or self._is_wrapped())):
            return None
        return pl.concat(parts)

    def _is_wrapped(self) -> bool:
        kind = self.native
        return kind is not None and (hasattr(kind, "index_type") or hasattr(kind, "storage_type"))

    @property
    def native(self) -> Any:
        """The Arrow type that the field has in the caller's table, if it still holds."""
        return native_field(self.hint.native).type if self.hint and self.hint.native else None

    def array(self) -> Any:
        """As Arrow data, with values whose types clash as JSON text. None if one has no JSON."""
        shape = Shape(("v",), True, {"v": self.hint} if self.hint else {})
        unifier = Unifier(shape)
        parts = [
            unifier.encoder.encode(Table({"v": part}, height), shape)
            for part, height in zip(self._parts, self._heights, strict=True)
        ]
        return None if any(it.refused for it in parts) else to_table(unifier, parts).column(0)

    def typed_array(self) -> Any:
        """As `array`, but None also where values would turn into text."""
        array = self.array()
        if array is None or not str(getattr(array.type, "value_type", array.type)).endswith(
            "string"
        ):
            return array
        texts = (str, list) if array.type.num_fields else (str,)
        return array if all(it is None or isinstance(it, texts) for it in self.values()) else None


def _plain_series(column: Column) -> pl.Series | None:
    return (
        column_over(column.values()).series() if type(column) is ObjectColumn else column.series()
    )
