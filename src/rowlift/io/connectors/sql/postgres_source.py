"""A query on Postgres, streamed by COPY in a read-only transaction."""

from __future__ import annotations

from collections.abc import Generator, Iterator
from contextlib import closing
from typing import TYPE_CHECKING, Any

from rowlift.io.connectors.sql import json_arrays
from rowlift.io.connectors.sql.postgres_chunks import CopyChunk
from rowlift.io.connectors.sql.postgres_link import PostgresLink
from rowlift.io.connectors.sql.postgres_types import Base, Types
from rowlift.io.connectors.sql.source import Heading, statement_of
from rowlift.io.files.input_file import HeldBytes
from rowlift.model.delivery import Outage
from rowlift.model.errors import Place, RunError
from rowlift.model.specs import Limits
from rowlift.model.types import Type, json_type

if TYPE_CHECKING:
    from psycopg import Column, Connection

_SETTINGS = (
    "SET TRANSACTION READ ONLY; SET LOCAL DateStyle = ISO; SET LOCAL IntervalStyle = iso_8601;"
    " SET LOCAL extra_float_digits = 3; SET LOCAL bytea_output = hex"
)
_KINDS = {
    "bool": "boolean",
    "int2": "short",
    "int4": "int",
    "int8": "long",
    "float4": "double",
    "float8": "double",
    "numeric": "decimal",
    "date": "date",
    "time": "time",
    "timestamp": "datetime",
    "timestamptz": "datetime",
    "bytea": "bytes",
    "json": "any",
    "jsonb": "any",
}
_ITEM_KINDS = {"numeric": "double", "bytea": "string", "date": "string", "time": "string"}
_ITEM_KINDS |= {"timestamp": "string", "timestamptz": "string"}
"""An array is read as JSON, which has no timestamp types."""


def read(url: str, query: str, limits: Limits) -> Generator[Any, None, None]:
    link, query = PostgresLink(url), statement_of(query)
    try:
        with link.failures(), closing(link.connect()) as connection:
            connection.execute(_SETTINGS)
            yield (heading := _heading(connection, link.label, query))
            yield from _chunks(connection, heading, query, limits.chunk_bytes)
    except Outage as outage:
        fix = "check the credentials" if outage.denied else "check the server, then run again"
        raise RunError(f"cannot read: {outage.cause}", fix, Place(link.label)) from None


def _heading(connection: Connection[Any], source: str, query: str) -> Heading:
    # Asking for binary results rules out a second statement.
    described = connection.execute(f"SELECT * FROM ({query}) q LIMIT 0".encode(), binary=True)
    if not (columns := described.description):
        raise RunError("the query has no columns", "select at least one", Place(source))
    known = Types(connection)
    types = {it.name: _declared(it, known.base(it.type_code, -1)) for it in columns}
    return Heading(source, tuple(it.name for it in columns), types)


def _declared(column: Column, base: Base) -> Type:
    if base.form == "array":
        json = column.name if base.holds_json else None
        return Type("array", item=_item(base.parts[0]), json=json)
    kind = _KINDS.get(base.name, "string")
    if kind == "decimal" and 0 <= (column.scale or 0) <= (column.precision or 0):
        return Type(kind, precision=column.precision or 0, scale=column.scale or 0)
    if kind == "any":
        return json_type(column.name)
    return Type(kind, zone="UTC" if base.name == "timestamptz" else "")


def _item(base: Base) -> Type:
    if base.form == "composite":
        return Type("record", fields=tuple(zip(base.names, map(_item, base.parts), strict=True)))
    if base.form == "array":
        return Type("array", item=_item(base.parts[0]))
    kind = _ITEM_KINDS.get(base.name) or _KINDS.get(base.name, "string")
    return json_type() if kind == "any" else Type(kind)


def _selected(column: str, declared: Type) -> str:
    if declared.kind != "array":
        return column
    return json_arrays.selected(column) if declared.json else f"to_json({column})"


def _chunks(
    connection: Connection[Any], heading: Heading, query: str, most: int
) -> Iterator[CopyChunk]:
    aliases = [f"c{at}" for at in range(len(heading.names))]
    chosen = map(_selected, aliases, map(heading.types.__getitem__, heading.names))
    statement = (
        f"COPY (SELECT {', '.join(chosen)} FROM ({query}) q({', '.join(aliases)})) TO STDOUT"
    )
    data, height = bytearray(), 0
    with connection.cursor().copy(statement.encode()) as copy:
        for line in copy:
            data += line
            height += 1
            if len(data) >= most:
                yield CopyChunk(heading, HeldBytes(data, len(data)), height, len(data))
                data, height = bytearray(), 0
    if data:
        yield CopyChunk(heading, HeldBytes(data, len(data)), height, len(data))
