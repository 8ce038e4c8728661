"""What must hold for the data at a destination, once a plan has generated its own."""

from __future__ import annotations

from typing import TYPE_CHECKING

from msgspec import Struct

from rowlift.model.errors import Place

if TYPE_CHECKING:
    from rowlift.model.tasks import StepSpec


class Condition(Struct, frozen=True, kw_only=True):
    """A Spark SQL condition that each record, or each group of records, must not break."""

    label: str
    sql: str
    by: tuple[str, ...] | None = None
    """The expressions that form the groups. If empty, all the records are one group."""
    where: str | None = None
    threshold: float = 0
    """How many may break it: a share if below 1, and otherwise a count."""
    place: Place | None = None


class FieldNames(Struct, frozen=True, kw_only=True):
    """The data has these fields, and from `least` to `most` in all."""

    label: str
    names: tuple[str, ...] = ()
    ordered: bool = False
    """Whether it has only these, in this order."""
    least: int = 0
    most: int | None = None
    threshold: float = 0
    place: Place | None = None


class Upstream(Struct, frozen=True, kw_only=True):
    """Validations of the data joined to that of another data source."""

    name: str
    target: StepSpec
    on: tuple[str, ...] | str
    """The fields that both sides have, or a condition."""
    how: str
    """`inner`, `full`, `left`, `right`, `semi`, `anti` or `cross`."""
    validations: tuple[Validation, ...]
    where: str | None = None
    place: Place | None = None


Validation = Condition | FieldNames | Upstream


class Wait(Struct, frozen=True, kw_only=True):
    """A pause, and then a file, an answer or a record to wait for."""

    pause: float = 0
    path: str | None = None
    url: str | None = None
    method: str = "GET"
    statuses: tuple[int, ...] = (200,)
    sql: str | None = None
    target: StepSpec | None = None
    """The data in which a record must meet `sql`, or the connection for `url`."""
    retries: int = 10
    seconds: float = 2
    """The time between two tries."""
    place: Place | None = None


class Suite(Struct, frozen=True, kw_only=True):
    """The validations of one file, table or topic."""

    target: StepSpec
    """Where the data is. It has fields if a step of the plan writes there."""
    validations: tuple[Validation, ...]
    waits: tuple[Wait, ...] = ()
