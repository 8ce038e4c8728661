"""The five operations that every step lowers to, and the plan that holds them.

A plan is plain data. It holds no loaded code, no connection and no secret's value.
"""

from __future__ import annotations

from msgspec import Struct

from rowlift.model.entity import Schema
from rowlift.model.errors import Place
from rowlift.model.flow import Encoder, Shape
from rowlift.model.functions import Function, Role
from rowlift.model.specs import Endpoint, FieldRule

OUTPUT = "output"
"""The port that receives what leaves the last step."""


class Set(Struct, frozen=True):
    """Give a field the result of a function."""

    step: str
    rule: FieldRule
    expect: str | None = None
    """The kind that the result must have, if any."""


class Check(Struct, frozen=True):
    """Convert and validate."""

    step: str
    schema: Schema
    rules: tuple[tuple[Function, Function], ...] = ()
    """Each as the schema has it, and as resolved."""
    nested: tuple[tuple[Function, Function], ...] = ()
    """Likewise, the rules of nested records."""
    spellings: dict[str, str] = {}
    absent: tuple[str, ...] = ()
    """The optional fields that the input's header lacks."""


class Keep(Struct, frozen=True):
    """Remove the records that a function calls false."""

    step: str
    function: Function
    field: str | None = None


class Map(Struct, frozen=True):
    """Replace each record with none, one or several."""

    step: str
    function: Function
    when: Function | None = None


class Emit(Struct, frozen=True):
    """Send a copy of each record to a port, through a function if there is one."""

    step: str
    port: int
    function: Function | None = None


Op = Set | Check | Keep | Map | Emit


def functions_of(op: Op) -> list[tuple[Function, Role]]:
    match op:
        case Set(rule=rule):
            condition: list[tuple[Function, Role]] = [(rule.when, "condition")] if rule.when else []
            return [(rule.function, "field"), *condition]
        case Check():
            return [(resolved, "filter") for _, resolved in op.rules + op.nested]
        case Keep():
            return [(op.function, "filter" if op.field is None else "condition")]
        case Map(when=Function() as when):
            return [(op.function, "record"), (when, "filter")]
        case _:
            return [(op.function, "record")] if op.function else []


def field_of(op: Op) -> str | None:
    return op.rule.name if isinstance(op, Set) else op.field if isinstance(op, Keep) else None


class Need(Struct, frozen=True):
    """A field that the input must have, since a typo in its name would otherwise go unnoticed."""

    op: int
    name: str
    path: tuple[str | None, ...]
    place: Place | None
    is_set: bool = False
    """Whether the operation sets it, rather than only naming it in a parameter."""


class Port(Struct, frozen=True):
    name: str
    endpoint: Endpoint | None = None
    """None for the output, which the caller chooses."""
    shape: Shape = Shape()
    encoder: Encoder | None = None
    origins: bool = False
    """Whether a part's `data` comes paired with the origin of each record given to the encoder."""


class Traits(Struct, frozen=True):
    """What a worker learnt about an operation by loading its functions."""

    stateful: bool = False
    pure: bool = True
    reads: tuple[str, ...] | None = ()
    """The keys of `row` that its functions can read. None means any."""
    names: tuple[str, ...] = ()
    """The keys that they are seen to read."""
    reshapes: bool = False
    """Whether it can add, remove or change fields other than its own."""
    observes: bool = False
    """Whether it must see every record before it decides on any."""
    state: tuple[str, Place | None] | None = None
    """What shows that it is stateful, and where."""


class Plan(Struct, frozen=True, kw_only=True):
    run: str
    """Plans with one `run` share loaded functions, and so their state."""
    ops: tuple[Op, ...]
    ports: tuple[Port, ...]
    needs: tuple[Need, ...] = ()
    """Once bound, only those that no header could vouch for."""
    traits: tuple[Traits, ...] = ()
    timeout: float = 60
    """Seconds for each call to a function."""
    lift: bool = True
    trace: bool = False
    """Whether results show each record after each operation. It keeps to the row lane."""
    partial: bool = False
    """Whether it sees only part of an input, so that a field may yet be in the rest."""
    columnar_bytes: int = 0
    """Smaller chunks stay in the row lane, where they finish before Polars would have loaded."""

    @property
    def stateful(self) -> bool:
        return any(traits.stateful for traits in self.traits)

    @property
    def spellings(self) -> dict[str, str]:
        checks = (op for op in self.ops if isinstance(op, Check))
        return {field: spelling for op in checks for field, spelling in op.spellings.items()}
