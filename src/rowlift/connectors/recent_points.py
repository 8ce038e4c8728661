"""The points that went to InfluxDB last, since it lets a new one overwrite them without a word.

Records that share a time, as a batch's elements do, follow one another, but a request may end
between any two of them.
"""

import re

from rowlift.model.delivery import Refusal
from rowlift.model.errors import Problem
from rowlift.model.messages import Encoded

POINTS = 10_000
"""How many are remembered at least, unless their lines hold more than `_BYTES`."""
_BYTES = 16 << 20
_SERIES = re.compile(rb".*?(?<!\\) ")
_FIELD = re.compile(rb'(.+?)(?<!\\)=("(?:[^"\\]|\\.)*"|[^, ]*)[, ]')

_Key = tuple[int, bytes]
_Fields = dict[bytes, bytes]


class RecentPoints:
    def __init__(self) -> None:
        self._newer: dict[_Key, bytes | _Fields] = {}
        self._older: dict[_Key, bytes | _Fields] = {}
        """A line is taken apart only once another has its series and time."""
        self._bytes = 0

    def admit(self, lines: dict[int, Encoded]) -> list[Refusal]:
        """Takes out those that would change a value, and remembers the others."""
        if len(self._newer) >= POINTS or self._bytes >= _BYTES:
            self._older, self._newer, self._bytes = self._newer, {}, 0
        newer, older, refusals = self._newer, self._older, []
        for position, line in lines.items():
            key = _key_of(line)
            if key not in newer and key not in older:
                newer[key] = line.payload
                continue
            known, fields = self._known(key), _fields_of(line.payload, key)
            clashes = [name for name, value in fields.items() if known.get(name, value) != value]
            if clashes:
                refusals.append(Refusal(position, _overwrites(clashes[0])))
            else:
                known.update(fields)
        for refusal in refusals:
            del lines[refusal.position]
        self._bytes += sum(len(line.payload) for line in lines.values())
        return refusals

    def forget(self, line: Encoded) -> None:
        """The server refused it, so a mended one may take its place."""
        known = self._known(key := _key_of(line))
        for name in _fields_of(line.payload, key):
            known.pop(name, None)

    def _known(self, key: _Key) -> _Fields:
        known = self._newer[key] if key in self._newer else self._older[key]
        self._newer[key] = fields = _fields_of(known, key) if isinstance(known, bytes) else known
        return fields


def _key_of(line: Encoded) -> _Key:
    series = _SERIES.match(line.payload)
    assert series
    return line.time, series[0]


def _fields_of(line: bytes, key: _Key) -> _Fields:
    return dict(_FIELD.findall(line, len(key[1]), line.rindex(b" ") + 1))


def _overwrites(name: bytes) -> Problem:
    cause = "it would overwrite a value that has the same tags and time"
    fix = "give each its own time with extract-timestamp, or tell them apart with tags"
    return Problem(re.sub(r"\\([, =])", r"\1", name.decode()), "same_point", f"{cause}; {fix}")
