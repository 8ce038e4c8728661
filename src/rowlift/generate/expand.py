"""A step's fields with aliases, shorthands and filters rewritten as the basic options."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator
from typing import Any

from msgspec.structs import replace

from rowlift.catalog.document import quoted
from rowlift.generate.literals import LARGEST_FLOATS
from rowlift.generate.options import OptionMap, Warn, to_count, to_share, to_whole
from rowlift.generate.paths import Fields, Path, edited, is_under, walk, without
from rowlift.generate.shorthands import SHORTHANDS, reference
from rowlift.model.tasks import FieldSpec, StepSpec
from rowlift.model.types import INTEGER_BITS, Type

FILTERS = ("includeFields", "includeFieldPatterns", "excludeFields", "excludeFieldPatterns")
SOURCES = ("sql", "uuid", "incremental", "sequence", "static", "oneOf", "regex", "expression")
"""The options that say where values come from. The first that a field has wins."""
OF_THE_WHOLE = ("static", "omit", "seed", "isUnique", "isPrimaryKey", "enableNull", "nullProb")
"""The options that apply to an array or a map itself. The others apply to its elements."""

_ALIASES = {
    "minValue": "min",
    "maxValue": "max",
    "arrayMinLength": "arrayMinLen",
    "arrayMaxLength": "arrayMaxLen",
    "unwrapTopLevel": "unwrapTopLevelArray",
}
_NUMERIC = ("min", "max", "round", "mean", "stddev", "distribution", "distributionRateParam")
_DAYS = ("withinDays", "futureDays")
_MOMENTARY = ("min", "max", *_DAYS, "excludeWeekends")
_OF_RANDOM_VALUES = (*_NUMERIC, *_MOMENTARY, "minLen", "maxLen")
_SIZES = ("arrayMinLen", "arrayMaxLen", "mapMinSize", "mapMaxSize")
_BY_KIND = {
    **dict.fromkeys(INTEGER_BITS, _NUMERIC),
    **dict.fromkeys(LARGEST_FLOATS, (*_NUMERIC, "scale")),
    "decimal": (*_NUMERIC, "scale", "precision"),
    **dict.fromkeys(("date", "datetime"), _MOMENTARY),
    **dict.fromkeys(("string", "bytes"), ("minLen", "maxLen")),
    "array": ("arrayMinLen", "arrayMaxLen", "unwrapTopLevelArray"),
    "map": ("mapMinSize", "mapMaxSize"),
}
_EVERYWHERE = (*SOURCES, *OF_THE_WHOLE, "enableEdgeCase", "edgeCaseProb")


def expand(step: StepSpec, warn: Warn) -> Fields:
    options = OptionMap.of(step)
    for name in (name for name in options.written if name.startswith("metadataSource")):
        fix = 'remove it, and list the step\'s "fields"'
        raise options.error(name, "metadata sources are not supported", fix)
    if not step.fields:
        raise options.error("fields", "it has no fields", 'list them under "fields"')
    for path, count in Counter(path for path, _ in walk(step.fields)).items():
        if count > 1:
            cause = f"it has the field {quoted('.'.join(path))} twice"
            raise OptionMap.of(dict(walk(step.fields))[path]).error("", cause, "rename one")
    fields = edited(step.fields, lambda _, field: _basic(field, warn))
    hidden = _filtered_out(options, [path for path, _ in walk(fields)], warn)
    return edited(fields, lambda path, it: _adding(it, omit=True) if path in hidden else it)


def _adding(field: FieldSpec, **options: Any) -> FieldSpec:
    return replace(field, options=field.options | options)


def _basic(field: FieldSpec, warn: Warn) -> FieldSpec | None:
    field = replace(
        field,
        options={_ALIASES.get(k, k): v for k, v in field.options.items() if v is not None},
        option_places={_ALIASES.get(k, k): v for k, v in field.option_places.items()},
    )
    off = [it for it in (*SHORTHANDS, "uuid") if str(field.options.get(it)).lower() == "false"]
    field = without(
        replace(field, type=_typed(field.type, OptionMap.of(without(field, *off)))), *off
    )
    options, kinds = OptionMap.of(field), [field.type]
    while kinds[-1].item:
        kinds.append(kinds[-1].item)
    basic = {name: SHORTHANDS[name](options) for name in SHORTHANDS if name in options}
    sources = [name for name in (*SOURCES, *basic) if name in options]
    sources.sort(key=lambda name: SOURCES.index(basic[name][0] if name in basic else name))
    if kinds[-1].kind == "record" and not kinds[-1].fields:
        if sources:
            cause = f'"{sources[0]}" cannot fill a struct that has no fields'
            raise options.error(sources[0], cause, 'list its members under "fields"')
        options.note(warn, "", "it is a struct with no fields, so it is left out")
        return None
    known = [*_EVERYWHERE, *SHORTHANDS, *(it for k in kinds for it in _BY_KIND.get(k.kind, ()))]
    options.warn_of_others(known, warn)
    for name, why in dict(_idle(options, sources, kinds[-1])).items():
        if name in options and name in known:
            options.note_idle(warn, name, why)
            field = without(field, name)
    for name, (option, value) in basic.items():
        if name in field.options:
            places = field.option_places
            places = places | {option: places[name]} if name in places else places
            field = replace(_adding(without(field, name), **{option: value}), option_places=places)
    return _with_uuid(field)


def _idle(options: OptionMap, sources: list[str], kind: Type) -> Iterator[tuple[str, str]]:
    """The options that have no effect because of other options, each with the reason."""
    distribution = options.get("distribution", str.lower, "")
    for names, why, holds in (
        (("nullProb",), 'without "enableNull"', not options.flag("enableNull")),
        (("edgeCaseProb",), 'without "enableEdgeCase"', not options.flag("enableEdgeCase")),
        (("mean", "stddev"), "on this distribution", distribution not in ("", "normal")),
        (("distributionRateParam",), "on this distribution", distribution != "exponential"),
        (_DAYS, 'beside "min" or "max"', "min" in options or "max" in options),
        (("scale",), 'beside "round"', "round" in options and kind.kind != "decimal"),
    ):
        yield from ((name, why) for name in names if holds)
    if sources:
        first, *others = sources
        idle = [it for it in others if (first, it) != ("uuid", "incremental")]
        idle += [*_OF_RANDOM_VALUES, *["scale"] * (kind.kind != "decimal")]
        if first in ("sql", "mapping", "conditionalValue"):
            idle += [*_SIZES, "enableEdgeCase", "edgeCaseProb", "seed"]
        idle += _SIZES if first == "static" else ()
        yield from ((name, f'beside "{first}"') for name in idle)


def with_nulls_in_sql(field: FieldSpec) -> FieldSpec:
    options = OptionMap.of(field)
    if not ("sql" in options and options.flag("enableNull")):
        return field
    share = options.get("nullProb", to_share, 0.1)
    return _adding(field, sql=f"IF(RAND() < {share}, NULL, ({field.sql}\n))")


def _typed(kind: Type, options: OptionMap) -> Type:
    if kind.item:
        return replace(kind, item=_typed(kind.item, options))
    if "incremental" in options and "uuid" not in options and kind.kind == "string":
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
    return _adding(field, sql=f"CONCAT({pieces})")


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
