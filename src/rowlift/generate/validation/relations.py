"""Spark SQL conditions over whole tables, as DuckDB queries."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable
from itertools import count

from msgspec import Struct
from msgspec.structs import replace
from sqlglot import exp

from rowlift.generate.sql.casts import cast, unified
from rowlift.generate.sql.functions import compare
from rowlift.generate.sql.nested import condition
from rowlift.generate.sql.parsing import parse, type_of
from rowlift.generate.sql.scope import DRAW, KEY, NOW, ROW, Scope
from rowlift.generate.sql.translation import translate
from rowlift.generate.sql.values import (
    BOOLEAN,
    DOUBLE,
    LONG,
    NESTED,
    STRING,
    Value,
    array_of,
    constant,
    decimal,
    duckdb_type,
    fill,
    pack,
    text,
    typed,
)
from rowlift.model.errors import PipelineError
from rowlift.model.tasks import Condition, FieldSpec, Upstream
from rowlift.model.types import INTEGER_BITS, Type

BROKEN, UNKNOWN, MISFIT = "the_broken", "the_unknown", "the_misfit"
_SUPPLIED = f"{DRAW.sql}, {KEY.sql}, {NOW.sql}"
_OWN = f"* EXCLUDE ({_SUPPLIED})"
_STATISTICS = {
    **dict.fromkeys(("avg", "mean"), "avg"),
    **dict.fromkeys(("stddev", "std", "stddev_samp"), "stddev_samp"),
    **dict.fromkeys(("variance", "var_samp"), "var_samp"),
    **{it: it for it in ("stddev_pop", "var_pop", "median")},
}
_AGGREGATES = (
    *("count", "count_if", "sum", "min", "max", "mode", "percentile"),
    *("collect_list", "collect_set", *_STATISTICS),
)
_numbers = count()


def column(type: Type) -> Value:
    """A column whose name in DuckDB is no other's, so that it needs no table before it."""
    return Value(f"the_column_{next(_numbers)}_", type)


class Relation(Struct, frozen=True):
    """A query for some records, which also gives their order as `ROW`."""

    sql: str
    columns: dict[str, Value]
    """By field, its column."""
    now: str
    aliases: dict[str, Value] = {}
    """Other names that an expression may use, in lower case, each for a struct of columns."""

    def scope(self, parameters: dict[str, Value] | None = None) -> Scope:
        taken = {name.lower() for name in self.columns}
        aliases = {name: it for name, it in self.aliases.items() if name not in taken}
        return Scope(
            [FieldSpec(name, it.type) for name, it in self.columns.items()],
            (),
            {(name,): it for name, it in self.columns.items()},
            set(),
            set(),
            count(),
            parameters=aliases | (parameters or {}),
        )

    def tree(self, sql: str) -> exp.Expr:
        return parse(sql, {name.lower() for name in self.columns})

    @property
    def table(self) -> str:
        """What follows FROM, with all the columns that an expression may read."""
        draws = f"{ROW.sql} AS {DRAW.sql}, {ROW.sql} AS {KEY.sql}"
        return f"(SELECT *, {draws}, {self.now} AS {NOW.sql} FROM ({self.sql}))"

    def selecting(self, columns: Iterable[str], rest: str = "") -> str:
        return f"SELECT {', '.join(columns)} FROM {self.table} {rest}"

    def where(self, sql: str | None) -> Relation:
        if sql is None:
            return self
        test = condition(translate(self.tree(sql), self.scope()))
        return replace(self, sql=self.selecting([_OWN], f"WHERE {test.sql}"))


class Judged(Struct, frozen=True):
    sql: str
    """A query for each record or group, with `ROW` and three flags.

    `UNKNOWN` says that the condition is null, and `MISFIT` that no null in the data explains that.
    """
    shown: dict[str, Value]
    """The columns that describe one, with those that the condition reads first."""


def judged(relation: Relation, check: Condition) -> Judged:
    relation = relation.where(check.where)
    tree = exp.Paren(this=relation.tree(check.sql))
    computed: dict[str, Value] = {}
    selected, parameters = [], {}
    for node in list(tree.walk(prune=lambda it: _is_computed(it, check))):
        if _is_computed(node, check):
            call = _as_call(node, relation)
            value = _computed(call, relation.scope())
            computed[call.sql("spark").lower()] = own = column(value.type)
            selected.append(f"{value.sql} AS {own.sql}")
            parameters[own.sql] = own
            node.replace(exp.column(own.sql))
    if check.by is None:
        inner = replace(relation, sql=relation.selecting([_OWN, *selected]))
        shown = relation.columns
    else:
        keys = {it: translate(relation.tree(it), relation.scope()) for it in check.by}
        shown = {
            it.replace("`", "").rpartition(".")[2]: column(key.type) for it, key in keys.items()
        }
        selected += [
            f"{key.sql} AS {it.sql}" for key, it in zip(keys.values(), shown.values(), strict=True)
        ]
        grouping = f"GROUP BY {', '.join(it.sql for it in shown.values())}" if keys else ""
        query = relation.selecting([f"min({ROW.sql}) AS the_first", *selected], grouping)
        inner = Relation(
            f"SELECT * RENAME (the_first AS {ROW.sql}) FROM ({query})", shown, relation.now
        )
    scope = inner.scope(parameters)
    for name in (it.name for it in tree.find_all(exp.Column) if not it.table):
        if name in relation.columns and name not in shown:
            fix = 'put it inside an aggregate, or in "groupByFields"'
            raise PipelineError(f'a group has many values of "{name}"', fix)
    holds = condition(translate(tree, scope))
    # As in SQL, a null breaks no condition. But a figure of the whole must exist to be right.
    broken = f"({holds.sql}) IS {'NOT TRUE' if check.by == () else 'FALSE'} AS {BROKEN}"
    read = {name: it for name, it in shown.items() if (name,) in scope.read or check.by}
    may_be_null = computed or _chooses(tree) or any(it.type.kind in NESTED for it in read.values())
    given = ["false"] if may_be_null else [f"{it.sql} IS NOT NULL" for it in read.values()]
    flags = f"({holds.sql}) IS NULL AS {UNKNOWN}, {' AND '.join([UNKNOWN, *given])} AS {MISFIT}"
    return Judged(inner.selecting(["*", broken, flags]), read | computed | shown)


def _chooses(tree: exp.Expr) -> bool:
    """Whether a condition may be null on purpose, to leave some records out."""
    calls = {it.name.lower() for it in tree.find_all(exp.Anonymous)}
    return bool(tree.find(exp.Case) or calls & {"if", "nullif"})


def _is_computed(node: exp.Expr, check: Condition) -> bool:
    """Whether the node needs more than one record, or is a function that only validations have."""
    if check.by is None:
        return isinstance(node, exp.Anonymous) and node.name.lower() in ("lag", "is_json")
    if isinstance(node, exp.Column):
        # Spark calls the result of an aggregate `sum(amount)`, and that of a plain count `count`.
        named = re.fullmatch(r"count|(\w+)\(.+\)", node.name.lower())
        return bool(named and not node.table and (named[1] or "count") in _AGGREGATES)
    return isinstance(node, exp.Anonymous) and node.name.lower() in _AGGREGATES


def _as_call(node: exp.Expr, relation: Relation) -> exp.Expr:
    if isinstance(node, exp.Column):
        return relation.tree("count(*)" if node.name.lower() == "count" else node.name)
    return node


def _computed(call: exp.Expr, scope: Scope) -> Value:
    name, nodes, distinct = call.name.lower(), call.expressions, ""
    if name == "count" and all(isinstance(it, exp.Star) for it in nodes):
        return Value("count(*)", LONG)
    if nodes and isinstance(nodes[0], exp.Distinct):
        nodes, distinct = nodes[0].expressions, "DISTINCT "
    values = [translate(it, scope) for it in nodes]
    match name, values:
        case "count", [value]:
            return fill(f"count({distinct}$0)", LONG, value)
        case "count_if", [value]:
            return fill("count(*) FILTER (WHERE $0)", LONG, condition(value))
        case "min" | "max" | "mode", [value]:
            return fill(f"{name}($0)", value.type, value)
        case "sum", [value]:
            kind = value.type.kind
            if kind in INTEGER_BITS or kind == "decimal":
                total = decimal(38, value.type.scale if kind == "decimal" else 0)
                return typed(fill(f"sum({distinct}$0)", total, value), total)
            return fill(f"fsum({distinct}$0)", DOUBLE, cast(value, DOUBLE))
        case "percentile", [value, share]:
            return fill("quantile_cont($0, $1)", DOUBLE, cast(value, DOUBLE), cast(share, DOUBLE))
        case "collect_list" | "collect_set", [value]:
            inner = "DISTINCT $0" if name == "collect_set" else f"$0 ORDER BY {ROW.sql}"
            sql = f"list_filter(coalesce(list({inner}), []), lambda it: it IS NOT NULL)"
            return fill(sql, array_of(value.type), value)
        case "lag", [value]:
            return fill(f"lag($0 IGNORE NULLS) OVER (ORDER BY {ROW.sql})", value.type, value)
        case "is_json", [value]:
            return fill("json_valid($0)", BOOLEAN, cast(value, STRING))
        case "is_json", [value, schema]:
            shape = text(json.dumps(_members(constant(schema, "the schema"))))
            sql = "CASE WHEN $0 IS NOT NULL THEN TRY(json_transform_strict($0, $1)) IS NOT NULL END"
            return fill(sql, BOOLEAN, cast(value, STRING), shape)
        case _, [value] if name in _STATISTICS:
            return fill(f"{_STATISTICS[name]}({distinct}$0)", DOUBLE, cast(value, DOUBLE))
    raise PipelineError(f"{name}() does not take {len(values)} arguments")


def _members(schema: str) -> dict[str, str]:
    """The types that Spark's `id STRING, amount DOUBLE` declares, as DuckDB names them."""
    struct = parse(f"CAST(NULL AS STRUCT<{schema}>)", ())
    return {name: duckdb_type(it) for name, it in type_of(struct.args["to"]).fields}


def joined(ours: Relation, theirs: Relation, upstream: Upstream) -> Relation:
    """Their fields get the upstream's name as a prefix, except for the keys that both have."""
    ours = ours.where(upstream.where)
    names = () if isinstance(upstream.on, str) else upstream.on
    pairs = [(_named(ours, it, ""), _named(theirs, it, f" in {upstream.name}")) for it in names]
    keys = {other for _, other in pairs}
    renamed = {
        f"{upstream.name}_{name}": it for name, it in theirs.columns.items() if name not in keys
    }
    aliases = ours.aliases | {upstream.name.lower(): pack(list(theirs.columns.items()))}
    both = Relation(
        "", ours.columns | renamed, ours.now, aliases if theirs.columns else ours.aliases
    )
    tests = [compare("=", ours.columns[one], theirs.columns[other]).sql for one, other in pairs]
    if isinstance(upstream.on, str):
        tests = [condition(translate(both.tree(upstream.on), both.scope())).sql]
    how = "INNER" if upstream.how == "cross" else upstream.how.upper()
    other_side = f"SELECT * RENAME ({ROW.sql} AS their_row) FROM ({theirs.sql})"
    join = f"{how} JOIN ({other_side}) ON {' AND '.join(tests) or 'true'}"
    if upstream.how in ("semi", "anti"):
        return replace(ours, sql=ours.selecting([_OWN], join))
    columns, selected = dict(both.columns), []
    for one, other in pairs:
        either = _either(ours.columns[one], theirs.columns[other])
        columns[one] = column(either.type)
        selected.append(f"{either.sql} AS {columns[one].sql}")
    order = f"row_number() OVER (ORDER BY {ROW.sql}, their_row) AS the_place"
    query = ours.selecting(
        [order, *selected, f"* EXCLUDE ({ROW.sql}, {_SUPPLIED}, their_row)"], join
    )
    sql = f"SELECT * RENAME (the_place AS {ROW.sql}) FROM ({query})"
    return replace(both, sql=sql, columns=columns)


def _either(one: Value, other: Value) -> Value:
    one, other = unified(one, other)
    return fill("coalesce($0, $1)", one.type, one, other)


def _named(relation: Relation, name: str, whose: str) -> str:
    known = {it.lower(): it for it in relation.columns}
    if found := name if name in relation.columns else known.get(name.lower()):
        return found
    raise PipelineError(f'there is no field "{name}"{whose} to join by')
