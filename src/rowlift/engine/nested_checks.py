"""A schema's records and arrays, checked on the columns that a nested column is made of."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable
from functools import reduce
from itertools import islice, repeat
from operator import or_
from typing import TYPE_CHECKING, Any

import polars as pl

from rowlift.engine.lift import Outcome
from rowlift.model.columns import Column, Table, column_of
from rowlift.model.columns.table import Elements, Fields, parts_of
from rowlift.model.columns.values import FLOAT

if TYPE_CHECKING:
    from rowlift.steps.schema import Checks, FieldCheck

CheckFields = Callable[[Hashable, "Checks", Table], Outcome]
CheckField = Callable[[Hashable, "FieldCheck", Table], Outcome]


def checked_within(
    key: Hashable, field: FieldCheck, table: Table, record: CheckFields, element: CheckField
) -> Outcome | None:
    """Check a nested field. None if its column does not consist of what the field declares.

    A column in which nothing is converted stays as it is, and so needs no Python objects.
    """
    column, contents = table.columns.get(field.name), field.contents
    if column is None or contents is None:
        return None
    match parts := parts_of(column):
        case Elements(present, sizes, items) if contents.element:
            old = Table({field.name: items}, int(sizes.sum()))
            new = element((key, None), contents.element, old)
        case Fields(present, columns, _) if (checks := contents.record()) and checks.by_key(
            columns
        ):
            sizes, old = present.cast(pl.Int64), Table(columns, len(present))
            old = old if present.all() else old.filter(present)
            new = record(key, checks, old)
        case _:
            return None
    doubts = [~present if contents.minds_null else None]
    if contents.least:
        doubts.append(present & (sizes < contents.least))
    if contents.most is not None:
        doubts.append(sizes > contents.most)
    if new.doubtful is not None:
        owners = sizes.cum_sum().search_sorted(new.doubtful.arg_true().cast(pl.Int64), "right")
        doubts.append(pl.repeat(False, table.height, eager=True).scatter(owners, True))
    if not _is_unchanged(old, new):
        inner = (
            new.table.rows() if type(parts) is Fields else new.table.columns[field.name].values()
        )
        rest = iter(inner)
        counts = sizes.to_list() if type(parts) is Elements else repeat(None)
        values: list[Any] = [
            None if not there else next(rest) if count is None else list(islice(rest, count))
            for there, count in zip(present.to_list(), counts, strict=False)
        ]
        table = Table(table.columns | {field.name: column_of(values)}, table.height)
    return Outcome(table, None, any_of(doubts))


def any_of(masks: Iterable[pl.Series | None]) -> pl.Series | None:
    found = [mask for mask in masks if mask is not None and mask.any()]
    return reduce(or_, found) if found else None


def _is_unchanged(old: Table, new: Outcome) -> bool:
    columns = new.table.columns
    return list(columns) == list(old.columns) and all(
        _is_same(column, columns[name], new.doubtful) for name, column in old.columns.items()
    )


def _is_same(old: Column, new: Column, ignored: pl.Series | None) -> bool:
    if old is new:
        return True
    before, after = old.series(), new.series()
    if before is None or after is None or before.dtype != after.dtype:
        return False
    if ignored is not None:
        before, after = before.filter(~ignored), after.filter(~ignored)
    # Polars takes 0.0 and -0.0 to be equal.
    return before.equals(after) and (before.dtype != FLOAT or (1 / before).equals(1 / after))
