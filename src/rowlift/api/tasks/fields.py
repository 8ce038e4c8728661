"""Fields and counts."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from datetime import date
from decimal import Decimal
from typing import Any, Self

from rowlift.api.tasks.builder import Builder, camel_case, written

Bound = int | float | Decimal | date | str
Choices = Sequence[Any] | Mapping[Any, float]
"""Values, or values with their weights."""


def field(name: str | None = None, type: str | None = None) -> Field:
    """`type` is as in a task file: `int`, `decimal(8,2)`, `array<string>`. Text by default."""
    return Field(written(name=name, type=type))


def count(records: int | None = None) -> Count:
    return Count(written(records=records))


def _choices(given: Choices | None) -> Sequence[Any] | None:
    if isinstance(given, Mapping):
        return [f"{value}->{Decimal(str(weight)):f}" for value, weight in given.items()]
    return given


class Field(Builder, frozen=True):
    def name(self, name: str) -> Self:
        return self._set(name=name)

    def type(self, type: str) -> Self:
        return self._set(type=type)

    def fields(self, *fields: Field) -> Self:
        """Add nested fields: to the elements if the type is an array, and otherwise as a struct."""
        return self._add_fields(Field, fields)

    def options(self, **options: Any) -> Self:
        """Any options of a task file, such as `email=True` or `within_days=30`."""
        return self._set("options", **camel_case(options))

    def static(self, value: Any) -> Self:
        return self.options(static=value)

    def sql(self, expression: str) -> Self:
        return self.options(sql=expression)

    def regex(self, pattern: str) -> Self:
        return self.options(regex=pattern)

    def expression(self, text: str) -> Self:
        """Text with placeholders such as `#{Name.name}`."""
        return self.options(expression=text)

    def one_of(self, *values: Any) -> Self:
        """The values, one list of them, or one mapping of each to its weight."""
        whole = len(values) == 1 and isinstance(values[0], Mapping | list | tuple | range | set)
        return self.options(one_of=_choices(values[0] if whole else values))

    def uuid(self, of_field: str = "") -> Self:
        """Generate a random UUID, or the hash of another field."""
        return self.options(uuid=of_field)

    def incremental(self, start: int = 1) -> Self:
        return self.options(incremental=start)

    def min(self, least: Bound) -> Self:
        return self.options(min=least)

    def max(self, most: Bound) -> Self:
        return self.options(max=most)

    def round(self, places: int) -> Self:
        return self.options(round=places)

    def normal(self, mean: float, stddev: float) -> Self:
        return self.options(mean=mean, stddev=stddev)

    def exponential(self, rate: float = 1) -> Self:
        return self.options(distribution="exponential", distribution_rate_param=rate)

    def length(self, min: int | None = None, max: int | None = None) -> Self:
        """Set the length of random text."""
        return self.options(min_len=min, max_len=max)

    def array_length(self, min: int | None = None, max: int | None = None) -> Self:
        return self.options(array_min_len=min, array_max_len=max)

    def map_size(self, min: int | None = None, max: int | None = None) -> Self:
        return self.options(map_min_size=min, map_max_size=max)

    def nulls(self, share: float = 0.1) -> Self:
        return self.options(enable_null=True, null_prob=share)

    def edge_cases(self, share: float = 0.5) -> Self:
        return self.options(enable_edge_case=True, edge_case_prob=share)

    def unique(self, unique: bool = True) -> Self:
        return self.options(is_unique=unique)

    def primary_key(self, part_of_it: bool = True) -> Self:
        return self.options(is_primary_key=part_of_it)

    def omit(self, omitted: bool = True) -> Self:
        """Generate the field for `sql` and foreign keys, but do not write it."""
        return self.options(omit=omitted)

    def seed(self, seed: int) -> Self:
        return self.options(seed=seed)


class Count(Builder, frozen=True):
    def records(self, records: int) -> Self:
        return self._set(records=records)

    def between(self, min: int, max: int) -> Self:
        """Draw the total number of records from this range."""
        return self._set("options", min=min, max=max)

    def per_field(
        self,
        *names: str,
        count: int | None = None,
        min: int | None = None,
        max: int | None = None,
        one_of: Choices | None = None,
    ) -> Self:
        """Turns each record into a group of rows that share the named fields."""
        sizes = {"min": min, "max": max, "oneOf": _choices(one_of)}
        options = {key: it for key, it in sizes.items() if it is not None}
        return self._set(perField={"fieldNames": names, "count": count, "options": options})
