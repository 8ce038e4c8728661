"""PostgreSQL."""

from __future__ import annotations

import re

from rowlift.catalog.declaration import declare
from rowlift.catalog.parameters import BadParameter, Parameter
from rowlift.catalog.values import Word, value_type
from rowlift.io.connectors.sql import parameters
from rowlift.io.connectors.sql.parameters import LONGEST_NAME, Config
from rowlift.model.extras import needs_extra
from rowlift.model.flow import Shape, Sink, Source
from rowlift.model.specs import Limits

_PART = r'"(?:[^"\0]|"")+"|[^."\0][^.\0]*'


def open_source(config: Config, folder: str, limits: Limits) -> Source:
    """Stream the rows of a query, or of a table, from one read-only transaction."""
    from rowlift.io.connectors.sql.postgres_source import PostgresReader
    from rowlift.io.connectors.sql.source import QuerySource

    table = _name(config["table"]) if "table" in config else ()
    return QuerySource(PostgresReader(config["url"]), table, config, limits)


def open_sink(config: Config, folder: str, shape: Shape, limits: Limits) -> Sink:
    """Load a table by COPY. A run on a file is one transaction, and a refused row is a reject.

    The table may be written `schema.table`. Names keep their case.
    """
    with needs_extra("postgres"):
        from rowlift.io.connectors.sql.postgres import Postgres
    from rowlift.io.connectors.sql.sink import TableSink

    url = config["url"]
    return TableSink(url, Postgres(url), _name(config["table"]), config, shape)


def _name(written: str) -> tuple[str, ...]:
    if not (found := re.fullmatch(rf"(?:({_PART})\.)?({_PART})", written)):
        fix = "write TABLE or SCHEMA.TABLE, with double quotes around a name that has a dot"
        raise BadParameter("table", "cannot read the name of the table", fix)
    parts = [it for it in found.groups() if it]
    name = tuple(it[1:-1].replace('""', '"') if it[0] == '"' else it for it in parts)
    if any(len(it.encode()) > LONGEST_NAME for it in name):
        raise BadParameter(
            "table", f"cannot have a name of over {LONGEST_NAME} bytes", "shorten it"
        )
    return name


def _check_source(config: Config) -> None:
    parameters.check_source(config)
    if "table" in config:
        _name(config["table"])


def _check_destination(config: Config) -> None:
    parameters.check_destination(config)
    _name(config["table"])


_URL = Parameter(
    "url", value_type(Word), "`postgresql://USER:PASSWORD@HOST/DATABASE`. Give it as a secret."
)
ENTRIES = [
    declare(
        "postgres",
        "source",
        open_source,
        parameters=(_URL, *parameters.SOURCE),
        check=_check_source,
    ),
    declare(
        "postgres",
        "destination",
        open_sink,
        parameters=(_URL, *parameters.DESTINATION),
        check=_check_destination,
    ),
]
