"""What the values seen at one place in the records have in common, kept in constant memory."""

from __future__ import annotations

from datetime import date, datetime, time
from decimal import Decimal
from typing import Any

from rowlift.model.spelling.numbers import to_decimal, to_float, written
from rowlift.model.types import KINDS
from rowlift.steps.schema.readings import Range, converts
from rowlift.steps.schema.text_profiles import Guess, TextProfile, are_few, as_text

MAX_FIELDS = 2000
MAX_DEPTH = 20
_LONGEST_NAME = 250


class Profile:
    def __init__(self, cells: bool = False, parent: Profile | None = None) -> None:
        """`cells` says that the input's format has only text, as CSV does."""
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
        self.repeats = False
        """Whether these are the items of lists, in a format where one item alone is no list."""
        self.texts = TextProfile(cells)
        self._numbers = Range()
        self._doubles = self._decimals = True

    def add(self, value: Any) -> None:
        if value is None:
            return
        if self.cells and type(value) is list:
            self.repeats = True
            for item in value:
                self.add(item)
            return
        self.count += 1
        held_as = type(value)
        if held_as not in KINDS:
            held_as = next((it for it in held_as.__mro__ if it in KINDS), object)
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
        self._decimals = self._decimals and converts(to_decimal, number, None)
        self._doubles = self._doubles and converts(to_float, number, None)
        if self._doubles and hasattr(number, "text"):
            self._doubles = Decimal(written(number)) == Decimal(float.__repr__(number))

    def guess(self) -> Guess:
        """The type of the value itself. An array has none: ask its `element`."""
        classes, texts = self.classes, self.texts
        if classes == {str}:
            return texts.guess()
        if not classes:
            return as_text("always empty") if self.cells else Guess(None, "always empty")
        few_texts = are_few(texts.seen.total + texts.blanks, self.count)
        if str in classes and few_texts and not classes & {bytes, dict}:
            return self._guess_among(classes - {str})._replace(odd=texts.seen)
        return self._guess_among(classes)

    def _guess_among(self, classes: set[type]) -> Guess:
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
            return Guess({"type": KINDS[held_as]})
        return Guess(None, "no one type holds its values")
