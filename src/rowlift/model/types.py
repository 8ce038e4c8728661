"""The one vocabulary of types, for schemas, files, databases and generated data.

Other systems' names are translated where they are read or written, each by one table: Arrow's in
`io.formats.arrow.types`, Polars' in `model.columns.values`, and a database's in its connector.
"""

from __future__ import annotations

from datetime import date, datetime, time, timedelta
from decimal import Decimal
from types import NoneType
from typing import Any

from msgspec import Struct

Row = dict[str, Any]

IMMUTABLE = frozenset(
    (str, int, float, bool, NoneType, bytes, Decimal, date, datetime, time, timedelta)
)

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
KINDS = {cls: kind for kind, cls in PYTHON_CLASSES.items()} | {str: "string", int: "long"}
"""The default kind for each class in `PYTHON_CLASSES`."""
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
    """The type of a value. Writers use it as a hint, and widen it where the values do not fit."""

    kind: str
    """A key of `PYTHON_CLASSES`, or `any`. Generated data and typed files add a few."""
    item: Type | None = None
    """The type of an array's elements, or of a map's values."""
    key: Type | None = None
    """The type of a map's keys."""
    fields: tuple[tuple[str, Type], ...] = ()
    """The declared fields of a record."""
    precision: int = 0
    """The digits of a decimal, or 0 if they are not declared."""
    scale: int = 0
    is_bare: bool = False
    """Whether a task file left out this decimal's digits, so that its `sql` may decide them."""
    native: bytes | None = None
    """The exact type in the file that declared it, as a serialized one-field Arrow schema."""
    zone: str = ""
    """The zone of a datetime that is an instant, whatever offset its values are spelt with."""
    nanos: bool = False
    """Whether a column of datetimes, times or durations counts in nanoseconds."""
    usual: str | None = None
    """For a column that may hold anything, the kind that a typed file gives it if it is empty."""
    json: str | None = None
    """The name of the source's JSON column that this is. Text in it is then a JSON string."""

    @property
    def innermost(self) -> Type:
        """This type, or what its arrays and maps hold at the deepest level."""
        return self.item.innermost if self.item else self


def json_type(column: str | None = None) -> Type:
    """The type of a database's JSON value. With no values to go by, a typed file makes it text."""
    return Type("any", usual="string", json=column)
