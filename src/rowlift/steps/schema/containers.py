"""Arrays and records as they arrive: whole, or as the JSON text of a cell."""

from __future__ import annotations

from typing import Any

from rowlift.io.formats.json.codec import loads
from rowlift.model.entity import FieldDef
from rowlift.model.errors import Invalid
from rowlift.model.spelling.faults import Unfit


def _from_cell(text: str, field: FieldDef) -> Any:
    text = text.strip()
    if not text or text in field.null_values:
        return None
    try:
        return loads(text)
    except Invalid as invalid:
        repeated = invalid.problems[0].code == "repeated_key"
        raise Unfit("is not valid JSON", str(invalid) if repeated else "") from None


def as_array(value: Any, field: FieldDef, converts: bool = True) -> list[Any] | None:
    lenient = converts and not field.strict_arrays
    if converts and isinstance(value, str) and (not lenient or value.lstrip()[:1] in "["):
        value = _from_cell(value, field)
    if value is None or isinstance(value, list):
        return value
    if isinstance(value, tuple):
        return list(value)
    if not lenient:
        raise Unfit("is not an array")
    return None if isinstance(value, str) and value.strip() in field.null_values else [value]


def as_record(value: Any, field: FieldDef, converts: bool = True) -> dict[str, Any] | None:
    if converts and isinstance(value, str):
        value = _from_cell(value, field)
    if converts and not field.strict_arrays and isinstance(value, list) and len(value) == 1:
        (value,) = value
    if value is None or isinstance(value, dict):
        return value
    raise Unfit("is not a record")
