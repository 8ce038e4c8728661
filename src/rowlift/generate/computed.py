"""The other options of an `sql` field, as parts of its expression."""

from __future__ import annotations

from datetime import datetime

from msgspec.structs import replace

from rowlift.generate.literals import edge_cases
from rowlift.generate.options import OptionMap, to_share
from rowlift.generate.ranges import places_of, written_bounds
from rowlift.generate.shorthands import sql_string
from rowlift.model.tasks import FieldSpec, spark_name
from rowlift.model.types import Type

_OF_SCALARS = ("min", "max", "round", "enableEdgeCase")


def with_options_in_sql(field: FieldSpec, now: datetime) -> FieldSpec:
    """Fields that read this one then see the value that is written."""
    options, kind = OptionMap.of(field), field.type
    if (sql := field.sql) is None:
        return field
    for name in _OF_SCALARS if kind.item or kind.fields else ():
        if str(field.options.get(name, False)).lower() != "false":
            cause = f'"{name}" cannot be used with "sql" on a nested value'
            raise options.error(name, cause, "write it into the expression")
    if (places := places_of(options, kind)) is not None:
        sql = f"ROUND(({sql}\n), {places})"
    for name, bound in written_bounds(options, kind, now).items():
        nearest = "GREATEST" if name == "min" else "LEAST"
        limited = f"IF(it IS NULL, NULL, {nearest}(it, {_literal(bound, kind)}))"
        sql = f"transform(array(({sql}\n)), it -> {limited})[0]"
    if options.flag("enableEdgeCase") and (extremes := edge_cases(kind)):
        listed = ", ".join(_literal(it, kind) for it in extremes)
        extreme = f"array({listed})[CAST(RAND() * {len(extremes)} AS INT)]"
        share = options.get("edgeCaseProb", to_share, 0.5)
        sql = f"IF(RAND() < {share}, {extreme}, CAST(({sql}\n) AS {_spelling(kind)}))"
    if options.flag("enableNull"):
        sql = f"IF(RAND() < {options.get('nullProb', to_share, 0.1)}, NULL, ({sql}\n))"
    return replace(field, options=field.options | {"sql": sql})


def _spelling(kind: Type) -> str:
    digits = f"({kind.precision},{kind.scale})" if kind.kind == "decimal" else ""
    return spark_name(kind.kind) + digits


def _literal(value: object, kind: Type) -> str:
    if isinstance(value, bytes):
        return f"unhex('{value.hex()}')"
    return f"CAST({sql_string(str(value))} AS {_spelling(kind)})"
