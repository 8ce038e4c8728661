"""What every value seen at one place in the records has in common, kept in constant memory."""

from __future__ import annotations

import re
from collections.abc import Callable
from datetime import date, datetime, time
from decimal import Decimal
from typing import Any, NamedTuple

from rowlift.schema.scalars import WHOLE_RANGES
from rowlift.spelling.moments import readings_of, to_datetime, to_time
from rowlift.spelling.numbers import (
    GROUP_MARKS,
    POINT_OR_GROUP,
    read,
    to_decimal,
    to_float,
    written,
)
from rowlift.spelling.patterns import parser
from rowlift.spelling.shapes import has_short_year, patterns_of

MAX_FIELDS = 2000
MAX_DEPTH = 20
_LONGEST_NAME = 250
_LONGEST_TYPED_TEXT = 80
_REMEMBERED_TEXTS = 200
_ISO = "yyyy-MM-dd"
_CLASSES = (bool, str, int, float, Decimal, datetime, date, time, bytes, dict, list)
_PLAIN_WHOLE = re.compile(r"0|-?[1-9][0-9]{0,8}").fullmatch
_CODE = re.compile(r"\+.*|-?0\d.*|-?\d+[eE]\d+|.*[dDfF.,]")
"""What reads as a number, but is likelier a code: a telephone number, 007, 4E21, "1."."""
_BOOLEANS = ({"true", "false"}, {"yes", "no"}, {"y", "n"})


class Guess(NamedTuple):
    settings: dict[str, Any] | None
    """None where no type takes every value."""
    note: str = ""


def _takes(convert: Callable[..., Any], *arguments: Any) -> bool:
    try:
        convert(*arguments)
    except ValueError:
        return False
    return True


class _Numbers:
    def __init__(self) -> None:
        self.least = self.most = 0
        self.fractions = False

    def add(self, number: int | Decimal) -> None:
        if isinstance(number, Decimal) and number.as_tuple().exponent != 0:
            self.fractions = True
        elif number > self.most:
            self.most = int(number)
        elif number < self.least:
            self.least = int(number)

    def whole_type(self) -> str:
        for kind in ("int", "long"):
            if WHOLE_RANGES[kind][0] <= self.least and self.most <= WHOLE_RANGES[kind][1]:
                return kind
        return "big_integer"


class _Texts:
    """The readings that no text so far has ruled out."""

    def __init__(self, cells: bool) -> None:
        self.longest = self.blanks = 0
        self._recent: set[str] = set()
        self._seen = False
        # Where a format has numbers and booleans of its own, text that looks like one is text.
        self._words: set[str] | None = set() if cells else None
        self._marks = {".": _Numbers(), ",": _Numbers()} if cells else {}
        self._spaced = self._code = self._clock = False
        self._marked = ""
        """A number whose reading could depend on the decimal mark."""
        self._times = True
        self._patterns: list[str] | None = None

    def add(self, raw: str) -> None:
        self.longest = max(self.longest, len(raw))
        if not (text := raw.strip()):
            self.blanks += 1
            return
        if text in self._recent:
            return
        self._seen = True
        if len(text) > _LONGEST_TYPED_TEXT:
            self._words, self._marks, self._times, self._patterns = None, {}, False, []
            return
        if len(self._recent) < _REMEMBERED_TEXTS:
            self._recent.add(text)
        if self._words is not None:
            self._words.add(text.lower())
            if not any(self._words <= pair for pair in _BOOLEANS):
                self._words = None
        if self._marks and not _PLAIN_WHOLE(text):
            self._add_number(text)
        if self._patterns != []:
            self._add_moment(text)
        self._times = self._times and _takes(to_time, text, None)

    def _add_number(self, text: str) -> None:
        if "," in text or POINT_OR_GROUP.fullmatch(text):
            self._marked = self._marked or text
        self._spaced |= any(mark in text for mark in GROUP_MARKS)
        for mark, numbers in list(self._marks.items()):
            number = read(text, mark)
            if number is None or not _takes(to_decimal, number, mark):
                del self._marks[mark]
            else:
                numbers.add(number)
        self._code |= _CODE.fullmatch(text) is not None

    def _add_moment(self, text: str) -> None:
        found = [_ISO if it.startswith(_ISO) else it for it in readings_of(text)]
        if self._patterns is None:
            self._patterns = found
        self._patterns = [
            pattern
            for pattern in self._patterns
            if pattern in found
            or (pattern != _ISO and _takes(to_datetime, text, pattern, True, None))
        ]
        if self._patterns:
            self._clock |= "hour" in parser(patterns_of(text)[0]).letters

    def guess(self) -> Guess:
        if not self._seen:
            return _text("always empty")
        if self._words and (len(self._words) == 2 or self._words <= _BOOLEANS[0]):
            return Guess({"type": "boolean"})
        if self._marks:
            return self._guess_number()
        if self._patterns:
            return self._guess_moment(self._patterns)
        return Guess({"type": "time"}) if self._times else _text(f"longest: {self.longest}")

    def _guess_number(self) -> Guess:
        mark, numbers = next(iter(self._marks.items()))
        kind = "decimal" if numbers.fractions else numbers.whole_type()
        if self._code or kind == "big_integer" or (self._spaced and not numbers.fractions):
            return _text("looks like a code, which a number would spoil")
        if self._marked and len(self._marks) > 1:
            fix = 'set type and decimal: "." or ","'
            return _text(f"numbers, but {self._marked} has two readings: {fix}")
        return Guess({"type": kind} | ({"decimal": mark} if self._marked or mark == "," else {}))

    def _guess_moment(self, patterns: list[str]) -> Guess:
        kind = "datetime" if self._clock else "date"
        if len(patterns) > 1 or has_short_year(patterns[0]):
            doubt = "day and month could swap" if len(patterns) > 1 else "the century is not given"
            choices = " or ".join(f'"{pattern}"' for pattern in patterns)
            return _text(f"{doubt}: set type: {kind} and pattern: {choices}")
        return Guess({"type": kind} | ({} if patterns == [_ISO] else {"pattern": patterns[0]}))


def _text(note: str) -> Guess:
    return Guess({"type": "string"}, note)


class Profile:
    def __init__(self, cells: bool = False, parent: Profile | None = None) -> None:
        """`cells` says that the format of this value, or of this record's, has only text."""
        self.cells = cells
        self.root: Profile = parent.root if parent else self
        self.depth: int = parent.depth + 1 if parent else 0
        self.room = MAX_FIELDS
        self.count = 0
        """How many values were not null."""
        self.classes: set[type] = set()
        self.fields: dict[str, Profile] = {}
        self.partial = False
        """Whether some fields were too many, too deep or too oddly named to follow."""
        self.element: Profile | None = None
        self.texts = _Texts(cells)
        self._numbers = _Numbers()
        self._doubles = self._decimals = True

    def add(self, value: Any) -> None:
        if value is None:
            return
        self.count += 1
        held_as = type(value)
        if held_as not in _CLASSES:
            held_as = next((it for it in _CLASSES if isinstance(value, it)), object)
        self.classes.add(held_as)
        if held_as is str:
            self.texts.add(value)
        elif held_as is dict:
            self._add_record(value)
        elif held_as is list and self.depth < MAX_DEPTH:
            self.element = self.element or Profile(parent=self)
            for item in value:
                self.element.add(item)
        elif held_as in (int, float, Decimal):
            self._add_number(value)

    def _add_record(self, record: dict[Any, Any]) -> None:
        for name, value in record.items():
            if name not in self.fields:
                named = isinstance(name, str) and 0 < len(name) <= _LONGEST_NAME
                if not (named and self.root.room and self.depth < MAX_DEPTH):
                    self.partial = True
                    continue
                self.root.room -= 1
                self.fields[name] = Profile(self.cells, self)
            self.fields[name].add(value)

    def _add_number(self, number: Any) -> None:
        if isinstance(number, int):
            self._numbers.add(number)
        if type(number) in (int, float) and abs(number) < 1e15:
            return
        self._decimals = self._decimals and _takes(to_decimal, number, None)
        self._doubles = self._doubles and _takes(to_float, number, None)
        if self._doubles and hasattr(number, "text"):
            self._doubles = Decimal(written(number)) == Decimal(float.__repr__(number))

    def guess(self) -> Guess:
        """The type of the value itself. An array has none: ask its `element`."""
        classes = self.classes
        if classes == {str}:
            return self.texts.guess()
        if not classes:
            return _text("always empty") if self.cells else Guess(None, "always empty")
        if classes == {int} and self._decimals:
            return Guess({"type": self._numbers.whole_type()})
        if classes <= {int, float} and self._doubles:
            return Guess({"type": "double"})
        if classes <= {int, float, Decimal} and self._decimals:
            return Guess({"type": "decimal"})
        if classes == {date, datetime}:
            return Guess({"type": "datetime"})
        if len(classes) == 1 and classes <= {bool, date, datetime, time, bytes, dict}:
            (held_as,) = classes
            return Guess({"type": {bool: "boolean", dict: "record"}.get(held_as, held_as.__name__)})
        return Guess(None, "no one type holds its values")
