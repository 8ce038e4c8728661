"""JSON messages as InfluxDB's line protocol. What it would change or drop refuses the message."""

import re
from collections.abc import Sequence
from functools import lru_cache
from math import isfinite
from typing import Any

from rowlift.formats.content_types import expect
from rowlift.formats.json.codec import dumps, load_record
from rowlift.model.delivery import Refusal
from rowlift.model.errors import Invalid, Problem
from rowlift.model.messages import JSON, Message
from rowlift.model.specs import Limits

_OWN_TAGS = ("device_id", "project_id")
_LONGEST_TEXT = 64 * 1024 - 1
_LIMITS = Limits()
# The server takes a backslash before any of these for an escape, and it has none for a backslash.
_UNSPELLABLE = re.compile(r'[\x00-\x1f\x7f\ud800-\udfff]|\\(?=[,= "]|\Z)')
_IN_MEASUREMENT = str.maketrans({",": r"\,", " ": r"\ "})
_IN_NAME = str.maketrans({",": r"\,", " ": r"\ ", "=": r"\="})


class Lines:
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
        self._chosen, self._limits = tags, limits

    def of(self, messages: Sequence[Message]) -> tuple[dict[int, bytes], list[Refusal]]:
        """The lines by position, and the messages that have none."""
        lines, refusals = {}, []
        points: dict[tuple[str, int], dict[str, str]] = {}
        for position, message in enumerate(messages):
            try:
                series, fields = self._point(message)
                if (earlier := points.setdefault((series, message.time), fields)) is not fields:
                    _merge(earlier, fields)
            except Invalid as invalid:
                refusals.append(Refusal(position, invalid.problems[0]))
            else:
                lines[position] = f"{series} {','.join(fields.values())} {message.time}\n".encode()
        return lines, refusals

    def _point(self, message: Message) -> tuple[str, dict[str, str]]:
        """The measurement with its tags, and each field's text by its name."""
        values: dict[str, Any] = {}
        record = load_record(expect(message, JSON), self._limits.nesting)
        _flatten(record, "", values, self._limits.message_bytes)
        tags = {name: values.pop(name, None) for name in self._chosen}
        tags["device_id"], tags["project_id"] = message.device, message.project
        series = self._measurement
        for name, key in self._tags.items():
            if (value := tags[name]) is not None and value != "":
                series += f",{key}={_tag(value if type(value) is str else _json(value), name)}"
        if not values:
            raise Invalid.because("no_fields", "a point needs a value that is not null or a tag")
        return series, {name: f"{_key(name)}={_field(it, name)}" for name, it in values.items()}


def _flatten(container: Any, prefix: str, values: dict[str, Any], room: int) -> int:
    """Gives the room left for names, which a long key above many values would multiply."""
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


def _merge(earlier: dict[str, str], fields: dict[str, str]) -> None:
    for name, text in fields.items():
        if earlier.get(name, text) != text:
            cause = "it would overwrite a value that has the same tags and time"
            fix = "give each its own time with extract-timestamp, or tell them apart with tags"
            raise Invalid(Problem(name, "same_point", f"{cause}; {fix}"))
    earlier.update(fields)


def _field(value: Any, name: str) -> str:
    if type(value) is str:
        if "\n" in value:
            raise _unwritable(name, "line protocol cannot hold a line break")
        if len(value.encode()) > _LONGEST_TEXT:
            raise Invalid(Problem(name, "too_large", "InfluxDB holds less than 64 KiB of text"))
        return '"' + value.replace("\\", "\\\\").replace('"', '\\"') + '"'
    if type(value) is bool:
        return _json(value)
    if type(value) is int:
        if value.bit_length() < 1024 and float(value) == value:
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
