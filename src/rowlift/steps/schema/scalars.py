"""The one definition of how each flat type is converted and checked, as Python source.

The source speaks of `value`. It is assembled three ways: into a function for the lifter, inline
into the check of a whole record, and piece by piece to word the problems of a value that fails.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from datetime import date, datetime, time
from decimal import Decimal
from functools import cached_property
from typing import Any, NamedTuple

from rowlift.model.entity import FieldDef
from rowlift.model.errors import Invalid, Problem
from rowlift.model.spelling.epochs import MICROSECONDS_IN
from rowlift.model.spelling.faults import Unfit
from rowlift.model.spelling.numbers import POINT_OR_GROUP, two_readings
from rowlift.model.spelling.words import FALSE_WORDS, TRUE_WORDS, to_text
from rowlift.model.types import INTEGER_BITS, NUMBERS, PYTHON_CLASSES
from rowlift.steps.schema.source import Namespace

NUMBER_SPELLINGS = {".": "1,234.5", ",": "1.234,5"}
"""How each decimal mark is named when it is settled from a file."""
POINT_IN_DOUBT = "1234.5 (1.234 has two readings)"
"""The spelling of an unsettled column in a file that has decimal commas."""
WHOLE_RANGES = {
    kind: (-(1 << bits - 1), (1 << bits - 1) - 1) for kind, bits in INTEGER_BITS.items()
}
_LARGEST_FLOAT = 3.4028235e38
_SHOWN_CHARACTERS = 60
_SHOWN_CHOICES = 10


class Constraint(NamedTuple):
    fails: str
    code: str
    cause: str
    """The part of the message between the field's name and the value that was found."""
    measure: Callable[[Any], object] | None = None
    """What to show as found, if not the value."""


def show(value: Any) -> str:
    """Format a value for an error message."""
    if isinstance(value, list | tuple):
        return "an array"
    if isinstance(value, dict):
        return "a record"
    try:
        text = to_text(value) or ""
    except Unfit:
        return f"a value of the type {type(value).__name__}"
    if len(text) > _SHOWN_CHARACTERS:
        text = text[:_SHOWN_CHARACTERS] + "..."
    return f'"{text}"' if isinstance(value, str) else text


def unfit(name: str, error: Unfit, value: Any) -> Invalid:
    hint = f" ({error.hint})" if error.hint else ""
    return Invalid.because("type", f"{name} {error.cause}; found {show(value)}{hint}")


def boolean_words(field: FieldDef) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """The words for true and false. A word listed for one loses its usual meaning for the other."""
    trues, falses = (
        tuple(word.strip().lower() for word in listed or ())
        for listed in (field.true_values, field.false_values)
    )
    return (
        trues or tuple(word for word in TRUE_WORDS if word not in falses),
        falses or tuple(word for word in FALSE_WORDS if word not in trues),
    )


class Scalar:
    """One value of a flat type: a field's, or an element of its array."""

    def __init__(
        self, field: FieldDef, names: Namespace, mode: str = "both", spelling: str | None = None
    ) -> None:
        self.field, self.names, self.mode = field, names, mode
        self.held_as = PYTHON_CLASSES[field.type]
        settled = (mark for mark, name in NUMBER_SPELLINGS.items() if name == spelling)
        unset = "." if field.pattern else next(settled, None)
        self.mark: str | None = field.decimal or unset
        self.in_doubt = spelling == POINT_IN_DOUBT and self.mark is None
        self.pattern = field.pattern or spelling
        self.null_words = tuple(word.strip() for word in field.null_values)

    def conversion(self, pattern: str | None, mark: str | None) -> str:
        strict = pattern is not None and pattern == self.field.pattern
        number = f"without_affixes(value, {pattern!r})" if strict else "value"
        calls = {
            str: "to_text(value)",
            int: f"to_int({number}, {mark!r})",
            float: f"to_float({number}, {mark!r})",
            Decimal: f"to_decimal({number}, {mark!r})",
            bool: "to_boolean(value, {!r}, {!r})".format(*boolean_words(self.field)),
            date: f"to_date(value, {pattern!r}, {strict})",
            time: f"to_time(value, {pattern!r})",
            datetime: f"to_datetime(value, {pattern!r}, {strict}, {self.field.timezone!r})",
            bytes: "to_bytes(value)",
        }
        return calls[self.held_as]

    def setting(self, written: Any) -> Any:
        """A bound, choice or default, in the field's own spelling or the plain one."""
        own, plain = self._setting_readers
        if self.held_as is int and isinstance(written, float):
            # In a schema, 1e18 means just that.
            written = Decimal(repr(written))
        try:
            return own(written)
        except Unfit:
            return plain(written)

    @cached_property
    def _setting_readers(self) -> list[Callable[[Any], Any]]:
        spellings = ((self.field.pattern, self.field.decimal), (None, None))
        bodies = ([f"return {self.conversion(*spelling)}"] for spelling in spellings)
        return [self.names.function("setting", "value", body) for body in bodies]

    @cached_property
    def is_sentinel(self) -> str | None:
        """Source for whether a number or date, such as -999 in a typed cell, stands for null."""
        if self.mode == "validate" or self.held_as not in (*NUMBERS, date, datetime):
            return None
        sentinels = set()
        for word in filter(None, self.null_words):
            try:
                sentinels.add(self.setting(word))
            except ValueError:
                continue
        return f"value in {self.names.constant(frozenset(sentinels))}" if sentinels else None

    @cached_property
    def reading(self) -> list[str]:
        """Statements that leave `value` null or of the type, or raise."""
        if self.mode == "validate":
            return self._type_test()
        lines = []
        if not self.field.strict_arrays:
            lines += ["if isinstance(value, list) and len(value) == 1:", "    value = value[0]"]
        if self.null_words:
            listed = f"value.strip() in {self.null_words!r}"
            lines += [f"if isinstance(value, str) and {listed}:", "    value = None"]
        if self.in_doubt:
            regex, error = map(self.names.constant, (POINT_OR_GROUP, two_readings))
            lines += [
                f"if isinstance(value, str) and {regex}.fullmatch(value.strip()):",
                f"    raise {error}(value.strip())",
            ]
        if unit := self.field.epoch:
            if counts := tuple(
                int(it) for it in self.null_words if re.fullmatch(r"-?[0-9]{1,19}", it)
            ):
                lines += [f"if type(value) is int and value in {counts!r}:", "    value = None"]
            lines.append(f"value = from_epoch(value, {MICROSECONDS_IN[unit]})")
        lines.append(f"value = {self.conversion(self.pattern, self.mark)}")
        if self.is_sentinel:
            lines += [f"if value is not None and {self.is_sentinel}:", "    value = None"]
        return lines

    def _type_test(self) -> list[str]:
        held_as = "(float, int)" if self.held_as is float else self.held_as.__name__
        wrong = f"not isinstance(value, {held_as})"
        if self.held_as in (int, float, date):
            wrong += f" or isinstance(value, {'datetime' if self.held_as is date else 'bool'})"
        cause = f"is not of the type {self.field.type}"
        return [f"if value is not None and ({wrong}):", f"    raise Unfit({cause!r})"]

    @cached_property
    def constraints(self) -> list[Constraint]:
        if self.mode == "convert":
            return list(self._limits_of_type(None, None))
        return [
            *self._limits_of_type(self.field.min, self.field.max),
            *self._bounds(),
            *self._digits(),
            *self._text(),
            *self._choices(),
        ]

    @cached_property
    def fails(self) -> str:
        """Source for whether a value of the type breaks any constraint. Empty if none can."""
        return " or ".join(constraint.fails for constraint in self.constraints)

    def _limits_of_type(self, low: Any, high: Any) -> Iterator[Constraint]:
        """The range checks of the type, except on a side where the field has a tighter bound."""
        kind = self.field.type
        if kind == "char":
            yield Constraint("len(value) != 1", "type", "is not one character;")
        if kind == "float":
            beyond = f"{_LARGEST_FLOAT} < abs(value) <= 1.7976931348623157e308"
            yield Constraint(beyond, "range", "is out of the range of a float;")
        if kind in WHOLE_RANGES:
            least, most = WHOLE_RANGES[kind]
            cause = f"is out of the range of the type {kind}; expected {least} to {most},"
            if low is None:
                yield Constraint(f"value < {least}", "range", cause)
            if high is None:
                yield Constraint(f"value > {most}", "range", cause)

    def _bounds(self) -> Iterator[Constraint]:
        timed = self.held_as in (date, datetime, time)
        sides = (
            (self.field.min, "min", "<", ">=", "minimum"),
            (self.field.max, "max", ">", "<=", "maximum"),
            (self.field.above, "min", "<=", ">", "after" if timed else "more than"),
            (self.field.below, "max", ">=", "<", "before" if timed else "less than"),
        )
        words = {"min": "early", "max": "late"} if timed else {"min": "small", "max": "large"}
        for written, code, beyond, within, expected in sides:
            if written is None:
                continue
            bound = self.setting(written)
            name = self.names.constant(bound)
            cause = f"is too {words[code]}; expected {expected} {show(bound)},"
            fails = f"value {beyond} {name}"
            if self.held_as is float:
                # The test is negated so that NaN, which compares false, fails it.
                fails = f"not value {within} {name}"
            elif isinstance(bound, datetime | time) and bound.tzinfo is None:
                fails = f"value.replace(tzinfo=None) {beyond} {name}"
            elif isinstance(bound, datetime | time):
                lacks = f"has no offset to compare with the {code}imum {show(bound)};"
                yield Constraint("value.tzinfo is None", code, lacks)
                fails = f"(value.tzinfo is not None and {fails})"
            yield Constraint(fails, code, cause)

    def _digits(self) -> Iterator[Constraint]:
        precision, scale = self.field.precision, self.field.scale
        if scale is not None:
            cause = f"has too many decimal places; expected at most {scale},"
            yield Constraint(f"decimal_places(value) > {scale}", "scale", cause)
        if precision is None:
            return
        if scale is None and self.held_as is not int:
            cause = f"has too many digits; expected at most {precision},"
            yield Constraint(f"digit_count(value) > {precision}", "precision", cause)
        else:
            whole = precision - (scale or 0)
            cause = f"has too many digits; expected at most {whole} before the decimal mark,"
            yield Constraint(f"not -{10**whole} < value < {10**whole}", "precision", cause)

    def _text(self) -> Iterator[Constraint]:
        field = self.field
        if not field.allow_blank:
            cause = "is blank; expected at least 1 character(s),"
            yield Constraint("value.strip() == ''", "blank", cause)
        unit = "byte(s)" if self.held_as is bytes else "character(s)"
        if (least := field.min_length) is not None:
            cause = f"is too short; expected at least {least} {unit},"
            yield Constraint(f"len(value) < {least}", "min_length", cause, len)
        if (most := field.max_length) is not None:
            cause = f"is too long; expected at most {most} {unit},"
            yield Constraint(f"len(value) > {most}", "max_length", cause, len)
        if field.pattern is not None and self.held_as is str:
            regex = self.names.constant(re.compile(field.pattern))
            cause = f"does not match the pattern {field.pattern};"
            yield Constraint(f"not {regex}.fullmatch(value)", "pattern", cause)

    def _choices(self) -> Iterator[Constraint]:
        if self.field.allowed is None:
            return
        choices = [self.setting(each) for each in self.field.allowed if each is not None]
        listed = ", ".join(map(show, choices[:_SHOWN_CHOICES]))
        more = ", ..." if len(choices) > _SHOWN_CHOICES else ""
        cause = f"is not allowed; expected one of [{listed}{more}],"
        yield Constraint(
            f"value not in {self.names.constant(frozenset(choices))}", "allowed", cause
        )

    @cached_property
    def _read(self) -> Callable[[Any], Any]:
        return self.names.function("read", "value", [*self.reading, "return value"])

    @cached_property
    def _verdicts(self) -> Callable[[Any], list[bool]]:
        tests = ", ".join(constraint.fails for constraint in self.constraints)
        return self.names.function("verdicts", "value", [f"return [{tests}]"])

    def check(self, value: Any) -> Any:
        """The converted value, which may be null. Raises Invalid with every problem."""
        try:
            value = self._read(value)
        except Unfit as error:
            raise unfit(self.field.name, error, value) from None
        if value is not None and any(verdicts := self._verdicts(value)):
            broken = (each for each, bad in zip(self.constraints, verdicts, strict=True) if bad)
            raise Invalid(*(self._problem(constraint, value) for constraint in broken))
        return value

    def _problem(self, constraint: Constraint, value: Any) -> Problem:
        found = show(constraint.measure(value) if constraint.measure else value)
        return Problem(None, constraint.code, f"{self.field.name} {constraint.cause} found {found}")
