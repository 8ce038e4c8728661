"""Has CPython make one pure call for each row, so that the rest of the function stays lifted.

A result that Polars holds becomes a column again. Any other stays a Python object, on which
attributes, methods and operators are mapped in the same way. Nothing may change such an object.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator, Sequence
from datetime import date, timedelta
from functools import partial
from itertools import repeat
from types import NoneType
from typing import Any

import polars as pl

from rowlift.engine.lift import library
from rowlift.engine.lift.containers import Container, Items, Record, rearrange
from rowlift.engine.lift.dispatch import is_inert, name_of, on_active_rows
from rowlift.engine.lift.distinct import distinct_values
from rowlift.engine.lift.errors import NoForm
from rowlift.engine.lift.masks import Mask, count, mask_of, opposite
from rowlift.engine.lift.registry import fallback
from rowlift.engine.lift.results import objects_of
from rowlift.engine.lift.rows import Case, Rows
from rowlift.engine.lift.values import (
    DTYPES,
    NONE,
    Const,
    Listed,
    Mixed,
    Objects,
    Value,
    Vec,
    choose,
)

_COLUMN_CLASSES = (str, int, float, bool, date)
"""The classes that are quicker to put in a column than to work on one by one."""
_UNCERTAIN = (RecursionError, MemoryError)
"""The errors that depend on more than the arguments."""
_NUMBERS = (int, float, bool, timedelta)
_MUTABLE = (dict, list, tuple)


class _Absent:
    """What a dict gives for a key that it lacks, which is not None."""


def classified(objects: list[Any]) -> Value:
    """Each row's object, as one case for each class."""
    classes = set(map(type, objects))
    kinds = classes - {NoneType}
    if len(kinds) == 1 and (column := _column(next(iter(kinds)), objects)):
        return column
    if len(classes) == 1:
        return NONE if NoneType in classes else Listed(classes.pop(), objects)
    numbers = {kind: at for at, kind in enumerate(dict.fromkeys(map(type, objects)))}
    codes = pl.Series(list(map(numbers.__getitem__, map(type, objects))), dtype=pl.UInt32)
    cases: list[Case] = []
    for kind, number in numbers.items():
        held = kind in _COLUMN_CLASSES
        column = (
            _column(kind, [it if type(it) is kind else None for it in objects]) if held else None
        )
        own = NONE if kind is NoneType else column or Listed(kind, objects)
        cases.append((codes == number, own))
    return Mixed(cases)


def _column(kind: type, objects: list[Any]) -> Vec | None:
    # Polars is slow to find that an integer does not fit, and one of a hash's never does.
    if kind is int and next(filter(None, objects), 0).bit_length() > 63:
        return None
    try:
        return (
            Vec(kind, pl.Series(objects, dtype=DTYPES[kind])) if kind in _COLUMN_CLASSES else None
        )
    # An integer is too large, or a text has a lone surrogate.
    except (OverflowError, TypeError, ValueError):
        return None


def call_each(rows: Rows, function: Callable[..., Any], values: Sequence[Value]) -> list[Any]:
    """The result for each of the rows, which are all active. It is None where the call raised."""
    columns = [
        repeat(value.value, rows.height) if isinstance(value, Const) else objects_of(rows, value)
        for value in values
    ]
    results: list[Any] = []
    calls = map(function, *columns)
    raised: dict[type[Exception], list[int]] = {}
    while len(results) < rows.height:
        try:
            results.extend(calls)
        except Exception as error:
            raised.setdefault(type(error), []).append(len(results))
            results.append(None)
    for cls, positions in raised.items():
        where: Mask = pl.repeat(False, rows.height, eager=True).scatter(positions, True)
        if issubclass(cls, _UNCERTAIN):
            rows.doubt(where)
        else:
            rows.fail(where, cls)
    return results


def on_vouched_rows(
    rows: Rows, values: list[Value], work: Callable[[Rows, list[Value]], Value]
) -> Value:
    """Do work that calls Python on the rows that need it, and once for each distinct value."""
    # Skip doubtful rows: one may hold a huge width or exponent, and the call would never end.
    rows.active = rows.vouched
    if rows.active is False:
        rows.stop()
    return on_active_rows(rows, values, partial(_on_distinct, work))


def _on_distinct(
    work: Callable[[Rows, list[Value]], Value], rows: Rows, values: list[Value]
) -> Value:
    column, *others = [value for value in values if not isinstance(value, Const)] or [NONE]
    comparable = isinstance(column, Vec) and not others and column.kind in (str, int, bytes)
    if comparable and isinstance(column, Vec) and (found := distinct_values(column.series)):
        distinct, places = found
        own = Vec(column.kind, distinct, column.detail)
        few = [own if value is column else value for value in values]
        result = rows.through(len(distinct), places, lambda few_rows: work(few_rows, few))
        cases = result.cases if isinstance(result, Mixed) else [(True, result)]
        rows.notes.shares |= any(type(it) is Listed and it.kind in _MUTABLE for _, it in cases)
        return rearrange(result, lambda series: series.gather(places))
    return work(rows, values)


def map_call(rows: Rows, function: Callable[..., Any], *values: Value) -> Value:
    """`function(*values)` in each active row, whatever classes it gives."""
    if rows.trial:
        for value in values:
            if not isinstance(value, Const):
                objects_of(rows, value)
        rows.cut_short()
    rows.notes.object_count += count(rows.active, rows.height)
    parts = [part for value in values for part in _parts(rows, value)]
    if any(isinstance(part, Objects) for part in parts):
        for part in parts:
            # A container finds a NaN only if it is the same object, which a column forgets.
            if isinstance(part, Vec) and part.kind is float:
                rows.doubt(mask_of(part.series.is_nan()))
            # The result may be this container, as from `get`, and would not see a later change.
            if isinstance(part, Container):
                part.locked = True
    return on_vouched_rows(
        rows, list(values), lambda few, own: classified(call_each(few, function, own))
    )


def map_except(
    rows: Rows, usual: Mask, form: Callable[[], Value], function: Callable[..., Any], *values: Value
) -> Value:
    """What `form` gives in the `usual` rows. In the others, the function is called in Python."""
    if rows.trial:
        return form()
    return rows.cases(
        [(usual, form), (opposite(usual), partial(map_call, rows, function, *values))]
    )


def _parts(rows: Rows, value: Value) -> Iterator[Value]:
    """The value's cases, and all that they hold."""
    for _, part in rows.merge(value):
        yield part
        if isinstance(part, Items):
            for _, item in part.entries:
                yield from _parts(rows, item)
        elif isinstance(part, Record):
            for slot in part.slots:
                yield from _parts(rows, slot.value)


@fallback
def map_known_call(rows: Rows, key: Any, values: list[Value], names: tuple[str, ...]) -> Value:
    """Map a call that `library` vouches for, if its arguments can run none of the user's code."""
    always = library.is_mapped(key)
    if not (always or (_takes_objects(key, values) and any(map(_is_foreign, values)))):
        raise NoForm("")
    if not all(_is_data(part) for value in values for part in _parts(rows, value)):
        raise NoForm(f"{name_of(key)} has no lifted form for these arguments")
    if always:
        rows.notes.mapped[library.short_name(key)] = None
    if key is dict.get and len(values) == 3 and not names and not isinstance(values[2], Const):
        return _item_or_default(rows, *values)
    positional = len(values) - len(names)
    named = dict(zip(names, values[positional:], strict=True))
    if all(isinstance(value, Const) for value in named.values()):
        constants = {name: value.value for name, value in named.items()}  # type: ignore[attr-defined]
        return map_call(rows, partial(key, **constants) if named else key, *values[:positional])

    def with_names(*given: Any) -> Any:
        return key(*given[:positional], **dict(zip(names, given[positional:], strict=True)))

    return map_call(rows, with_names, *values)


def _item_or_default(rows: Rows, mappings: Value, key: Value, default: Value) -> Value:
    """`get`, without making a default such as `{}` for each row."""
    cases = rows.merge(map_call(rows, dict.get, mappings, key, Const(_Absent())))
    return choose((mask, default if part.kind is _Absent else part) for mask, part in cases)


def _takes_objects(key: Any, values: list[Value]) -> bool:
    if key is operator.mul:
        # A loop that squares a large integer would never end.
        numbers = all(getattr(value, "kind", None) in _NUMBERS for value in values)
        return numbers and not all(isinstance(value, Objects) for value in values)
    return key is getattr or library.is_mapped_on_objects(key)


def _is_foreign(value: Value) -> bool:
    """Whether the value is of a class for which most primitives have no form."""
    kind = getattr(value, "kind", object)
    return isinstance(value, Objects) or kind is bytes or library.is_constant_class(kind)


def _is_data(value: Value) -> bool:
    if isinstance(value, Const):
        return is_inert(value.value)
    if isinstance(value, Objects):
        return library.is_data_class(value.kind)
    if isinstance(value, Vec):
        return value.kind in (*DTYPES, list, bytes)
    return isinstance(value, Container) and value.kind in _MUTABLE
