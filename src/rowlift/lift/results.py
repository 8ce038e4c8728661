"""Turns what a function returned into columns."""

from __future__ import annotations

from itertools import compress, repeat
from typing import Any

import polars as pl
from msgspec import Struct

from rowlift.columns import Column, ObjectColumn, SeriesColumn, Table
from rowlift.columns.values import NULL, TEXT, TEXT_LIST, to_values
from rowlift.lift.containers import Items, Record, record_of, sequence_of
from rowlift.lift.dispatch import is_plain
from rowlift.lift.errors import NotLiftable
from rowlift.lift.masks import Mask, both, count, flags_of, mask_of, without
from rowlift.lift.rows import Case, Rows
from rowlift.lift.values import DTYPES, STORABLE, Const, Mixed, Stored, Value, Vec, series_of


class Outcome(Struct, frozen=True):
    table: Table
    keep: pl.Series | None = None
    doubtful: pl.Series | None = None
    """The rows that Python has to run. What `table` and `keep` hold for them means nothing."""


def table_of(rows: Rows, record: Record) -> Table:
    """The layout that most rows have. The others are left to Python."""
    chosen = []
    for slot in record.slots:
        having = both(rows.active, slot.present)
        if having is False:
            continue
        common = 2 * count(having, rows.height) >= count(rows.active, rows.height)
        if type(slot.key) is not str:
            raise NotLiftable("it gives a record a key that is not text")
        if common:
            chosen.append(slot)
        if not rows.trial:
            rows.doubt(without(rows.active, having) if common else having)
            rows.active = rows.vouched
    columns = {slot.key: column_of(rows, slot.value) for slot in chosen}
    return Table(columns, rows.height)


def column_of(rows: Rows, value: Value) -> Column:
    if isinstance(value, Mixed):
        present = [part for mask, part in value.cases if both(rows.active, mask) is not False]
        value = present[0] if len(present) == 1 else value
    if isinstance(value, Stored) and value.column is not None:
        return value.column
    cases = [case for case in rows.merge(value) if not _is_none(rows, case)]
    if not cases:
        return SeriesColumn(pl.Series([None], dtype=NULL).new_from_index(0, rows.height))
    mask, part = cases[0]
    if len(cases) == 1 and (series := _series(rows, part)) is not None:
        if without(rows.active, mask) is not False:
            series = series.zip_with(flags_of(mask, rows.height), series.clear(1))
        return SeriesColumn(series)
    return ObjectColumn(objects_of(rows, value))


def _is_none(rows: Rows, case: Case) -> bool:
    mask, part = case
    if isinstance(part, Vec) and part.series.has_nulls():
        return both(both(rows.active, mask), mask_of(part.series.is_not_null())) is False
    return isinstance(part, Const) and part.value is None


def _series(rows: Rows, value: Value) -> pl.Series | None:
    if value.kind in STORABLE:
        return series_of(value, rows.height)
    if isinstance(value, Vec):
        return value.series if value.kind is list and value.series.dtype == TEXT_LIST else None
    if value.kind is list:
        return text_list(rows, _thawed(value))
    return None


def text_list(rows: Rows, items: Value) -> pl.Series | None:
    """A list that the function built as a column, if it holds nothing but text."""
    if not isinstance(items, Items):
        return None
    parts = []
    for present, item in items.entries:
        cases = rows.within(present, lambda item=item: rows.split(item))  # type: ignore[misc]
        for mask, part in cases or ():
            series = series_of(part, rows.height) if part.kind is str else None
            if series is None:
                return None
            parts.append(
                series.zip_with(flags_of(both(present, mask), rows.height), series.clear(1))
            )
    if not parts:
        return pl.Series([[]], dtype=TEXT_LIST).new_from_index(0, rows.height)
    lists = pl.select(pl.concat_list(pl.lit(part, dtype=TEXT) for part in parts)).to_series()
    return lists.list.drop_nulls() if any(part.has_nulls() for part in parts) else lists


def _thawed(value: Value) -> Value:
    """A constant container as one that each row gets a copy of."""
    if isinstance(value, Const) and value.kind in (list, tuple):
        return sequence_of(value.kind, value.value)
    if isinstance(value, Const) and value.kind is dict:
        return record_of(value.value)
    return value


def objects_of(rows: Rows, value: Value) -> list[Any]:
    """The Python object of each active row."""
    cases = [(mask, _objects_of_one_kind(rows, mask, part)) for mask, part in rows.merge(value)]
    objects = cases.pop()[1] if cases else [None] * rows.height
    for mask, others in cases:
        flags = flags_of(mask, rows.height).to_list()
        objects = [
            new if flag else old for flag, new, old in zip(flags, others, objects, strict=True)
        ]
    return objects


def _objects_of_one_kind(rows: Rows, mask: Mask, value: Value) -> list[Any]:
    value = _thawed(value)
    if isinstance(value, Const) and is_plain(value.value) and value.kind.__hash__ is not None:
        return [value.value] * rows.height
    if isinstance(value, Vec) and (value.kind in DTYPES or value.kind is list):
        # Other rows may hold what Python cannot, such as the year 0.
        if isinstance(wanted := both(rows.active, mask), bool):
            return to_values(value.series)
        return to_values(value.series.zip_with(wanted, value.series.clear(1)))
    if isinstance(value, Items) and value.kind in (list, tuple):
        return list(map(value.kind, _parts(rows, mask, value.entries)))
    if isinstance(value, Record):
        pairs: list[Case] = [(s.present, sequence_of(tuple, (s.key, s.value))) for s in value.slots]
        return list(map(dict, _parts(rows, mask, pairs)))
    raise NotLiftable(f"it returns a {value.kind.__name__}, which a column cannot hold")


def _parts(rows: Rows, mask: Mask, entries: list[Case]) -> Any:
    """For each row, the objects that it has among these."""
    rows.step()
    active, columns, presence = rows.active, [], []
    for present, item in entries:
        rows.active = both(both(active, mask), present)
        if rows.active is not False:
            columns.append(objects_of(rows, item))
            presence.append(present)
    rows.active = active
    if not columns:
        return repeat((), rows.height)
    cells = zip(*columns, strict=True)
    if all(without(both(active, mask), present) is False for present in presence):
        return cells
    flags = (flags_of(present, rows.height).to_list() for present in presence)
    return map(compress, cells, zip(*flags, strict=True))
