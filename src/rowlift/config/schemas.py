"""Schemas, written in a step or in a file of their own."""

from __future__ import annotations

import os
from collections.abc import Callable
from decimal import Decimal
from typing import Any

from rowlift.catalog import document
from rowlift.catalog.document import Node, keys_of, quoted, settings
from rowlift.config.functions import folder_of, read_function
from rowlift.model.entity import Entity, FieldDef, Rule, Schema
from rowlift.model.errors import PipelineError
from rowlift.model.specs import Limits
from rowlift.model.types import PYTHON_CLASSES

_NOT_TEXT = (int, float, Decimal, bool)
_NESTED_KEYS = keys_of(Entity, "name", "description")
_FIELD_KEYS = (*keys_of(FieldDef, "name"), *_NESTED_KEYS)


def load_schema(path: str | os.PathLike[str]) -> Schema:
    return _schema(document.read(path), folder_of(os.fspath(path)))


def names_model(node: Node) -> bool:
    """`model: string` is rather a field that has lost its indentation."""
    given = node.get("model") if node.is_mapping else None
    return bool(given and not given.is_mapping and given.content not in [*PYTHON_CLASSES])


def read_schema(node: Node, folder: str, limits: Limits) -> Schema:
    """A schema in place, or the path of one."""
    if node.is_mapping:
        return _schema(node, folder)
    if node.is_list or node.is_null:
        raise node.expected("a mapping or a path", 'write "fields:" indented under it')
    path = os.path.normpath(os.path.join(folder, node.text()))
    if not os.path.isfile(path):
        fix = "check the path, which starts at the pipeline's folder"
        raise node.error(f"there is no schema file {quoted(node.text())}", fix)
    return _schema(document.read(path, limits.pipeline_bytes), folder_of(path))


def _schema(node: Node, folder: str) -> Schema:
    def entities(node: Node) -> tuple[Entity, ...]:
        return tuple(
            _entity(item, item.mapping(keys_of(Entity, "name")), folder, name=name)
            for name, item in node.mapping().items()
        )

    entries = _mapping(node, (*keys_of(Entity), *keys_of(Schema, "root")))
    root = _entity(node, entries, folder)
    schema = Schema(root, **settings(entries, Schema, {"entities": entities}))
    # Imported late, so that a pipeline with no schema starts without the parsers of values.
    from rowlift.steps.schema import validate_schema

    validate_schema(schema)
    return schema


def _mapping(node: Node, known: tuple[str, ...]) -> dict[str, Node]:
    for key, item in node.mapping().items():
        if key not in known and (item.get("type") or item.content in [*PYTHON_CLASSES]):
            fix = 'if it is a field, indent it under "fields"'
            raise PipelineError(f"unknown key {quoted(key)}", fix, item.heading)
    return node.mapping(known)


def _entity(node: Node, entries: dict[str, Node], folder: str, **given: Any) -> Entity:
    readers: dict[str, Callable[[Node], Any]] = {
        "fields": lambda node: tuple(
            _field(name, item, folder) for name, item in node.mapping().items()
        ),
        "rules": lambda node: tuple(_rule(item, folder) for item in node.sequence()),
    }
    return Entity(**given, **settings(entries, Entity, readers), place=node.heading)


def _rule(node: Node, folder: str) -> Rule:
    name = node.get("name")
    return Rule(read_function(node, folder, ("name",)), name.text() if name else None)


def _field(name: str, node: Node, folder: str) -> FieldDef:
    if node.is_blank or node.is_list:
        raise node.expected("a type or a mapping", "write a type, such as string or {type: int}")
    if not node.is_mapping:
        return FieldDef(name=name, type=node.text(), place=node.heading)

    entries = node.mapping(_FIELD_KEYS)
    nested = {key: item for key, item in entries.items() if key in _NESTED_KEYS}
    if nested and "entity" in entries:
        raise PipelineError(
            f'"entity" cannot stand beside {quoted(next(iter(nested)))}',
            'to add to a named entity, write "extends" in place of "entity"',
            entries["entity"].heading,
        )
    kind = "record" if nested or "entity" in entries else "string"
    if "type" in entries:
        kind = entries["type"].text()
    readers: dict[str, Callable[[Node], Any]] = {
        "entity": Node.text,
        "allowed": lambda node: tuple(_constant(item, kind) for item in node.sequence()),
        **dict.fromkeys(
            ("default", "min", "max", "above", "below"), lambda node: _constant(node, kind)
        ),
    }
    values = settings(entries, FieldDef, readers)
    values["type"] = kind
    if nested:
        values["entity"] = _entity(node, nested, folder)
    return FieldDef(name=name, **values, place=node.heading)


def _constant(node: Node, kind: str) -> Any:
    """A value for a field of this type. Every digit is kept, and text stays as written."""
    if node.is_blank:
        raise node.expected("a value")
    if node.is_list:
        return [_constant(item, kind) for item in node.sequence()]
    if node.is_mapping or node.is_null or PYTHON_CLASSES.get(kind) in _NOT_TEXT:
        return node.value(exact=True)
    return node.text()
