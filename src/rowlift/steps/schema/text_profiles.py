"""The type that nearly all the texts of a column have, found in constant memory."""

from __future__ import annotations

from typing import Any, NamedTuple, TypeVar

from rowlift.model.spelling.shapes import has_short_year, order_of
from rowlift.steps.schema.readings import (
    BOOLEANS,
    ISO,
    AsBoolean,
    AsMoment,
    AsNumber,
    AsTime,
    Reading,
    TextCounts,
    moment_patterns,
)

_ODD_ONE_IN = 20
_LONGEST_TYPED_TEXT = 80
_TEXTS_TO_SETTLE = 50
"""A pattern must appear within this many distinct texts, and may fail on as many at first."""

_Kind = TypeVar("_Kind", bound=Reading)


class Guess(NamedTuple):
    settings: dict[str, Any] | None
    """The field's settings, or None where no type takes nearly every value."""
    note: str = ""
    odd: TextCounts | None = None
    """The texts that are not of the type."""


def as_text(note: str) -> Guess:
    return Guess({"type": "string"}, note)


def are_few(odd: int, count: int) -> bool:
    return odd * _ODD_ONE_IN <= count


class TextProfile:
    """Profiles a column of text.

    A text that `seen` holds is parsed once, however often it comes.
    """

    def __init__(self, cells: bool) -> None:
        self.longest = self.blanks = 0
        self.seen = TextCounts()
        readings: list[Reading] = [AsTime()]
        # Where a format has numbers and booleans of its own, text that looks like one is text.
        if cells:
            readings += [*map(AsBoolean, BOOLEANS), *map(AsNumber, ".,")]
        self._failures = {reading: TextCounts() for reading in readings}

    def add(self, raw: str) -> None:
        self.longest = max(self.longest, len(raw))
        if not (text := raw.strip()[: _LONGEST_TYPED_TEXT + 1]):
            self.blanks += 1
            return
        is_new = text not in self.seen.known
        if is_new and len(self.seen.known) < _TEXTS_TO_SETTLE:
            self._add_patterns(text)
        self.seen.add(text)
        for reading in list(self._failures) if is_new else ():
            self._try(reading, text)

    def _add_patterns(self, text: str) -> None:
        patterns = moment_patterns(text) if len(text) <= _LONGEST_TYPED_TEXT else []
        moments = (it for it in self._failures if isinstance(it, AsMoment))
        if not patterns or any(reading.takes(text) for reading in moments):
            return
        for reading in map(AsMoment, dict.fromkeys(patterns)):
            self._failures[reading] = TextCounts()
            for earlier in self.seen.known:
                self._try(reading, earlier)

    def _try(self, reading: Reading, text: str) -> None:
        if len(text) <= _LONGEST_TYPED_TEXT and reading.takes(text):
            return
        (failures := self._failures[reading]).add(text)
        # Giving up on a reading keeps a column of plain text quick to profile.
        if failures.total > _TEXTS_TO_SETTLE and not are_few(failures.total, self.seen.total):
            del self._failures[reading]

    def _odd(self, reading: Reading) -> TextCounts:
        """A reading's failures, including the repeats that were not parsed again."""
        failures, odd = self._failures[reading], TextCounts()
        for text, count in failures.known.items():
            odd.add(text, self.seen.known.get(text, count))
        odd.total += failures.total - failures.known.total()
        return odd

    def guess(self) -> Guess:
        if not self.seen.total:
            return as_text("always empty")
        odd = {reading: self._odd(reading) for reading in self._failures}
        fewest = min((it.total for it in odd.values()), default=self.seen.total)
        near = are_few(fewest, self.seen.total)

        def best(kind: type[_Kind]) -> list[_Kind]:
            return [it for it in odd if near and isinstance(it, kind) and odd[it].total == fewest]

        for boolean in best(AsBoolean):
            if len(boolean.words) == 2 or boolean.words <= BOOLEANS[0]:
                return Guess({"type": "boolean"}, odd=odd[boolean])
        if numbers := best(AsNumber):
            return _number(numbers, odd[numbers[0]])
        if moments := best(AsMoment):
            return _moment(moments, odd[moments[0]])
        if times := best(AsTime):
            return Guess({"type": "time"}, odd=odd[times[0]])
        return as_text(f"longest: {self.longest}")


def _number(readings: list[AsNumber], odd: TextCounts) -> Guess:
    first = readings[0]
    fractions = first.range.fractions
    kind = "decimal" if fractions else first.range.whole_type()
    if first.code or kind == "big_integer" or (first.spaced and not fractions):
        return as_text("looks like a code, which a number would spoil")
    # One number with the other mark puts in doubt all those that either mark can read.
    if first.ambiguous and (len(readings) > 1 or any(map(first.has_other_reading, odd.known))):
        fix = 'set type and decimal: "." or ","'
        return as_text(f"numbers, but {first.ambiguous} has two readings: {fix}")
    mark = {"decimal": first.mark} if first.marked or first.mark == "," else {}
    return Guess({"type": kind} | mark, odd=odd)


def _moment(readings: list[AsMoment], odd: TextCounts) -> Guess:
    first = readings[0]
    kind, patterns = "datetime" if first.clock else "date", [it.pattern for it in readings]
    others = [it for text in odd.known for it in moment_patterns(text)]
    if first.pattern == ISO and others:
        # With no pattern set, a run would stop at such a date if it has two readings.
        return as_text(f'nearly all are ISO 8601, but some are written as "{others[0]}"')
    if order := order_of(first.pattern):
        patterns += [it for it in others if order_of(it) not in (None, order)][:1]
    if len(patterns) > 1 or has_short_year(first.pattern):
        doubt = "day and month could swap" if len(patterns) > 1 else "the century is not given"
        choices = " or ".join(f'"{pattern}"' for pattern in dict.fromkeys(patterns))
        return as_text(f"{doubt}: set type: {kind} and pattern: {choices}")
    pattern = {} if first.pattern == ISO else {"pattern": first.pattern}
    return Guess({"type": kind} | pattern, odd=odd)
