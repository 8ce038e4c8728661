"""What a Python expression stands for across the rows of a table."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from copy import copy
from functools import cached_property, lru_cache
from typing import Any

import polars as pl

from rowlift.engine.lift.errors import NoForm
from rowlift.engine.lift.masks import Mask, both, either
from rowlift.model.columns import Column
from rowlift.model.columns.values import (
    CLASS_DTYPES,
    to_series,
)

DTYPES = dict(CLASS_DTYPES)
"""The classes that a column can hold. Any Polars list holds `list`."""
STORABLE = frozenset(DTYPES)
"""The classes that a table can hold. Primitives may add others to `DTYPES` for the lifter alone."""


class Value:
    kind: type
    """The exact class of the Python value. `Mixed` and `Stored` have none until they are split."""


class Const(Value):
    """The same object in every row."""

    def __init__(self, value: Any) -> None:
        self.value, self.kind = value, type(value)


NONE = Const(None)


class Vec(Value):
    """A column of one class, in which null is None.

    `detail` is whatever a kind needs to know beyond its series, such as the pattern of a match.
    """

    def __init__(
        self, kind: type, series: pl.Series, detail: Any = None, *, nullable: bool = True
    ) -> None:
        self.kind, self.series, self.detail, self.nullable = kind, series, detail, nullable


class Deferred(Vec):
    """A column with no None, held in a cheaper form until something asks for its series."""

    detail, nullable = None, False

    def build(self) -> pl.Series:
        raise NotImplementedError

    @cached_property
    def series(self) -> pl.Series:  # type: ignore[override]
        return self.build()

    @property
    def is_built(self) -> bool:
        return "series" in vars(self)


class Objects(Value):
    """Python objects of exactly one class, which no column holds. Nothing may change them."""

    def objects(self) -> list[Any]:
        """The object of each row."""
        raise NotImplementedError

    def moved(self, move: Callable[[pl.Series], pl.Series]) -> Objects:
        """The same objects, after `move` has rearranged the rows."""
        raise NotImplementedError


class Listed(Objects):
    """Objects in a list. `places` gives each row's position there, if that is not its own."""

    def __init__(self, kind: type, objects: list[Any], places: pl.Series | None = None) -> None:
        self.kind, self._objects, self._places = kind, objects, places

    def objects(self) -> list[Any]:
        if self._places is None:
            return self._objects
        return list(map(self._objects.__getitem__, self._places.to_list()))

    def moved(self, move: Callable[[pl.Series], pl.Series]) -> Listed:
        places = self._places
        if places is None:
            places = pl.int_range(len(self._objects), dtype=pl.UInt32, eager=True)
        return Listed(self.kind, self._objects, move(places))


class Unmade(Objects):
    """The objects `make(value)` for the values of a column, which is known not to raise.

    They are made only if need be. A primitive can often answer from the column instead.
    """

    def __init__(self, kind: type, make: Callable[[Any], Any], source: Vec) -> None:
        self.kind, self.make, self.source = kind, make, source

    def arguments(self) -> Vec:
        """The column whose values `make` takes."""
        return self.source

    def moved(self, move: Callable[[pl.Series], pl.Series]) -> Unmade:
        other, old = copy(self), self.source
        other.source = Vec(old.kind, move(old.series), old.detail, nullable=False)
        return other


class Stored(Value):
    """A column of the table. Until something looks at its values, it needs no Polars form."""

    def __init__(self, column: Column | None, read: Callable[[], Value]) -> None:
        self.column, self._read = column, read

    @cached_property
    def content(self) -> Value:
        return self._read()


class Mixed(Value):
    """Different values in disjoint sets of rows. Rows in no set never look at it."""

    def __init__(self, cases: list[tuple[Mask, Value]]) -> None:
        self.cases = cases
        self.merged: dict[tuple[int, ...], Vec] = {}


class Bound(Value):
    """A method with its receiver."""

    kind = type("".strip)

    def __init__(self, function: Any, receiver: Value) -> None:
        self.function, self.receiver = function, receiver


def choose(cases: Iterable[tuple[Mask, Value]]) -> Value:
    """Combine cases into one value. Nothing is computed until it is needed."""
    distinct: dict[object, tuple[Mask, Value]] = {}
    for mask, value in cases:
        parts = value.cases if isinstance(value, Mixed) else [(True, value)]
        for part_mask, part in parts:
            if (where := both(mask, part_mask)) is not False:
                key = _identity(part)
                distinct[key] = (either(distinct.get(key, (False,))[0], where), part)
    found = list(distinct.values())
    if len(found) > 1:
        return Mixed(found)
    return found[0][1] if found else NONE


def _identity(value: Value) -> object:
    if not isinstance(value, Const):
        return id(value)
    return (value.kind, value.value) if value.kind in (str, int, bool) else id(value.value)


def value_of(thing: Any) -> Value:
    """A series as a column of the class that its dtype holds, and anything else as a constant."""
    if isinstance(thing, Value):
        return thing
    if not isinstance(thing, pl.Series):
        return Const(thing)
    dtype = thing.dtype
    if dtype == pl.Null:
        return NONE
    if isinstance(dtype, pl.List):
        return Vec(list, thing)
    for kind, known in DTYPES.items():
        if dtype == known:
            return Vec(kind, thing)
    raise NoForm(f"values of the Polars type {dtype} have no lifted form")


def single(constant: Const) -> pl.Series | None:
    """A series of just this constant, if a dtype holds it exactly."""
    if constant.kind not in DTYPES:
        return None
    # Equal constants can still differ, as 0.0 and -0.0 do, or 1.0 and 1.00.
    spelling = None if constant.kind in (str, int) else repr(constant.value)
    return (
        _single(constant.kind, spelling, constant.value) if "sNaN" not in (spelling or "") else None
    )


@lru_cache(maxsize=512)
def _single(kind: type, spelling: str | None, value: Any) -> pl.Series | None:
    if kind in STORABLE:
        return to_series([value])
    try:
        series = pl.Series([value], dtype=DTYPES[kind])
        return series if series.item() == value else None
    except (OverflowError, TypeError, ValueError):
        return None


def series_of(value: Value, height: int) -> pl.Series | None:
    if isinstance(value, Vec):
        return value.series
    one = single(value) if isinstance(value, Const) else None
    return None if one is None else one.new_from_index(0, height)
