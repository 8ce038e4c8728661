"""Fields from a rowlift schema, in its own file or in a pipeline."""

from __future__ import annotations

from collections.abc import Iterator

from msgspec.structs import replace

from rowlift.catalog import document
from rowlift.config import load_pipeline, load_schema
from rowlift.generate.metadata.constraints import (
    array_of,
    record_of,
    scalar_of,
    unsupported,
    with_flaw,
)
from rowlift.generate.options import Warn
from rowlift.generate.paths import Fields, adding, without
from rowlift.model.entity import Entity, FieldDef, Schema
from rowlift.model.errors import PipelineError, Place
from rowlift.model.paths import EACH, split_path
from rowlift.model.specs import PipelineSpec, SchemaStep
from rowlift.model.tasks import FieldSpec
from rowlift.steps.schema.entities import Entities, is_array, kind_of


def pipeline_in(path: str) -> PipelineSpec:
    """Load a pipeline. A schema's own file is a pipeline of that one step."""
    if document.read(path).get("fields"):
        return PipelineSpec(path, (SchemaStep("schema", load_schema(path)),))
    return load_pipeline(path)


def fields_for(path: str, warn: Warn, *, flat: bool) -> tuple[Fields, SchemaStep | None]:
    """The fields, and the schema if it has rules.

    With `flat`, a name such as `user.age` is one column, as in CSV.
    """
    steps = pipeline_in(path).steps
    if not (first := next((it for it in steps if isinstance(it, SchemaStep)), None)):
        fix = "add one; `rowlift draft INPUT` writes it from real data"
        raise PipelineError("the pipeline has no schema to take fields from", fix, Place(path))
    if first is not steps[0]:
        text = "the records fit this schema as they are, so the steps before it may spoil them"
        warn(text, first.schema.root.place)
    builder = _Builder(first.schema, flat)
    fields = _at_positions(builder.members(builder.entities.root, ()), builder.entities.root)
    return fields, first if builder.has_rules else None


def _at_positions(fields: Fields, root: Entity) -> Fields:
    """Put each field that has a `position` in that column, and fill any gaps."""
    wanted = {it.name: it.position for it in root.fields if it.position is not None}
    placed = {wanted[it.name]: it for it in fields if it.name in wanted}
    rest = [it for it in fields if it.name not in wanted]
    columns = range(max(placed, default=-1) + 1)
    return (*(placed.get(at) or FieldSpec(f"column_{at}") for at in columns), *rest)


class _Builder:
    def __init__(self, schema: Schema, flat: bool) -> None:
        self.entities, self._mode = Entities(schema), schema.mode
        self._flat, self.has_rules = flat, False

    def members(self, entity: Entity, above: tuple[Entity, ...]) -> Fields:
        self.has_rules |= bool(entity.rules) and self._mode != "convert"
        members: Fields = ()
        for field in entity.fields:
            path = split_path(field.name)
            path = (field.name,) if self._flat and not above and EACH not in path else path
            if made := self._field(field, (*above, entity)):
                members = _joined(members, _under(path, made))
        return members

    def _field(self, field: FieldDef, above: tuple[Entity, ...]) -> FieldSpec | None:
        entity, checked = self.entities.of(field), self._mode != "convert"
        if kind_of(field) != "record":
            made = scalar_of(field, self._mode)
        elif not any(entity is it for it in above):
            made = record_of(field.name, self.members(entity, above) if entity else (), field.place)
        elif not field.required:
            return None
        elif is_array(field) and not field.min_elements:
            return array_of(FieldSpec(field.name, place=field.place), 0, 0)
        else:
            return unsupported(field.name, "it must hold itself without end", field.place)
        if is_array(field):
            made = array_of(made, field.min_elements if checked else None, field.max_elements)
        if not field.required:
            return adding(made, enableNull=True)
        is_filled = field.default is not None and self._mode != "validate"
        return with_flaw(made, None) if checked and not is_filled else made


def _under(path: tuple[str | None, ...], field: FieldSpec) -> FieldSpec:
    """The field, inside the records and arrays that its path names."""
    for at in reversed(range(len(path))):
        if (key := path[at]) is EACH:
            field = array_of(without(field, "enableNull"), None, None)
        else:
            field = replace(field, name=key)
            field = without(record_of(key, [field], field.place), "flawValues") if at else field
    return field


def _joined(fields: Fields, new: FieldSpec) -> Fields:
    """Add a field. Two paths that start alike share the records on their way."""

    def each() -> Iterator[FieldSpec]:
        for field in fields:
            if field.name == new.name:
                for child in new.children:
                    field = field.with_children(_joined(field.children, child))
                # A path's end may be required, although the record around it is not.
                field = without(field, "enableNull")
            yield field

    return tuple(each()) if any(it.name == new.name for it in fields) else (*fields, new)
