"""A step's own fields, laid over those of its metadata source."""

from __future__ import annotations

from msgspec.structs import replace

from rowlift.generate.expand import SOURCES
from rowlift.generate.metadata.constraints import UNSUPPORTED
from rowlift.generate.paths import Fields
from rowlift.generate.shorthands import SHORTHANDS
from rowlift.model.tasks import FieldSpec
from rowlift.model.types import Type

_OF_ANY_VALUES = ("enableNull", "isUnique", "isPrimaryKey", "flawValues")
_OF_DRAWN_VALUES = ("arrayMinLen", "arrayMaxLen", "mapMinSize", "spelling")


def overridden(found: Fields, own: Fields) -> Fields:
    """Raises for a field that can be given no values."""
    changes = {it.name: it for it in own}
    fields = [_changed(it, changes.pop(it.name, None)) for it in found]
    return (*fields, *changes.values())


def _changed(field: FieldSpec, own: FieldSpec | None) -> FieldSpec:
    if own is None:
        if error := field.options.get(UNSUPPORTED):
            raise error
        return field.with_children(overridden(field.children, ())) if field.children else field
    if UNSUPPORTED in field.options:
        return own
    if own.children and field.children:
        field = field.with_children(overridden(field.children, own.children))
    elif own.type != Type("string") or own.place_of("type") != own.place:
        return own if own.type != field.type else _with_options(field, own)
    elif field.children:
        if own.options.keys() & {"sql", "static", "omit"}:
            return replace(own, type=field.type)
        field = field.with_children(overridden(field.children, ()))
    return _with_options(field, own)


def _with_options(field: FieldSpec, own: FieldSpec) -> FieldSpec:
    """An option that says where the values come from replaces the source's constraints."""
    options = field.options
    if own.options.keys() & {*SOURCES, *SHORTHANDS, "withinDays", "futureDays"}:
        whole = "sql" in own.options or (field.type.item and "static" in own.options)
        kept = _OF_ANY_VALUES if whole else (*_OF_ANY_VALUES, *_OF_DRAWN_VALUES)
        options = {name: it for name, it in options.items() if name in kept}
    return replace(field, options=options | own.options, option_places=own.option_places)
