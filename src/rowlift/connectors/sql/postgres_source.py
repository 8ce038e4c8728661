"""A query on Postgres, streamed by COPY in a read-only transaction."""

from __future__ import annotations

from collections.abc import Generator, Iterator
from contextlib import closing
from typing import TYPE_CHECKING, Any

from rowlift.connectors.sql.postgres_chunks import CopyChunk
from rowlift.connectors.sql.postgres_link import Link
from rowlift.connectors.sql.source import Heading, statement_of
from rowlift.formats.input_file import Held
from rowlift.model.delivery import Outage
from rowlift.model.errors import Place, RunError
from rowlift.model.specs import Limits
from rowlift.model.types import Type

if TYPE_CHECKING:
    from psycopg import Connection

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
_TYPES = "SELECT oid, typname, typcategory = 'A' FROM pg_type WHERE oid = ANY(%s::oid[])"


def read(url: str, query: str, limits: Limits) -> Generator[Any, None, None]:
    link, query = Link(url), statement_of(query)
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
    found = connection.execute(_TYPES, [[it.type_code for it in columns]])
    kinds = {oid: "array" if many else _KINDS.get(name, "string") for oid, name, many in found}
    types = {
        it.name: Type(kind, precision=it.precision, scale=it.scale)
        if (kind := kinds[it.type_code]) == "decimal"
        and 0 <= (it.scale or 0) <= (it.precision or 0)
        else Type(kind)
        for it in columns
    }
    return Heading(source, tuple(it.name for it in columns), types)


def _chunks(
    connection: Connection[Any], heading: Heading, query: str, most: int
) -> Iterator[CopyChunk]:
    aliases = [f"c{at}" for at in range(len(heading.names))]
    chosen = [
        f"to_json({alias})" if heading.types[name].kind == "array" else alias
        for alias, name in zip(aliases, heading.names, strict=True)
    ]
    statement = (
        f"COPY (SELECT {', '.join(chosen)} FROM ({query}) q({', '.join(aliases)})) TO STDOUT"
    )
    data, height = bytearray(), 0
    with connection.cursor().copy(statement.encode()) as copy:
        for line in copy:
            data += line
            height += 1
            if len(data) >= most:
                yield CopyChunk(heading, Held(data, len(data)), height, len(data))
                data, height = bytearray(), 0
    if data:
        yield CopyChunk(heading, Held(data, len(data)), height, len(data))
