"""Goes through the items of a value, for all rows in step."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import takewhile
from types import GeneratorType
from typing import Any

import polars as pl

from rowlift.engine.lift.characters import Spelled
from rowlift.engine.lift.containers import Container, Items, Record, View, thawed, tuple_of
from rowlift.engine.lift.dispatch import COLLECTIONS, apply, some_cases
from rowlift.engine.lift.errors import NoForm, NotLiftable
from rowlift.engine.lift.library import is_data_class
from rowlift.engine.lift.masks import Mask, both, count, either, mask_of, without
from rowlift.engine.lift.nested import ragged
from rowlift.engine.lift.rows import Case, Rows
from rowlift.engine.lift.texts import Pieces
from rowlift.engine.lift.values import NONE, Const, Objects, Value, Vec, choose, value_of

MAX_CONSTANT_ITEMS = 1000
MAX_TURNS = 100
_MAX_CHANGEABLE = 16
_STRAGGLERS = 0.002
"""One iteration of a loop costs about as much as running this share of a table in Python."""

_ITERABLE = (*COLLECTIONS, str, range)


class Lazy(Value):
    """An iterator. Its items are worked out as they are asked for, in the rows that ask."""

    kind = GeneratorType

    def __init__(
        self,
        rows: Rows,
        items: Callable[[], Iterator[Case]],
        whole: Callable[[], Value | None] = lambda: None,
        *,
        even: bool = False,
    ) -> None:
        self.even = even
        """Whether every row yields its nth item in the nth iteration."""
        self.items = items
        self.whole = whole
        """Gives all the items at once, where that is faster than iterating."""
        self._rows = rows
        self._spent: Mask = False

    def spend(self, rows: Rows) -> None:
        if rows is not self._rows or both(self._spent, rows.active) is not False:
            raise NoForm("it goes through one iterator twice")
        self._spent = either(self._spent, rows.active)


def steps(rows: Rows, value: Value) -> Iterator[Case]:
    """Each item, with the rows that have it. The caller may narrow the active rows meanwhile."""
    for mask, part in rows.split(value):
        yield from restricted(rows, mask, _steps(rows, part))


def restricted(rows: Rows, mask: Mask, items: Iterator[Case]) -> Iterator[Case]:
    while case := rows.within(mask, lambda: next(items, None)):
        if (where := both(rows.active, both(mask, case[0]))) is not False:
            yield where, case[1]


def _steps(rows: Rows, value: Value) -> Iterator[Case]:
    match value:
        case Lazy():
            value.spend(rows)
            yield from value.items()
        case Items():
            yield from _undisturbed(value, value.entries)
        case Record():
            # A record on which any other use depends on the order is read whole, as Python's own.
            if rows.notes.unordered:
                raise NoForm("it loops over the keys of an object in JSON")
            yield from _steps(rows, View(value, "keys"))
        case View():
            for slot in _undisturbed(value.record, value.record.slots):
                key = Const(slot.key)
                parts = {"keys": key, "values": slot.value, "items": tuple_of(key, slot.value)}
                yield slot.present, parts[value.part]
        case Const() if value.kind in _ITERABLE or isinstance(value.value, tuple):
            if len(value.value) > MAX_CONSTANT_ITEMS:
                raise NoForm(f"it loops over more than {MAX_CONSTANT_ITEMS} items")
            yield from ((True, Const(item)) for item in value.value)
        case Pieces():
            yield from counted(rows, value.sizes, value.item)
        case Vec() if value.kind is str:
            lengths = value.series.str.len_chars()
            yield from counted(rows, lengths, lambda at: value.series.str.slice(at, 1))
        case Vec() if value.kind in (list, dict):
            lengths = value.series.list.len()
            yield from counted(rows, lengths, partial(value.series.list.get, null_on_oob=True))
        case Objects() if issubclass(value.kind, list | tuple) and is_data_class(value.kind):
            lists = ragged(rows, value)
            yield from counted(rows, lists.sizes, lambda at: lists.items_at(lists.starts + at))
        case Objects() if value.kind in COLLECTIONS:
            yield from steps(rows, apply(rows, list, value))
        case _ if value.kind in (type(None), int, float, bool):
            rows.stop(TypeError)
        case _:
            raise NoForm(f"a loop over a {value.kind.__name__} has no lifted form")


def _undisturbed(container: Container, parts: Iterable[Any]) -> Iterator[Any]:
    version = container.version
    for part in parts:
        yield part
        if container.version != version:
            raise NotLiftable(f"it changes a {container.kind.__name__} while looping over it")


def counted(rows: Rows, lengths: pl.Series, item: Callable[[int], Any]) -> Iterator[Case]:
    """Yield `item(position)` for each position, with the rows that are long enough to have it."""
    for turn in range(MAX_TURNS + 1):
        going = both(rows.vouched, mask_of(lengths > turn))
        if not another_turn(rows, going, turn):
            return
        yield going, value_of(item(turn))


def another_turn(rows: Rows, going: Mask, turn: int) -> bool:
    """Whether a loop of unknown length goes on for these rows. If not, Python takes them."""
    if rows.trial:
        # A trial runs two iterations, so that the second sees what the first did to the variables.
        return turn < 2 and going is not False
    if turn < MAX_TURNS and count(going, rows.height) > _STRAGGLERS * rows.height:
        return True
    rows.doubt(going)
    return False


def holding_none(lists: pl.Series) -> Mask:
    """The lists that have None among their items."""
    if not lists.explode(empty_as_null=False, keep_nulls=False).has_nulls():
        return False
    return mask_of(lists.list.contains(None))


def collect(rows: Rows, value: Value) -> Value:
    """The items, taken all at once: a list of them, unless the value is a column already."""

    def one(part: Value) -> Value:
        if isinstance(part, Vec) and part.kind in (list, str):
            return part
        if isinstance(part, Vec) and part.kind is dict:
            return Vec(list, part.series)
        if isinstance(part, Lazy) and (whole := part.whole()) is not None:
            part.spend(rows)
            return whole
        return Items(list, list(steps(rows, part)))

    if isinstance(value, Spelled):
        return value
    return some_cases(rows, [(mask, partial(one, part)) for mask, part in rows.split(value)])


def changeable(rows: Rows, value: Value) -> Value:
    """A new list, held item by item so that it can be changed in place."""

    def one(part: Value) -> Value:
        if not isinstance(part, Vec) or part.kind is not list:
            return thawed(part) if part.kind is list else part
        lengths = part.series.list.len()
        rows.doubt(lengths > _MAX_CHANGEABLE)
        having = (mask_of(lengths > at) for at in range(_MAX_CHANGEABLE))
        present = takewhile(lambda mask: both(rows.vouched, mask) is not False, having)
        item = partial(part.series.list.get, null_on_oob=True)
        return Items(list, [(mask, value_of(item(at))) for at, mask in enumerate(present)])

    return rows.cases((mask, partial(one, part)) for mask, part in rows.split(value))


def fixed_items(rows: Rows, value: Value) -> list[Value]:
    """The items of something that has as many in every row."""
    if isinstance(value, Items):
        items = value.fixed(rows)
    else:
        items = Items(list, list(steps(rows, value))).fixed(rows)
    if items is None:
        raise NoForm("the number of items differs from row to row")
    return items


def fold(
    rows: Rows, items: Iterable[Case], combine: Callable[[Value, Value], Value], start: Value | None
) -> tuple[Mask, Value]:
    """Reduce the items, from the first if there is no start. Also gives the rows with a result."""
    begun: Mask = start is not None
    total = start or NONE
    for mask, item in items:
        later = both(mask, begun)
        combined = rows.within(later, partial(combine, total, item))
        cases = [(without(mask, begun), item), (without(begun, mask), total)]
        total = choose([*cases, (later, combined or NONE)])
        begun = either(begun, mask)
    return begun, total


def unpack(rows: Rows, value: Value, size: int, star: int | None) -> list[Value]:
    """The values for `size` targets, of which the one at `star` takes the rest."""
    if not isinstance(value, Items | Const) or value.kind not in (list, tuple):
        value = collect(rows, value)
    length = apply(rows, len, value)
    wrong = (operator.ne, length, size) if star is None else (operator.lt, length, size - 1)
    for mask, part in rows.merge(apply(rows, *wrong)):
        assert isinstance(part, Vec | Const)
        rows.fail(
            both(mask, mask_of(part.series) if isinstance(part, Vec) else part.value), ValueError
        )
    if star is None:
        return [apply(rows, operator.getitem, value, at) for at in range(size)]
    after = size - star - 1
    rest = apply(rows, list, apply(rows, operator.getitem, value, slice(star, -after or None)))
    first = [apply(rows, operator.getitem, value, at) for at in range(star)]
    return [*first, rest, *(apply(rows, operator.getitem, value, at) for at in range(-after, 0))]
