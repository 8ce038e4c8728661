"""Type hints as the settings of a schema's fields."""

from __future__ import annotations

import inspect
from collections.abc import Mapping, Sequence
from enum import Enum
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from msgspec import Struct

from rowlift.model import entity as model
from rowlift.model.errors import PipelineError, Place
from rowlift.model.types import KINDS
from rowlift.steps.schema import validate_schema


class FieldSettings(Struct, frozen=True, eq=False):
    settings: dict[str, Any]
    place: Place


def plain(value: Any) -> Any:
    return value.value if isinstance(value, Enum) else value


class Lowering:
    def __init__(self) -> None:
        self.names: dict[type, str] = {}
        self.entities: dict[str, model.Entity] = {}
        self.referred: set[str] = set()

    def whole(self, cls: type, mode: Literal["both", "convert", "validate"]) -> model.Schema:
        root = self.entities.pop(self.name_of(cls))
        if self.names[cls] in self.referred:
            self.entities[self.names[cls]] = root
        schema = model.Schema(root, tuple(self.entities.values()), mode)
        validate_schema(schema)
        return schema

    def name_of(self, cls: type) -> str:
        if cls not in self.names:
            name = cls.__name__
            while name in self.names.values() or name in self.entities:
                name += "_"
            self.names[cls] = name
            self.entities[name] = self._entity(cls, name)
        return self.names[cls]

    def _entity(self, cls: Any, name: str) -> model.Entity:
        raise NotImplementedError

    def _settings(self, hint: Any, key: str, place: Place) -> dict[str, Any]:
        origin, arguments = get_origin(hint), get_args(hint)
        if origin is Annotated:
            found = self._settings(arguments[0], key, place)
            for note in arguments[1:]:
                found |= note.settings if isinstance(note, FieldSettings) else {}
            return found
        if origin in (Union, UnionType) and len(arguments) == 2 and NoneType in arguments:
            (inner,) = (it for it in arguments if it is not NoneType)
            return self._settings(inner, key, place) | {"required": False}
        if origin in (list, Sequence) and "array" not in (
            item := self._settings(arguments[0], key, place)
        ):
            return {name: it for name, it in item.items() if name != "required"} | {"array": True}
        if origin is Literal or (isinstance(hint, type) and issubclass(hint, Enum)):
            allowed = tuple(plain(it) for it in arguments or hint if it is not None)
            if len(classes := set(map(type, allowed))) == 1:
                nullable = {"required": False} if None in arguments else {}
                return self._settings(classes.pop(), key, place) | {"allowed": allowed} | nullable
        if origin in (dict, Mapping):
            return {"type": "record"}
        if isinstance(hint, type) and hint in KINDS and hint is not list:
            return {"type": KINDS[hint]}
        known = ", ".join(cls.__name__ for cls in KINDS if cls is not list)
        raise PipelineError(
            f'field "{key}": a schema has no type for {inspect.formatannotation(hint)}',
            f"use {known}, a Literal, an Enum or a Schema; a list of one; or one `| None`",
            place,
        )
