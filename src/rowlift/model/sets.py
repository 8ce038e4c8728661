"""The steps that work on many records at once, as their author described them."""

from __future__ import annotations

from decimal import Decimal
from typing import Any, ClassVar

from msgspec import Struct

from rowlift.model.errors import Place, RunError
from rowlift.model.functions import MESSAGE_FIELDS, Function

AGGREGATES = (
    *("count", "count_distinct", "sum", "mean", "min", "max"),
    *("median", "first", "last", "list"),
)
ADDING = ("sum", "mean", "median")
ORDERING = ("min", "max")
FUNCTION = "function"
"""The kind of an aggregate that the user wrote, which gets the rows of a group."""
DEVICE = "message.device"
WINDOW_FIELDS = ("window_start", "window_end")


class Field(Struct, frozen=True):
    """A key, a path or one of `MESSAGE_FIELDS`, where a step names it."""

    name: str
    place: Place | None = None
    descending: bool = False

    @property
    def output_name(self) -> str:
        return self.name.removeprefix("message.") if self.name in MESSAGE_FIELDS else self.name


class Edge(Field, frozen=True):
    """A window's start or end, as a field to group by. No record's field has its `name`."""

    @property
    def output_name(self) -> str:
        return self.name[1:]


EDGES = tuple(Edge(f"\0{it}") for it in WINDOW_FIELDS)


class Window(Struct, frozen=True):
    """Lengths are in microseconds. Sessions have a `gap`, and others a `size` and an `every`."""

    time: Field
    size: int = 0
    every: int = 0
    gap: int = 0
    wait: int = 0

    @property
    def overlap(self) -> int:
        """The most windows that one record is in."""
        return -(-self.size // self.every) if self.size else 1


class Measure(Struct, frozen=True):
    """One value that is computed for each group."""

    name: str
    kind: str
    """One of `AGGREGATES`, or `FUNCTION`."""
    field: Field | None = None
    """None for a function, and for a count of records."""
    function: Function | None = None


class _Step(Struct, frozen=True):
    name: str
    place: Place | None

    keyword: ClassVar[str]

    @property
    def queries(self) -> list[tuple[str, Place | None]]:
        """The step's SQL, each query with its place."""
        return []

    def error(self, cause: str, fix: str, place: Place | None = None) -> RunError:
        return RunError(f'step "{self.name}": {cause}', fix, place or self.place)


class AggregateStep(_Step, frozen=True):
    by: tuple[Field, ...]
    measures: tuple[Measure, ...]
    window: Window | None = None

    keyword = "aggregate"

    @property
    def fields(self) -> tuple[Field, ...]:
        time = (self.window.time,) if self.window else ()
        return *self.by, *(it.field for it in self.measures if it.field), *time

    @property
    def has_functions(self) -> bool:
        return any(it.kind == FUNCTION for it in self.measures)


class SortStep(_Step, frozen=True):
    by: tuple[Field, ...] = ()
    limit: int | None = None
    per: tuple[Field, ...] = ()

    keyword = "sort"

    @property
    def fields(self) -> tuple[Field, ...]:
        return *self.by, *self.per


class Percent(Struct, frozen=True):
    """A bound that is a share of the records."""

    value: Decimal


class FooterCell(Struct, frozen=True):
    """A bound that the input's footer gives."""

    number: int
    """From 1, through all the footer's lines."""
    place: Place | None


class Expectation(Struct, frozen=True):
    """One check of a whole set of records."""

    kind: str
    """`rows`, `unique`, `nulls`, `sql` or one of `AGGREGATES`."""
    place: Place | None
    of: tuple[Field, ...] = ()
    by: tuple[Field, ...] = ()
    bounds: dict[str, Any] = {}
    """The values of `min`, `max` and `equals` that are given."""
    query: str = ""

    @property
    def footer_cells(self) -> list[FooterCell]:
        return [it for it in self.bounds.values() if isinstance(it, FooterCell)]


class ExpectStep(_Step, frozen=True):
    checks: tuple[Expectation, ...]

    keyword = "expect"

    @property
    def queries(self) -> list[tuple[str, Place | None]]:
        return [(it.query, it.place) for it in self.checks if it.query]

    @property
    def fields(self) -> tuple[Field, ...]:
        return tuple(it for check in self.checks for it in (*check.by, *check.of))


class SqlStep(_Step, frozen=True):
    query: str

    keyword = "sql"

    @property
    def queries(self) -> list[tuple[str, Place | None]]:
        return [(self.query, self.place)]

    @property
    def fields(self) -> tuple[Field, ...]:
        return ()


class Matching(_Step, frozen=True):
    """How a join pairs records, and what it makes of them."""

    on: tuple[tuple[Field, Field], ...]
    """Each of our keys, with theirs."""
    take: tuple[tuple[str, Field], ...] | None = None
    """Each new name, with their field. None means all their fields but the keys."""
    missing: str = "reject"
    many: str = "reject"

    keyword = "join"

    @property
    def their_fields(self) -> tuple[Field, ...]:
        return tuple(field for _, field in (*self.on, *(self.take or ())))


SetStep = AggregateStep | SortStep | ExpectStep | SqlStep


class Checked(Struct, frozen=True):
    """The outcome of one check of an `expect` step."""

    step: str
    check: str
    """What was expected, in words."""
    passed: bool
    found: str
    """The figure, in words."""
    examples: tuple[str, ...] = ()
    """Some of the records or groups that broke the check."""
    place: str | None = None
