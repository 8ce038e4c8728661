"""Small functions that fit one calling convention to another. They lift with what they wrap."""

from __future__ import annotations

import decimal
from typing import Any

from msgspec.structs import replace

from rowlift.model.functions import ROLE_ARGUMENTS, Loaded, Role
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
    from rowlift.engine.envelope import on_message

    function, config = inner.call, _config_of(inner)

    def given(record: dict[str, Any]) -> Any:
        return function(record) if config is None else function(record, config)

    def call(row: Row) -> Any:
        return given({"key": None, "value": row, "metadata": {}})

    def transform(row: Row) -> Any:
        record = call(row)
        return None if record is None else record["value"]

    return Loaded(
        transform if role == "record" else call,
        on_message=on_message(given, role),
        waits=inner.waits,
    )


def on_field(inner: Loaded, field: str) -> Loaded:
    """Filter whole records by a condition on one field, which reads as null where absent."""
    condition, config = inner.call, _config_of(inner)

    def on_key(row: Row) -> Any:
        value = row.get(field)
        return condition(value, row) if config is None else condition(value, row, config)

    return Loaded(on_key, waits=inner.waits)


def on_group(inner: Loaded) -> Loaded:
    """Give an aggregate the rows of its group, which are its field's value until then."""
    function, config = inner.call, _config_of(inner)

    def of_rows(value: Any, row: Row) -> Any:
        return function(value) if config is None else function(value, config)

    return Loaded(of_rows, waits=inner.waits)


def _config_of(inner: Loaded) -> Any:
    """The config, passed as its own argument so that the analysis can tell it from the row."""
    return inner.extra[0] if inner.extra else None


def called_in(context: decimal.Context, inner: Loaded, role: Role) -> Loaded:
    function, extra = inner.call, inner.extra

    def of_row(row: Any) -> Any:
        with decimal.localcontext(context):
            return function(row, extra[0]) if extra else function(row)

    def of_value(value: Any, row: Any) -> Any:
        with decimal.localcontext(context):
            return function(value, row, extra[0]) if extra else function(value, row)

    def of_message(*arguments: Any) -> Any:
        assert inner.on_message
        with decimal.localcontext(context):
            return inner.on_message(*arguments)

    def with_state(*arguments: Any) -> Any:
        with decimal.localcontext(context):
            return function(*arguments)

    if inner.takes_state:
        return replace(inner, call=with_state)
    call = of_row if len(ROLE_ARGUMENTS[role]) == 1 else of_value
    return replace(inner, call=call, extra=(), on_message=inner.on_message and of_message)
