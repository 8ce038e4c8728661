"""Other names for a field, which a schema changes to the field's own before it checks anything."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from rowlift.model.entity import Entity, Schema
from rowlift.model.errors import Problem
from rowlift.model.types import Row
from rowlift.steps.schema.entities import Entities
from rowlift.steps.schema.scalars import show


def aliases_of(entity: Entity) -> dict[str, str]:
    """Maps each alias to its field."""
    return {alias: field.name for field in entity.fields for alias in field.aliases}


def root_aliases(schema: Schema) -> dict[str, str]:
    return aliases_of(Entities(schema).root)


def rename(aliases: Mapping[str, str], row: Row) -> tuple[Problem, ...]:
    """Rename a record's keys where they stand. Two names of one field must not disagree."""
    renamed: Row = {}
    problems = []
    for key, value in row.items():
        name = aliases.get(key, key)
        if (first := renamed.get(name)) is None:
            renamed[name] = value
        elif value is not None and value != first:
            cause = f"{name} is there under two names; found {show(first)} and {show(value)}"
            problems.append(Problem(name, "aliases", cause))
    row.clear()
    row.update(renamed)
    return tuple(problems)


def renamed(aliases: Mapping[str, str], columns: Mapping[str, Any]) -> dict[str, Any]:
    """The columns under their fields' names. Of two for one field, the last is kept."""
    return {aliases.get(name, name): column for name, column in columns.items()}
