"""Built-in functions that loop: `any`, `sum`, `min`, `map`, `zip` and the like."""

import operator
import sys
from collections.abc import Iterator
from functools import partial
from typing import Any

import polars as pl

from rowlift.engine.lift.calls import call
from rowlift.engine.lift.characters import Spelled
from rowlift.engine.lift.comprehensions import mapped
from rowlift.engine.lift.containers import Items, tuple_of
from rowlift.engine.lift.dispatch import UNFOLDED, apply, some_cases, truth
from rowlift.engine.lift.errors import NoForm
from rowlift.engine.lift.expressions import boolean
from rowlift.engine.lift.iteration import Lazy, collect, counted, fold, steps
from rowlift.engine.lift.masks import Mask, all_of, any_of, both, either, mask_of, opposite, without
from rowlift.engine.lift.per_value import per_value
from rowlift.engine.lift.primitives.numbers import beyond, magnitude
from rowlift.engine.lift.registry import Ints, primitive
from rowlift.engine.lift.rows import Case, Rows
from rowlift.engine.lift.values import NONE, Const, Value, Vec, choose, value_of
from rowlift.model.columns.values import BOOL, INT

UNFOLDED.update((map, filter, enumerate, zip, reversed, iter, next))
_ZERO = Const(0)
_COMPENSATED_SUM = sys.version_info >= (3, 12)


@primitive(map)
def map_items(rows: Rows, function: Value, source: Value, /) -> Value:
    return mapped(
        rows, source, lambda at, item: iter([(True, call(at, at.bring(function, rows), item))])
    )


@primitive(filter)
def filter_items(rows: Rows, function: Value, source: Value, /) -> Value:
    def expand(at: Rows, item: Value) -> Iterator[Case]:
        plain = isinstance(function, Const) and function.value is None
        yield truth(at, item if plain else call(at, at.bring(function, rows), item)), item

    return mapped(rows, source, expand)


@primitive(iter)
def iterator(rows: Rows, source: Value, /) -> Value:
    return source if isinstance(source, Lazy) else Lazy(rows, partial(steps, rows, source))


@primitive(enumerate)
def number_items(rows: Rows, iterable: Value, start: Value = _ZERO) -> Value:
    if any(part.kind not in (int, type(None)) for _, part in rows.split(start)):
        raise NoForm("enumerate() starts at an int")

    def items() -> Iterator[Case]:
        position = apply(rows, operator.add, start, 0)
        for mask, item in steps(rows, iterable):
            yield mask, tuple_of(position, item)
            following = apply(rows, operator.add, position, 1)
            even = _is_even(rows, iterable)
            position = (
                following if even else choose([(mask, following), (opposite(mask), position)])
            )

    return Lazy(rows, items)


def _is_even(rows: Rows, source: Value) -> bool:
    """Whether every row yields its nth item in the nth iteration."""
    cases = [part for _, part in rows.split(source) if part is not NONE]
    return len(cases) == 1 and (
        isinstance(cases[0], Const | Vec)
        or (isinstance(cases[0], Items) and cases[0].fixed(rows) is not None)
        or (isinstance(cases[0], Lazy) and cases[0].even)
    )


@primitive(zip)
def pair_items(rows: Rows, *sources: Value, strict: bool = False) -> Value:
    if not all(_is_even(rows, source) for source in sources):
        raise NoForm("zip() has no lifted form for lists with optional items")
    for source in sources[1:] if strict else ():
        sizes = (apply(rows, len, it) for it in (sources[0], source))
        rows.doubt(truth(rows, apply(rows, operator.ne, *sizes)))

    def items() -> Iterator[Case]:
        for turn in zip(*(steps(rows, source) for source in sources), strict=False):
            yield all_of(mask for mask, _ in turn), tuple_of(*(item for _, item in turn))

    return Lazy(rows, items, even=True)


@primitive(reversed)
def backwards(rows: Rows, source: Const | Vec | Items, /) -> Value:
    if source.kind not in (str, list, tuple, range):
        raise NoForm(f"reversed() has no lifted form for a {source.kind.__name__}")
    if isinstance(source, Items):
        flipped: Value = Items(list, source.entries[::-1])
    else:
        flipped = apply(rows, operator.getitem, source, slice(None, None, -1))
    whole = partial(collect, rows, flipped) if isinstance(source, Vec) else lambda: None
    return Lazy(rows, partial(steps, rows, flipped), whole, even=_is_even(rows, flipped))


@primitive(range)
def count_up(
    rows: Rows, first: Ints | int, second: Ints | int | None = None, step: int = 1, /
) -> Value:
    start, stop = (0, first) if second is None else (first, second)
    if not 0 < abs(step) < 2**31 or any(
        isinstance(it, int) and abs(it) > 2**31 for it in (start, stop)
    ):
        raise NoForm("this range has no lifted form")
    rows.doubt(any_of(beyond(it, 2**31) for it in (start, stop) if isinstance(it, pl.Series)))
    lengths: Any = -((start - stop) // step)
    return Lazy(rows, partial(counted, rows, lengths, lambda turn: start + turn * step), even=True)


def _first(rows: Rows, source: Value, wanted: Any) -> tuple[Mask, Value]:
    """Stop each row at its first item that is wanted. Gives those rows and items."""
    found: list[Case] = []

    def search() -> None:
        for mask, item in steps(rows, source):
            hit = rows.within(mask, partial(wanted, item))
            hit = both(both(rows.active, mask), False if hit is None else hit)
            found.append((hit, item))
            rows.active = without(rows.active, hit)
            if rows.active is False:
                return

    stopped = rows.surviving(search)
    hits = any_of(mask for mask, _ in found)
    rows.resume(either(stopped, hits))
    return hits, choose(found)


@primitive(next)
def first_item(rows: Rows, source: Lazy, /, *default: Value) -> Value:
    found, item = _first(rows, source, lambda item: True)
    if len(default) != 1:
        rows.doubt(True if default else opposite(found))
        return item
    return choose([(found, item), (opposite(found), default[0])])


def _some_item(rows: Rows, source: Value, sought: bool) -> Mask:
    """The rows in which some item's truth equals `sought`."""
    if isinstance(source, Lazy) and (whole := source.whole()) is not None:
        source.spend(rows)
        source = whole
    if isinstance(source, Spelled):
        return mask_of(source.count(lambda item: bool(item) is sought) > 0)
    if (
        isinstance(source, Vec)
        and source.series.dtype == pl.List(BOOL)
        and not source.series.has_nulls()
    ):
        return mask_of(source.series.list.any() if sought else ~source.series.list.all())
    return _first(
        rows, source, lambda it: truth(rows, it) if sought else opposite(truth(rows, it))
    )[0]


@primitive(any)
def any_true(rows: Rows, source: Value, /) -> Value:
    return boolean(_some_item(rows, source, True))


@primitive(all)
def all_true(rows: Rows, source: Value, /) -> Value:
    return boolean(opposite(_some_item(rows, source, False)))


@primitive(sum)
def total(rows: Rows, source: Value, /, start: Value = _ZERO) -> Value:
    def add_up(items: Value) -> Value:
        if (
            isinstance(items, Vec)
            and start is _ZERO
            and items.series.dtype in (pl.List(INT), pl.List(BOOL))
        ):
            lists = items.series.cast(pl.List(INT))
            if magnitude(lists.explode()) < 2**31:
                return value_of(lists.list.sum())
        entries = list(steps(rows, items))
        kinds = {part.kind for _, item in [*entries, (True, start)] for _, part in rows.split(item)}
        if str in kinds:
            raise NoForm("sum() does not add text")
        if _COMPENSATED_SUM and any(issubclass(it, float) for it in kinds):
            return per_value(rows, sum, (float, int), Items(list, entries), start)
        return fold(rows, entries, partial(apply, rows, operator.add), start)[1]

    with rows.catching(None):
        items = collect(rows, source)
        counting = isinstance(items, Spelled) and items.dtype in (INT, BOOL) and start is _ZERO
        if counting and isinstance(items, Spelled) and set(items.items.values()) <= {0, 1}:
            return value_of(items.count(bool))
        return some_cases(rows, [(mask, partial(add_up, part)) for mask, part in rows.split(items)])


def _extreme(name: Any, beats: Any) -> None:
    @primitive(name)
    def extreme(rows: Rows, *given: Value, key: Value = NONE, **default: Value) -> Value:
        if not given or default.keys() - {"default"} or (default and given[1:]):
            rows.stop()

        def ranked(item: Value) -> Value:
            keyless = isinstance(key, Const) and key.value is None
            return tuple_of(item, item if keyless else call(rows, key, item))

        def better(best: Value, other: Value) -> Value:
            pairs = [
                [apply(rows, operator.getitem, it, at) for at in (0, 1)] for it in (other, best)
            ]
            wins = truth(rows, apply(rows, beats, pairs[0][1], pairs[1][1]))
            item = choose([(wins, pairs[0][0]), (opposite(wins), pairs[1][0])])
            same = all(pair[0] is pair[1] for pair in pairs)
            return tuple_of(
                item, item if same else choose([(wins, pairs[0][1]), (opposite(wins), pairs[1][1])])
            )

        source = tuple_of(*given) if given[1:] else given[0]
        entries = (
            (mask, pair)
            for mask, item in steps(rows, source)
            if (pair := rows.within(mask, partial(ranked, item)))
        )
        found, best = fold(rows, entries, better, None)
        cases = [(found, partial(apply, rows, operator.getitem, best, 0))]
        otherwise = (lambda: default["default"]) if default else partial(rows.stop, ValueError)
        return rows.cases([*cases, (opposite(found), otherwise)])


_extreme(min, operator.lt)
_extreme(max, operator.gt)
