"""Turns what a function returned into columns."""

from __future__ import annotations

from functools import partial
from itertools import compress, repeat
from typing import Any

import polars as pl
from msgspec import Struct

from rowlift.engine.lift.containers import Items, Record, sequence_of, thawed
from rowlift.engine.lift.dispatch import is_plain
from rowlift.engine.lift.errors import NotLiftable
from rowlift.engine.lift.masks import Mask, both, count, flags_of, mask_of, only_in, without
from rowlift.engine.lift.rows import Case, Notes, Rows
from rowlift.engine.lift.values import (
    DTYPES,
    NONE,
    STORABLE,
    Const,
    Mixed,
    Objects,
    Stored,
    Unmade,
    Value,
    Vec,
    series_of,
)
from rowlift.model import columns
from rowlift.model.columns import Column, ObjectColumn, SeriesColumn, Table
from rowlift.model.columns.values import NULL, TEXT_LIST, to_values
from rowlift.model.rows import rows_from, snapshot


class Outcome(Struct, frozen=True):
    table: Table
    keep: pl.Series | None = None
    doubtful: pl.Series | None = None
    """The rows that Python has to run. `table` and `keep` are undefined for them."""
    notes: Notes | None = None


def table_of(rows: Rows, record: Record) -> Table:
    """Build a table with the keys that most rows have. Other rows are left to Python."""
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
    return Table({slot.key: column_of(rows, slot.value) for slot in chosen}, rows.height)


def nulls(height: int) -> Column:
    return SeriesColumn(pl.Series([None], dtype=NULL).new_from_index(0, height))


def column_of(rows: Rows, value: Value) -> Column:
    if isinstance(value, Mixed):
        present = [part for mask, part in value.cases if both(rows.active, mask) is not False]
        value = present[0] if len(present) == 1 else value
    if isinstance(value, Stored) and value.column is not None:
        return value.column
    cases = [case for case in rows.merge(value) if not _is_none(rows, case)]
    if not cases:
        return nulls(rows.height)
    mask, part = cases[0]
    if len(cases) == 1 and (series := _series(rows, part)) is not None:
        # Inactive rows may hold values that Python cannot represent, such as the year 0.
        risky = series.dtype.is_temporal() or isinstance(series.dtype, pl.Struct)
        if risky or without(rows.active, mask) is not False:
            series = only_in(both(rows.active, mask), series)
        return SeriesColumn(series)
    objects = objects_of(rows, value)
    if rows.notes.shares:
        objects = list(map(snapshot, objects))
    if not any(isinstance(part, Objects) for _, part in cases):
        return ObjectColumn(objects)
    if rows.active is not True:
        flags = flags_of(rows.active, rows.height).to_list()
        objects = [it if flag else None for it, flag in zip(objects, flags, strict=True)]
    return ObjectColumn(objects) if list in map(type, objects) else columns.column_of(objects)


def _is_none(rows: Rows, case: Case) -> bool:
    mask, part = case
    if isinstance(part, Vec) and part.series.has_nulls():
        return both(both(rows.active, mask), mask_of(part.series.is_not_null())) is False
    return isinstance(part, Const) and part.value is None


def _series(rows: Rows, value: Value) -> pl.Series | None:
    if isinstance(value, Objects):
        return None
    if value.kind in STORABLE:
        return series_of(value, rows.height)
    if isinstance(value, Vec):
        return value.series if value.kind is list and value.series.dtype == TEXT_LIST else None
    items = thawed(value)
    if isinstance(items, Items) and items.kind is list and _kinds_in(rows, items) <= {str}:
        return text_list(rows, items)
    return None


def _cases_in(rows: Rows, items: Items) -> list[Case]:
    return [
        (both(present, mask), part)
        for present, item in items.entries
        for mask, part in rows.within(present, partial(rows.split, item)) or ()
    ]


def _kinds_in(rows: Rows, items: Items) -> set[type]:
    return {part.kind for _, part in _cases_in(rows, items)}


def text_list(rows: Rows, items: Value) -> pl.Series | None:
    """A list of text that the function built, as a column. Rows with None in it are doubtful."""
    if not isinstance(items, Items):
        return None
    parts = []
    for mask, part in _cases_in(rows, items):
        if part is NONE:
            rows.doubt(mask)
        elif part.kind is str and (series := series_of(part, rows.height)) is not None:
            parts.append(only_in(mask, series))
        else:
            return None
    if not parts:
        return pl.Series([[]], dtype=TEXT_LIST).new_from_index(0, rows.height)
    lists = pl.select(pl.concat_list(map(pl.lit, parts))).to_series()
    return lists.list.drop_nulls() if any(part.has_nulls() for part in parts) else lists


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
    value = thawed(value)
    if isinstance(value, Const) and is_plain(value.value) and value.kind.__hash__ is not None:
        return [value.value] * rows.height
    if isinstance(value, Unmade):
        given = _objects_of_one_kind(rows, mask, value.arguments())
        rows.notes.object_count += len(given)
        return [None if it is None else value.make(it) for it in given]
    if isinstance(value, Objects):
        return value.objects()
    if isinstance(value, Vec) and value.kind is bytes:
        return only_in(both(rows.active, mask), value.series).cast(pl.Binary).to_list()
    if isinstance(value, Vec) and (value.kind in DTYPES or value.kind is list):
        return to_values(only_in(both(rows.active, mask), value.series))
    if isinstance(value, Items) and value.kind in (list, tuple):
        return list(map(value.kind, _parts(rows, mask, value.entries)))
    if isinstance(value, Record):
        if all(without(both(rows.active, mask), it.present) is False for it in value.slots):
            cells = _parts(rows, mask, [(True, it.value) for it in value.slots])
            return rows_from([it.key for it in value.slots], cells)
        pairs: list[Case] = [(s.present, sequence_of(tuple, (s.key, s.value))) for s in value.slots]
        return list(map(dict, _parts(rows, mask, pairs)))
    raise NotLiftable(f"it returns a {value.kind.__name__}, which a column cannot hold")


def _parts(rows: Rows, mask: Mask, entries: list[Case]) -> Any:
    """For each row, the objects that it has among these."""
    rows.step()
    active, found, presence = rows.active, [], []
    for present, item in entries:
        rows.active = both(both(active, mask), present)
        if rows.active is not False:
            found.append(objects_of(rows, item))
            presence.append(present)
    rows.active = active
    if not found:
        return repeat((), rows.height)
    cells = zip(*found, strict=True)
    if all(without(both(active, mask), present) is False for present in presence):
        return cells
    flags = (flags_of(present, rows.height).to_list() for present in presence)
    return map(compress, cells, zip(*flags, strict=True))
