"""The ways to read a column of text, each of which keeps what it learns from the texts it takes."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable
from decimal import Decimal
from typing import Any

from rowlift.model.spelling.moments import readings_of, to_datetime, to_time
from rowlift.model.spelling.numbers import GROUP_MARKS, POINT_OR_GROUP, read, to_decimal
from rowlift.model.spelling.patterns import parser
from rowlift.model.spelling.shapes import patterns_of
from rowlift.steps.schema.scalars import WHOLE_RANGES

ISO = "yyyy-MM-dd"
BOOLEANS = ({"true", "false"}, {"yes", "no"}, {"y", "n"})
REMEMBERED_TEXTS = 200

_PLAIN_WHOLE = re.compile(r"0|-?[1-9][0-9]{0,8}").fullmatch
_CODE = re.compile(r"\+.*|-?0\d.*|-?\d+[eE]\d+|.*[dDfF.,]")
"""Matches numbers that are more likely codes: a telephone number, 007, 4E21, "1."."""


def converts(convert: Callable[..., Any], *arguments: Any) -> bool:
    try:
        convert(*arguments)
    except ValueError:
        return False
    return True


class TextCounts:
    """How often each of the first few different texts came, and how many came in all."""

    def __init__(self) -> None:
        self.known: Counter[str] = Counter()
        self.total = 0

    def add(self, text: str, count: int = 1) -> None:
        self.total += count
        if len(self.known) < REMEMBERED_TEXTS or text in self.known:
            self.known[text] += count


class Range:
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


class Reading:
    def takes(self, text: str) -> bool:
        raise NotImplementedError


class AsBoolean(Reading):
    def __init__(self, pair: set[str]) -> None:
        self._pair = pair
        self.words: set[str] = set()

    def takes(self, text: str) -> bool:
        if taken := (word := text.lower()) in self._pair:
            self.words.add(word)
        return taken


class AsNumber(Reading):
    def __init__(self, mark: str) -> None:
        self.mark, self.range = mark, Range()
        self.spaced = self.code = self.marked = False
        self.ambiguous = ""
        """A number that the other decimal mark would read differently."""

    def takes(self, text: str) -> bool:
        if _PLAIN_WHOLE(text):
            return True
        number = read(text, self.mark)
        if number is None or not converts(to_decimal, number, self.mark):
            return False
        self.range.add(number)
        self.spaced |= any(mark in text for mark in GROUP_MARKS)
        self.code |= _CODE.fullmatch(text) is not None
        if "," in text or POINT_OR_GROUP.fullmatch(text):
            self.marked = True
            if not self.ambiguous and self.has_other_reading(text):
                self.ambiguous = text
        return True

    def has_other_reading(self, text: str) -> bool:
        return read(text, "," if self.mark == "." else ".") is not None


class AsMoment(Reading):
    def __init__(self, pattern: str) -> None:
        self.pattern, self.clock = pattern, False

    def takes(self, text: str) -> bool:
        taken = self.pattern in moment_patterns(text) or (
            self.pattern != ISO and converts(to_datetime, text, self.pattern, True, None)
        )
        if taken and not self.clock:
            self.clock = any("hour" in parser(it).letters for it in patterns_of(text)[:1])
        return taken


class AsTime(Reading):
    def takes(self, text: str) -> bool:
        return converts(to_time, text, None)


def moment_patterns(text: str) -> list[str]:
    return [ISO if it.startswith(ISO) else it for it in readings_of(text)]
