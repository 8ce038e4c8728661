"""A step's fields with aliases, shorthands and filters rewritten as the basic options."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator

from msgspec.structs import replace

from rowlift.catalog.document import quoted
from rowlift.config.tasks.types import parse_type
from rowlift.generate.flaws import flaw_field
from rowlift.generate.literals import LARGEST_FLOATS
from rowlift.generate.options import OptionMap, Warn, to_count, to_whole
from rowlift.generate.paths import Fields, Path, adding, edited, is_under, walk, without
from rowlift.generate.shorthands import SHORTHANDS, reference
from rowlift.generate.spelling import speller
from rowlift.model.tasks import FieldSpec, StepSpec, spark_name
from rowlift.model.types import INTEGER_BITS, Type

FILTERS = ("includeFields", "includeFieldPatterns", "excludeFields", "excludeFieldPatterns")
SOURCES = ("sql", "uuid", "incremental", "sequence", "static", "oneOf", "regex", "expression")
"""The options that say where values come from. The first that a field has wins."""
OF_THE_WHOLE = ("static", "omit", "seed", "isUnique", "isPrimaryKey", "enableNull", "nullProb")
"""The options that apply to an array or a map itself. The others apply to its elements."""
VALUE_TYPE = "valueType"
"""An option that holds the type of a field's values before their `spelling`."""
BOUNDS = ("min", "max", "minLen", "maxLen")

_ALIASES = {
    "minValue": "min",
    "maxValue": "max",
    "arrayMinLength": "arrayMinLen",
    "arrayMaxLength": "arrayMaxLen",
    "arrayEmptyProb": "arrayEmptyProbability",
    "nullProbability": "nullProb",
    "edgeCaseProbability": "edgeCaseProb",
    "numericPrecision": "precision",
    "numericScale": "scale",
    "unwrapTopLevel": "unwrapTopLevelArray",
}
_NUMERIC = ("min", "max", "round", "mean", "stddev", "distribution", "distributionRateParam")
_DAYS = ("withinDays", "futureDays")
_HOURS = ("businessHours", "timeBetween")
_MOMENTARY = ("min", "max", *_DAYS, "excludeWeekends")
_OF_RANDOM_VALUES = (*_NUMERIC, *_MOMENTARY, *_HOURS, "minLen", "maxLen")
_OF_ARRAYS = ("arrayMinLen", "arrayMaxLen", "arrayEmptyProbability", "arrayUnique")
_SIZES = (*_OF_ARRAYS, "mapMinSize", "mapMaxSize")
_ELEMENTS = tuple(name for name in SHORTHANDS if name.startswith("array"))
_SPELT = (*INTEGER_BITS, *LARGEST_FLOATS, "decimal", "date", "datetime")
_BY_KIND = {
    **dict.fromkeys(INTEGER_BITS, _NUMERIC),
    **dict.fromkeys(LARGEST_FLOATS, (*_NUMERIC, "scale")),
    "decimal": (*_NUMERIC, "scale", "precision"),
    "date": _MOMENTARY,
    "datetime": (*_MOMENTARY, *_HOURS),
    **dict.fromkeys(("string", "bytes"), ("minLen", "maxLen")),
    "array": (*_OF_ARRAYS, *_ELEMENTS, "arrayType", "unwrapTopLevelArray"),
    "map": ("mapMinSize", "mapMaxSize"),
}
_USUAL_KINDS = ("string", "int", "double", "decimal", "date", "datetime", "array", "map")
_EVERYWHERE = (
    *(*SOURCES, *OF_THE_WHOLE, "enableEdgeCase", "edgeCaseProb", "flawValues"),
    *(name for name in SHORTHANDS if name not in _ELEMENTS),
    # These order a table's key, and say nothing of the values.
    *("primaryKeyPosition", "clusteringPosition"),
)
_KEPT_BESIDE = {
    "sql": ("min", "max", "round", "scale"),
    **dict.fromkeys(("oneOf", "regex", "expression", "static"), (*BOUNDS, "round", "scale")),
}
"""The options of random values that also hold for those of another source."""


def expand(step: StepSpec, warn: Warn) -> Fields:
    options = OptionMap.of(step)
    if not step.fields:
        raise options.error("fields", "it has no fields", 'list them under "fields"')
    for path, count in Counter(path for path, _ in walk(step.fields)).items():
        if count > 1:
            cause = f"it has the field {quoted('.'.join(path))} twice"
            raise OptionMap.of(dict(walk(step.fields))[path]).error("", cause, "rename one")
    fields = edited(step.fields, lambda _, field: _basic(field, warn))
    hidden = _filtered_out(options, [path for path, _ in walk(fields)], warn)
    fields = edited(fields, lambda path, it: adding(it, omit=True) if path in hidden else it)
    written = edited(fields, lambda _, it: None if OptionMap.of(it).flag("omit") else it)
    return fields + flaw_field(options, written)


def _basic(field: FieldSpec, warn: Warn) -> FieldSpec:
    field = replace(
        field,
        options={_ALIASES.get(k, k): v for k, v in field.options.items() if v is not None},
        option_places={_ALIASES.get(k, k): v for k, v in field.option_places.items()},
    )
    switches = (*SHORTHANDS, *_HOURS, "uuid")
    field = without(
        field, *(it for it in switches if str(field.options.get(it)).lower() == "false")
    )
    options = OptionMap.of(field)
    kinds = [_typed(_with_array_type(field), options, field.place_of("type") != field.place)]
    field = replace(field, type=kinds[0])
    while kinds[-1].item:
        kinds.append(kinds[-1].item)
    known = [*_EVERYWHERE, *["spelling"] * (kinds[-1].kind in _SPELT)]
    known += [it for kind in kinds for it in _BY_KIND.get(kind.kind, ())]
    _refuse_other_types(options, known, kinds[-1])
    options.refuse_others(known)
    basic = {name: SHORTHANDS[name](options) for name in SHORTHANDS if name in options}
    sources = {name: name for name in SOURCES if name in options}
    sources |= {name: option for name, (option, _) in basic.items()}
    first, *others = sorted(sources, key=lambda name: SOURCES.index(sources[name])) or [""]
    if kinds[-1].kind == "record" and not kinds[-1].fields:
        if first:
            cause = f'"{first}" cannot fill a struct that has no fields'
            raise options.error(first, cause, 'list its members under "fields"')
        # A struct with no members is an empty map, which every format can write.
        return adding(replace(field, type=_holding(field.type, parse_type("map"))), mapMaxSize=0)
    _refuse_conflicts(options, first, sources.get(first, ""))
    for name, why in dict(_idle(options, first, others, kinds[-1])).items():
        if name in options:
            options.note_idle(warn, name, why)
            field = without(field, name)
    if first in basic:
        (option, value), places = basic[first], field.option_places
        places = places | {option: places[first]} if first in places else places
        field = replace(adding(without(field, first), **{option: value}), option_places=places)
    if "spelling" in options:
        field = adding(field, **{VALUE_TYPE: kinds[-1]})
        field = replace(field, type=_holding(field.type, speller(options, kinds[-1])[0]))
    return _with_uuid(adding(field, arrayUnique=True) if first == "arrayUniqueFrom" else field)


def _refuse_other_types(options: OptionMap, known: list[str], kind: Type) -> None:
    """Raise for an option of another type, since the field's `type` may have been forgotten."""
    for name in (it for it in options.written if it not in known):
        if types := [spark_name(it) for it in _USUAL_KINDS if name in _BY_KIND[it]]:
            cause = f'"{name}" does not apply to the type {spark_name(kind.kind)}'
            twin = name.removesuffix("Len") if name.endswith("Len") else f"{name}Len"
            change = f'use "{twin}"' if twin in known else "remove it"
            raise options.error(name, cause, f'{change}, or set "type" to {" or ".join(types)}')


def _refuse_conflicts(options: OptionMap, written: str, source: str) -> None:
    """Raise for an option that another leaves no way to keep. `written` stands for `source`."""
    lost = [it for it in (*_OF_RANDOM_VALUES, *_SIZES) if it not in _KEPT_BESIDE.get(source, ())]
    lost = [it for it in lost if it not in _SIZES or source in ("sql", "static")]
    pairs = [(name, written) for name in lost if source]
    pairs += [("spelling", written)] * (source == "sql")
    pairs += [(days, end) for days in _DAYS for end in ("min", "max")]
    for name, other in (*pairs, _HOURS):
        if name in options and other in options:
            raise options.error(name, f'"{name}" cannot be used with "{other}"', "remove one")


def _idle(
    options: OptionMap, first: str, others: list[str], kind: Type
) -> Iterator[tuple[str, str]]:
    """The options that Data Caterer passes over too, each with the reason."""
    distribution = options.get("distribution", str.lower, "")
    for names, why, holds in (
        (("nullProb",), 'without "enableNull"', not options.flag("enableNull")),
        (("edgeCaseProb",), 'without "enableEdgeCase"', not options.flag("enableEdgeCase")),
        (("mean", "stddev"), "on this distribution", distribution not in ("", "normal")),
        (("distributionRateParam",), "on this distribution", distribution != "exponential"),
        (("scale",), 'beside "round"', "round" in options and kind.kind != "decimal"),
        ([it for it in others if (first, it) != ("uuid", "incremental")], f'beside "{first}"', 1),
    ):
        yield from ((name, why) for name in names if holds)


def _holding(kind: Type, inner: Type) -> Type:
    return replace(kind, item=_holding(kind.item, inner)) if kind.item else inner


def _with_array_type(field: FieldSpec) -> Type:
    options, kind = OptionMap.of(field), field.type
    if "arrayType" not in options or kind.kind != "array" or not kind.item:
        return kind
    item = parse_type(options.get("arrayType", str, ""), options.place("arrayType"))
    if kind.item == Type("string"):
        return replace(kind, item=item)
    if item.kind != kind.item.kind:
        cause = f'"arrayType" differs from its elements\' type, {spark_name(kind.item.kind)}'
        raise options.error("arrayType", cause, "remove one")
    return kind


def _typed(kind: Type, options: OptionMap, is_written: bool) -> Type:
    if kind.item:
        return replace(kind, item=_typed(kind.item, options, is_written))
    if (
        "incremental" in options
        and "uuid" not in options
        and kind.kind == "string"
        and not is_written
    ):
        return Type("int" if abs(first_of(options)) < 2**30 else "long")
    if kind.kind != "decimal":
        return kind
    precision = options.get("precision", to_count, kind.precision)
    scale = options.get("scale", to_count, kind.scale)
    if not (1 <= precision <= 38 and 0 <= scale <= precision):
        fix = "use a precision from 1 to 38, and a scale no greater"
        raise options.error("precision", f"there is no type decimal({precision},{scale})", fix)
    is_bare = kind.is_bare and not ("precision" in options or "scale" in options)
    return replace(kind, precision=precision, scale=scale, is_bare=is_bare)


def first_of(options: OptionMap) -> int:
    """Where `incremental` starts."""
    return options.get("incremental", lambda it: 1 if it in ("", "true") else to_whole(it), 1)


def _with_uuid(field: FieldSpec) -> FieldSpec:
    options = OptionMap.of(field)
    named = options.get("uuid", str, "")
    if named in ("", "true") or "incremental" in options:
        return field
    digest = f"MD5(CAST({reference(named)} AS STRING))"
    spans = (1, 8), (9, 4), (13, 4), (17, 4), (21, 12)
    pieces = ", '-', ".join(f"SUBSTR({digest}, {start}, {size})" for start, size in spans)
    return adding(field, sql=f"CONCAT({pieces})")


def _filtered_out(options: OptionMap, paths: list[Path], warn: Warn) -> set[Path]:
    def matched(name: str) -> list[Path]:
        found = []
        for item in map(str, options.items(name)):
            try:
                pattern = re.compile(item if name.endswith("Patterns") else re.escape(item))
            except re.error as error:
                cause = f"{quoted(item)} is no regex: {error.msg}"
                raise options.error(name, cause, "use Python's syntax for it") from None
            if not (hits := [path for path in paths if pattern.fullmatch(".".join(path))]):
                options.note(warn, name, f"{quoted(item)} in {name} matches no field")
            found += hits
        return found

    names, patterns, *exclusions = map(matched, FILTERS)
    hidden = {path for found in exclusions for path in found}
    if any(options.items(name) for name in FILTERS[:2]):
        wanted = names + patterns
        above = {path[:n] for path in wanted for n in range(len(path))}
        hidden.update(path for path in paths if path not in above and not is_under(path, wanted))
    return hidden
