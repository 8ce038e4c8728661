"""JSON messages as InfluxDB's line protocol. What it would change or drop refuses the message."""

import re
from collections.abc import Sequence
from functools import lru_cache
from math import isfinite
from typing import Any

from rowlift.io.formats.content_types import expect
from rowlift.io.formats.json.codec import Number, dumps, load_record
from rowlift.model.delivery import MessageEncoder
from rowlift.model.errors import Invalid, Problem
from rowlift.model.messages import JSON, Message
from rowlift.model.specs import Limits
from rowlift.model.types import is_exact_as_float

_OWN_TAGS = ("device_id", "project_id")
_LONGEST_TEXT = 64 * 1024 - 1
_LIMITS = Limits()
_SCALARS = frozenset({str, int, float, bool, Number})
# The server reads a backslash before these characters as an escape, and a backslash itself cannot
# be escaped.
_UNSPELLABLE = re.compile(r'[\x00-\x1f\x7f\ud800-\udfff]|\\(?=[,= "]|\Z)')
_IN_MEASUREMENT = str.maketrans({",": r"\,", " ": r"\ "})
_IN_NAME = str.maketrans({",": r"\,", " ": r"\ ", "=": r"\="})


class PointEncoder(MessageEncoder):
    def __init__(self, measurement: str, tags: Sequence[str], limits: Limits = _LIMITS) -> None:
        """Raises Invalid, with the parameter at fault as the field."""
        if measurement.startswith(("#", "_")):
            raise _unwritable("measurement", "it cannot start with # or _")
        self._measurement = _spellable(measurement, "measurement").translate(_IN_MEASUREMENT)
        if any(tag in _OWN_TAGS for tag in tags):
            raise _unwritable("tags", f"{' and '.join(_OWN_TAGS)} are tags already")
        try:
            # The server is quickest with tags in order.
            self._tags = {tag: _key(tag) for tag in sorted([*tags, *_OWN_TAGS])}
        except Invalid as invalid:
            raise _unwritable("tags", str(invalid)) from None
        self._chosen, self._limits = tuple(dict.fromkeys(tags)), limits
        self._last: tuple[object, str] = (None, "")
        """A cache of the latest series: the values that it was built from, and its text."""

    def bytes_of(self, message: Message) -> bytes:
        values = load_record(expect(message, JSON), self._limits.nesting)
        if not _SCALARS.issuperset(map(type, values.values())):
            record, values = values, {}
            _flatten(record, "", values, self._limits.message_bytes)
        tags = [message.device, message.project]
        if "device_id" in values or "project_id" in values:
            tags = [_own_tag(name, it, values) for name, it in zip(_OWN_TAGS, tags, strict=True)]
        for name in self._chosen:
            tags.append(_tag_value(values.pop(name, None)))
        if tags != self._last[0]:
            self._last = tags, self._series(tags)
        if not values:
            raise Invalid.because("no_fields", "a point needs a value that is not null or a tag")
        fields = ",".join([f"{_key(name)}={_field(it, name)}" for name, it in values.items()])
        return f"{self._last[1]} {fields} {message.time}\n".encode()

    def _series(self, values: list[str | None]) -> str:
        tags = dict(zip((*_OWN_TAGS, *self._chosen), values, strict=True))
        spelt = [
            f",{key}={_tag(it, name)}" for name, key in self._tags.items() if (it := tags[name])
        ]
        return self._measurement + "".join(spelt)


def _own_tag(name: str, value: str | None, values: dict[str, Any]) -> str | None:
    """A built-in tag's value.

    It absorbs a field of that name, as InfluxDB 3 refuses both at once.
    """
    given = _tag_value(values.pop(name, None))
    if value and given and given != value:
        cause = "the message's own is a tag of this name, and has another value; rename the field"
        raise Invalid(Problem(name, "repeated_key", cause))
    return value or given


def _tag_value(value: Any) -> str | None:
    return value if value is None or type(value) is str else _json(value)


def _flatten(container: Any, prefix: str, values: dict[str, Any], room: int) -> int:
    """Flatten into `values`, and return the room left for names, since long keys are repeated."""
    for key, value in container.items() if type(container) is dict else enumerate(container):
        name = f"{prefix}{key}"
        if (room := room - len(name)) < 0:
            cause = "the joined names of its fields are too long; see limits.message_bytes"
            raise Invalid.because("too_large", cause)
        if type(value) in (dict, list):
            room = _flatten(value, name + ".", values, room)
        elif value is not None:
            if name in values:
                raise Invalid(Problem(name, "repeated_key", "two fields would have this name"))
            values[name] = value
    return room


def _field(value: Any, name: str) -> str:
    if type(value) is str:
        if "\n" in value:
            raise _unwritable(name, "line protocol cannot hold a line break")
        if len(value) > _LONGEST_TEXT // 4 and len(value.encode()) > _LONGEST_TEXT:
            raise Invalid(Problem(name, "too_large", "InfluxDB holds less than 64 KiB of text"))
        return '"' + value.replace("\\", "\\\\").replace('"', '\\"') + '"'
    if type(value) is bool:
        return _json(value)
    if type(value) is int:
        if is_exact_as_float(value):
            return str(value)
    elif isfinite(value):
        return float.__repr__(value)
    raise Invalid(Problem(name, "lossy", "a float cannot hold this number; send it as text"))


def _json(value: Any) -> str:
    return dumps(value).decode()


@lru_cache(maxsize=256)
def _key(name: str) -> str:
    if len(name) > _LONGEST_TEXT:
        raise Invalid.because("too_large", "InfluxDB holds names of less than 64 KiB")
    if name in ("", "time") or name.startswith("_"):
        fix = "rename it, or use extract-timestamp"
        raise _unwritable(name, f'a name cannot be empty or "time", or start with _; {fix}')
    return _tag(name, name)


def _tag(text: str, name: str) -> str:
    return _spellable(text, name).translate(_IN_NAME)


def _spellable(text: str, name: str) -> str:
    if found := _UNSPELLABLE.search(text):
        raise _unwritable(name, f"line protocol cannot hold {found[0]!a} there in a name or a tag")
    return text


def _unwritable(name: str, cause: str) -> Invalid:
    return Invalid(Problem(name, "unwritable", cause))
