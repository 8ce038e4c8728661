"""The aggregates of one open window, in a form that can be saved and that two sessions can join.

A record is vetted before any window takes it, so that a bad one is a reject and changes nothing.
The values of aggregates that hold them all are saved in pages, each of which is written once.
"""

from __future__ import annotations

import pickle
from collections.abc import Callable, Iterable
from datetime import date
from decimal import Decimal
from operator import methodcaller
from typing import Any

from rowlift.model.errors import Invalid, Problem
from rowlift.model.functions import MESSAGE_FIELDS
from rowlift.model.paths import split_path
from rowlift.model.sets import ADDING, FUNCTION, ORDERING, AggregateStep, Measure
from rowlift.model.types import Row
from rowlift.steps.sets import keys
from rowlift.steps.sets.aggregates import (
    AGGREGATES,
    GIVE_A_TYPE,
    HOLDING,
    Count,
    Last,
    Sum,
    addable,
)
from rowlift.steps.sets.fields import field_reader

_NONE = type(None)
_SCALARS: dict[type, str | None] = dict.fromkeys((_NONE, str, int, float, bool, Decimal, date))
_ADDENDS = {_NONE: None, int: None, bool: None, float: "floats", Decimal: "decimals"}
_ORDERED = {_NONE: None, int: keys.NUMBER, float: keys.NUMBER, date: "dates"}

Vetted = tuple[list[Any], list[str | None], bytes | None]
"""A record's value for each measure, the kinds that must agree, and a pickle of what is held."""


def reader(name: str) -> Callable[[Row], Any]:
    plain = name not in MESSAGE_FIELDS and split_path(name) == (name,)
    return methodcaller("get", name) if plain else field_reader(name)


def copied(value: Any) -> Any:
    """The value as it will be once it has been saved. Raises Invalid."""
    return pickle.loads(_pickled(value))


def _pickled(value: Any) -> bytes:
    try:
        return pickle.dumps(value, 5)
    except Exception as error:
        cause = f"a window cannot hold the value ({error}); make it text, a number or a list"
        raise Invalid.because("type", cause) from None


class Measures:
    """What a step computes, and how it reads that from a record."""

    def __init__(self, step: AggregateStep, typed: frozenset[str], endless: bool) -> None:
        """`typed` are the fields whose text is declared to be text."""
        self.step, self._typed, self._endless = step, typed, endless
        self.names = [(it.kind, it.field.name if it.field else None) for it in step.measures]
        """What saved aggregates are known by, so that an edit keeps those that it leaves alone."""
        self.held = [at for at, it in enumerate(step.measures) if it.kind in HOLDING]
        self._readers = [(it, _reader_for(it), _plain_for(it)) for it in step.measures]

    def vetted(self, row: Row) -> Vetted:
        """Raises Invalid, or RunError where only a change to the pipeline can help."""
        values, kinds = [], []
        for measure, read, plain in self._readers:
            if type(value := read(row)) in plain:
                kinds.append(plain[type(value)])
            else:
                value, kind = self._unusual(measure, value)
                kinds.append(kind)
            values.append(value)
        if not self.held:
            return values, kinds, None
        held = _pickled([values[at] for at in self.held])
        for at in self.held:
            values[at] = None
        return values, kinds, held

    def _unusual(self, measure: Measure, value: Any) -> tuple[Any, str | None]:
        if not (field := measure.field) or measure.kind == "count":
            return value, None
        adds, orders = measure.kind in ADDING, measure.kind in ORDERING
        text = isinstance(value, str) and field.name not in self._typed
        if text and (adds or orders) and keys.is_numeral(value):
            cause = f"is text, which cannot be {'added' if adds else 'ordered as a number'}"
            fix = f'give it a type in a schema step before this one, as in "{field.name}: decimal"'
            # One device's bad message must not stop all the others.
            if self._endless:
                raise Invalid(Problem(field.name, "type", f"it {cause}; {fix}"))
            raise self.step.error(f'"{field.name}" {cause}', fix, field.place)
        try:
            if adds:
                value = addable(value)
                return value, next((it for cls, it in _ADDENDS.items() if isinstance(value, cls)))
            if orders or measure.kind == "count_distinct":
                keys.key_of(value)
            if (kind := keys.kind_of(value) if orders else None) == keys.RECORD:
                raise Invalid.because("type", "records have no order; name a field within it")
            return value if type(value) is str or measure.kind in HOLDING else copied(value), kind
        except Invalid as invalid:
            raise Invalid(*invalid.under(field.name)) from None

    def agreed(self, ours: list[str | None], theirs: list[str | None]) -> list[str | None]:
        """The kinds of two sets of values together. Raises Invalid if they cannot be together."""
        for (_, name), one, other in zip(self.names, ours, theirs, strict=True):
            if one and other and one != other:
                cause = f"its window has {one}, which do not go with {other}; {GIVE_A_TYPE}"
                raise Invalid(Problem(name, "type", cause))
        return [one or other for one, other in zip(ours, theirs, strict=True)]


def _reader_for(measure: Measure) -> Callable[[Row], Any]:
    if measure.field:
        return reader(measure.field.name)
    return (lambda row: row) if measure.kind == FUNCTION else len


def _plain_for(measure: Measure) -> dict[Any, Any]:
    """The classes that need no vetting, each with its kind."""
    return (
        _ADDENDS if measure.kind in ADDING else _ORDERED if measure.kind in ORDERING else _SCALARS
    )


class Totals:
    __slots__ = ("aggregates", "chosen", "count", "failed", "held", "key", "kinds", "pages")

    def __init__(self, measures: Measures, key: list[Any]) -> None:
        self.key, self.count = key, 0
        self.aggregates: list[Any] = [AGGREGATES[kind]() for kind, _ in measures.names]
        self.kinds: list[str | None] = [None] * len(self.aggregates)
        self.chosen = [0] * len(self.aggregates)
        """In a session, for each aggregate that picks one value, the number of its record."""
        self.failed: dict[int, str] = {}
        self.held: list[tuple[int, bytes]] = []
        """The values to hold that are not yet in a page, each with its record's number."""
        self.pages: list[int] = []

    def add(self, values: list[Any]) -> None:
        self.count += 1
        for aggregate, value in zip(self.aggregates, values):  # noqa: B905
            if value is not None:
                try:
                    aggregate.add(value)
                except (TypeError, ArithmeticError) as error:
                    self.failed[self.aggregates.index(aggregate)] = repr(error)

    def add_numbered(self, values: list[Any], number: int) -> None:
        """Like `add`, for a session, which may yet be joined to another."""
        before = [getattr(it, "value", None) for it in self.aggregates]
        self.add(values)
        for at, aggregate in enumerate(self.aggregates):
            picks = isinstance(aggregate, Last) and values[at] is not None
            if picks and (type(aggregate) is Last or aggregate.value is not before[at]):
                self.chosen[at] = number

    def join(self, other: Totals) -> None:
        """Take in another session, with the result that one session of all the records has."""
        self.count += other.count
        self.held += other.held
        self.pages += other.pages
        self.failed |= other.failed
        for at, theirs in enumerate(other.aggregates):
            try:
                self._join(at, theirs, other.chosen[at])
            except (TypeError, ArithmeticError) as error:
                self.failed[at] = repr(error)

    def _join(self, at: int, theirs: Any, chosen: int) -> None:
        ours = self.aggregates[at]
        if isinstance(ours, Sum):
            ours.join(theirs)
        elif isinstance(ours, Count):
            ours.count += theirs.count
        elif isinstance(ours, Last) and theirs.value is not None:
            offers = sorted([(self.chosen[at], 0, ours.value), (chosen, 1, theirs.value)])
            ours.value = None
            for number, _, value in offers:
                before = ours.value
                if value is not None:
                    ours.add(value)
                    if type(ours) is Last or ours.value is not before:
                        self.chosen[at] = number

    def saved(self, measures: Measures) -> bytes:
        each = zip(map(vars, self.aggregates), self.kinds, self.chosen, strict=True)
        failed = {measures.names[at]: it for at, it in self.failed.items()}
        own = self.key, self.count, self.pages, failed, dict(zip(measures.names, each, strict=True))
        return pickle.dumps(own, 5)

    @classmethod
    def loaded(cls, measures: Measures, saved: bytes) -> Totals:
        key, count, pages, failed, each = pickle.loads(saved)
        totals = cls(measures, key)
        totals.count, totals.pages = count, pages
        for at, name in enumerate(measures.names):
            # The values of an aggregate that holds them are in the pages.
            if name in each:
                own, totals.kinds[at], totals.chosen[at] = each[name]
                vars(totals.aggregates[at]).update({} if name[0] in HOLDING else own)
            if name in failed:
                totals.failed[at] = failed[name]
        return totals

    def page(self, measures: Measures) -> bytes:
        """Give up the values that are held, as a page."""
        held, self.held = self.held, []
        return pickle.dumps(([measures.names[at] for at in measures.held], held), 5)

    def results(self, measures: Measures, pages: Iterable[bytes]) -> tuple[Row, list[Problem]]:
        """The fields of the window's record. One that cannot be computed is null."""
        if measures.held:
            self._take_held(measures, [*pages, self.page(measures)])
        row, problems = {}, []
        for at, measure in enumerate(measures.step.measures):
            try:
                row[measure.name] = None if at in self.failed else self.aggregates[at].result()
            except (TypeError, ArithmeticError) as error:
                row[measure.name], self.failed[at] = None, repr(error)
            if at in self.failed:
                cause = f"the window's {measure.kind} cannot be computed: {self.failed[at]}"
                problems.append(Problem(measure.name, "type", cause))
        return row, problems

    def _take_held(self, measures: Measures, pages: list[bytes]) -> None:
        records = [(*it, names) for names, held in map(pickle.loads, pages) for it in held]
        records.sort(key=lambda it: it[0])
        for at in measures.held:
            name, add = measures.names[at], self.aggregates[at].add
            # Each measure gets values of its own, since a function may change them.
            for _, values, names in records:
                if name in names and (value := pickle.loads(values)[names.index(name)]) is not None:
                    add(value)
