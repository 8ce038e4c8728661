"""The steps over many records. The Python builder's arguments are read here too."""

from __future__ import annotations

import re
from collections.abc import Callable
from decimal import Decimal
from typing import Any

from rowlift.catalog.document import Node, quoted
from rowlift.config.calls import CALL_KEYS
from rowlift.config.functions import read_function
from rowlift.model.errors import PipelineError
from rowlift.model.functions import Function
from rowlift.model.sets import (
    AGGREGATES,
    FUNCTION,
    WINDOW_FIELDS,
    AggregateStep,
    Expectation,
    ExpectStep,
    Field,
    FooterCell,
    Matching,
    Measure,
    Percent,
    SortStep,
    SqlStep,
    Window,
)

AGGREGATE_KEYS = ("by", "window", "fields")
WINDOW_KEYS = ("time", "size", "every", "gap", "wait")
SORT_KEYS = ("by", "limit", "per")
JOIN_KEYS = ("with", "on", "take", "missing", "many")
MISSING = ("reject", "null", "drop")
MANY = ("reject", "first", "all")
BOUNDS = ("min", "max", "equals")
CHECKS = ("rows", "unique", "nulls", "sql", *(it for it in AGGREGATES if it != "list"))
_MOST_OVERLAP = 10_000
_LONGEST = 3660 * 86_400 * 10**6
FUNCTION_KEYS = ("code", "function", "parameters", "parallel", *CALL_KEYS)


def read_fields(node: Node | None, *, signed: bool = False) -> tuple[Field, ...]:
    """A name or a list of names. If `signed`, a minus before a name means descending."""
    if node is None or (node.is_null and not node.is_blank):
        return ()
    fields: dict[str, Field] = {}
    for item in node.sequence() if node.is_list else [node]:
        if item.is_mapping or item.is_list or item.is_blank:
            raise item.expected("a field's name", "write one name, or a list such as [a, b]")
        descending = signed and item.text().startswith("-")
        name = item.text()[descending:]
        if name in fields:
            raise item.error(f"{quoted(name)} is named twice", "remove one")
        fields[name] = Field(name, item.place, descending)
    return tuple(fields.values())


def _one_field(node: Node) -> Field:
    if node.is_list or node.is_null:
        raise node.expected("a field's name")
    return read_fields(node)[0]


def read_aggregate(
    node: Node, name: str, folder: str, given: dict[str, Function] | None = None
) -> AggregateStep:
    """`given` are the functions of a caller in Python, by the name of their field."""
    entries = node.mapping(AGGREGATE_KEYS)
    by = read_fields(entries.get("by"))
    fields = entries["fields"].mapping() if "fields" in entries else {}
    window = _window(entries["window"]) if "window" in entries else None
    if not (by or fields or window):
        raise node.error("it computes nothing", 'add "fields: {records: count}", or "by: FIELD"')
    taken = set(WINDOW_FIELDS if window else ())
    names = [(it.output_name, it.place) for it in by]
    for output, place in [*names, *((key, it.heading) for key, it in fields.items())]:
        if output in taken:
            cause = f"two fields of the result are called {quoted(output)}"
            raise PipelineError(cause, 'give the one under "fields" another name', place)
        taken.add(output)
    measures = tuple(
        Measure(key, FUNCTION, None, given[key])
        if given and key in given
        else _measure(key, item, folder)
        for key, item in fields.items()
    )
    return AggregateStep(name, node.heading, by, measures, window)


def _window(node: Node) -> Window:
    if not node.is_mapping:
        raise node.expected("a mapping", "write {time: FIELD, size: 1m}")
    entries = node.mapping(WINDOW_KEYS)
    if "time" not in entries:
        fix = 'add "time: FIELD", or "time: message.time" for the time of each message'
        raise node.error("the window has no time", fix)
    lengths = {key: _length(it, key) for key, it in entries.items() if key != "time"}
    if ("size" in lengths) == ("gap" in lengths):
        fix = 'write "size: 1m" for windows of one length, or "gap: 5m" for sessions'
        raise node.error('the window must have either "size" or "gap"', fix)
    window = Window(_one_field(entries["time"]), **{"every": lengths.get("size", 0)} | lengths)
    if window.every > window.size:
        why = "sessions do not overlap" if window.gap else "some records would be in no window"
        fix = "remove it" if window.gap else 'make it shorter than "size"'
        raise entries["every"].error(f'with this "every", {why}', fix)
    if window.overlap > _MOST_OVERLAP:
        cause = f"each record would be in {window.overlap:,} windows, over {_MOST_OVERLAP:,}"
        raise entries["every"].error(cause, 'make "every" longer')
    return window


def _length(node: Node, key: str) -> int:
    microseconds, finer = divmod(node.duration(zero=key == "wait"), 1000)
    if finer or microseconds > _LONGEST:
        raise node.expected("whole microseconds, and at most 3660d")
    return microseconds


def _measure(name: str, node: Node, folder: str) -> Measure:
    if not node.is_mapping:
        if node.content == "count":
            return Measure(name, "count")
        kind = node.content if node.content in AGGREGATES else "sum"
        raise node.expected("count, or an aggregate with its field", f"write {{{kind}: FIELD}}")
    entries = node.mapping((*AGGREGATES, *FUNCTION_KEYS))
    if entries and entries.keys() <= set(FUNCTION_KEYS):
        return Measure(name, FUNCTION, None, read_function(node, folder))
    if len(entries) != 1:
        fix = "give each aggregate a field of its own, as in total: {sum: amount}"
        raise node.error(f"{node.label} must have one aggregate", fix)
    ((kind, field),) = entries.items()
    return Measure(name, kind, _one_field(field))


def read_sort(node: Node, name: str, folder: str) -> SortStep:
    if not node.is_mapping:
        raise node.expected("a mapping", "write {by: [FIELD]}, or {by: [-FIELD]} for descending")
    entries = node.mapping(SORT_KEYS)
    if not (by := read_fields(node.require("by"), signed=True)):
        raise entries["by"].expected("a field's name, or a list of names")
    limit = entries["limit"].count() if "limit" in entries else None
    if limit == 0:
        raise entries["limit"].expected("at least 1", "leave it out to keep every record")
    if "per" in entries and limit is None:
        cause, fix = '"per" says where "limit" counts', 'add "limit: N", or move the field to "by"'
        raise PipelineError(cause, fix, entries["per"].heading)
    return SortStep(name, node.heading, by, limit, read_fields(entries.get("per")))


def read_matching(node: Node, name: str) -> Matching:
    """All of a join but `with`."""
    entries = node.mapping(JOIN_KEYS)
    given = node.require("on")
    places = {key: it.heading for key, it in given.mapping().items()} if given.is_mapping else {}
    on = tuple((Field(ours, places.get(ours, it.place)), it) for ours, it in _pairs(given))
    if not on:
        raise entries["on"].expected("a field's name, a list of names, or ours: theirs")
    take, missing, many = map(entries.get, ("take", "missing", "many"))
    return Matching(
        name,
        node.heading,
        on,
        None if take is None or (take.is_null and not take.is_blank) else _pairs(take),
        missing.choice(MISSING) if missing else "reject",
        many.choice(MANY) if many else "reject",
    )


def _pairs(node: Node) -> tuple[tuple[str, Field], ...]:
    """Our names with their fields, from a mapping or from names that both sides share."""
    if node.is_mapping:
        return tuple((ours, _one_field(theirs)) for ours, theirs in node.mapping().items())
    return tuple((it.name, it) for it in read_fields(node))


def read_sql(node: Node, name: str, folder: str) -> SqlStep:
    return SqlStep(name, node.heading, _query(node))


def _query(node: Node) -> str:
    if not isinstance(node.content, str) or node.is_null:
        raise node.expected("a query", 'write "sql: |", and the SELECT on the lines under it')
    return node.content


def read_expect(node: Node, name: str, folder: str) -> ExpectStep:
    checks = node.sequence() if node.is_list else [node]
    if not checks:
        raise node.error("it checks nothing", 'add a check such as "- {unique: [id]}"')
    return ExpectStep(name, node.heading, tuple(map(_check, checks)))


def _check(node: Node) -> Expectation:
    entries = dict(node.mapping((*CHECKS, "equals", "by")))
    # `min` and `max` are bounds, unless nothing else says what is measured.
    kinds = [key for key in entries if key in CHECKS and key not in BOUNDS]
    kinds = kinds or [key for key in entries if key in CHECKS][:1]
    if len(kinds) != 1:
        fix = f'start each check with "- ", and give it one of {", ".join(CHECKS)}'
        raise PipelineError("a check must measure one thing", fix, node.place)
    subject = entries.pop(kind := kinds[0])
    if kind == "sql":
        node.mapping(("sql",))
        return Expectation(kind, subject.heading, query=_query(subject))
    if subject.is_mapping and not (kind == "rows" and subject.get("footer")):
        entries |= subject.mapping((*BOUNDS, "by", *(() if kind == "rows" else ("field",))))
    elif kind == "rows":
        entries["equals"] = subject
    of: tuple[Field, ...] = ()
    if kind != "rows":
        named = subject.require("field") if subject.is_mapping else subject
        of = (kind == "unique" and read_fields(named)) or (_one_field(named),)
    bounds = {key: _bound(entries[key], kind) for key in BOUNDS if key in entries}
    if not bounds and kind not in ("unique", "nulls"):
        raise subject.error("the check has no bound", 'add "min", "max" or "equals"')
    ends = [bounds[key] for key in ("min", "equals", "max") if key in bounds]
    if (numbers := [it for it in ends if type(it) in (int, Decimal)]) != sorted(numbers):
        raise subject.error("no figure can meet all these bounds", 'make "min" the lowest')
    return Expectation(
        kind, subject.heading, of, read_fields(entries.get("by")), bounds or {"max": 0}
    )


def _bound(node: Node, kind: str) -> Any:
    if node.is_mapping:
        node.mapping(("footer",))
        if not (cell := node.require("footer")).count():
            raise cell.expected("at least 1", "count the footer's cells from 1")
        return FooterCell(cell.count(), cell.place)
    text = node.text()
    if share := re.fullmatch(r"([0-9]*\.?[0-9]+) ?%", text):
        if kind not in ("nulls", "unique", "count", "count_distinct"):
            raise node.error(f"the bound of {quoted(kind)} cannot be a share", "give a number")
        return Percent(Decimal(share[1]))
    value = node.value(exact=True)
    if kind not in ("min", "max", "first", "last") and type(value) not in (int, Decimal):
        raise node.expected("a number")
    return text if value is None else value


READERS: dict[str, Callable[[Node, str, str], Any]] = {
    "aggregate": read_aggregate,
    "sort": read_sort,
    "expect": read_expect,
    "sql": read_sql,
}
