"""Which rows are at the current point of a function, and which have been given up."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from types import MappingProxyType
from typing import Any, NoReturn, TypeVar

import polars as pl

from rowlift.engine.lift.errors import Dead, NoForm, NotLiftable
from rowlift.engine.lift.masks import (
    Mask,
    any_of,
    both,
    count,
    either,
    flags_of,
    mask_of,
    opposite,
    without,
)
from rowlift.engine.lift.values import NONE, Const, Mixed, Stored, Value, Vec, choose, single
from rowlift.model.errors import Place

T = TypeVar("T")
Catcher = Callable[[Mask, type[BaseException]], None]
Case = tuple[Mask, Value]

MAX_STEPS = 20_000
MAX_REMEMBERED = 64


_CHANGEABLE = (dict, list, set, MappingProxyType)


class Notes:
    """What one run has found out, beside its result."""

    def __init__(self) -> None:
        self.refusals: dict[tuple[str, Place | None], int] = {}
        """Each reason for leaving a branch to Python, with its place and its number of rows."""
        self.mapped: dict[str, None] = {}
        """The library functions that CPython was asked to call for each value."""
        self.is_partial = False
        """Whether a trial met values whose classes only the data can tell."""
        self.object_count = 0
        """How many of Python's objects were made or worked on, one at a time."""
        self.shares = False
        """Whether rows with equal arguments were given one list or dict, which each must own."""
        self.unordered = False
        """Whether the order of the keys in the row's objects is unknown."""
        self.reads_changeable = False
        """Whether a constant was read that other code could change, such as a global dict."""

    def chief_refusal(self) -> NoForm | None:
        """The refusal that cost the most rows, or else the first."""
        found = self.refusals
        return NoForm(*max(found, key=found.__getitem__)) if found else None


class Rows:
    """One run of a function over `height` rows. With no rows, it is the trial that lifts it."""

    def __init__(self, height: int, parent: Rows | None = None) -> None:
        self.height = height
        self.active: Mask = True
        self.doubtful: Mask = False
        self.catcher: Catcher | None = None
        """Takes the rows that raise inside a `try`."""
        self.parent = parent
        self.inherit: Callable[[Value], Value] = lambda value: value
        """Maps a value from the parent's rows to these rows."""
        self.trial: bool = parent.trial if parent else height == 0
        self._steps: Iterator[int] = parent._steps if parent else itertools.count()
        self.depth: int = parent.depth if parent else 0
        self.lasting: dict[Any, tuple[Any, Any]] = parent.lasting if parent else {}
        self.notes: Notes = parent.notes if parent else Notes()
        self._facts: dict[Any, tuple[Any, Any]] = {}
        self._held: list[object] = parent._held if parent else []

    def hold(self, part: object) -> None:
        """Note a part of this run that may end up in a cycle, as a frame and its closures do."""
        self._held.append(part)

    def release(self) -> None:
        """End the run, so that its columns are freed now and not by the garbage collector."""
        held = self._held
        while held:
            vars(held.pop()).clear()
        self._facts.clear()

    @property
    def vouched(self) -> Mask:
        """The active rows that are not in doubt."""
        return self.active if self.trial else without(self.active, self.doubtful)

    def unknown(self) -> Mask:
        """In a trial, a set of rows of which nothing is known."""
        return pl.Series(dtype=pl.Boolean)

    def doubt(self, where: Mask) -> None:
        """Leave these rows to Python. Nulls count as true, and inactive rows are unaffected."""
        self.doubtful = either(self.doubtful, both(self.active, mask_of(where, null=True)))

    def fail(self, where: Mask, error: type[BaseException]) -> None:
        """Mark rows in which Python surely raises this class, so that `except` may take them."""
        if where is True:
            self.stop(error)
        if self.catcher is None:
            self.doubt(where)
        elif (hit := both(self.active, mask_of(where))) is not False:
            self.catcher(hit, error)
            self.active = without(self.active, hit)
            if self.active is False:
                raise Dead

    def stop(self, error: type[BaseException] | None = None) -> NoReturn:
        """Every active row raises `error` or, without one, is left to Python."""
        if error and self.catcher:
            self.catcher(self.active, error)
        else:
            self.doubt(True)
        raise Dead

    def decline(self, refusal: NoForm) -> None:
        """Leave the active rows to Python, because their branch has no lifted form."""
        key, found, left = (refusal.reason, refusal.place), self.notes.refusals, self.vouched
        found[key] = found.get(key, 0) + count(left, self.height)
        self.doubt(True)

    def cut_short(self) -> NoReturn:
        """End this path of a trial, since only the data can tell the class of the next value."""
        self.notes.is_partial = True
        self.stop()

    @contextmanager
    def catching(self, catcher: Catcher | None) -> Iterator[None]:
        outer, self.catcher = self.catcher, catcher
        try:
            yield
        finally:
            self.catcher = outer

    def step(self) -> None:
        if next(self._steps) > MAX_STEPS:
            raise NotLiftable("it takes too many steps to gain from lifting")

    def fact(self, subject: Any, find: Callable[[Any], T]) -> T:
        """`find(subject)`, worked out once for this table."""
        return _remember(self._facts, subject, find)

    def note(self, subject: Any, topic: Any, fact: Any) -> None:
        self._facts[id(subject), topic] = subject, fact

    def known(self, subject: Any, topic: Any) -> Any:
        """The cached fact about `subject` and `topic`, or None."""
        return self._facts.get((id(subject), topic), (None, None))[1]

    def prepared(self, constant: Any, prepare: Callable[[Any], T]) -> T:
        """`prepare(constant)`, kept from table to table while it is the same object."""
        return _remember(self.lasting, constant, prepare)

    def cases(self, arms: Iterable[tuple[Mask, Callable[[], Value]]]) -> Value:
        """Run each arm on its share of the active rows, and go on with those that come through."""
        start = self.active
        results = []
        for mask, work in arms:
            self.active = both(start, mask)
            if self.active is not False:
                try:
                    value = work()
                except Dead:
                    continue
                results.append((self.active, value))
        if not results:
            raise Dead
        self.active = any_of(mask for mask, _ in results)
        return results[0][1] if len(results) == 1 else choose(results)

    def within(self, mask: Mask, work: Callable[[], T]) -> T | None:
        """Do the work on some active rows while the others wait. None if no row came through."""
        waiting, self.active = without(self.active, mask), both(self.active, mask)
        try:
            if self.active is False:
                raise Dead
            result = work()
        except Dead:
            if waiting is False:
                raise
            self.active = waiting
            return None
        self.active = either(waiting, self.active)
        return result

    def surviving(self, work: Callable[[], object]) -> Mask:
        """The rows that reach the end of the work, which may be none."""
        try:
            work()
        except Dead:
            return False
        return self.active

    def resume(self, mask: Mask) -> None:
        if mask is False:
            raise Dead
        self.active = mask

    def through(self, height: int, places: pl.Series, work: Callable[[Rows], T]) -> T:
        """Do the work on a smaller table, in which `places` gives the row for each of these."""

        def widened(mask: Mask) -> Mask:
            return mask if isinstance(mask, bool) else mask_of(mask.gather(places))

        few = Rows(height, self)
        failures: list[tuple[Mask, type[BaseException]]] = []
        if self.catcher:
            few.catcher = lambda mask, error: failures.append((mask, error))
        try:
            return work(few)
        finally:
            self.doubt(widened(few.doubtful))
            for mask, error in failures:
                self.fail(widened(mask), error)

    def bring(self, value: Value, home: Rows) -> Value:
        """A value of an enclosing set of rows, as these rows see it."""
        if self is home or isinstance(value, Const):
            return value
        if self.parent is None:
            raise NotLiftable("a function that is made inside a loop is used outside it")
        return self.inherit(self.parent.bring(value, home))

    def merge(self, value: Value) -> list[Case]:
        """The cases that active rows have, with one column for each class. Nulls stay in them."""
        if isinstance(value, Stored):
            value = value.content
        if not isinstance(value, Mixed):
            self.notes.reads_changeable |= type(value) is Const and value.kind in _CHANGEABLE
            return [(True, value)]
        present = [
            (both(mask, inner), plain)
            for mask, part in value.cases
            if both(self.active, mask) is not False
            for inner, plain in self.merge(part)
        ]
        # Return early if no classes repeat, since grouping would build the deferred columns.
        if len({part.kind for _, part in present}) == len(present):
            return present
        groups: dict[object, list[Case]] = {}
        for case in present:
            groups.setdefault(_group(case[1]), []).append(case)
        return [self._one_column(value, group) for group in groups.values()]

    def _one_column(self, whole: Mixed, group: list[Case]) -> Case:
        key = tuple(id(part) for _, part in group)
        if len(set(key)) == 1:
            return any_of(mask for mask, _ in group), group[0][1]
        if key not in whole.merged:
            parts = [part for _, part in group]
            series = _form(parts[-1])
            for mask, part in group[:-1]:
                series = _form(part).zip_with(flags_of(mask, self.height), series)
            columns = [part for part in parts if isinstance(part, Vec)]
            whole.merged[key] = Vec(
                parts[0].kind,
                series,
                columns[0].detail if columns else None,
                nullable=any(column.nullable for column in columns),
            )
        return any_of(mask for mask, _ in group), whole.merged[key]

    def split(self, value: Value) -> list[Case]:
        """The cases that active rows have, each of one class, with None apart."""
        found: list[Case] = []
        none: Mask = False
        for mask, part in self.merge(value):
            if isinstance(part, Const) and part.value is None:
                none = either(none, mask)
            elif (
                isinstance(part, Vec) and part.nullable and (self.trial or part.series.has_nulls())
            ):
                null = mask_of(self.fact(part.series, pl.Series.is_null))
                none = either(none, both(mask, null))
                solid = Vec(part.kind, part.series, part.detail, nullable=False)
                found.append((both(mask, opposite(null)), solid))
            else:
                found.append((mask, part))
        found.append((none, NONE))
        return [case for case in found if both(self.active, case[0]) is not False]


def _form(value: Value) -> pl.Series:
    series = single(value) if isinstance(value, Const) else getattr(value, "series", None)
    assert series is not None
    return series


def _group(value: Value) -> object:
    """A key that is equal for values that one column can hold."""
    if isinstance(value, Vec):
        return value.kind, value.series.dtype, value.detail
    if isinstance(value, Const) and (series := single(value)) is not None:
        return value.kind, series.dtype, None
    return id(value)


def _remember(memory: dict[Any, tuple[Any, Any]], subject: Any, find: Callable[[Any], T]) -> T:
    key = id(subject), find
    if key not in memory:
        if len(memory) >= MAX_REMEMBERED:
            del memory[next(iter(memory))]
        # Holding the subject keeps its id from being reused.
        memory[key] = subject, find(subject)
    found: T = memory[key][1]
    return found
