"""Lists and tuples: those that a function builds item by item, and columns of lists."""

import operator
from functools import partial
from typing import Annotated, Any

import polars as pl

from rowlift.engine.lift.characters import Spelled, part_of
from rowlift.engine.lift.containers import Items, Ragged, Record, View
from rowlift.engine.lift.dispatch import CHANGING, UNFOLDED, some_cases
from rowlift.engine.lift.errors import NoForm
from rowlift.engine.lift.expressions import boolean
from rowlift.engine.lift.iteration import collect, holding_none, steps
from rowlift.engine.lift.masks import Mask, any_of, both, either, without
from rowlift.engine.lift.per_value import last_resort
from rowlift.engine.lift.primitives.logic import same
from rowlift.engine.lift.primitives.text import bounds_of, window
from rowlift.engine.lift.registry import Ints, Lists, Texts, primitive, pure
from rowlift.engine.lift.results import text_list
from rowlift.engine.lift.rows import Rows
from rowlift.engine.lift.texts import Pieces
from rowlift.engine.lift.values import Const, Value, Vec, choose, value_of
from rowlift.model.columns.values import INT, TEXT_LIST

Collections = Annotated[pl.Series, list, set, dict]
"""A set or a dict is held as the list of its distinct texts."""

CHANGING.update((list.append, list.extend, list.insert, list.pop))
UNFOLDED.update((list, list.copy))
pure(frozenset, slice, tuple.count, list.count)
for _cls in (set, frozenset):
    pure(_cls.union, _cls.intersection, _cls.difference, _cls.issubset, _cls.isdisjoint)


def _sequence(items: Items) -> Items:
    if items.kind not in (list, tuple):
        raise NoForm(f"this use of a {items.kind.__name__} has no lifted form")
    return items


def _sizes(lists: pl.Series) -> pl.Series:
    return lists.list.len().cast(INT)


def _tally(rows: Rows, masks: list[Mask]) -> Value:
    masks = [True if without(rows.active, mask) is False else mask for mask in masks]
    varying = [mask.cast(INT) for mask in masks if not isinstance(mask, bool)]
    return value_of(sum(varying, sum(mask is True for mask in masks)))


@primitive(len)
def size_of_column(rows: Rows, lists: Annotated[Vec, list, set, dict], /) -> pl.Series:
    return lists.sizes if isinstance(lists, Pieces) else rows.fact(lists.series, _sizes)


@primitive(bool)
def has_items(rows: Rows, lists: Annotated[Vec, list, set, dict], /) -> pl.Series:
    return size_of_column(rows, lists) > 0


@primitive(len)
def size(rows: Rows, container: Items | Record | View, /) -> Value:
    if isinstance(container, Items):
        return _tally(rows, [mask for mask, _ in _sequence(container).entries])
    record = container.record if isinstance(container, View) else container
    return _tally(rows, [slot.present for slot in record.slots])


@primitive(len)
def size_of_nested(rows: Rows, lists: Ragged, /) -> pl.Series:
    return lists.sizes


@primitive(bool)
def has_nested(rows: Rows, lists: Ragged, /) -> pl.Series:
    return lists.sizes > 0


@primitive(operator.getitem)
def item_of_nested(rows: Rows, lists: Ragged, position: int, /) -> Value:
    position = max(-(2**31), min(position, 2**31 - 1))
    rows.fail(lists.sizes <= (position if position >= 0 else ~position), IndexError)
    return lists.items_at(lists.starts + position + (0 if position >= 0 else lists.sizes))


@primitive(operator.getitem)
def item_of_column(rows: Rows, lists: Annotated[Vec, list], position: Ints | int, /) -> pl.Series:
    sizes = size_of_column(rows, lists)
    if isinstance(position, int):
        position = max(-(2**31), min(position, 2**31 - 1))
        rows.fail(sizes <= (position if position >= 0 else ~position), IndexError)
        if isinstance(lists, Pieces) and not lists.is_built:
            return lists.item(position)
    else:
        rows.fail((sizes <= position) | (-sizes > position), IndexError)
        position = position.clip(-(2**31), 2**31 - 1).fill_null(0)
    return part_of(rows, lists.series, lists.series.list.get(position, null_on_oob=True))


def _located(rows: Rows, items: Items, position: int) -> list[tuple[Mask, int]]:
    """Which entry stands at the position, in which rows. Rows with none there raise."""
    order = list(enumerate(_sequence(items).entries))[:: -1 if position < 0 else 1]
    wanted = position if position >= 0 else ~position
    # `having[n]` is the rows that have had exactly n items so far.
    having: list[Mask] = [rows.active] + [False] * min(wanted, len(order))
    found: list[tuple[Mask, int]] = []
    for at, (present, _) in order:
        if wanted < len(having) and (here := both(having[wanted], present)) is not False:
            found.append((here, at))
        moved = [False, *(both(mask, present) for mask in having)]
        having = [
            either(without(old, present), new) for old, new in zip(having, moved, strict=False)
        ]
    rows.fail(True if not found else any_of(having), IndexError)
    return found


@primitive(operator.getitem)
def item(rows: Rows, items: Items, position: int, /) -> Value:
    known = _sequence(items).fixed(rows)
    if known is not None:
        return known[position] if -len(known) <= position < len(known) else rows.stop(IndexError)
    return choose((mask, items.entries[at][1]) for mask, at in _located(rows, items, position))


@primitive(operator.setitem)
def set_item(rows: Rows, items: Items, position: int, value: Value, /) -> None:
    _owned(items).change(shape=False)
    for mask, at in _located(rows, items, position):
        present, old = items.entries[at]
        items.entries[at] = present, choose([(without(present, mask), old), (mask, value)])


@primitive(list.pop, operator.delitem)
def pop(rows: Rows, items: Items, position: int = -1, /) -> Value:
    _owned(items).change(shape=True)
    taken = []
    for mask, at in _located(rows, items, position):
        present, value = items.entries[at]
        items.entries[at] = without(present, mask), value
        taken.append((mask, value))
    return choose(taken)


def _owned(items: Items) -> Items:
    if items.kind is not list:
        raise NoForm(f"a {items.kind.__name__} cannot be changed")
    return items


@primitive(list.append)
def append(rows: Rows, items: Items, value: Value, /) -> None:
    _owned(items).change(shape=True)
    items.entries.append((rows.active, value))


@primitive(list.extend)
def extend(rows: Rows, items: Items, more: Value, /) -> None:
    _owned(items).change(shape=True)
    with rows.catching(None):
        items.entries += [(both(rows.active, mask), value) for mask, value in steps(rows, more)]


@primitive(list.insert)
def insert_first(rows: Rows, items: Items, position: int, value: Value, /) -> None:
    if position:
        raise NoForm("insert() is lifted only at the start of a list")
    _owned(items).change(shape=True)
    items.entries.insert(0, (rows.active, value))


@primitive(operator.getitem)
def cut_items(rows: Rows, items: Items, cut: slice | Items, /) -> Value:
    bounds, known = bounds_of(rows, cut), _sequence(items).fixed(rows)
    constant = not any(isinstance(bound, pl.Series) for bound in bounds)
    if known is not None and constant and bounds[2] != 0:
        return Items(items.kind, [(True, value) for value in known[slice(*bounds)]])
    lists = text_list(rows, items) if items.kind is list else None
    if lists is None:
        raise NoForm("this slice has no lifted form")
    return cut_column(rows, Vec(list, lists), cut)


@primitive(operator.getitem)
def cut_column(rows: Rows, lists: Annotated[Vec, list], cut: slice | Items, /) -> Value:
    start, stop, step = bounds_of(rows, cut)
    if isinstance(step, int) and step == -1 and start is None and stop is None:
        return Vec(list, lists.series.list.reverse())
    if step is not None:
        raise NoForm("a slice of a list with a step has no lifted form")
    offset, size = window(size_of_column(rows, lists), start, stop)
    if isinstance(lists, Pieces):
        return lists.window(offset, size)
    return Vec(list, lists.series.list.slice(pl.lit(offset), pl.lit(size)))


@primitive(operator.add)
def concatenate(rows: Rows, left: Items | Const | Vec, right: Items | Const | Vec, /) -> Value:
    if left.kind is not right.kind or left.kind not in (list, tuple):
        raise NoForm(f"+ has no lifted form for {left.kind.__name__} and {right.kind.__name__}")
    return Items(left.kind, [*steps(rows, left), *steps(rows, right)])


@primitive(operator.contains)
def has_text(rows: Rows, lists: Collections, text: Texts, /) -> pl.Series | bool:
    return lists.list.contains(text) if lists.dtype == TEXT_LIST else False


@primitive(operator.contains)
def has_item(rows: Rows, items: Items | View | Lists, value: Const | Vec | Items, /) -> Value:
    found: Mask = False
    for mask, candidate in steps(rows, value_of(items)):
        equal = rows.within(mask, partial(same, rows, candidate, value))
        found = either(found, both(mask, False if equal is None else equal))
    return boolean(found)


@primitive(list, list.copy)
def to_list(rows: Rows, source: Value = Const(()), /) -> Value:  # noqa: B008
    def as_list(part: Value) -> Value:
        if isinstance(part, Vec) and part.kind is str:
            return Vec(list, part.series.str.split(""))
        return part

    items = collect(rows, source)
    if isinstance(items, Spelled):
        return items
    return some_cases(rows, [(mask, partial(as_list, part)) for mask, part in rows.split(items)])


@primitive(tuple)
def to_tuple(rows: Rows, source: Value, /) -> Value:
    return Items(tuple, list(steps(rows, source)))


def as_column(rows: Rows, source: Value) -> pl.Series:
    """The items as a column of lists."""
    (_, items), *others = rows.split(to_list(rows, source))
    lists = items.series if isinstance(items, Vec) else text_list(rows, items)
    if lists is None:
        raise NoForm("a list of such items has no lifted form")
    rows.doubt(any_of(mask for mask, _ in others))
    return lists


def _distinct(key: Any, kind: type) -> None:
    @primitive(key)
    def distinct(rows: Rows, source: Value, /) -> Value:
        lists = as_column(rows, source)
        if lists.dtype != TEXT_LIST:
            raise NoForm(f"a {kind.__name__} is lifted only if it holds text")
        return Vec(kind, lists.list.unique(maintain_order=True))


_distinct(set, set)
_distinct(dict.fromkeys, dict)


@primitive(sorted)
def sort(rows: Rows, source: Value, /, *, reverse: bool = False) -> pl.Series:
    unordered = isinstance(source, Vec) and source.kind is set
    lists = source.series if unordered else as_column(rows, source)  # type: ignore[attr-defined]
    if lists.dtype not in (TEXT_LIST, pl.List(INT)):
        raise NoForm("sorted() is lifted only on text or ints")
    rows.doubt(holding_none(lists))
    return lists.list.sort(descending=reverse)


last_resort(int, list.count, list.index, tuple.count, tuple.index)
