"""Each aggregate in plain Python, fed one value at a time. This defines its result.

A `Group` can be pickled. Only the aggregates in `HOLDING` grow with the values that they are given.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from decimal import MAX_EMAX, MIN_EMIN, Context, Decimal, Inexact
from typing import Any, Protocol

from rowlift.io.formats.json.codec import builtin
from rowlift.model.errors import Invalid, RunError
from rowlift.model.sets import FUNCTION, AggregateStep, Measure
from rowlift.steps.sets.keys import NUMBER, key_of, kind_of

HOLDING = ("count_distinct", "median", "list", FUNCTION)
GIVE_A_TYPE = "give the field one type in a schema step before this one"

_FLOAT_BITS = 1074
"""Every finite float is a whole multiple of two to the minus this."""
_EXACT = Context(prec=10_000, Emin=MIN_EMIN, Emax=MAX_EMAX, traps=[Inexact])


class Aggregate(Protocol):
    def add(self, value: Any) -> None:
        """Take a value that is not null."""

    def result(self) -> Any: ...


class Count:
    def __init__(self) -> None:
        self.count = 0

    def add(self, value: Any) -> None:
        self.count += 1

    def result(self) -> int:
        return self.count


class CountDistinct:
    def __init__(self) -> None:
        self.keys: set[bytes] = set()

    def add(self, value: Any) -> None:
        self.keys.add(key_of(value))

    def result(self) -> int:
        return len(self.keys)


class Sum:
    """Integers and decimals add exactly. With any float, the result is that of `math.fsum`."""

    def __init__(self) -> None:
        self.count = self.integers = 0
        self.rounding = 0
        """What the integers gain by each becoming a float, as they do in `math.fsum`."""
        self.floats: int | None = None
        """The exact sum of the finite floats, in units of the smallest float."""
        self.infinite = 0.0
        self.decimals: Decimal | None = None

    def add(self, value: Any) -> None:
        if isinstance(value, float):
            self.floats = self.floats or 0
            if math.isfinite(value):
                units, divisor = value.as_integer_ratio()
                self.floats += units << (_FLOAT_BITS + 1 - divisor.bit_length())
            else:
                self.infinite += value
        elif isinstance(value, int):
            self.integers += value
            if 53 < value.bit_length() < 1024:
                self.rounding += int(float(value)) - value
        elif isinstance(value, Decimal):
            self.decimals = _EXACT.add(0 if self.decimals is None else self.decimals, value)
        else:
            return self.add(addable(value))
        self.count += 1
        return None

    def join(self, other: Sum) -> None:
        self.count += other.count
        self.integers += other.integers
        self.rounding += other.rounding
        self.infinite += other.infinite
        if other.floats is not None:
            self.floats = (self.floats or 0) + other.floats
        if other.decimals is not None:
            own = 0 if self.decimals is None else self.decimals
            self.decimals = _EXACT.add(own, other.decimals)

    def result(self) -> Any:
        if self.decimals is not None:
            if self.floats is not None:
                raise TypeError("decimals and floats cannot be added")
            return _EXACT.add(self.decimals, self.integers)
        if self.floats is None:
            return self.integers if self.count else None
        units = self.floats + ((self.integers + self.rounding) << _FLOAT_BITS)
        return self.infinite or units / (1 << _FLOAT_BITS)


class Mean(Sum):
    def result(self) -> Any:
        return super().result() / self.count if self.count else None


def _rank(value: Any) -> tuple[bool, Any]:
    return (True, 0) if value != value else (False, value)


class Last:
    def __init__(self) -> None:
        self.value: Any = None

    def add(self, value: Any) -> None:
        self.value = value

    def result(self) -> Any:
        return self.value


class First(Last):
    def add(self, value: Any) -> None:
        if self.value is None:
            self.value = value


class Min(Last):
    def add(self, value: Any) -> None:
        if self.value is None or _rank(value) < _rank(self.value):
            self.value = value


class Max(Last):
    def add(self, value: Any) -> None:
        if self.value is None or _rank(value) > _rank(self.value):
            self.value = value


class List:
    def __init__(self) -> None:
        self.values: list[Any] = []

    def add(self, value: Any) -> None:
        self.values.append(value)

    def result(self) -> Any:
        return self.values


class Median(List):
    def result(self) -> Any:
        values, (middle, odd) = sorted(self.values, key=_rank), divmod(len(self.values), 2)
        if not values:
            return None
        return values[middle] if odd else (values[middle - 1] + values[middle]) / 2


AGGREGATES: dict[str, Callable[[], Aggregate]] = {
    "count": Count,
    "count_distinct": CountDistinct,
    "sum": Sum,
    "mean": Mean,
    "min": Min,
    "max": Max,
    "median": Median,
    "first": First,
    "last": Last,
    "list": List,
    # The user's function is called later, on the list of the group's rows.
    FUNCTION: List,
}


def addable(value: Any) -> Any:
    """The value as one of Python's numbers. Raises Invalid."""
    if kind_of(value) != NUMBER:
        raise Invalid.because("type", f"only numbers can be added, found {value!r:.60}")
    return builtin(value)


class Group:
    """The aggregates of one group."""

    def __init__(self, step: AggregateStep) -> None:
        self.aggregates = [AGGREGATES[it.kind]() for it in step.measures]

    def add(self, step: AggregateStep, values: Iterable[Any]) -> None:
        """Take one record's value for each measure. A measure with no field takes the record."""
        for measure, aggregate, value in zip(step.measures, self.aggregates, values, strict=True):
            if value is not None:
                try:
                    aggregate.add(value)
                except (TypeError, ArithmeticError) as error:
                    raise _failure(step, measure, error) from None

    def results(self, step: AggregateStep) -> list[Any]:
        results = []
        for measure, aggregate in zip(step.measures, self.aggregates, strict=True):
            try:
                results.append(aggregate.result())
            except (TypeError, ArithmeticError) as error:
                raise _failure(step, measure, error) from None
        return results


def _failure(step: AggregateStep, measure: Measure, error: Exception) -> RunError:
    assert measure.field
    cause, place = f'the {measure.kind} of "{measure.field.name}"', measure.field.place
    if isinstance(error, TypeError):
        return step.error(f"{cause} meets mixed types: {error}", GIVE_A_TYPE, place)
    return step.error(f"{cause} is too large", "bound the field in a schema step", place)


def too_large(step: AggregateStep, most: int) -> RunError:
    """The error for a group of more records than the aggregates in `HOLDING` may hold."""
    name = next(it.name for it in step.measures if it.kind in HOLDING)
    cause = f'a group has over {most:,} records, and "{name}" must hold them in memory'
    return step.error(cause, "group by more fields, or raise limits.group_records")
