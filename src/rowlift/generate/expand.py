"""A step's fields with aliases, shorthands and filters rewritten as the basic options."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable
from typing import Any

from msgspec.structs import replace

from rowlift.document import quoted
from rowlift.generate.literals import INTEGER_BITS, LARGEST_FLOATS, SCALARS
from rowlift.generate.options import Options, Warn, text_of, to_count, to_share, to_whole
from rowlift.generate.paths import Fields, Path, edited, is_under, walk, without
from rowlift.model.tasks import DataType, FieldSpec, StepSpec

FILTERS = ("includeFields", "includeFieldPatterns", "excludeFields", "excludeFieldPatterns")
SOURCES = ("sql", "uuid", "incremental", "sequence", "static", "oneOf", "regex", "expression")
"""The options that say where values come from. The first that a field has wins."""
OF_THE_WHOLE = ("static", "omit", "seed", "isUnique", "isPrimaryKey", "enableNull", "nullProb")
"""What an array or a map keeps for itself. Its other options are for its elements."""

_ALIASES = {
    "minValue": "min",
    "maxValue": "max",
    "arrayMinLength": "arrayMinLen",
    "arrayMaxLength": "arrayMaxLen",
}
_NUMERIC = ("min", "max", "round", "scale", "precision", "mean", "stddev", "distribution")
_BY_KIND = {
    **dict.fromkeys(
        (*INTEGER_BITS, *LARGEST_FLOATS, "decimal"), (*_NUMERIC, "distributionRateParam")
    ),
    **dict.fromkeys(("date", "timestamp"), ("min", "max", "withinDays", "futureDays")),
    **dict.fromkeys(("string", "binary"), ("minLen", "maxLen")),
    "array": ("arrayMinLen", "arrayMaxLen", "unwrapTopLevelArray"),
    "map": ("mapMinSize", "mapMaxSize"),
}
_EVERYWHERE = (*SOURCES, *OF_THE_WHOLE, "enableEdgeCase", "edgeCaseProb")


def expand(step: StepSpec, warn: Warn) -> Fields:
    options = Options.of(step)
    for name in (name for name in options.written if name.startswith("metadataSource")):
        fix = 'remove it, and list the step\'s "fields"'
        raise options.error(name, "metadata sources are not supported", fix)
    if not step.fields:
        raise options.error("fields", "it has no fields", 'list them under "fields"')
    for path, count in Counter(path for path, _ in walk(step.fields)).items():
        if count > 1:
            cause = f"it has the field {quoted('.'.join(path))} twice"
            raise Options.of(dict(walk(step.fields))[path]).error("", cause, "rename one")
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
    options = Options.of(field)
    for name, (settings, rewrite) in _SHORTHANDS.items():
        if name in options:
            field = without(field, name)
            if isinstance(options.written[name], dict) or options.flag(name):
                field = replace(
                    field, options=rewrite(options.inner(name, settings)) | field.options
                )
    field = _with_uuid(replace(field, type=_typed(field.type, options)))
    options, kinds = Options.of(field), [field.type]
    while kinds[-1].item:
        kinds.append(kinds[-1].item)
    if kinds[-1].kind == "struct" and not kinds[-1].fields:
        options.note(warn, "", "it is a struct with no fields, so it is left out")
        return None
    known = [name for kind in kinds for name in _BY_KIND.get(kind.kind, ())]
    options.warn_of_others([*_EVERYWHERE, *known, *_SHORTHANDS], warn)
    return field


def with_nulls_in_sql(field: FieldSpec) -> FieldSpec:
    options = Options.of(field)
    if not ("sql" in options and options.flag("enableNull")):
        return field
    share = options.get("nullProb", to_share, 0.1)
    return _adding(field, sql=f"IF(RAND() < {share}, NULL, ({field.sql}\n))")


def _typed(kind: DataType, options: Options) -> DataType:
    if kind.item:
        return replace(kind, item=_typed(kind.item, options))
    if "incremental" in options and "uuid" not in options and kind.kind == "string":
        return DataType("int" if abs(first_of(options)) < 2**30 else "long")
    if kind.kind not in (*SCALARS, "decimal", "struct"):
        raise options.error("type", f"there is no type {quoted(kind.kind)}")
    if kind.kind != "decimal":
        return kind
    precision = options.get("precision", to_count, kind.precision)
    scale = options.get("scale", to_count, kind.scale)
    if not (1 <= precision <= 38 and 0 <= scale <= precision):
        fix = "use a precision from 1 to 38, and a scale no greater"
        raise options.error("precision", f"there is no type decimal({precision},{scale})", fix)
    return replace(kind, precision=precision, scale=scale)


def first_of(options: Options) -> int:
    """Where `incremental` starts."""
    return options.get("incremental", lambda it: 1 if it in ("", "true") else to_whole(it), 1)


def _with_uuid(field: FieldSpec) -> FieldSpec:
    options = Options.of(field)
    named = options.get("uuid", str, "")
    if named == "false":
        return without(field, "uuid")
    if named in ("", "true") or "incremental" in options or "sql" in options:
        return field
    digest = f"MD5(CAST({_reference(named)} AS STRING))"
    spans = (1, 8), (9, 4), (13, 4), (17, 4), (21, 12)
    pieces = ", '-', ".join(f"SUBSTR({digest}, {start}, {size})" for start, size in spans)
    return _adding(field, sql=f"CONCAT({pieces})")


def _reference(path: str) -> str:
    return ".".join(f"`{name.replace('`', '``')}`" for name in path.split("."))


def _sql_text(options: Options, value: Any) -> str:
    if value is None:
        return "NULL"
    text = options.convert("value", value, text_of)
    return "'{}'".format(text.replace("\\", "\\\\").replace("'", "\\'"))


def _cases(options: Options, cases: list[tuple[str, Any]], otherwise: str) -> dict[str, str]:
    branches = " ".join(f"WHEN {test} THEN {_sql_text(options, it)}" for test, it in cases)
    return {"sql": f"CASE {branches} ELSE {_sql_text(options, options.written.get(otherwise))} END"}


def _mapping(options: Options) -> dict[str, str]:
    pairs = options.written.get("mappings")
    if not (pairs and isinstance(pairs, dict) and "sourceField" in options):
        fix = "write it like {sourceField: code, mappings: {A: Active}, default: Other}"
        raise options.error("", '"mapping" needs "sourceField" and "mappings"', fix)
    source = f"CAST({_reference(options.get('sourceField', str, ''))} AS STRING)"
    cases = [(f"{source} = {_sql_text(options, key)}", value) for key, value in pairs.items()]
    return _cases(options, cases, "default")


def _conditional(options: Options) -> dict[str, str]:
    cases = options.items("cases")
    if not cases or not all(isinstance(it, dict) and it.keys() == {"when", "then"} for it in cases):
        fix = 'write it like {cases: [{when: "total > 100", then: large}], else: small}'
        raise options.error("", '"conditionalValue" needs "cases" of "when" and "then"', fix)
    return _cases(options, [(str(case["when"]), case["then"]) for case in cases], "else")


def _expression(template: str, **defaults: str) -> tuple[tuple[str, ...], Callable[..., Any]]:
    def rewrite(options: Options) -> dict[str, str]:
        settings = {name: options.get(name, str, default) for name, default in defaults.items()}
        return {"expression": template % settings}

    return tuple(defaults), rewrite


_SHORTHANDS: dict[str, tuple[tuple[str, ...], Callable[[Options], dict[str, str]]]] = {
    "email": _expression("#{Name.username}@%(domain)s", domain="#{Internet.emailDomain}"),
    "phone": _expression("#{PhoneNumber.phoneNumber}"),
    "url": _expression("%(protocol)s://www.#{Internet.domainName}", protocol="https"),
    "ipv4": _expression("#{Internet.ipV4Address}"),
    "ipv6": _expression("#{Internet.ipV6Address}"),
    "creditCard": _expression("#{Finance.creditCard '%(cardType)s'}", cardType=""),
    "mapping": (("sourceField", "mappings", "default"), _mapping),
    "conditionalValue": (("cases", "else"), _conditional),
}


def _filtered_out(options: Options, paths: list[Path], warn: Warn) -> set[Path]:
    def matched(name: str) -> list[Path]:
        found = []
        for item in map(str, options.items(name)):
            try:
                pattern = re.compile(item if name.endswith("Patterns") else re.escape(item))
            except re.error as error:
                raise options.error(name, f"{quoted(item)} is no regex: {error}") from None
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
