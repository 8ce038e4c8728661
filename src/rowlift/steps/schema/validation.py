"""Finds the mistakes in a schema before any record is read."""

from __future__ import annotations

import re
from collections.abc import Callable
from datetime import date, datetime, time
from decimal import Decimal
from typing import Any, NoReturn

from msgspec.structs import replace

from rowlift.model.entity import Entity, FieldDef, Schema
from rowlift.model.errors import Invalid, PipelineError, nearest
from rowlift.model.functions import Function, Loaded
from rowlift.model.paths import split_path
from rowlift.model.spelling.faults import Ambiguous, Unfit
from rowlift.model.spelling.numbers import MAX_DIGITS, affixes_of
from rowlift.model.spelling.patterns import parser
from rowlift.model.types import NUMBERS, PYTHON_CLASSES
from rowlift.steps.schema.checks import CompiledField, Compiler
from rowlift.steps.schema.entities import is_array, kind_of
from rowlift.steps.schema.scalars import WHOLE_RANGES, Scalar, boolean_words, show
from rowlift.steps.schema.source import Namespace

TYPES = tuple(kind for kind in PYTHON_CLASSES if kind != "array")
_MOMENTS = (date, time, datetime)
_SUITS: dict[str, tuple[type, ...]] = {
    "allowed": (str, bool, bytes, *NUMBERS, *_MOMENTS),
    **dict.fromkeys(("min", "max", "above", "below"), (*NUMBERS, *_MOMENTS)),
    "min_length": (str, bytes),
    "max_length": (str, bytes),
    "allow_blank": (str,),
    "pattern": (str, *NUMBERS, *_MOMENTS),
    "precision": NUMBERS,
    "scale": (float, Decimal),
    "decimal": NUMBERS,
    "timezone": (datetime,),
    "epoch": (date, datetime),
    "true_values": (bool,),
    "false_values": (bool,),
    "entity": (dict,),
}
_COUNTS = ("min_length", "max_length", "min_elements", "max_elements", "position", "scale")
_OTHER_NAMES = {
    **dict.fromkeys(("str", "text", "varchar"), "string"),
    **dict.fromkeys(("integer", "int32"), "int"),
    **dict.fromkeys(("bigint", "int64"), "long"),
    **dict.fromkeys(("number", "real", "float64"), "double"),
    **dict.fromkeys(("big_decimal", "numeric", "money"), "decimal"),
    **dict.fromkeys(("object", "dict", "struct"), "record"),
    "bool": "boolean",
    "timestamp": "datetime",
    "blob": "bytes",
    "binary": "bytes",
}
_UNSET = FieldDef(name="")


def validate_schema(schema: Schema) -> None:
    """Raise PipelineError for the first mistake in a schema."""
    _once_each(schema.entities, lambda entity: entity.name, "the entity {} is declared twice")
    compiler = Compiler(replace(schema, mode="both"), {}, _always_true, lambda error: ())
    entities = compiler.entities
    named = [entities.root, *map(entities.resolve, schema.entities)]
    resolved = [*named, *entities.under(*named)]
    fields = {id(field): field for entity in resolved for field in entity.fields}.values()
    in_place = [field.entity for field in fields if isinstance(field.entity, Entity)]
    for entity in (schema.root, *schema.entities, *in_place):
        _once_each(entity.fields, lambda field: field.name, "the field {} is declared twice")
    for entity in resolved:
        _once_each(entity.fields, lambda field: field.position, "two fields have the position {}")
        _check_aliases(entity)
    for field in fields:
        _check_settings(field)
    for field in fields:
        if field.default is not None:
            _check_default(field, compiler)


def settings_of(kind: str) -> list[str]:
    """The type-specific settings that this type takes."""
    return [key for key, classes in _SUITS.items() if PYTHON_CLASSES[kind] in classes]


def _always_true(function: Function) -> Loaded:
    """Stands in for each rule, since no user code runs while a schema is validated."""
    return Loaded(lambda row: True)


def _once_each(items: tuple[Any, ...], key: Callable[[Any], Any], cause: str) -> None:
    seen = set()
    for item in items:
        if (name := key(item)) in seen:
            raise PipelineError(cause.format(show(name)), "change or remove one", item.place)
        if name is not None:
            seen.add(name)


def _refuse(field: FieldDef, cause: str, fix: str) -> NoReturn:
    raise PipelineError(f'field "{field.name}": {cause}', fix, field.place) from None


def _check_settings(field: FieldDef) -> None:
    kind = kind_of(field)
    if kind not in TYPES:
        close = _OTHER_NAMES.get(kind.lower()) or nearest(kind, TYPES)
        fix = f'use "{close}"' if close else f"use one of {', '.join(TYPES)}"
        if kind in ("array", "list"):
            fix = "give the type of the elements, and array: true"
        _refuse(field, f'there is no type "{kind}"', fix)
    held_as = PYTHON_CLASSES[kind]
    for key, classes in _SUITS.items():
        if getattr(field, key) != getattr(_UNSET, key) and held_as not in classes:
            suited = ", ".join(it for it in TYPES if PYTHON_CLASSES[it] in classes)
            fix = f"remove it, or use one of the types {suited}"
            if key in ("min", "max") and held_as is str:
                fix = f"give the field a number or date type, or use {key}_length"
            _refuse(field, f'"{key}" does not apply to the type {kind}', fix)
    _check_counts(field)
    if field.pattern is not None:
        _check_pattern(field, field.pattern, held_as)
    for key in ("pattern", "timezone") if field.epoch else ():
        if getattr(field, key) is not None:
            _refuse(
                field, f'"{key}" does not apply to a count since 1970, which is in UTC', "remove it"
            )
    if field.timezone is not None:
        _check_zone(field, field.timezone)
    trues, falses = boolean_words(field)
    if both := set(trues).intersection(falses):
        _refuse(field, f'"{min(both)}" is listed as both true and false', "remove it from one list")
    if kind != "record":
        _check_values(field)


def _check_aliases(entity: Entity) -> None:
    taken = {field.name: field.name for field in entity.fields}
    for field in entity.fields:
        for alias in field.aliases:
            if len(split_path(field.name)) > 1:
                fix = "declare the record with fields of its own, and give the alias to one of them"
                _refuse(field, 'a path cannot have "aliases"', fix)
            if alias in taken:
                cause = f'the alias "{alias}" already names the field "{taken[alias]}"'
                _refuse(field, cause, "remove it")
            taken[alias] = field.name


def _check_counts(field: FieldDef) -> None:
    for key in _COUNTS:
        if (getattr(field, key) or 0) < 0:
            _refuse(field, f'"{key}" is negative', "use 0 or more")
    if field.precision is not None and not 0 < field.precision <= MAX_DIGITS:
        _refuse(field, '"precision" is out of range', f"use 1 to {MAX_DIGITS} digits")
    pairs = (("min_length", "max_length"), ("min_elements", "max_elements"), ("scale", "precision"))
    for low, high in pairs:
        least, most = getattr(field, low), getattr(field, high)
        if least is not None and most is not None and least > most:
            _refuse(field, f'"{low}" is greater than "{high}"', "swap them")


def _check_pattern(field: FieldDef, pattern: str, held_as: type) -> None:
    try:
        if held_as is str:
            fix = "write a regular expression that the whole value matches"
            re.compile(pattern)
        elif held_as in NUMBERS:
            fix = 'for 1.234,5 it is enough to set decimal: ","'
            _check_number_pattern(field, pattern)
        else:
            examples = {date: "dd/MM/yyyy", time: "HH:mm:ss", datetime: "dd/MM/yyyy HH:mm:ss"}
            fix = f"write it like {examples[held_as]}"
            if parser(pattern).has_date == (held_as is time):
                raise ValueError("it has a date" if held_as is time else "it has no date")
    except (re.error, OverflowError, RecursionError, ValueError) as error:
        _refuse(field, f'the pattern "{pattern}" cannot be used: {error}', fix)


def _check_number_pattern(field: FieldDef, pattern: str) -> None:
    affixes_of(pattern)
    if field.decimal is None and re.search(r"[#0]\.[#0]*,|,[#0]{1,2}(?![#0,])", pattern):
        raise ValueError('its comma looks like a decimal mark, but "decimal" is not set')
    # The places of a fraction never have a 0 after a #, nor a second point.
    if field.decimal != "," and re.search(r"\.[#0]*#0|[#0]\.[#0]+\.[#0]", pattern):
        raise ValueError('its point looks like a thousands mark, but "decimal" is not ","')
    if field.decimal is None and re.search(r"#\.###(?![#0])", pattern) and "," not in pattern:
        raise ValueError('its point could be a thousands mark, but "decimal" is not set')


def _check_zone(field: FieldDef, zone: str) -> None:
    from zoneinfo import ZoneInfo, available_timezones

    try:
        ZoneInfo(zone)
    except (KeyError, OSError, ValueError):
        close = nearest(zone, sorted(available_timezones()))
        fix = f'use "{close}"' if close else "use a name such as UTC or Europe/Oslo"
        _refuse(field, f'there is no time zone "{zone}"', fix)


def _setting(scalar: Scalar, key: str, written: Any) -> Any:
    field = scalar.field
    fix = f"write a value of the type {field.type}"
    try:
        value = scalar.setting(written)
    except Unfit as error:
        _refuse(field, f"{key} {show(written)} {error.cause}", fix)
    except Ambiguous as error:
        _refuse(field, f"{key} {error}", "write it plainly, as in 1234.5 or 2024-01-31")
    if value is None or value != value:
        _refuse(field, f"{key} {show(written)} is not a value", fix)
    least, most = WHOLE_RANGES.get(field.type, (None, None))
    if least is not None and not least <= value <= most:
        cause = f"{key} {value} is out of the range of the type {field.type}"
        _refuse(field, cause, "use a wider type, such as long or big_integer")
    return value


def _check_values(field: FieldDef) -> None:
    scalar = Scalar(field, Namespace())
    least, most = (
        None if written is None else _setting(scalar, key, written)
        for key, written in (("min", field.min), ("max", field.max))
    )
    if least is not None and most is not None:
        if len({getattr(bound, "tzinfo", None) is None for bound in (least, most)}) > 1:
            _refuse(field, 'only one of "min" and "max" has an offset', "give both or neither one")
        if least > most:
            _refuse(field, '"min" is greater than "max"', "swap them")
    for key, written in ("above", field.above), ("below", field.below):
        if written is not None:
            _setting(scalar, key, written)
    if field.allowed == ():
        _refuse(field, '"allowed" is empty, so no value could pass', "list values, or remove it")
    for choice in field.allowed or ():
        if choice is not None:
            _setting(scalar, "the allowed value", choice)
    if field.default is not None and not is_array(field):
        _setting(scalar, "the default", field.default)


def _check_default(field: FieldDef, compiler: Compiler) -> None:
    plain = replace(field, null_values=())
    try:
        check = CompiledField(compiler, plain, None)
        check.convert(check.default)
    except (Invalid, Unfit, Ambiguous) as error:
        _refuse(field, f"the default would be rejected: {error}", "change the default")
    except RecursionError:
        _refuse(field, "the default contains itself", "remove the default")
