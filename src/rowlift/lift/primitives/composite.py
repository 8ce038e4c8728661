"""What the forms for dates, decimals and matches share, being built from simpler columns."""

from __future__ import annotations

import operator
from collections.abc import Callable
from functools import partial
from typing import Any

import polars as pl

from rowlift.columns.values import BOOL, INT
from rowlift.lift.dispatch import apply
from rowlift.lift.primitives.parsers import _python as per_distinct
from rowlift.lift.primitives.parsers import _struct as struct
from rowlift.lift.primitives.parsers import _where as where
from rowlift.lift.registry import PRIMITIVES
from rowlift.lift.rows import Rows
from rowlift.lift.values import Vec

__all__ = ["per_distinct", "struct", "where"]

COMPARISONS = (operator.lt, operator.le, operator.gt, operator.ge, operator.eq, operator.ne)


def parts(value: pl.Series) -> tuple[pl.Series, pl.Series]:
    """A decimal's units and scale, or a datetime's clock and offset, as ints."""
    first, second = value.struct.unnest().get_columns()
    return first.to_physical(), second.cast(INT)


def repeated(rows: Rows, number: float) -> pl.Series:
    return pl.Series([number]).new_from_index(0, rows.height)


def on_numbers(rows: Rows, key: Any, *operands: pl.Series | int) -> pl.Series:
    """Python's own operation on ints or floats, with the doubts and failures that it has."""
    given = [
        Vec(int if series.dtype == INT else float, series, nullable=False)
        for series in (repeated(rows, it) if isinstance(it, int) else it for it in operands)
    ]
    result = apply(rows, key, *given)
    assert isinstance(result, Vec)
    return result.series


def take_precedence(key: Any) -> None:
    """Try the form that was registered last before those that accept any value."""
    PRIMITIVES[key].insert(0, PRIMITIVES[key].pop())


def _raises(text: str, parse: Callable[[str], object], error: type[Exception]) -> bool:
    try:
        parse(text)
    except error:
        return True
    return False


def settle_unread(
    rows: Rows,
    candidates: pl.Series,
    result: pl.Series,
    parse: Callable[[str], object],
    error: type[Exception],
) -> pl.Series:
    """Deal with the rows that have no result. Those that were not even candidates are errors."""
    if not result.has_nulls() and not rows.trial:
        return result
    refused = result.is_null()
    if rows.catcher and result.null_count() > candidates.null_count():
        # Python may give a value that no column holds, such as a decimal NaN.
        ask = per_distinct(BOOL, partial(_raises, parse=parse, error=error))
        unread = refused & candidates.is_not_null()
        rows.doubt(unread & ~ask(candidates.zip_with(unread, pl.Series([""])).fill_null("")))
    rows.fail(refused, error)
    return result
