"""Finds the points that would change a value, which InfluxDB would silently allow.

The server is asked before each write, so this needs no memory and sees what earlier runs and other
processes wrote. Every version of InfluxDB answers InfluxQL at `/query`.
"""

import json
import re
from collections import Counter
from functools import lru_cache
from typing import Any

import msgspec

from rowlift.io.net.http import Client
from rowlift.model.delivery import Outage, Refusal
from rowlift.model.errors import Problem
from rowlift.model.messages import Encoded
from rowlift.model.specs import MIB

_FEW = 20
"""Up to this many points are looked up one by one, since a range reads every series."""
_MOST_IN_RANGE = 10_000
_STATEMENTS = 500
_ANSWER_BYTES = 32 * MIB
_LATEST = 2**63 - 2
_FIX = "let the token read the bucket with InfluxQL, or set overwrite: true to write unchecked"
_SERIES = re.compile(rb".*?(?<!\\) ")
_FIELD = re.compile(r'(.+?)(?<!\\)=("(?:[^"\\]|\\.)*"|[^, ]*)[, ]')

_Tags = frozenset[tuple[str, str]]
_Key = tuple[int, _Tags]
_Fields = dict[str, Any]


class _Series(msgspec.Struct):
    columns: list[str]
    values: list[list[Any]] = []
    tags: dict[str, str | None] = {}
    partial: bool = False


class _Result(msgspec.Struct):
    series: list[_Series] = []
    partial: bool = False
    error: str = ""


class _Answer(msgspec.Struct):
    results: list[_Result]


class StoredPoints:
    def __init__(self, client: Client, bucket: str, measurement: str) -> None:
        from urllib.parse import urlencode

        database, _, policy = bucket.partition("/")
        self._client, self._query = client, urlencode({"db": database, "epoch": "ns"})
        source = ".".join(_quoted(it, '"') for it in (policy, measurement) if it)
        self._select = f"SELECT * FROM {source} WHERE"

    def clashes(self, lines: dict[int, Encoded]) -> list[Refusal]:
        """The lines that would change a stored value, or an earlier line's. Raises Outage."""
        # The server refuses both writes and queries for times beyond `_LATEST`.
        keys = {at: _key_of(it) for at, it in lines.items() if abs(it.time) <= _LATEST}
        counts = Counter(keys.values())
        stored, refusals = self._read(list(counts)), []
        for position, key in keys.items():
            if counts[key] == 1 and key not in stored:
                continue
            known, fields = stored.setdefault(key, {}), _fields_of(lines[position])
            if names := [name for name, it in fields.items() if _differ(known.get(name, it), it)]:
                refusals.append(Refusal(position, _overwrites(names[0])))
            else:
                known.update(fields)
        return refusals

    def _read(self, keys: list[_Key]) -> dict[_Key, _Fields]:
        """Read the stored points with these keys. The result may hold other points too."""
        if len(keys) > _FEW:
            times = [time for time, _ in keys]
            span = f"{self._select} time >= {min(times)} AND time <= {max(times)}"
            if self._ask([f"{span} LIMIT 1"]) == []:
                return {}
            if self._ask([f"{span} LIMIT 1 OFFSET {_MOST_IN_RANGE}"]) == []:
                found = self._ask([f"{span} GROUP BY *"])
                if found is not None:
                    return _points(found, keys)
        points: dict[_Key, _Fields] = {}
        for start in range(0, len(keys), _STATEMENTS):
            points |= self._read_each(keys[start : start + _STATEMENTS])
        return points

    def _read_each(self, keys: list[_Key]) -> dict[_Key, _Fields]:
        found = self._ask([f"{self._select} {_condition(*it)} GROUP BY *" for it in keys])
        if found is not None:
            return _points(found, keys)
        if half := len(keys) // 2:
            return self._read_each(keys[:half]) | self._read_each(keys[half:])
        raise _unread("the server's answer is not whole")

    def _ask(self, statements: list[str]) -> list[_Series] | None:
        """Run queries. Returns None if the answer was truncated."""
        from urllib.parse import urlencode

        form = urlencode({"q": ";".join(statements)}).encode()
        headers = {"Content-Type": "application/x-www-form-urlencoded"}
        client = self._client
        reply = client.post(form, headers, path="/query", query=self._query, most=_ANSWER_BYTES)
        if not reply.ok:
            denied = reply.status in (401, 403, 407)
            if reply.status == 429 or reply.status >= 500:
                raise Outage(client.describe(reply), after=reply.after)
            raise _unread(client.describe(reply), denied)
        if not reply.whole:
            return None
        try:
            results = msgspec.json.decode(reply.body, type=_Answer).results
        except msgspec.DecodeError:
            results = []
        if len(results) != len(statements) or any(it.error for it in results):
            raise _unread(client.describe(reply))
        found = [series for it in results for series in it.series]
        return (
            None if any(it.partial for it in results) or any(it.partial for it in found) else found
        )


def _unread(cause: str, denied: bool = False) -> Outage:
    return Outage(f"cannot look for points to be overwritten: {cause}; {_FIX}", denied=denied)


def _condition(time: int, tags: _Tags) -> str:
    equal = ("{}::tag = {}".format(_quoted(name, '"'), _quoted(it, "'")) for name, it in tags)
    return " AND ".join([f"time = {time}", *equal])


def _quoted(text: str, quote: str) -> str:
    return quote + text.replace("\\", "\\\\").replace(quote, "\\" + quote) + quote


def _points(found: list[_Series], keys: list[_Key]) -> dict[_Key, _Fields]:
    points, wanted = {}, set(keys)
    for series in found:
        tags = frozenset((name, it) for name, it in series.tags.items() if it)
        for time, *values in series.values:
            if (time, tags) in wanted:
                fields = zip(series.columns[1:], values, strict=True)
                points[time, tags] = {name: it for name, it in fields if it is not None}
    return points


def _key_of(line: Encoded) -> _Key:
    series = _SERIES.match(line.payload)
    assert series
    return line.time, _tags_of(series[0])


@lru_cache(maxsize=4096)
def _tags_of(series: bytes) -> _Tags:
    pairs = (re.split(r"(?<!\\)=", it) for it in re.split(r"(?<!\\),", series[:-1].decode())[1:])
    return frozenset((_unescaped(name), _unescaped(value)) for name, value in pairs)


def _fields_of(line: Encoded) -> _Fields:
    """Parse a line's fields. Values are spelt as in JSON, but with raw control characters."""
    text = _SERIES.sub(b"", line.payload, 1).decode()
    pairs = _FIELD.findall(text, 0, text.rindex(" ") + 1)
    return {_unescaped(name): json.loads(value, strict=False) for name, value in pairs}


def _unescaped(name: str) -> str:
    return re.sub(r"\\([, =])", r"\1", name) if "\\" in name else name


def _differ(stored: Any, new: Any) -> bool:
    """Compare two values. Numbers compare as floats, as the server prints large ones inexactly."""
    if {type(stored), type(new)} <= {int, float}:
        return float(stored) != float(new)
    return type(stored) is not type(new) or bool(stored != new)


def _overwrites(name: str) -> Problem:
    cause = "it would overwrite a value that has the same tags and time"
    fix = "give each its own time with extract-timestamp, use tags, or set overwrite: true"
    return Problem(name, "same_point", f"{cause}; {fix}")
