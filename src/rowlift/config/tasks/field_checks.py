"""The checks that a validation can name for one field, each as a Spark SQL condition."""

from __future__ import annotations

import re
from collections.abc import Callable
from decimal import Decimal

from rowlift.catalog.document import Node
from rowlift.config.tasks.reading import is_enabled, listed, number

_Check = Callable[[str, Node], str]
"""Gives the condition, from the field's name in SQL and the check as it is written."""

KEYS = (
    *("type", "negate", "strictly", "value", "values", "min", "max", "size", "regex", "regexes"),
    *("matchAll", "schema", "format", "quantileRanges"),
)


def reference(name: str) -> str:
    """A field's name or dotted path in SQL. One with backticks is taken as it is."""
    return name if "`" in name else ".".join(_word(part) for part in name.split("."))


def _word(name: str) -> str:
    return name if re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII) else f"`{name}`"


def _text(node: Node) -> str:
    return "'" + node.text().replace("\\", "\\\\").replace("'", "\\'") + "'"


def _value(node: Node) -> str:
    value = node.value(exact=True)
    return str(value).lower() if isinstance(value, bool | int | Decimal) else _text(node)


def _values(node: Node, key: str = "values") -> list[Node]:
    if not (found := listed(node.require(key))):
        raise node.require(key).error(f'"{key}" is empty', "list some")
    return found


def _among(node: Node) -> str:
    return f"IN ({', '.join(map(_value, _values(node)))})"


def _sign(sign: str, node: Node) -> str:
    return sign if is_enabled(node.mapping(), "strictly") else f"{sign}="


def _compared(subject: str, sign: str) -> _Check:
    def check(field: str, node: Node) -> str:
        bound = _value(node.get("size") or node.require("value"))
        return f"{subject.format(field)} {sign if sign == '==' else _sign(sign, node)} {bound}"

    return check


def _between(subject: str) -> _Check:
    def check(field: str, node: Node) -> str:
        low, high = (_value(node.require(key)) for key in ("min", "max"))
        return f"{subject.format(field)} BETWEEN {low} AND {high}"

    return check


def _call(function: str, key: str) -> _Check:
    return lambda field, node: f"{function}({field}, {_text(node.require(key))})"


def _matches_list(field: str, node: Node) -> str:
    word = " AND " if is_enabled(node.mapping(), "matchAll") else " OR "
    return word.join(f"regexp_like({field}, {_text(it)})" for it in _values(node, "regexes"))


def _has_type(field: str, node: Node) -> str:
    names = _values(node) if node.get("values") else [node.require("value")]
    spark = {"'integer'": "'int'", "'long'": "'bigint'", "'short'": "'smallint'"}
    return f"typeof({field}) IN ({', '.join(spark.get(it, it) for it in map(_text, names))})"


def _within(field: str, node: Node) -> str:
    return f"count_if({field} NOT {_among(node)}) == 0"


def _contains_all(field: str, node: Node) -> str:
    return " AND ".join(f"count_if({field} == {_value(it)}) > 0" for it in _values(node))


def _quantiles(field: str, node: Node) -> str:
    conditions = []
    for key, ranges in node.require("quantileRanges").mapping().items():
        if (share := number(Node(key, ranges.heading, key="quantileRanges"))) > 1:
            raise ranges.error("a quantile is from 0 to 1", "write the median as 0.5")
        items = ranges.sequence()
        for pair in items if items and items[0].is_list else [ranges]:
            if len(ends := pair.sequence()) != 2:
                raise pair.error("a range has two ends", "write it as [1, 10]")
            low, high = map(_value, ends)
            conditions.append(f"percentile({field}, {share}) BETWEEN {low} AND {high}")
    if not conditions:
        raise node.error('"quantileRanges" is empty', "write it as {0.5: [1, 10]}")
    return " AND ".join(conditions)


def _unless_null(check: _Check) -> _Check:
    return lambda field, node: f"IF({field} IS NULL, NULL, {check(field, node)} IS NOT NULL)"


OF_RECORDS: dict[str, _Check] = {
    "equal": _compared("{}", "=="),
    "lessThan": _compared("{}", "<"),
    "greaterThan": _compared("{}", ">"),
    "between": _between("{}"),
    "null": lambda field, node: f"{field} IS NULL",
    "in": lambda field, node: f"{field} {_among(node)}",
    "contains": _call("contains", "value"),
    "startsWith": _call("startswith", "value"),
    "endsWith": _call("endswith", "value"),
    "matches": _call("regexp_like", "regex"),
    "matchesList": _matches_list,
    "size": _compared("size({})", "=="),
    "lessThanSize": _compared("size({})", "<"),
    "greaterThanSize": _compared("size({})", ">"),
    "lengthEqual": _compared("length({})", "=="),
    "lengthBetween": _between("length({})"),
    "luhnCheck": lambda field, node: f"luhn_check({field})",
    "hasType": _has_type,
    "hasTypes": _has_type,
    "isIncreasing": lambda field, node: f"{field} {_sign('>', node)} lag({field})",
    "isDecreasing": lambda field, node: f"{field} {_sign('<', node)} lag({field})",
    "isJsonParsable": lambda field, node: f"is_json({field})",
    "matchJsonSchema": _call("is_json", "schema"),
    "matchDateTimeFormat": _unless_null(_call("try_to_timestamp", "format")),
}
OF_ALL: dict[str, _Check] = {
    **{f"{it}Between": _between(it.lower() + "({})") for it in ("max", "min", "sum", "mean")},
    "medianBetween": _between("median({})"),
    "stdDevBetween": _between("stddev({})"),
    "distinctInSet": _within,
    "distinctContainsSet": _contains_all,
    "distinctEqual": lambda field, node: f"{_within(field, node)} AND {_contains_all(field, node)}",
    "mostCommonValueInSet": lambda field, node: f"mode({field}) {_among(node)}",
    "uniqueValuesProportionBetween": _between("count(DISTINCT {}) / count(*)"),
    "quantileValuesBetween": _quantiles,
}
"""The checks that take all the records as one group."""
