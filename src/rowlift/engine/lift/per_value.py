"""Calls one of CPython's own functions on each value of a column.

This is for what Polars cannot do exactly, such as `math.sin`, and for the few odd values that a
Polars form leaves over. The rest of the function stays on columns.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from itertools import chain
from typing import Any

import polars as pl

from rowlift.engine.lift.containers import Items
from rowlift.engine.lift.dispatch import is_plain
from rowlift.engine.lift.errors import NoForm
from rowlift.engine.lift.masks import Mask, mask_of, only_in, opposite
from rowlift.engine.lift.objects import call_each, on_vouched_rows
from rowlift.engine.lift.registry import primitive
from rowlift.engine.lift.results import objects_of
from rowlift.engine.lift.rows import Rows
from rowlift.engine.lift.texts import lists_of
from rowlift.engine.lift.values import DTYPES, Const, Value, Vec, choose, value_of
from rowlift.model.columns.values import to_series

_SIMPLE = (str, int, float, bool, list, tuple, slice, type(None))


def per_value(
    rows: Rows, function: Callable[..., Any], gives: type | tuple[type, ...], *arguments: Any
) -> Value:
    """Call `function` on each row's values.

    A result of a class not in `gives` makes the row doubtful. Lists must hold text.
    """
    kinds = gives if isinstance(gives, tuple) else (gives,)
    values = [value_of(argument) for argument in arguments]
    if rows.trial:
        for value in values:
            if not isinstance(value, Const):
                objects_of(rows, value)
        return choose((rows.unknown(), _column(kind, [])) for kind in kinds)
    return on_vouched_rows(rows, values, partial(_each, function, kinds))


def except_where(
    rows: Rows, odd: Mask, usual: pl.Series | Vec, function: Callable[..., Any], *arguments: Any
) -> Value:
    """Return `usual`, except in the `odd` rows, where the function is called in Python."""
    odd, result = mask_of(odd), value_of(usual)
    in_python = partial(per_value, rows, function, result.kind, *arguments)
    return rows.cases([(opposite(odd), lambda: result), (odd, in_python)])


def last_resort(gives: type | tuple[type, ...], *keys: Any) -> None:
    """Register the keys as their own forms, to be tried after those that they already have."""

    def register(key: Any) -> None:
        @primitive(key)
        def call_python(rows: Rows, *given: Const | Vec | Items, **named: Const) -> Value:
            constants = [
                part.value for part in (*given, *named.values()) if isinstance(part, Const)
            ]
            kinds = {part.kind for part in given}
            if not all(map(is_plain, constants)) or not kinds.issubset(_SIMPLE):
                raise NoForm(f"{key.__name__}() has no lifted form for these arguments")
            keywords = {name: constant.value for name, constant in named.items()}
            return per_value(rows, partial(key, **keywords) if named else key, gives, *given)

    for key in keys:
        register(key)


def _each(
    function: Callable[..., Any], kinds: tuple[type, ...], rows: Rows, values: list[Value]
) -> Value:
    results = call_each(rows, function, values)
    classes = set(map(type, results))
    if len(classes) == 1 and (kind := classes.pop()) in kinds:
        cases: list[tuple[Mask, Vec]] = [(True, _column(kind, results))]
    else:
        only = (
            _column(kind, [it if type(it) is kind else None for it in results]) for kind in kinds
        )
        cases = [(mask_of(column.series.is_not_null()), column) for column in only]
    unanswered: Any = True
    for _, column in cases:
        unanswered = column.series.is_null() & unanswered
    rows.doubt(unanswered)
    return choose(cases)


def _column(kind: type, values: list[Any]) -> Vec:
    """Build a column of the values, with null for any that the dtype cannot hold."""
    if kind is list:
        return _lists(values)
    series = to_series(values)
    if series is None:
        series = to_series([it if to_series([it]) is not None else None for it in values])
    assert series is not None
    return Vec(kind, series.cast(DTYPES[kind]))


def _lists(values: list[list[str] | None]) -> Vec:
    """Build a list column from the flattened items, since Polars converts Python lists slowly."""
    filled: list[Sequence[str | None]] = [it or (None,) for it in values]
    items = _column(str, list(chain.from_iterable(filled))).series
    sizes = pl.Series(list(map(len, filled)), dtype=pl.UInt32)
    owners = pl.int_range(len(values), eager=True).repeat_by(sizes).explode(empty_as_null=False)
    lists = lists_of(owners, items, items.is_not_null()).series
    expected = pl.Series([-1 if it is None else len(it) for it in values], dtype=pl.Int64)
    return Vec(list, only_in(lists.list.len() == expected, lists))
