"""Columns of records and of lists, whose parts are columns too and are read only if need be."""

from __future__ import annotations

from functools import partial
from itertools import chain
from typing import Any

import polars as pl

from rowlift.engine.lift.containers import Ragged, Record, Slot, rearrange
from rowlift.engine.lift.errors import NoForm
from rowlift.engine.lift.masks import both, mask_of, opposite
from rowlift.engine.lift.objects import classified
from rowlift.engine.lift.results import objects_of
from rowlift.engine.lift.rows import Rows
from rowlift.engine.lift.values import NONE, Objects, Stored, Value, choose, value_of
from rowlift.model.columns import Column
from rowlift.model.columns.table import Fields, parts_of


def value_in(column: Column) -> Value:
    """The values of a column, in the cheapest form that holds them exactly."""
    if (series := column.series()) is not None:
        return value_of(series.alias(""))
    if (parts := parts_of(column)) is None:
        objects = column.values()
        if not {dict, list}.isdisjoint(map(type, objects)):
            raise NoForm("it reads lists or dicts that are Python's own, where Python is quicker")
        return classified(objects)
    whole: Value
    if isinstance(parts, Fields):
        slots = (
            Slot(name, mask_of(parts.having.get(name, True)), _stored(part))
            for name, part in parts.columns.items()
        )
        whole = Record(slots)
        # The row keeps its column, which would not see a change.
        whole.locked = True
    else:
        whole = Ragged(list, column.values, parts.sizes, _stored(parts.items))
    present = mask_of(parts.present)
    return choose([(present, whole), (opposite(present), NONE)])


def record_in(rows: Rows, column: Any) -> Record:
    """The records of a `WHOLE` column. Those that have another shape are left to Python."""
    if rows.trial:
        rows.cut_short()
    rows.notes.unordered, whole = True, value_in(column.usual)
    if (places := column.places) is not None:
        whole = rearrange(whole, lambda series: series.gather(places))
    for mask, part in rows.split(whole):
        if isinstance(part, Record):
            rows.active = both(rows.active, mask)
            return part
    rows.stop()


def _stored(column: Column) -> Stored:
    return Stored(None, partial(value_in, column))


def ragged(rows: Rows, sequences: Objects) -> Ragged:
    """Python's lists or tuples, with the items of them all in one column."""
    if isinstance(sequences, Ragged):
        return sequences
    kind, objects = sequences.kind, objects_of(rows, sequences)
    own: list[Any] = [it if type(it) is kind else () for it in objects]
    items = Stored(None, lambda: classified(list(chain.from_iterable(own))))
    sizes = pl.Series(list(map(len, own)), dtype=pl.Int64)
    return Ragged(kind, lambda: objects, sizes, items)
