"""Fields, filters and aggregates over the stream store, compiled to SQL.

A path or a value is always bound, and an alias never reaches SQLite. A value that is shown is cut
from the stored text, so it keeps its digits.
"""

from __future__ import annotations

import math
import re
import sqlite3
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from typing import Any, Literal

from msgspec import Raw, Struct

from rowlift.io.formats.json.codec import ENCODER, dumps
from rowlift.io.store import scans, stream, times
from rowlift.io.store.scans import PAGE_BYTES, Page, Position, QueryError, Selection, TimeSpan
from rowlift.model.errors import Invalid

Aggregate = Literal["avg", "count", "max", "min", "sum"]
Operator = Literal["=", "<>", "<", "<=", ">", ">=", "and", "or"]

MOST_FIELDS = 50
MOST_FILTERS = 100
FILTER_DEPTH = 5

_TIME, _DEVICE, _WHOLE = "time", "deviceId", "*"
_KEY = r'(?:"[^"\\\x00-\x1f\ud800-\udfff]+"|[^."\[\]\\\x00-\x1f\ud800-\udfff]+)'
_INDEX = r"\[[0-9]{1,9}\]"
_PATH = re.compile(rf"(?:{_KEY}|{_INDEX})(?:\.{_KEY}|{_INDEX})*")
_PATH_PART = re.compile(rf"({_INDEX})|({_KEY})")
_NUMBERS = "('integer', 'real')"


class Field(Struct, frozen=True):
    path: str
    alias: str | None = None
    agg: Aggregate | None = None
    type: Literal["float"] | None = None

    @property
    def name(self) -> str:
        return self.alias or ("data" if self.path == _WHOLE else self.path)


class Filter(Struct, frozen=True):
    op: Operator
    path: str | None = None
    value: Any = None
    filters: Sequence[Filter] = ()


class Query(Struct, frozen=True, kw_only=True):
    fields: Sequence[Field] = ()
    """The fields to return. Empty means the time, the device and the payload."""
    filters: Sequence[Filter] = ()
    bucket: int | None = None
    """The width of a time bucket in nanoseconds."""
    devices: Sequence[str] = ()
    span: TimeSpan = TimeSpan()
    newest_first: bool = False


def run(
    connection: sqlite3.Connection, query: Query, limit: int, after: Position | None = None
) -> Page:
    """Run a query. An aggregate has one page, and more than `limit` groups are an error."""
    fields = _fields(query)
    compiler = _Compiler(query.bucket)
    condition = compiler.conditions(query.filters, "and", FILTER_DEPTH)
    columns, readers = zip(*map(compiler.column, fields), strict=True)
    outputs = list(zip([it.name for it in fields], readers, strict=True))

    def show(time: int, device: str, *cells: Any) -> bytes:
        pairs = zip(outputs, cells, strict=True)
        return ENCODER.encode({name: read(it) for (name, read), it in pairs if it is not None})

    keys = [compiler.group_key(it) for it in fields if not it.agg]
    selection = Selection(
        "stream", ", ".join(columns), show, query.devices, query.span, condition, compiler.values
    )
    if len(keys) == len(fields):
        return scans.page(connection, selection, limit, after, newest_first=query.newest_first)
    keys.sort(key=lambda key: key != compiler.time)
    return _groups(connection, selection, keys, limit, query.newest_first)


def latest(connection: sqlite3.Connection, device: str, path: str) -> bytes | None:
    """The device's newest row that has the path, with only that value as its data."""
    compiler = _Compiler(None)
    at = compiler.path(path)

    def show(time: int, device: str, pair: str) -> bytes:
        return stream.show(time, device, _half(pair))

    present = f"json_type(data, {at}) NOT NULL"
    selection = Selection("stream", _pair(at), show, [device], TimeSpan(), present, compiler.values)
    return scans.newest(connection, selection)


def _fields(query: Query) -> list[Field]:
    fields = list(query.fields) or [Field(_TIME), Field(_DEVICE), Field(_WHOLE)]
    if len(fields) > MOST_FIELDS:
        raise QueryError(f"a query may have {MOST_FIELDS} fields", "ask for a whole object instead")
    if query.bucket and not any(it.path == _TIME and not it.agg for it in fields):
        fields.insert(0, Field(_TIME))
    names = [it.name for it in fields]
    for name in names:
        _as_json(name)
        if names.count(name) > 1:
            raise QueryError(f'two fields would both be called "{name}"', "give one an alias")
    return fields


def _groups(
    connection: sqlite3.Connection, selection: Selection, keys: list[str], limit: int, reverse: bool
) -> Page:
    source, values = selection.source()
    sql = f"SELECT {selection.columns} {source} AND time BETWEEN :first AND :last"
    if keys:
        order = ", ".join(f"{key} DESC" if reverse else key for key in keys)
        sql += f" GROUP BY {', '.join(keys)} ORDER BY {order}"
    values |= {"first": selection.span.first, "last": selection.span.last, "limit": limit + 1}
    items, size = [], 0
    try:
        with (
            scans.time_limit(connection),
            closing(connection.execute(f"{sql} LIMIT :limit", values)) as rows,
        ):
            for row in rows:
                items.append(item := selection.show(0, "", *row))
                if len(items) > limit or (size := size + len(item)) > PAGE_BYTES:
                    raise QueryError(
                        f"the answer has more than {limit:,} groups, or is too large",
                        "use a longer timeBucket, a shorter time or a higher limit",
                    )
    except sqlite3.OperationalError as error:
        if str(error) != "integer overflow":
            raise
        raise QueryError("a sum does not fit in 64 bits", 'give it "type": "float"') from None
    return Page(items)


class _Compiler:
    def __init__(self, bucket: int | None) -> None:
        self.values: dict[str, Any] = {"bucket": bucket}
        self._bucket = bucket or 1
        self._filters = 0
        self._paths: dict[str, str] = {}
        # The bucket's number, rounded down. SQLite divides towards zero, which is up before 1970.
        self.time = "(time / :bucket - (time % :bucket < 0))" if bucket else "time"

    def path(self, written: str) -> str:
        """Bind a path in SQLite's spelling, and return its parameter."""
        if written not in self._paths:
            self._paths[written] = self._bind(_json_path(written))
        return self._paths[written]

    def column(self, field: Field) -> tuple[str, Callable[[Any], Any]]:
        """A field's SQL, and the function that converts a result that is not NULL."""
        if field.path in (_TIME, _DEVICE):
            return self._own_column(field)
        at = self.path(field.path)
        number = _float(at) if field.type else _number(at)
        if field.agg == "count" and not field.type:
            if field.path == _WHOLE:
                return "count(*)", int
            return f"count(nullif(json_type(data, {at}), 'null'))", int
        if field.agg or field.type:
            return f"{field.agg or ''}({number})", _finite
        pair = f"CASE WHEN json_type(data, {at}) NOT NULL THEN {_pair(at)} END"
        return pair, lambda found: Raw(_half(found))

    def _own_column(self, field: Field) -> tuple[str, Callable[[Any], Any]]:
        if field.type or field.agg in ("avg", "sum"):
            raise QueryError(
                f"{field.path} is not a number, so it takes no type, avg or sum",
                f'for a key of the payload with that name, put it in quotes: "{field.path}"',
            )
        sql = self.time if field.path == _TIME else "nullif(device, '')"
        if field.agg == "count":
            return f"count({sql})", int
        if field.path == _DEVICE:
            return f"{field.agg or ''}({sql})", str
        if field.agg:
            return f"{field.agg}(time)", times.time_text
        return sql, lambda number: times.time_text(number * self._bucket)

    def group_key(self, field: Field) -> str:
        if field.path in (_TIME, _DEVICE):
            return self.time if field.path == _TIME else "device"
        return (_float if field.type else _identity)(self.path(field.path))

    def conditions(self, filters: Sequence[Filter], joint: str, depth: int) -> str:
        self._filters += len(filters)
        if self._filters > MOST_FILTERS or depth < 1:
            raise QueryError(
                f"a query may have {MOST_FILTERS} filters, nested {FILTER_DEPTH} deep",
                "to test for many values, give = a list",
            )
        return f" {joint} ".join(f"({self._condition(it, depth)})" for it in filters) or "1"

    def _condition(self, test: Filter, depth: int) -> str:
        if test.op in ("and", "or"):
            if not test.filters or test.path is not None:
                raise QueryError(f'"{test.op}" takes a list of filters, and no path')
            return self.conditions(test.filters, test.op, depth - 1)
        if test.path is None or test.filters:
            raise QueryError(f'"{test.op}" takes a path and a value, and no list of filters')
        if test.path == _TIME:
            moment = times.moment("the value of a filter on time", test.value)
            # A time beyond 64 bits is before or after every row.
            fits = TimeSpan().first <= moment <= TimeSpan().last
            return f"time {test.op} {self._bind(moment if fits else moment * math.inf)}"
        if test.op in ("=", "<>"):
            return self._equality(test.path, test.op == "=", test.value)
        if test.path == _DEVICE:
            raise QueryError(f"{_DEVICE} can only be tested with = and <>")
        # SQLite parses the threshold as it does the stored number, so equal digits compare equal.
        bound = self._bind(_as_json(_threshold(test)))
        return f"{_float(self.path(test.path))} {test.op} json_extract({bound}, '$')"

    def _equality(self, path: str, equal: bool, value: Any) -> str:
        wanted = value if isinstance(value, list) else [value]
        if path == _DEVICE:
            subject = "nullif(device, '')"
        else:
            subject = f"nullif({_identity(self.path(path))}, '[null,null]')"
            wanted = [None if it is None else _identity_of(it) for it in wanted]
        listed = self._bind(_as_json([it for it in wanted if it is not None]))
        among = f"{subject} IN (SELECT value FROM json_each({listed}))"
        if not equal:
            return f"{subject} NOT NULL AND NOT {among}"
        return f"{among} OR {subject} IS NULL" if None in wanted else among

    def _bind(self, value: object) -> str:
        name = f"value{len(self.values)}"
        self.values[name] = value
        return f":{name}"


def _json_path(written: str) -> str:
    if written == _WHOLE:
        return "$"
    if not _PATH.fullmatch(written):
        raise QueryError(
            f"{written[:100]!r} is not a path",
            'write it as env.temp or cells[0].volts, with a key that has a dot in quotes: "a.b".c',
        )
    parts = _PATH_PART.findall(written)
    return "$" + "".join(index or '."' + key.strip('"') + '"' for index, key in parts)


def _pair(at: str) -> str:
    """SQL for `[value,value]`.

    Before `->` in SQLite 3.38, only two paths give a value as written.
    """
    return f"json_extract(data, {at}, {at})"


def _half(pair: str) -> str:
    return pair[1 : len(pair) // 2]


def _number(at: str) -> str:
    return f"CASE WHEN json_type(data, {at}) IN {_NUMBERS} THEN json_extract(data, {at}) END"


def _float(at: str) -> str:
    """SQL for the float in a number or numeric text. A bare cast would make 0 of other text."""
    value = f"json_extract(data, {at})"
    spelt = f"CASE WHEN json_valid({value}) THEN json_type({value}) END IN {_NUMBERS}"
    return (
        f"CASE WHEN json_type(data, {at}) IN {_NUMBERS} THEN CAST({value} AS REAL)"
        f" WHEN json_type(data, {at}) = 'text' AND {spelt}"
        f" THEN CAST(json_extract({value}, '$') AS REAL) END"
    )


def _identity(at: str) -> str:
    """SQL for a key that equates 1 and 1.0, but not 1 and true, or two long integers."""
    kind, value = f"json_type(data, {at})", f"json_extract(data, {at})"
    return (
        f"CASE WHEN {kind} = typeof({value}) AND {kind} IN {_NUMBERS} THEN {value}"
        f" WHEN {kind} NOT NULL THEN {_pair(at)} END"
    )


def _identity_of(value: Any) -> Any:
    """What `_identity` gives where this value is stored."""
    if isinstance(value, float) or (type(value) is int and -(2**63) <= value < 2**63):
        return value
    return _as_json([value, value])


def _threshold(test: Filter) -> float:
    if isinstance(test.value, int | float | str) and not isinstance(test.value, bool):
        with suppress(ValueError, OverflowError):
            if math.isfinite(number := float(test.value)):
                return test.value if isinstance(test.value, float) else number
    raise QueryError(f'"{test.op}" compares numbers, and its value is not one', 'use "=" for text')


def _finite(number: float) -> float | None:
    return number if math.isfinite(number) else None


def _as_json(value: Any) -> str:
    try:
        return dumps(value).decode()
    except Invalid as invalid:
        raise QueryError(f"the query has a value that is not JSON: {invalid}") from None
