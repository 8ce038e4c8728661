"""Looking a column up in a constant dict, set, list or tuple."""

import operator
from collections.abc import Collection
from functools import cached_property, partial
from types import MappingProxyType
from typing import TYPE_CHECKING, Any

import polars as pl

from rowlift.engine.lift.containers import Items
from rowlift.engine.lift.dispatch import is_plain
from rowlift.engine.lift.errors import NoForm
from rowlift.engine.lift.masks import mask_of
from rowlift.engine.lift.primitives.logic import same
from rowlift.engine.lift.registry import Ints, primitive
from rowlift.engine.lift.rows import Case, Rows
from rowlift.engine.lift.values import DTYPES, NONE, Const, Value, Vec, choose, value_of
from rowlift.model.columns.values import INT, to_series

Mapping = dict[Any, Any] | MappingProxyType[Any, Any]
Sequence = list[Any] | tuple[Any, ...]
if TYPE_CHECKING:
    Group = Collection[Any]
else:
    # The classes of a dict's views have no public names.
    Group = set[Any] | frozenset[Any] | type({}.keys()) | type({}.values())

_MAX_REHASHED = 50_000
"""The most keys to look up in Polars, which rehashes them for each table. A dict is then faster."""
_MAX_COMPARED = 64
"""How many keys are tried one by one, and how many values that no column holds are told apart."""


def _is_whole(key: Any) -> bool:
    """Whether the key equals an int that a column can hold, as 1.0 and True do."""
    try:
        return bool(key == int(key.real) and -(2**63) <= key.real < 2**63)
    except (ArithmeticError, AttributeError, TypeError, ValueError):
        return False


class _Index:
    """The keys that can equal a text or an int, each with its first position."""

    def __init__(self, kind: type, keys: Any) -> None:
        if not all(map(is_plain, keys)):
            raise NoForm("a lookup among such keys has no lifted form")
        self._found: dict[Any, int] = {}
        for at, key in enumerate(keys):
            if kind is str and type(key) is str:
                self._found.setdefault(key, at)
            elif kind is int and _is_whole(key):
                self._found.setdefault(int(key.real), at)
        known = to_series(list(self._found))
        if known is None:
            raise NoForm("text with a lone surrogate has no lifted form")
        self._known = known.cast(DTYPES[kind])
        self._places = pl.Series(list(self._found.values()), dtype=INT)

    @cached_property
    def _categories(self) -> pl.Enum:
        return pl.Enum(self._known)

    def positions(self, sought: pl.Series) -> pl.Series:
        if len(self._found) > _MAX_REHASHED:
            return pl.Series(list(map(self._found.get, sought.to_list())), dtype=INT)
        if sought.dtype == INT:
            return sought.replace_strict(self._known, self._places, default=None, return_dtype=INT)
        codes = sought.cast(self._categories, strict=False).to_physical()
        return self._places.gather(codes.cast(pl.UInt32))

    def has(self, sought: pl.Series) -> pl.Series:
        return sought.is_in(self._known.implode())


_INDEXERS = {kind: partial(_Index, kind) for kind in (str, int)}


def _positions(rows: Rows, keys: Any, key: Value) -> pl.Series:
    """The first position of each row's key among `keys`, or null."""
    if isinstance(key, Vec) and key.kind in _INDEXERS:
        return rows.prepared(keys, _INDEXERS[key.kind]).positions(key.series)
    unhashable = key.kind.__hash__ is None and not isinstance(keys, list | tuple)
    if len(keys) > _MAX_COMPARED or unhashable or not all(map(is_plain, keys)):
        raise NoForm(f"looking up a {key.kind.__name__} among these keys has no lifted form")
    result = pl.Series([None], dtype=INT).new_from_index(0, rows.height)
    for at, candidate in reversed(list(enumerate(keys))):
        if (equal := same(rows, key, Const(candidate))) is True:
            result = pl.Series([at]).new_from_index(0, rows.height)
        elif equal is not False:
            result = pl.Series([at]).zip_with(equal, result)
    return result


def _by_class(items: Any) -> list[tuple[pl.Series, pl.Series | Const]]:
    """The items as columns, one for each class, each with the positions that it answers for."""
    items = list(items.values() if isinstance(items, dict | MappingProxyType) else items)
    found: list[tuple[pl.Series, pl.Series | Const]] = []
    for kind in dict.fromkeys(map(type, items)):
        own = pl.Series([type(item) is kind for item in items])
        series = to_series([item if type(item) is kind else None for item in items])
        if series is not None and kind is not list:
            found.append((own, NONE if series.dtype == pl.Null else series))
        elif own.sum() > _MAX_COMPARED:
            raise NoForm(f"a lookup among so many values of {kind.__name__} has no lifted form")
        else:
            every = pl.int_range(len(items), eager=True)
            found += [(every == at, Const(items[at])) for at in own.arg_true()]
    return found


def _items_at(rows: Rows, items: Any, positions: pl.Series) -> list[Case]:
    return [
        (
            mask_of(own.gather(positions)),
            value_of(it if isinstance(it, Const) else it.gather(positions)),
        )
        for own, it in rows.prepared(items, _by_class)
    ]


@primitive(operator.contains)
def is_among(
    rows: Rows,
    keys: Mapping | Sequence | Group,
    key: Vec | Items,
    /,
) -> pl.Series:
    if isinstance(key, Vec) and key.kind in _INDEXERS:
        return rows.prepared(keys, _INDEXERS[key.kind]).has(key.series)
    return _positions(rows, keys, key).is_not_null()


@primitive(operator.contains)
def is_in_range(rows: Rows, span: range, number: Ints, /) -> pl.Series:
    if span.step != 1 or max(abs(span.start), abs(span.stop)) >= 2**63:
        raise NoForm("this range has no lifted form")
    return (number >= span.start) & (number < span.stop)


@primitive(operator.getitem)
def look_up(rows: Rows, table: Mapping, key: Vec | Items, /) -> Value:
    positions = _positions(rows, table, key)
    rows.fail(positions.is_null(), KeyError)
    return choose(_items_at(rows, table, positions))


@primitive(dict.get, MappingProxyType.get)
def look_up_or_default(
    rows: Rows, table: Mapping, key: Vec | Items | Const, default: Value = NONE, /
) -> Value:
    if isinstance(key, Const):
        if key.kind.__hash__ is None or not is_plain(key.value):
            raise NoForm(f"looking up a {key.kind.__name__} has no lifted form")
        return Const(table[key.value]) if key.value in table else default
    positions = _positions(rows, table, key)
    return choose([*_items_at(rows, table, positions), (mask_of(positions.is_null()), default)])


@primitive(operator.getitem)
def item_at(rows: Rows, items: Sequence, position: Ints, /) -> Value:
    inside = (position >= -len(items)) & (position < len(items))
    rows.fail(~inside, IndexError)
    return choose(_items_at(rows, items, position.zip_with(inside, position.clear(1))))


@primitive(list.index, tuple.index)
def position_of(rows: Rows, items: Sequence, key: Vec | Items, /) -> pl.Series:
    positions = _positions(rows, items, key)
    rows.fail(positions.is_null(), ValueError)
    return positions
