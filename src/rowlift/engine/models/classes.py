"""pydantic models, dataclasses and TypedDicts as schemas.

What a class declares becomes a schema, which converts and lifts like any other. If anything is
left over, such as a validator, pydantic then validates each converted record against the class.
"""

from __future__ import annotations

import dataclasses
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from enum import Enum
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

import annotated_types as notes
from msgspec.structs import replace
from pydantic import (
    AfterValidator,
    AliasChoices,
    BaseModel,
    PydanticUserError,
    RootModel,
)
from pydantic.fields import FieldInfo
from typing_extensions import NotRequired, ReadOnly, Required, get_type_hints, is_typeddict  # noqa: UP035

from rowlift.engine.models.hints import FieldSettings, Lowering, plain
from rowlift.engine.models.validators import Validator, adapter_of
from rowlift.model.entity import Entity, FieldDef, Rule, Schema
from rowlift.model.errors import PipelineError, Place
from rowlift.model.functions import Function
from rowlift.model.specs import RecordStep, SchemaStep
from rowlift.model.types import IMMUTABLE
from rowlift.steps.schema import validate_schema

_CONSTRAINTS = {
    "ge": "min",
    "le": "max",
    "gt": "above",
    "lt": "below",
    "min_length": "min_length",
    "max_length": "max_length",
    "max_digits": "precision",
    "decimal_places": "scale",
    "pattern": "pattern",
}
_OF_A_LIST = {"min_length": "min_elements", "max_length": "max_elements"}
_CHECKS_AFTERWARDS = (AfterValidator, notes.MultipleOf, notes.Predicate)
_NEUTRAL_CONFIG = re.compile(
    "title|extra|frozen|alias_generator|populate_by_name|from_attributes|use_enum_values"
    "|arbitrary_types_allowed|protected_namespaces|defer_build|hide_input_in_errors"
    r"|validate_(assignment|by_name|by_alias)|(ser_|json_|serialize_)\w+"
)
"""The settings of a model that do not change which values are valid."""
_QUALIFIERS: dict[object, bool | None] = {Required: True, NotRequired: False, ReadOnly: None}
"""What each says about whether the key of a TypedDict is required."""
_EXTRA: dict[object, Any] = {"ignore": "drop", "forbid": "reject"}
_WHOLE_PATTERN = re.compile(r"\^(?:[^|\\()]|\\.|\((?:[^\\()]|\\.)*\))*\$")
"""pydantic searches where a schema matches the whole text, so only such patterns mean the same."""


def is_model(given: object) -> bool:
    return isinstance(given, type) and (
        (issubclass(given, BaseModel) and not issubclass(given, RootModel))
        or dataclasses.is_dataclass(given)
        or is_typeddict(given)
    )


def steps_of(
    cls: Any, name: str, place: Place, parallel: bool | None, function: Callable[..., Function]
) -> list[SchemaStep | RecordStep]:
    if not is_model(cls):
        fix = (
            "give a subclass of rowlift.Schema, a pydantic model, a dataclass, a TypedDict, "
            "or the path of a schema file"
        )
        raise PipelineError("this is not a schema", fix, place)
    schema, validator = lowered(cls, place)
    if validator is None:
        assert schema
        return [SchemaStep(name, schema)]
    transformer, rule = validator.functions()
    options = {"parallel": not validator.keeps_state() if parallel is None else parallel}
    own = RecordStep(name, function(transformer, "record", options))
    if schema is None or not schema.root.fields:
        return [own]
    rules = (Rule(function(rule, "filter", options), after_problems=True),)
    return [SchemaStep(name, replace(schema, root=replace(schema.root, rules=rules))), own]


def lowered(cls: type, place: Place) -> tuple[Schema | None, Validator | None]:
    """The schema that the class declares, and what does the rest, if there is either."""
    lowering = _ModelLowering(place, alone=True)
    schema = lowering.schema(cls)
    if not lowering.left_over:
        return schema, None
    schema = _ModelLowering(place, alone=False).schema(cls)
    try:
        adapter_of(cls).rebuild(raise_errors=True)
    except (PydanticUserError, NameError) as error:
        cause = f"{cls.__name__} needs pydantic for {lowering.left_over}, which says: "
        raise PipelineError(cause + str(error).split("\n")[0], "change the class", place) from None
    members = _members(cls, place)
    keys = {key: name for name, it in members.items() for key in _aliases(it) or ()}
    blank = [name for name, it in members.items() if _takes_null_as_absent(it)]
    extra = _config(cls).get("extra")
    return schema, Validator(
        cls,
        keys,
        frozenset([*blank, *(key for key, name in keys.items() if name in blank)]),
        extra=None if _sets_extra(cls, set()) else "allow",
        keeps=extra is None,
    )


class _Undeclarable(Exception):
    """A schema would get in the way of the class's own validation of this value."""


class _ModelLowering(Lowering):
    def __init__(self, place: Place, *, alone: bool) -> None:
        """Unless the schema stands `alone`, defaults and extra fields are left to pydantic."""
        super().__init__()
        self._place, self._alone = place, alone
        self.left_over = ""
        """The first thing that the schema cannot do."""

    def schema(self, cls: type) -> Schema | None:
        return self.whole(cls, "both") if self._is_declarable(cls) else None

    def _leave(self, what: str) -> None:
        self.left_over = self.left_over or what

    def _is_declarable(self, cls: type) -> bool:
        odd = [key for key in _config(cls) if not _NEUTRAL_CONFIG.fullmatch(key)]
        early = [it for it in _validators(cls) if not hasattr(it, "fields") and it.mode != "after"]
        if odd or early or getattr(cls, "__pydantic_custom_init__", False):
            self._leave(f"the validators or settings of {cls.__name__}")
            return False
        return True

    def _entity(self, cls: type, name: str) -> Entity:
        validators = _validators(cls)
        hooks = ("__post_init__", "__pydantic_post_init__")
        if validators or any(getattr(cls, hook, None) for hook in hooks):
            self._leave(f"the validators of {cls.__name__}")
        early = {field for it in validators if it.mode != "after" for field in it.fields}
        fields = []
        for key, member in _members(cls, self._place).items():
            try:
                if early & {key, "*"}:
                    raise _Undeclarable
                fields.append(self._member(key, member))
            except _Undeclarable:
                self._leave(f'the field "{key}"')
        return Entity(
            name=name,
            fields=tuple(fields),
            extra_fields=_EXTRA.get(self._alone and _config(cls).get("extra"), "keep"),
            add_missing=self._alone and not is_typeddict(cls),
            place=self._place,
        )

    def _member(self, key: str, member: FieldInfo) -> FieldDef:
        if isinstance(member.default, FieldSettings):
            fix = f"write {key}: Annotated[TYPE, rowlift.field(...)]"
            raise PipelineError(f'field "{key}": this would be its default', fix, self._place)
        if (aliases := _aliases(member)) is None or member.init is False:
            raise _Undeclarable
        found = self._noted(self._settings(member.annotation, key, self._place), member.metadata)
        nullable = found.get("required") is False
        found.setdefault("required", member.is_required())
        default = _default(member)
        # A schema's default also replaces a null, which this field would keep.
        if default is ... or (nullable and default is not None) or member.validate_default:
            self._leave(f'the default of "{key}"')
        elif self._alone:
            found.setdefault("default", default)
        found["aliases"] = (*(it for it in aliases if it != key), *found.get("aliases", ()))
        found.update(name=key, place=self._place)
        field = FieldDef(**found)
        try:
            if not field.entity:
                validate_schema(Schema(Entity(fields=(field,))))
        except PipelineError:
            if any(isinstance(it, FieldSettings) for it in member.metadata):
                raise
            raise _Undeclarable from None
        return field

    def _settings(self, hint: Any, key: str, place: Place) -> dict[str, Any]:
        origin, arguments = get_origin(hint), get_args(hint)
        if origin is Annotated:
            return self._noted(self._settings(arguments[0], key, place), arguments[1:])
        if is_model(hint):
            if not self._is_declarable(hint):
                raise _Undeclarable
            self.referred.add(name := self.name_of(hint))
            return {"type": "record", "entity": name}
        if origin in (dict, Mapping) and arguments not in ((), (str, Any), (str, object)):
            self._leave(f'the values of "{key}"')
        is_enum = isinstance(hint, type) and issubclass(hint, Enum)
        if is_enum and hint._missing_.__module__ != "enum":
            raise _Undeclarable
        try:
            found = super()._settings(hint, key, place)
        except (PipelineError, IndexError):
            raise _Undeclarable from None
        if origin in (list, Sequence):
            return found | {"null_elements": _is_nullable(arguments[0])}
        return found

    def _noted(self, found: dict[str, Any], given: Iterable[object]) -> dict[str, Any]:
        """Add the constraints among a type's annotations."""
        found, changed = dict(found), False
        for note in _flattened(given):
            if isinstance(note, FieldSettings):
                found |= note.settings
            elif isinstance(note, _CHECKS_AFTERWARDS):
                self._leave(type(note).__name__)
                # Later constraints are on the value that the validator returns.
                changed |= isinstance(note, AfterValidator)
            elif isinstance(note, notes.BaseMetadata) and not changed:
                for name, value in _attributes(note).items():
                    setting = _OF_A_LIST.get(name) if found.get("array") else _CONSTRAINTS.get(name)
                    if not setting or setting in found:
                        raise _Undeclarable
                    if name != "pattern" or (
                        type(value) is str and _WHOLE_PATTERN.fullmatch(value)
                    ):
                        found[setting] = value
                    else:
                        self._leave("a pattern")
            elif hasattr(note, "__get_pydantic_core_schema__"):
                raise _Undeclarable
        return found


def _flattened(given: Iterable[object]) -> Iterator[object]:
    for note in given:
        if isinstance(note, FieldInfo):
            yield from _flattened(note.metadata)
        elif isinstance(note, notes.GroupedMetadata):
            yield from _flattened(note)
        else:
            yield note


def _attributes(note: Any) -> dict[str, Any]:
    names = [it.name for it in dataclasses.fields(note)] if dataclasses.is_dataclass(note) else None
    return {name: it for name in names or vars(note) if (it := getattr(note, name)) is not None}


def _config(cls: type) -> Mapping[str, Any]:
    return getattr(cls, "model_config", None) or getattr(cls, "__pydantic_config__", {})


def _validators(cls: type) -> list[Any]:
    """pydantic's note on each decorated validator, with its `mode` and perhaps its `fields`."""
    kinds = ("field_validators", "model_validators", "validators", "root_validators")
    declared = getattr(cls, "__pydantic_decorators__", None)
    found = [it.info for kind in kinds for it in getattr(declared, kind, {}).values()]
    # In a plain dataclass or a TypedDict, they are still as their decorators left them.
    members = (it for base in cls.__mro__ for it in vars(base).values())
    undeclared = [
        it.decorator_info for it in members if type(it).__name__.endswith("DescriptorProxy")
    ]
    return found + [it for it in undeclared if "Validator" in type(it).__name__]


def _members(cls: type, place: Place) -> dict[str, FieldInfo]:
    try:
        if issubclass(cls, BaseModel):
            cls.model_rebuild()
        if "__pydantic_fields__" in vars(cls):
            return dict(vars(cls)["__pydantic_fields__"])
        hints = get_type_hints(cls, localns={cls.__name__: cls}, include_extras=True)
    except NameError as error:
        fix = "define or import it at the top level of the module"
        raise PipelineError(f"{cls.__name__}: {str(error).splitlines()[0]}", fix, place) from None
    if dataclasses.is_dataclass(cls):
        fields = dataclasses.fields(cls)
        return {it.name: FieldInfo.from_annotated_attribute(hints[it.name], it) for it in fields}
    members = {}
    for key, hint in hints.items():
        required = key in vars(cls)["__required_keys__"]
        # Where annotations are text, the class itself cannot see these words.
        while get_origin(hint) in _QUALIFIERS:
            required = required if (said := _QUALIFIERS[get_origin(hint)]) is None else said
            (hint,) = get_args(hint)
        members[key] = FieldInfo.from_annotated_attribute(hint, ... if required else None)
    return members


def _aliases(member: FieldInfo) -> list[str] | None:
    """The field's keys in the data. None if one is a path."""
    alias = member.validation_alias
    given = alias.choices if isinstance(alias, AliasChoices) else [alias] if alias else []
    keys = [it for it in given if isinstance(it, str)]
    return keys if len(keys) == len(given) else None


def _default(member: FieldInfo) -> Any:
    """The default as a schema has it, None if there is none, or `...` if it must be computed."""
    if member.default_factory:
        return member.default_factory() if member.default_factory in (list, dict) else ...
    default = None if member.is_required() else plain(member.default)
    is_empty = type(default) in (list, dict) and not default
    return default if is_empty or type(default) in IMMUTABLE else ...


def _is_nullable(hint: Any) -> bool:
    origin, arguments = get_origin(hint), get_args(hint)
    if origin in (Annotated, Union, UnionType):
        return any(map(_is_nullable, arguments[: 1 if origin is Annotated else None]))
    return hint in (NoneType, Any, object) or (origin is Literal and None in arguments)


def _takes_null_as_absent(member: FieldInfo) -> bool:
    """An empty cell is a null, and means the default unless the field can tell the two apart."""
    return not (member.is_required() or _is_nullable(member.annotation))


def _sets_extra(hint: Any, seen: set[type]) -> bool:
    """Whether any class within this type refuses or ignores extra fields, or cannot hold them."""
    if not is_model(hint):
        return any(_sets_extra(it, seen) for it in get_args(hint))
    if hint in seen:
        return False
    seen.add(hint)
    inner = (it.annotation for it in _members(hint, Place("")).values())
    has_slots = dataclasses.is_dataclass(hint) and "__slots__" in vars(hint)
    own = has_slots or _config(hint).get("extra", "allow") != "allow"
    return own or any(_sets_extra(it, seen) for it in inner)
