"""A dump of each record's fields with their types, for people to read."""

from __future__ import annotations

from datetime import date, datetime, time
from decimal import Decimal
from pickle import PickleBuffer
from typing import Any

from msgspec import Struct

from rowlift.io.files.output_file import FileSink, OutputFile
from rowlift.io.formats.cells import cell_text
from rowlift.io.formats.json.codec import builtin, rebuild
from rowlift.io.formats.json.encoding import each_encoded
from rowlift.model.flow import Columnar, Part, Shape
from rowlift.model.specs import WriteOptions
from rowlift.model.types import PYTHON_CLASSES, Row, Type

_RULE = b"-" * 47 + b"\n"
_LONGEST_TEXT = 128
_BETWEEN_RECORDS = b"\xff"
"""A byte that UTF-8 never has. The sink replaces it with a heading that numbers the record."""

_LABELS = {
    "string": ("STRING", "String"),
    "char": ("CHAR", "Character"),
    "byte": ("BYTE", "Byte"),
    "short": ("SHORT", "Short"),
    "int": ("INT", "Integer"),
    "long": ("LONG", "Long"),
    "big_integer": ("BIG_INTEGER", "BigInteger"),
    "float": ("FLOAT", "Float"),
    "double": ("DOUBLE", "Double"),
    "decimal": ("BIG_DECIMAL", "BigDecimal"),
    "boolean": ("BOOLEAN", "Boolean"),
    "date": ("DATE", "Date"),
    "time": ("TIME", "Time"),
    "datetime": ("DATETIME", "Date"),
    "bytes": ("BLOB", "byte[]"),
    "record": ("RECORD", "Record"),
    "array": ("ARRAY", "ArrayValue"),
    "any": ("UNDEFINED", "Object"),
}
_KINDS = {
    bool: "boolean",
    int: "long",
    float: "double",
    Decimal: "decimal",
    str: "string",
    datetime: "datetime",
    date: "date",
    time: "time",
    bytes: "bytes",
    dict: "record",
    list: "array",
}
"""The kind of a value that has no declared type. A subclass stands before its base."""
_DAYS = "Mon Tue Wed Thu Fri Sat Sun".split()  # noqa: SIM905
_MONTHS = "Jan Feb Mar Apr May Jun Jul Aug Sep Oct Nov Dec".split()  # noqa: SIM905
_PLAIN_CELLS = WriteOptions()


def _kind(value: Any, declared: Type | None) -> str:
    if value is None:
        return declared.kind if declared and declared.kind in _LABELS else "any"
    found = next((base for base in _KINDS if isinstance(value, base)), None)
    expected = PYTHON_CLASSES.get(declared.kind) if declared else None
    if declared and found and (found is expected or (found, expected) == (int, float)):
        return declared.kind
    if found is int and not -(2**63) <= value < 2**63:
        return "big_integer"
    return _KINDS[found] if found else "any"


def _label(value: Any, declared: Type | None) -> str:
    if (kind := _kind(value, declared)) != "array":
        return _LABELS[kind][0]
    items = [item for item in value or () if item is not None] or [None]
    labels = {_label(item, declared.item if declared else None) for item in items}
    return f"ARRAY of {labels.pop() if len(labels) == 1 else 'UNDEFINED'}"


def _text(value: Any) -> str:
    if isinstance(value, list):
        return f"[{', '.join(map(_text, value))}]"
    if isinstance(value, datetime):
        day = f"{_DAYS[value.weekday()]} {_MONTHS[value.month - 1]}"
        return f"{day} {value:%d %H:%M:%S} {value.tzname() or 'UTC'} {value.year}"
    if isinstance(value, str) and len(value) > _LONGEST_TEXT:
        return f"{value[:_LONGEST_TEXT]}...{len(value)}"
    text = cell_text(value, _PLAIN_CELLS)
    return "null" if text is None else text


def _field(index: int, name: str, value: Any, declared: Type | None) -> str:
    line = f"    {index}:[{name}]:{_label(value, declared)}=[{_text(value)}]"
    return f"{line}\n" if value is None else f"{line}:{_LABELS[_kind(value, declared)][1]}\n"


class ConsoleEncoder(Struct, frozen=True):
    nesting: int

    def encode(self, records: list[Row] | Columnar, shape: Shape) -> Part:
        def dump(row: Row) -> bytes:
            fields = enumerate(rebuild(row, self.nesting, builtin, builtin).items())
            return "".join(
                _field(n, key, it, shape.types.get(key)) for n, (key, it) in fields
            ).encode()

        dumps, refused = each_encoded(records, dump)
        return Part(PickleBuffer(_BETWEEN_RECORDS.join(dumps)), len(dumps), refused=refused)


class ConsoleSink(FileSink):
    def __init__(self, file: OutputFile) -> None:
        super().__init__(file)
        self.encoder = ConsoleEncoder(file.limits.nesting)
        self._count = 0

    def write(self, part: Part) -> None:
        if part.count:
            records = enumerate(bytes(part.data).split(_BETWEEN_RECORDS), self._count)
            layout = _RULE + b"%d - Record (MODIFIED) {\n%b}\n\n"
            self.file.write_text(b"".join(layout % record for record in records))
            self._count += part.count

    def finish(self) -> None:
        self.file.write_text(_RULE + b"%d records\n" % self._count)


def write(file: OutputFile, shape: Shape) -> ConsoleSink:
    return ConsoleSink(file)
