"""The declared type of a field, from a schema or from a typed file."""

from __future__ import annotations

from datetime import date, datetime, time
from decimal import Decimal
from typing import Any

from msgspec import Struct

Row = dict[str, Any]

PYTHON_CLASSES: dict[str, type] = {
    "string": str,
    "char": str,
    "byte": int,
    "short": int,
    "int": int,
    "long": int,
    "big_integer": int,
    "float": float,
    "double": float,
    "decimal": Decimal,
    "boolean": bool,
    "date": date,
    "time": time,
    "datetime": datetime,
    "bytes": bytes,
    "record": dict,
    "array": list,
}
"""What a function receives for each kind. The kind `any` has no class."""
INTEGER_BITS = {"byte": 8, "short": 16, "int": 32, "long": 64}
NUMBERS = (int, float, Decimal)


def is_exact_as_float(number: int) -> bool:
    return number.bit_length() < 1024 and float(number) == number


class OutOfRange(str):
    """A database's text for a moment that neither Python nor a typed file has, such as infinity."""

    kind: str
    """`date`, `time`, `datetime` or `datetimetz`."""

    @classmethod
    def of(cls, kind: str, text: str) -> OutOfRange:
        value = cls(text)
        value.kind = kind
        return value


class Type(Struct, frozen=True):
    """Writers take a type as a hint: they use it where the values fit and widen where not."""

    kind: str
    item: Type | None = None
    """The type of an array's elements."""
    fields: tuple[tuple[str, Type], ...] = ()
    """The declared fields of a record."""
    precision: int | None = None
    scale: int | None = None
    native: bytes | None = None
    """The exact type in the file that declared it, as a serialized one-field Arrow schema."""
    zoned: bool = False
    """Whether a datetime is an instant, whatever offset its values are spelt with."""
    usual: str | None = None
    """For a column that may hold anything, the kind that a typed file gives it if it is empty."""
    json: str | None = None
    """The name of the source's JSON column that this is. Text in it is then a JSON string."""
