"""Schemas as data. The attribute names are the keys of a pipeline file."""

from __future__ import annotations

from typing import Any, Literal

from msgspec import Struct

from rowlift.model.errors import Place
from rowlift.model.functions import Function


class FieldDef(Struct, frozen=True, kw_only=True):
    """One field. Bounds, `allowed` and `default` are kept as written, and converted like values."""

    name: str
    type: str = "string"
    aliases: tuple[str, ...] = ()
    """Other names that the data may have for the field."""
    description: str | None = None
    required: bool = False
    default: Any = None
    allowed: tuple[Any, ...] | None = None
    min: Any = None
    max: Any = None
    above: Any = None
    below: Any = None
    min_length: int | None = None
    max_length: int | None = None
    allow_blank: bool = True
    pattern: str | None = None
    """For text, a regular expression that the whole value matches. For dates, Java letters."""
    precision: int | None = None
    scale: int | None = None
    decimal: Literal[".", ","] | None = None
    timezone: str | None = None
    epoch: Literal["seconds", "millis", "micros"] | None = None
    """For a date or a time that is written as a count since 1970, the unit."""
    null_values: tuple[str, ...] = ()
    true_values: tuple[str, ...] | None = None
    false_values: tuple[str, ...] | None = None
    array: bool = False
    min_elements: int | None = None
    max_elements: int | None = None
    null_elements: bool = True
    strict_arrays: bool = True
    position: int | None = None
    """The column, from 0, that has this field in a file with no header."""
    entity: Entity | str | None = None
    """The shape of a `record`: given in place, or the name of an entity of the schema."""
    place: Place | None = None


class Rule(Struct, frozen=True):
    """A check on the whole record: `rule(row)` must be true."""

    function: Function
    name: str | None = None
    after_problems: bool = False
    """Whether it runs only on a record that has failed, to add the other fields' problems."""


class Entity(Struct, frozen=True, kw_only=True):
    name: str | None = None
    description: str | None = None
    extends: str | None = None
    fields: tuple[FieldDef, ...] = ()
    rules: tuple[Rule, ...] = ()
    extra_fields: Literal["keep", "drop", "reject"] = "keep"
    add_missing: bool = False
    """Whether absent optional fields are added as nulls."""
    place: Place | None = None


class Schema(Struct, frozen=True):
    root: Entity
    entities: tuple[Entity, ...] = ()
    """The named entities that `extends` and `entity` refer to."""
    mode: Literal["both", "convert", "validate"] = "both"
