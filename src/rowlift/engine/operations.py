"""The operations that plans are made of. Every step is lowered to some of them.

Each answers the questions that the rest of the engine has about it. Only the code that compiles
operations, or that follows a record's fields through them, tells them apart by class.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, ClassVar

from msgspec import Struct

from rowlift.model.entity import Schema
from rowlift.model.flow import Encoder, Shape
from rowlift.model.functions import Function, Key, Role
from rowlift.model.paths import Path, split_path
from rowlift.model.sets import AggregateStep, ExpectStep, Field, Matching, SetStep, SortStep
from rowlift.model.specs import FieldRule

if TYPE_CHECKING:
    from rowlift.steps.sets.their_records import OtherSide

Functions = list[tuple[Function, Role]]


class Op(Struct, frozen=True):
    step: str

    kind: ClassVar[str] = "transformer"
    """What a report calls the operation."""
    replaces_record: ClassVar[bool] = False
    """Whether the next operation gets its function's result in place of the record."""
    collects: ClassVar[bool] = False
    keeps_open: ClassVar[bool] = False
    """Whether it holds windows from one chunk to the next."""

    @property
    def functions(self) -> Functions:
        """The functions that a worker loads, each with the role that it is called in."""
        raise NotImplementedError

    @property
    def computes(self) -> bool:
        """Whether the operation does more than pass records on."""
        return bool(self.functions)

    @property
    def field(self) -> str | None:
        """The one field that the operation works on, if it has one."""
        return None

    @property
    def key(self) -> Key | None:
        """The key by which the operation's own function keeps state, if it has one."""
        return next((function.key for function, _ in self.functions[:1]), None)

    @property
    def rule(self) -> FieldRule | None:
        return None

    @property
    def schema(self) -> Schema | None:
        return None

    @property
    def spellings(self) -> dict[str, str]:
        """Once bound: how the input spells the values of each field that it converts."""
        return {}

    @property
    def absent(self) -> tuple[str, ...]:
        """Once bound: its optional fields that the input's header lacks."""
        return ()

    @property
    def keeps(self) -> tuple[str, ...] | None:
        """The only fields that it keeps, if it is known to drop the others."""
        return None

    @property
    def matches_on(self) -> list[Field]:
        """The fields by which it finds the records of another input."""
        return []

    @property
    def transformer(self) -> Function | None:
        """The function that takes each whole record or message, even if it is skipped."""
        return None

    @property
    def names_model(self) -> bool:
        """Whether it stands for a class that no worker has looked at yet."""
        return bool(self.transformer and self.transformer.model == "whole")

    @property
    def passes_records(self) -> bool:
        """Whether some function of it gets a record that it may quote from anywhere."""
        return False

    @property
    def port(self) -> int | None:
        """The port to which the operation sends records, if any."""
        return None

    @property
    def emits(self) -> bool:
        return self.port is not None

    @property
    def on_payload(self) -> bool:
        """Whether its function takes a message and gives one."""
        return False

    @property
    def on_lines(self) -> bool:
        """Whether its function takes the text of a record and gives text."""
        return False

    @property
    def calls_out(self) -> bool:
        """Whether its function uses the network."""
        return False

    @property
    def skipped(self) -> bool:
        """Whether its function is neither loaded nor called, and the message passes as it is."""
        return False

    @property
    def may_fan_out(self) -> bool:
        return False

    @property
    def ends_segment(self) -> bool:
        """Whether no record goes past the operation until it has seen them all."""
        return False

    @property
    def merges(self) -> bool:
        """Whether the operation makes new records out of all that it gets."""
        return False

    @property
    def has_window(self) -> bool:
        return False


class Set(Op, frozen=True):
    """Give a field the result of a function."""

    rule: FieldRule
    expect: str | None = None
    """The kind that the result must have, if any."""

    kind = "field"

    @property
    def functions(self) -> Functions:
        condition: Functions = [(self.rule.when, "condition")] if self.rule.when else []
        return [(self.rule.function, "field"), *condition]

    @property
    def field(self) -> str:
        return self.rule.name


class Check(Op, frozen=True):
    """Convert and validate."""

    schema: Schema
    rules: tuple[tuple[Function, Function], ...] = ()
    """The schema's rules, each as written and as resolved."""
    nested: tuple[tuple[Function, Function], ...] = ()
    """The rules of nested records, each as written and as resolved."""
    spellings: dict[str, str] = {}
    absent: tuple[str, ...] = ()
    flat: tuple[str, ...] = ()
    """The fields whose names look like paths, and which the header shows to be columns."""

    kind = "schema"

    @property
    def after_problems(self) -> list[int]:
        """The places among `rules` of those that run only on a record that has failed."""
        return [at for at, rule in enumerate(self.schema.root.rules) if rule.after_problems]

    @property
    def functions(self) -> Functions:
        return [(resolved, "filter") for _, resolved in self.rules + self.nested]

    @property
    def passes_records(self) -> bool:
        return bool(self.nested)

    @property
    def computes(self) -> bool:
        return True


class Keep(Op, frozen=True):
    """Remove the records for which a function returns false."""

    function: Function
    field: str | None = None

    kind = "filter"

    @property
    def functions(self) -> Functions:
        return [(self.function, "filter" if self.field is None else "condition")]


class _Transforming(Op, frozen=True, kw_only=True):
    role: Role = "record"
    calls_out: bool = False
    skipped: bool = False

    @property
    def on_payload(self) -> bool:
        return self.role == "payload"

    @property
    def passes_records(self) -> bool:
        return True

    @property
    def may_fan_out(self) -> bool:
        return bool(self.functions) and not self.on_payload


class Map(_Transforming, frozen=True):
    """Replace each record with none, one or several."""

    function: Function
    when: Function | None = None
    keeps: tuple[str, ...] | None = None

    replaces_record = True

    @property
    def functions(self) -> Functions:
        if self.when:
            return [(self.function, "record"), (self.when, "filter")]
        return [] if self.skipped else [(self.function, self.role)]

    @property
    def transformer(self) -> Function:
        return self.function


class Emit(_Transforming, frozen=True):
    """Send a copy of each record to a port, through a function if there is one."""

    port: int
    function: Function | None = None

    @property
    def functions(self) -> Functions:
        return [(self.function, self.role)] if self.function and not self.skipped else []

    @property
    def transformer(self) -> Function | None:
        return self.function


class Join(Op, frozen=True):
    """Add the fields of the matching records of another input."""

    matching: Matching
    other: OtherSide
    typed: tuple[bool, ...] = ()
    """Once bound: for each of our keys, whether its text is declared to be text."""

    kind = "join"
    replaces_record = True

    @property
    def functions(self) -> Functions:
        return []

    @property
    def computes(self) -> bool:
        return True

    @property
    def may_fan_out(self) -> bool:
        return self.matching.many == "all"

    @property
    def matches_on(self) -> list[Field]:
        return [ours for ours, _ in self.matching.on]


class Collect(Op, frozen=True):
    """Give the records to a step that works on all of them."""

    spec: SetStep
    closes_aggregate: bool = False
    """Whether it only holds an aggregate's groups until its functions have run on them all."""
    skipped: bool = False
    shape: Shape = Shape()
    """Once bound: what is known of the records that come in."""
    encoder: Encoder | None = None
    """For SQL, what makes a typed table of the records."""

    collects = True

    @property
    def functions(self) -> Functions:
        return []

    @property
    def computes(self) -> bool:
        return True

    @property
    def ends_segment(self) -> bool:
        return not isinstance(self.spec, ExpectStep)

    @property
    def merges(self) -> bool:
        return not isinstance(self.spec, ExpectStep | SortStep)

    @property
    def has_window(self) -> bool:
        return isinstance(self.spec, AggregateStep) and self.spec.window is not None


class Windowed(Op, frozen=True):
    """Add the records to open windows. It takes a `Collect`'s place where the input has no end."""

    spec: AggregateStep
    shape: Shape = Shape()

    keeps_open = True

    @property
    def functions(self) -> Functions:
        return []

    @property
    def computes(self) -> bool:
        return True

    @property
    def merges(self) -> bool:
        return True

    @property
    def has_window(self) -> bool:
        return True


class MapLines(Op, frozen=True):
    """Replace the text of each record, or drop it. Only a plain `Emit` follows it."""

    function: Function

    @property
    def functions(self) -> Functions:
        return [(self.function, "line")]

    @property
    def on_lines(self) -> bool:
        return True


def path_of(rule: FieldRule) -> Path:
    return (rule.name,) if rule.literal else split_path(rule.name)
