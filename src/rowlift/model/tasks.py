"""What to generate and validate, as data: plans, tasks, steps, fields and validations."""

from __future__ import annotations

from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from rowlift.model.errors import Place
from rowlift.model.specs import PipelineSpec, SchemaStep
from rowlift.model.transformation import Transformation
from rowlift.model.types import Type

CONNECTED = ("postgres", "mysql", "kafka", "http", "delta", "iceberg")
"""The types of step that write to no file."""
SPARK_NAMES = {"datetime": "timestamp", "bytes": "binary", "record": "struct"}
"""The kinds that task files and their SQL call by another name."""


def spark_name(kind: str) -> str:
    """Spell a kind as the user wrote it, for a message."""
    return SPARK_NAMES.get(kind, kind)


class FieldSpec(Struct, frozen=True):
    name: str
    type: Type = Type("string")
    """In a frame, a datetime is in UTC and a map is a list of structs of `key` and `value`."""
    options: dict[str, Any] = {}
    """The options, by their names in a task file, `static` and `sql` included.

    Scalars may be text.
    """
    place: Place | None = None
    option_places: dict[str, Place] = {}
    members: tuple[FieldSpec, ...] = ()
    """The options of the fields in `type`, as `with_children` sets them. Read `children`."""

    @property
    def sql(self) -> str | None:
        written = self.options.get("sql")
        return None if written is None else str(written)

    @property
    def children(self) -> tuple[FieldSpec, ...]:
        """The fields of the record that this field is, or holds in arrays or maps."""
        fields, place = self.type.innermost.fields, self.place_of("type")
        members = self.members or [FieldSpec(name, place=place) for name, _ in fields]
        return tuple(replace(it, type=type) for it, (_, type) in zip(members, fields, strict=True))

    def with_children(self, children: tuple[FieldSpec, ...]) -> FieldSpec:
        """Replace whatever the field holds, inside any arrays or maps, by a record of these."""

        def holding(type: Type) -> Type:
            if type.item:
                return replace(type, item=holding(type.item))
            return Type("record", fields=tuple((it.name, it.type) for it in children))

        return replace(self, type=holding(self.type), members=children)

    def place_of(self, option: str) -> Place | None:
        return self.option_places.get(option, self.place)


class PerField(Struct, frozen=True):
    """Turns each record into a group of rows that share the named fields."""

    field_names: tuple[str, ...]
    count: int = 10
    options: dict[str, Any] = {}
    """`min` and `max`, or `oneOf`: the size of each group, in place of `count`."""
    place: Place | None = None


class Period(Struct, frozen=True):
    seconds: float
    rate: float
    """Records a second."""


class Count(Struct, frozen=True):
    records: int = 1000
    options: dict[str, Any] = {}
    """`min` and `max`, or `oneOf`: one total is drawn, in place of `records`."""
    per_field: PerField | None = None
    place: Place | None = None
    pace: tuple[Period, ...] = ()
    """How fast a stream is sent. The last rate holds for any records that are left."""


class StepSpec(Struct, frozen=True, kw_only=True):
    """One output: a file, a folder of parts, a table, a topic or an HTTP server."""

    name: str
    type: str = "json"
    """The format, unless `options` has `format`."""
    enabled: bool = True
    options: dict[str, Any] = {}
    """`path`, `header`, `saveMode` and so on, by their names in a task file."""
    count: Count = Count()
    fields: tuple[FieldSpec, ...] = ()
    pipeline: PipelineSpec | None = None
    """The records pass through its steps before they are written."""
    rules: SchemaStep | None = None
    """The schema that gave the fields, if it has rules. A record that it rejects is drawn again."""
    transformation: Transformation | None = None
    """Replaces the task's transformation.

    If it is enabled and names no class, it enables that one.
    """
    place: Place | None = None
    option_places: dict[str, Place] = {}

    def place_of(self, option: str) -> Place | None:
        return self.option_places.get(option, self.place)


class TaskSpec(Struct, frozen=True, kw_only=True):
    name: str
    steps: tuple[StepSpec, ...] = ()
    data_source: str | None = None
    """The name that foreign keys use for the task. It defaults to the task's name."""
    enabled: bool = True
    transformation: Transformation | None = None
    place: Place | None = None


class KeyFields(Struct, frozen=True, kw_only=True):
    """One end of a foreign key."""

    step: str
    fields: tuple[str, ...]
    """Names or dotted paths, which pair by position with those of the other end."""
    data_source: str | None = None
    """The step's data source, which may be left out if only one step has that name."""
    place: Place | None = None


class Cardinality(Struct, frozen=True, kw_only=True):
    """How many children each parent has: `ratio`, or from `min` to `max`."""

    ratio: float | None = None
    min: int | None = None
    max: int | None = None
    distribution: str = "uniform"


class Nullability(Struct, frozen=True, kw_only=True):
    share: float = 0.0
    """The share of the children, from 0 to 1, whose key is null."""
    strategy: str = "random"
    """Which children get a null key: `random`, `head` or `tail`."""


class Reference(Struct, frozen=True, kw_only=True):
    """The child's side of a foreign key."""

    target: KeyFields
    cardinality: Cardinality | None = None
    nullability: Nullability | None = None
    mode: str = "all-exist"
    """One of `all-exist`, `partial` and `all-combinations`."""


class ForeignKey(Struct, frozen=True):
    source: KeyFields
    references: tuple[Reference, ...]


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


class PlanSpec(Struct, frozen=True, kw_only=True):
    """What a task, plan or unified file asks for."""

    name: str
    tasks: tuple[TaskSpec, ...] = ()
    foreign_keys: tuple[ForeignKey, ...] = ()
    seed: int | None = None
    locale: str | None = None
    fail_on_error: bool = True
    """Whether a transformation that fails stops the run."""
    suites: tuple[Suite, ...] = ()
    sample_failures: int = 5
    """How many records to show for a validation that fails."""
    warnings: tuple[str, ...] = ()
    """Warnings about settings in the file that have no effect."""
    place: Place | None = None
