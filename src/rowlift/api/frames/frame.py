"""What all kinds of table share: cutting one into slices, and putting the results together.

A column whose values come out as they went in, perhaps renamed, is taken from the caller's table,
so its dtype is exact whatever it is. Any other, a copy too, is typed as in an Arrow file.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from datetime import date
from functools import partial
from itertools import chain
from operator import is_
from types import NoneType
from typing import Any

import polars as pl

from rowlift.api.frames.columns import FrameSlice, Untouched, column_over
from rowlift.api.frames.made import Made
from rowlift.api.held import LEAST_ROWS_FOR_THREADS, OutputPiece
from rowlift.io.formats.column_limit import limit_keys
from rowlift.model.columns import Column, ObjectColumn, Table
from rowlift.model.columns.values import FLOAT
from rowlift.model.errors import Place, RunError
from rowlift.model.flow import Sample, Shape, Wanted
from rowlift.model.names import respell
from rowlift.model.specs import Limits
from rowlift.model.types import Type
from rowlift.runtime.workers.process import usable_cores

FEW_ROWS = 2000
"""Up to this many rows, the fixed cost of each call to a library is all that counts."""
_EXACT = frozenset((str, int, bool, bytes, date, NoneType, set, frozenset))
"""The classes in which equal values are identical."""
_GLANCE = 16
"""This many rows are compared first, and tell most columns apart."""
_LEAST_ROWS_TO_GLANCE = 1000
_SPELLED_KINDS = ("string", "record", "array", "any")


class Frame(ABC):
    source = "the table"
    columnar = True

    def __init__(self, labels: Sequence[Any], height: int) -> None:
        self.labels, self._height = list(labels), height
        self._numbers: dict[str, int] = {}
        self._types: dict[str, Type] = {}
        self._needed: list[str] = []
        self._listed: dict[str, list[Any]] = {}
        """The values of a small table, which the sample, the steps and the result all need."""

    @abstractmethod
    def type_at(self, number: int) -> Type | None: ...

    @abstractmethod
    def cells(self, number: int, start: int, stop: int) -> Any:
        """Part of a column, as `column_over` takes it."""

    @abstractmethod
    def taken(self, positions: pl.Series) -> Frame:
        """These rows, in a table that the caller's later changes cannot reach."""

    @abstractmethod
    def own(self, number: int) -> Any:
        """One whole column of the caller's table."""

    @abstractmethod
    def made(self, made: Made) -> Any:
        """Convert a column that steps wrote to a column of the caller's library."""

    @abstractmethod
    def build(self, labels: list[Any], columns: list[tuple[int | None, Any]]) -> Any:
        """Build a table of this kind.

        Each column comes with the number of the one it stands for.
        """

    def build_new(self, labels: list[Any], columns: list[tuple[int | None, Any]]) -> Any:
        """Build a table of this kind, whose rows stand for none of the caller's."""
        return self.build(labels, columns)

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
        whole = stop - start == len(self) <= FEW_ROWS
        return FrameSlice(cells, stop - start, self._listed if whole else None)

    def originals(self, positions: list[int]) -> Callable[[], list[Any]]:
        frame, count = self.taken(pl.Series(positions, dtype=pl.UInt32)), len(positions)

        def rows() -> list[Any]:
            cells = {it: frame.cells(number, 0, count) for number, it in enumerate(frame.labels)}
            return FrameSlice(cells, count).originals(range(count))

        return rows

    def assemble(self, pieces: list[OutputPiece], shape: Shape) -> Any:
        origins = [pl.Series(piece.origins, dtype=pl.UInt32) for piece in pieces]
        moved = [it + piece.start for it, piece in zip(origins, pieces, strict=True) if piece.start]
        positions = [*origins[: len(origins) - len(moved)], *moved] or [_NO_ROWS]
        rows = pl.concat(positions) if positions[1:] else positions[0]
        kept, listed = self.taken(rows), rows.to_list() if self._listed else []
        keys = [_keys_of(piece.records) for piece in pieces]
        limit_keys(set[str]().union(*keys), shape)
        tables = list(map(_as_table, (piece.records for piece in pieces), keys))
        hidden = self._numbers.keys() - self._needed
        found = [name for table in tables for name in table.columns]
        names = dict.fromkeys([*shape.columns, *found] if hidden or not tables else found)

        def finish(name: str) -> tuple[int | None, Any]:
            if name in hidden and name not in found:
                return self._numbers[name], kept.own(self._numbers[name])
            column = self._outcome(name, shape, tables, kept, listed)
            if isinstance(column, Made):
                return column.replaces, kept.made(column)
            return column, kept.own(column)

        if len(kept) < LEAST_ROWS_FOR_THREADS:
            columns = list(map(finish, names))
        else:
            with ThreadPoolExecutor(usable_cores(), "rowlift") as threads:
                columns = list(threads.map(finish, names))
        labels = {str(label): label for label in self.labels}
        return kept.build([labels.get(name, name) for name in names], columns)

    def assemble_new(self, pieces: list[OutputPiece], shape: Shape) -> Any:
        keys = [_keys_of(piece.records) for piece in pieces]
        tables = list(map(_as_table, (piece.records for piece in pieces), keys))
        names = list(dict.fromkeys(chain.from_iterable(keys) if tables else shape.columns))
        limit_keys(names, shape)
        heights, columns = list(map(len, tables)), []
        for name in names:
            parts = [it.columns.get(name) or ObjectColumn([None] * len(it)) for it in tables]
            made = Made(name, parts, heights, shape.types.get(name), None, shape.most_columns)
            columns.append((None, self.made(made)))
        return self.build_new(names, list(columns))

    def _outcome(
        self, name: str, shape: Shape, tables: list[Table], kept: Frame, rows: list[int]
    ) -> int | Made:
        """The number of the caller's column with these exact values, or else a `Made`."""
        hint = shape.types.get(name)
        parts = [it.columns.get(name) or ObjectColumn([None] * len(it)) for it in tables]
        sources = {it.name if isinstance(it, Untouched) else None for it in parts}
        filled = partial(kept._with_values, parts, tables, self._numbers)
        for source in self._sources_of(name, hint, tables):
            number = self._numbers[source]
            # Only the column lane tracks a column's source, so otherwise the values are compared.
            if sources == {source}:
                return number
            if values := self._listed.get(source):
                made = list(chain.from_iterable(it.values() for it in filled()))
                if _same(list(map(values.__getitem__, rows)), made):
                    return number
            elif kept._holds(number, filled(), tables):
                return number
        heights, number_before = list(map(len, tables)), self._numbers.get(name)
        return Made(str(name), filled(), heights, hint, number_before, shape.most_columns)

    def _sources_of(self, name: str, hint: Type | None, tables: list[Table]) -> list[str]:
        """The caller's columns that this may equal: its namesake, or one it was renamed from."""
        found = [name]
        if name not in self._numbers:
            found = [it for it in self._needed if not any(it in table.columns for table in tables)]
        return [it for it in found if not _retyped(self._types.get(it), hint)]

    def _with_values(
        self, parts: list[Column], tables: list[Table], numbers: dict[str, int]
    ) -> list[Column]:
        """Restore the values of untouched columns, which come back from a worker without them."""
        return [
            column_over(self.cells(numbers[it.name], *span)) if isinstance(it, Untouched) else it
            for it, span in zip(parts, _spans(tables), strict=True)
        ]

    def _holds(self, number: int, parts: list[Column], tables: list[Table]) -> bool:
        pairs = list(zip(parts, _spans(tables), strict=True))
        if len(self) >= _LEAST_ROWS_TO_GLANCE:
            few = min(len(tables[0]), _GLANCE)
            pairs.insert(0, (parts[0].take(pl.Series(range(few), dtype=pl.UInt32)), (0, few)))
        return all(_same_columns(column_over(self.cells(number, *at)), it) for it, at in pairs)


_NO_ROWS = pl.Series([], dtype=pl.UInt32)


def _spans(tables: list[Table]) -> list[tuple[int, int]]:
    spans, start = [], 0
    for table in tables:
        spans.append((start, start := start + len(table)))
    return spans


def _retyped(old: Type | None, new: Type | None) -> bool:
    return new is not None and new != old


def _keys_of(records: Any) -> list[str]:
    rows = [records.columns] if isinstance(records, Table) else records
    return list(dict.fromkeys(chain.from_iterable(rows)))


def _as_table(records: Any, names: list[str]) -> Table:
    if isinstance(records, Table):
        return records
    return Table({it: ObjectColumn([row.get(it) for row in records]) for it in names}, len(records))


def _same_columns(old: Column, new: Column) -> bool:
    after = new.series()
    before = None if after is None else old.series()
    if before is None or after is None or before.dtype != after.dtype:
        return _same(old.values(), new.values())
    # Polars takes 0.0 and -0.0 to be equal.
    return before.equals(after) and (before.dtype != FLOAT or (1 / before).equals(1 / after))


def _same(old: Any, new: Any) -> bool:
    """Strict equality: 1 differs from 1.0, and 1.50 from 1.5, but NaN equals NaN."""
    if old is new:
        return True
    if type(old) is not type(new):
        return False
    if type(old) in _EXACT:
        return bool(old == new)
    if type(old) in (list, tuple):
        if len(old) == len(new) and all(map(is_, old, new)):
            return True
        classes = list(map(type, old))
        if classes != list(map(type, new)):
            return False
        return bool(old == new) if _EXACT.issuperset(classes) else all(map(_same, old, new))
    if type(old) is dict:
        return _same(list(old.items()), list(new.items()))
    if type(old) is float:
        return bool(old.hex() == new.hex())
    # An array's `==` gives an array, which counts as a change.
    equal = old == new
    # NumPy's own truth values have the same class name as Python's.
    return (
        type(equal).__name__ == "bool"
        and bool(equal)
        and (repr(old), str(old)) == (repr(new), str(new))
    )
