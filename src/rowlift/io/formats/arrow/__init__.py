"""Parquet, Arrow IPC, and the conversions between Arrow data and records.

A worker that handles only plain columns needs Polars alone, so the modules it loads (`chunks`,
`encoder`, `layout`, `series`) import pyarrow late or never.
"""

from typing import Any

from rowlift.model.types import Row, Type, json_type


def restore(record: Row, context: dict[str, Any]) -> Row:
    """The typed values of a reject's record, given as JSON reads it."""
    from rowlift.io.formats.arrow.originals import restored

    return restored(record, context)


def types_of(context: dict[str, Any]) -> dict[str, Type]:
    """The column types of the file that a reject came from."""
    from rowlift.io.formats.arrow.originals import schema_in
    from rowlift.io.formats.arrow.types import declared_types

    json = context.get("json", ())
    types = declared_types(schema_in(context)).items()
    return {name: json_type(name) if name in json else it for name, it in types}
