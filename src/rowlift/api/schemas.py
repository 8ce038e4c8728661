"""Schemas written as classes."""

from __future__ import annotations

import inspect
import sys
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from typing import (
    Any,
    ClassVar,
    Literal,
    TypedDict,
    Unpack,
    get_origin,
    get_type_hints,
)

from msgspec import Struct
from msgspec.structs import replace

from rowlift.api.arguments import Path, caller, calling_frame, node_of
from rowlift.api.functions import function_of
from rowlift.api.shipping import Live
from rowlift.catalog.document import keys_of, settings
from rowlift.config import load_schema
from rowlift.engine.models.hints import FieldSettings, Lowering, plain
from rowlift.model import entity as model
from rowlift.model.errors import PipelineError, Place
from rowlift.model.types import Row
from rowlift.runtime.built_ins import StandardCatalog
from rowlift.steps.schema import to_json_schema
from rowlift.steps.schema.entities import Entities

_CONSTANTS = ("default", "allowed", "min", "max", "above", "below")


class FieldOptions(TypedDict, total=False):
    name: str
    type: str
    aliases: Sequence[str]
    description: str
    required: bool
    default: Any
    allowed: Collection[Any]
    min: Any
    max: Any
    above: Any
    below: Any
    min_length: int
    max_length: int
    allow_blank: bool
    pattern: str
    precision: int
    scale: int
    decimal: Literal[".", ","]
    timezone: str
    epoch: Literal["seconds", "millis", "micros"]
    null_values: Sequence[str]
    true_values: Sequence[str]
    false_values: Sequence[str]
    min_elements: int
    max_elements: int
    null_elements: bool
    strict_arrays: bool
    position: int


class SchemaOptions(TypedDict, total=False):
    extra_fields: Literal["keep", "drop", "reject"]
    add_missing: bool
    mode: Literal["both", "convert", "validate"]


class _Rule(Struct, frozen=True):
    function: Callable[[Row], object]
    place: Place


def field(**options: Unpack[FieldOptions]) -> Any:
    """A field's settings, as its default or inside `Annotated`. `name` is its key in the data."""
    place = caller()
    entries = node_of(options, place).mapping(keys_of(model.FieldDef, "entity", "array"))
    constants = {key: value for key, value in options.items() if key in _CONSTANTS}
    if "allowed" in constants:
        entries["allowed"].sequence()
        constants["allowed"] = tuple(map(plain, options["allowed"]))
    others = {key: node for key, node in entries.items() if key not in constants}
    return FieldSettings(settings(others, model.FieldDef) | constants, place)


def rule(function: Callable[[Row], object]) -> Any:
    """Marks a function of the converted record, `rule(row)`, that must be true."""
    return _Rule(getattr(function, "__func__", function), caller())


class _Declared(Struct, frozen=True):
    """What one class adds to those it inherits from."""

    place: Place
    options: dict[str, Any]
    scope: dict[str, type]
    """The schemas visible where the class was defined, for annotations that are text."""
    loaded: model.Schema | None = None


class Schema:
    """Subclass it, with an annotation for each field. Records stay dicts.

    A field is required unless it has a default or its type allows None.
    """

    __rowlift__: ClassVar[_Declared]

    def __init_subclass__(cls, **options: Unpack[SchemaOptions]) -> None:
        place = caller()
        entries = node_of(options, place).mapping(tuple(SchemaOptions.__annotations__))
        chosen = settings(entries, model.Entity) | settings(entries, model.Schema)
        scope = {key: it for key, it in calling_frame().f_locals.items() if _is_schema(it)}
        cls.__rowlift__ = _Declared(place, chosen, scope | {cls.__name__: cls})
        # An annotation may name a class that is defined further down. It is then checked on first
        # use.
        with suppress(_Undefined):
            schema_of(cls, {})

    @staticmethod
    def load(path: Path) -> type[Schema]:
        """The schema in a file, as a class that can be used, nested or extended."""
        loaded = load_schema(path)
        root = loaded.root
        cls: type[Schema] = type(root.name or "Schema", (Schema,), {"__doc__": root.description})
        options = {"extra_fields": root.extra_fields, "add_missing": root.add_missing}
        cls.__rowlift__ = _Declared(caller(), options | {"mode": loaded.mode}, {}, loaded)
        return cls

    @classmethod
    def to_json_schema(cls) -> dict[str, Any]:
        """JSON Schema (draft 2020-12) for the records that pass."""
        return to_json_schema(schema_of(cls, {}))


def _is_schema(value: object) -> bool:
    return type(value) is type and issubclass(value, Schema) and value is not Schema


class _Undefined(PipelineError):
    pass


def schema_of(cls: type[Schema], live: Live) -> model.Schema:
    """Lower a class to a schema. The functions of its rules are added to `live`."""
    return _SchemaLowering(live).whole(cls, _options(cls).get("mode", "both"))


def _lineage(cls: type[Schema]) -> list[type[Schema]]:
    return [base for base in reversed(cls.__mro__) if _is_schema(base)]


def _options(cls: type[Schema]) -> dict[str, Any]:
    return {key: it for base in _lineage(cls) for key, it in base.__rowlift__.options.items()}


class _SchemaLowering(Lowering):
    def __init__(self, live: Live) -> None:
        super().__init__()
        self._live = live

    def _entity(self, cls: Any, name: str) -> model.Entity:
        fields: dict[str, model.FieldDef] = {}
        rules: dict[object, model.Rule] = {}
        for base in _lineage(cls):
            if loaded := base.__rowlift__.loaded:
                root = Entities(loaded).root
                fields |= {it.name: it for it in root.fields}
                rules |= {(base, number): it for number, it in enumerate(root.rules)}
                self._adopt(loaded, base.__rowlift__.place)
            hints = _hints(base)
            fields |= {key: self._field(base, key, hint) for key, hint in hints.items()}
            for key, member in vars(base).items():
                if isinstance(member, _Rule):
                    given, place = member.function, member.place
                    function = function_of(
                        given, "filter", place, self._live, StandardCatalog(), {}
                    )
                    rules[key] = model.Rule(function, key)
                elif isinstance(member, FieldSettings) and key not in hints:
                    fix = f"annotate it, as in {key}: str = ..."
                    raise PipelineError(f'field "{key}" has no type', fix, member.place)
        return model.Entity(
            name=name,
            description=cls.__doc__ and inspect.cleandoc(cls.__doc__),
            fields=tuple(fields.values()),
            rules=tuple(rules.values()),
            place=cls.__rowlift__.place,
            **{key: it for key, it in _options(cls).items() if key != "mode"},
        )

    def _adopt(self, loaded: model.Schema, place: Place) -> None:
        for entity in loaded.entities:
            name = entity.name or ""
            if name in self.names.values() or self.entities.setdefault(name, entity) != entity:
                raise PipelineError(f'two schemas are called "{name}"', "rename one", place)

    def _field(self, cls: type[Schema], key: str, hint: Any) -> model.FieldDef:
        given = vars(cls).get(key, ...)
        place = given.place if isinstance(given, FieldSettings) else cls.__rowlift__.place
        found: dict[str, Any] = {"name": key, "place": place, **self._settings(hint, key, place)}
        if isinstance(given, FieldSettings):
            found |= given.settings
        elif given is not ...:
            found["default"] = given
        found.setdefault("required", "default" not in found)
        if "aliases" in found:
            names = found["aliases"]
            found["aliases"] = (names,) if isinstance(names, str) else tuple(names)
        made = model.FieldDef(**found)
        return replace(made, default=plain(made.default))

    def _settings(self, hint: Any, key: str, place: Place) -> dict[str, Any]:
        if _is_schema(hint):
            self.referred.add(name := self.name_of(hint))
            return {"type": "record", "entity": name}
        return super()._settings(hint, key, place)


def _hints(cls: type[Schema]) -> dict[str, Any]:
    module = vars(sys.modules[cls.__module__]) if cls.__module__ in sys.modules else {}
    nested = {key: it for key, it in vars(cls).items() if _is_schema(it)}
    try:
        # A bare class keeps out the inherited annotations, which have other scopes.
        alone = type(cls.__name__, (), {"__annotations__": inspect.get_annotations(cls)})
        hints = get_type_hints(alone, module, cls.__rowlift__.scope | nested, include_extras=True)
    except NameError as error:
        fix = "define or import it at the top level of the module"
        raise _Undefined(f"{cls.__name__}: {error}", fix, cls.__rowlift__.place) from None
    return {key: hint for key, hint in hints.items() if get_origin(hint) is not ClassVar}
