"""Reading an `options` map, whose scalars may be written as text, with errors that point at it."""

from __future__ import annotations

import json
import math
import re
from collections.abc import Callable, Collection, Mapping
from decimal import Decimal, InvalidOperation
from typing import Any, TypeVar

from rowlift.catalog.document import Node, quoted
from rowlift.model.errors import PipelineError, Place, nearest
from rowlift.model.tasks import FieldSpec, StepSpec

Value = TypeVar("Value")
Warn = Callable[[str, Place | None], None]

_LARGEST_EXPONENT = 324


def text_of(value: object) -> str:
    if isinstance(value, list | tuple | dict):
        raise ValueError("must be a single value")
    return str(value).lower() if isinstance(value, bool) else str(value)


def to_number(text: str) -> Decimal:
    try:
        number = Decimal(text)
    except InvalidOperation:
        raise ValueError("must be a number") from None
    if not number.is_finite() or math.isinf(number) or abs(number.adjusted()) > _LARGEST_EXPONENT:
        raise ValueError("must be a number of a usual size")
    return number


def to_whole(text: str) -> int:
    if (number := to_number(text)) != int(number):
        raise ValueError("must be a whole number")
    return int(number)


def to_count(text: str) -> int:
    if not 0 <= (count := to_whole(text)) < 10**15:
        raise ValueError("must be a whole number from 0, of at most 15 digits")
    return count


def to_share(text: str) -> float:
    if not 0 <= (number := to_number(text)) <= 1:
        raise ValueError("must be from 0 to 1")
    return float(number)


def to_flag(text: str) -> bool:
    try:
        return Node(text, Place("")).flag()
    except PipelineError:
        raise ValueError("must be true or false") from None


def _to_true(text: str, keys: Collection[str]) -> bool:
    if text.lower() not in ("", "true"):
        raise ValueError(f"must be a map of {', '.join(keys)}")
    return True


class OptionMap:
    def __init__(
        self,
        owner: str,
        written: Mapping[str, Any],
        place: Place | None,
        places: Mapping[str, Place] | None = None,
    ) -> None:
        self.written = {name: value for name, value in written.items() if value is not None}
        self._owner, self._place, self._places = owner, place, places or {}

    @classmethod
    def of(cls, spec: FieldSpec | StepSpec) -> OptionMap:
        noun = "field" if isinstance(spec, FieldSpec) else "step"
        return cls(f"{noun} {quoted(spec.name)}", spec.options, spec.place, spec.option_places)

    def __contains__(self, name: str) -> bool:
        return name in self.written

    def adding(self, **more: Any) -> OptionMap:
        return OptionMap(self._owner, self.written | more, self._place, self._places)

    def place(self, name: str) -> Place | None:
        return self._places.get(name, self._place)

    def error(self, name: str, cause: str, fix: str) -> PipelineError:
        return PipelineError(f"{self._owner}: {cause}", fix, self.place(name))

    def note(self, warn: Warn, name: str, text: str) -> None:
        warn(f"{self._owner}: {text}", self.place(name))

    def note_idle(self, warn: Warn, name: str, why: str) -> None:
        self.note(warn, name, f"{quoted(name)} has no effect {why}")

    def warn_of_others(self, known: Collection[str], warn: Warn) -> None:
        for name in self.written:
            if name not in known:
                hint = f'; did you mean "{close}"?' if (close := nearest(name, known)) else ""
                self.note(warn, name, f"the option {quoted(name)} is not supported here{hint}")

    def refuse_others(self, known: Collection[str]) -> None:
        for name in (name for name in self.written if name not in known):
            close = nearest(name, known)
            fix = f'did you mean "{close}"?' if close else "remove it"
            raise self.error(name, f"the option {quoted(name)} is not supported here", fix)

    def convert(self, name: str, value: Any, parse: Callable[[Any], Value]) -> Value:
        """Convert an option's value. `parse` raises ValueError, saying what the value must be."""
        try:
            return parse(value)
        except ValueError as error:
            nested = isinstance(value, list | tuple | dict)
            shown = json.dumps(value, default=str).replace('"', "") if nested else text_of(value)
            cause = f'"{name}" {error}, not {quoted(shown)}'
            raise self.error(name, cause, "change the value, or remove the option") from None

    def get(self, name: str, parse: Callable[[str], Value], default: Value) -> Value:
        if name not in self:
            return default
        return self.convert(name, self.written[name], lambda value: parse(text_of(value)))

    def flag(self, name: str) -> bool:
        return self.get(name, to_flag, False)

    def items(self, name: str) -> list[Any]:
        """Read an option that is a list, or one text with commas."""
        value = self.written.get(name, [])
        if isinstance(value, list | tuple):
            return list(value)
        return [part.strip() for part in self.get(name, str, "").split(",") if part.strip()]

    def inner(self, name: str, known: Collection[str]) -> OptionMap:
        """The settings of an option that is `true` or a map."""
        value = self.written[name]
        written = value if isinstance(value, dict) else {}
        if not isinstance(value, dict):
            self.get(name, lambda text: _to_true(text, known), True)
        for key in written.keys() - set(known):
            raise self.error(name, f'"{name}" has no {quoted(key)}', f"use {', '.join(known)}")
        return OptionMap(self._owner, written, self.place(name))

    def setting(self, name: str, key: str, parse: Callable[[str], Value], default: Value) -> Value:
        """Read an option that is written as its value, as `{key: value}`, or as `true`."""
        value = self.written[name]
        if isinstance(value, dict):
            return self.inner(name, (key,)).get(key, parse, default)
        return default if str(value).lower() in ("", "true") else self.get(name, parse, default)

    def lengths(self, least: str, most: str, low: int, high: int) -> tuple[int, int]:
        """Read a range of lengths. A default moves if it conflicts with the end that is written."""
        low = self.get(least, to_count, min(low, self.get(most, to_count, low)))
        high = self.get(most, to_count, max(low, high))
        if low > high:
            raise self.error(least, f'"{least}" is above "{most}"', "swap them")
        return low, high

    def choices(self, parse: Callable[[Any], Value]) -> tuple[list[Value], list[float]]:
        """The different values of `oneOf`, and their weights."""
        written = self.items("oneOf")
        found = [re.fullmatch(r"(?s)(.*?) *-> *([0-9]*\.?[0-9]+)", str(it)) for it in written]
        weighted = [(it[1], float(it[2])) for it in found if it]
        if 0 < len(weighted) < len(written):
            cause = '"oneOf" gives weights to only some of its values'
            raise self.error("oneOf", cause, 'give one to each, as in "paid->1"')
        pairs = weighted or [(it, 1.0) for it in written]
        values: dict[str, Value] = {}
        weights: dict[str, float] = {}
        for entry, weight in pairs:
            value = self.convert("oneOf", entry, parse)
            if weight:
                values[repr(value)] = value
                weights[repr(value)] = weights.get(repr(value), 0) + weight
        if not values:
            raise self.error("oneOf", '"oneOf" has nothing to choose', "list some values")
        return list(values.values()), list(weights.values())
