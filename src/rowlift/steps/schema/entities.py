"""What a schema declares, once names and inheritance are resolved."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator
from typing import Literal

from msgspec.structs import replace

from rowlift.model.entity import Entity, FieldDef, Rule, Schema
from rowlift.model.errors import PipelineError, Place, nearest
from rowlift.model.paths import root_of
from rowlift.model.types import Type

ExtraFields = Literal["keep", "drop", "reject"]


def is_array(field: FieldDef) -> bool:
    return field.array or field.min_elements is not None or field.max_elements is not None


def kind_of(field: FieldDef) -> str:
    """The type of the field, or of its elements. Giving an entity is enough to make a record."""
    return "record" if field.entity is not None and field.type == "string" else field.type


class Entities:
    """A schema's entities with their inherited fields and rules. Each is resolved to one object."""

    def __init__(self, schema: Schema) -> None:
        self._named = {it.name: it for it in (schema.root, *schema.entities) if it.name}
        self._resolved: dict[int, Entity] = {}
        self.root = self.resolve(schema.root)

    def of(self, field: FieldDef) -> Entity | None:
        if isinstance(field.entity, str):
            return self.resolve(self._find(field.entity, field.place))
        return field.entity and self.resolve(field.entity)

    def resolve(self, entity: Entity) -> Entity:
        if id(entity) not in self._resolved:
            line = self._ancestry(entity)[::-1]
            fields = {field.name: field for each in line for field in each.fields}
            self._resolved[id(entity)] = replace(
                entity,
                fields=tuple(fields.values()),
                rules=tuple(rule for each in line for rule in each.rules),
            )
        return self._resolved[id(entity)]

    def _ancestry(self, entity: Entity) -> list[Entity]:
        line, seen = [entity], {id(entity)}
        while (name := line[-1].extends) is not None:
            parent = self._find(name, line[-1].place)
            if id(parent) in seen:
                chain = " extends ".join(each.name or "the schema" for each in (*line, parent))
                raise PipelineError(
                    f"inheritance goes round in a circle: {chain}",
                    'remove one "extends"',
                    line[-1].place,
                )
            line.append(parent)
            seen.add(id(parent))
        return line

    def _find(self, name: str, place: Place | None) -> Entity:
        if name in self._named:
            return self._named[name]
        close = nearest(name, self._named)
        fix = f'did you mean "{close}"?' if close else 'declare it under "entities"'
        raise PipelineError(f'the schema has no entity "{name}"', fix, place)

    def under(self, *entities: Entity) -> Iterator[Entity]:
        """Each entity that these entities can hold, at any depth, once."""
        seen: set[int] = set()
        pending = list(entities)
        for holder in pending:
            for entity in filter(None, map(self.of, holder.fields)):
                if id(entity) not in seen:
                    seen.add(id(entity))
                    pending.append(entity)
                    yield entity


def declared_types(schema: Schema) -> dict[str, Type]:
    entities = Entities(schema)
    known: dict[int, tuple[tuple[str, Type], ...]] = {}

    def members(entity: Entity) -> tuple[tuple[str, Type], ...]:
        if id(entity) not in known:
            # An entity that holds itself is, at that point, a record of undeclared fields.
            known[id(entity)] = ()
            known[id(entity)] = tuple((field.name, type_of(field)) for field in entity.fields)
        return known[id(entity)]

    def type_of(field: FieldDef) -> Type:
        entity = entities.of(field)
        single = Type(kind_of(field), fields=members(entity) if entity else ())
        if single.kind == "decimal":
            # A scale alone declares the type too, with the 38 digits that typed files usually have.
            precision = field.precision or (0 if field.scale is None else 38)
            single = replace(single, precision=precision, scale=field.scale or 0)
        return Type("array", item=single) if is_array(field) else single

    return dict(members(entities.root))


def declared_paths(schema: Schema) -> Iterator[str]:
    """Each field, with those of nested records, as a pipeline names it."""

    def under(prefix: str, kind: Type) -> Iterator[str]:
        for name, inner in kind.fields:
            yield prefix + name
            yield from under(f"{prefix}{name}{'[]' if inner.item else ''}.", inner.item or inner)

    return under("", Type("record", fields=tuple(declared_types(schema).items())))


def may_drop(schema: Schema, name: str | None) -> bool:
    """Whether the field at these dotted keys, or a part of it, may be dropped. None is any."""
    entities = Entities(schema)
    entity: Entity | None = entities.root
    while entity and name:
        steps = {it.name.replace("[]", "") + ".": it for it in entity.fields}
        step = next((it for it in steps if f"{name}.".startswith(it)), None)
        if step is None:
            return extra_fields_of(entity, schema.mode) == "drop"
        entity, name = entities.of(steps[step]), name[len(step) :]
    every = (entity, *entities.under(entity)) if entity else ()
    return any(extra_fields_of(it, schema.mode) == "drop" for it in every)


def required_names(schema: Schema) -> tuple[str, ...]:
    """The top-level fields without which no record can pass."""
    if schema.mode == "convert":
        return ()
    return tuple(
        field.name
        for field in Entities(schema).root.fields
        if field.required and (field.default is None or schema.mode == "validate")
    )


def fills_absent(field: FieldDef, add_missing: bool, mode: str) -> bool:
    """Whether an absent field is checked as a null, and stored."""
    if mode != "convert" and field.required:
        return True
    return mode != "validate" and (add_missing or field.default is not None)


def extra_fields_of(entity: Entity, mode: str) -> ExtraFields:
    idle = {"drop": "validate", "reject": "convert"}.get(entity.extra_fields) == mode
    return "keep" if idle else entity.extra_fields


def root_extra_fields(schema: Schema) -> ExtraFields:
    return extra_fields_of(Entities(schema).root, schema.mode)


def columns_after(schema: Schema, columns: Iterable[str], flat: Collection[str] = ()) -> list[str]:
    """A record's fields after the schema step. Names in `flat` are keys, not paths."""
    root = Entities(schema).root
    declared = {name for field in root.fields for name in (field.name, root_of(field.name))}
    drops = extra_fields_of(root, schema.mode) == "drop"
    kept = [name for name in columns if name in declared or not drops]
    filled = (it.name for it in root.fields if fills_absent(it, root.add_missing, schema.mode))
    # A path through a list fills nothing in a record that lacks the list.
    keys = (it if it in flat else root_of(it) for it in filled if it in flat or "[]" not in it)
    return list(dict.fromkeys([*kept, *keys]))


def fields_of(schema: Schema) -> tuple[FieldDef, ...]:
    """The top-level fields, with those that are inherited."""
    return Entities(schema).root.fields


def positions(schema: Schema) -> dict[int, str]:
    return {it.position: it.name for it in fields_of(schema) if it.position is not None}


def rules_of(schema: Schema) -> tuple[Rule, ...]:
    """The rules on the whole record, which the engine runs."""
    return () if schema.mode == "convert" else Entities(schema).root.rules


def nested_rules(schema: Schema) -> tuple[Rule, ...]:
    """The rules on nested records, which the schema's own checks run."""
    if schema.mode == "convert":
        return ()
    entities = Entities(schema)
    rules = {id(rule): rule for each in entities.under(entities.root) for rule in each.rules}
    return tuple(rules.values())
