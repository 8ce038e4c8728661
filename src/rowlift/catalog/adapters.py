"""Small functions that fit one calling convention to another. They lift with what they wrap."""

from __future__ import annotations

from typing import Any

from rowlift.model.functions import Loaded, Role
from rowlift.model.types import Row


def _same_value(value: Any, row: Row) -> Any:
    return value


def _any_value(value: Any, row: Row) -> bool:
    return True


def _same_row(row: Row) -> Row:
    return row


def _any_row(row: Row) -> bool:
    return True


IDLE_FUNCTIONS: dict[Role, Loaded] = {
    "field": Loaded(_same_value),
    "condition": Loaded(_any_value),
    "record": Loaded(_same_row),
    "filter": Loaded(_any_row),
}


def enveloped(inner: Loaded, role: Role) -> Loaded:
    """Give the function DataCater's record, of which the row is the `value`."""
    function = inner.call

    def call(row: Row, *extra: Any) -> Any:
        return function({"key": None, "value": row, "metadata": {}}, *extra)

    def transform(row: Row, *extra: Any) -> Any:
        record = function({"key": None, "value": row, "metadata": {}}, *extra)
        return None if record is None else record["value"]

    return Loaded(transform if role == "record" else call, inner.extra)


def on_field(inner: Loaded, field: str) -> Loaded:
    """Filter whole records by a condition on one field, which reads as null where absent."""
    condition, parts = inner.call, tuple(field.split("."))

    def on_key(row: Row, *extra: Any) -> Any:
        return condition(row.get(field), row, *extra)

    def on_path(row: Row, *extra: Any) -> Any:
        if field in row:
            return condition(row[field], row, *extra)
        value: Any = row
        for part in parts:
            value = value.get(part) if isinstance(value, dict) else None
        return condition(value, row, *extra)

    return Loaded(on_path if len(parts) > 1 else on_key, inner.extra)
