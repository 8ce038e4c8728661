"""PostgreSQL."""

from __future__ import annotations

from functools import partial

from rowlift.catalog.declaration import declare
from rowlift.catalog.parameters import Parameter
from rowlift.catalog.values import Word, value_type
from rowlift.io.connectors.sql import parameters
from rowlift.io.connectors.sql.parameters import LONGEST_NAME, Config
from rowlift.model.extras import needs_extra
from rowlift.model.flow import Shape, Sink, Source
from rowlift.model.specs import Limits


def open_source(config: Config, folder: str, limits: Limits) -> Source:
    """Stream the rows of a query, or of a table, from one read-only transaction."""
    from rowlift.io.connectors.sql.postgres_source import PostgresReader
    from rowlift.io.connectors.sql.source import QuerySource

    table = parameters.table_name(config)
    return QuerySource(PostgresReader(config["url"]), table, config, limits)


def open_sink(config: Config, folder: str, shape: Shape, limits: Limits) -> Sink:
    """Load a table by COPY. A run on a file is one transaction, and a refused row is a reject.

    The table may be written `schema.table`. Names keep their case.
    """
    with needs_extra("postgres"):
        from rowlift.io.connectors.sql.postgres import Postgres
    from rowlift.io.connectors.sql.sink import TableSink

    url = config["url"]
    return TableSink(url, Postgres(url), parameters.table_name(config), config, shape)


_URL = Parameter(
    "url", value_type(Word), "`postgresql://USER:PASSWORD@HOST/DATABASE`. Give it as a secret."
)
ENTRIES = [
    declare(
        "postgres",
        "source",
        open_source,
        parameters=(_URL, *parameters.SOURCE),
        check=partial(parameters.check_source, longest=LONGEST_NAME),
    ),
    declare(
        "postgres",
        "destination",
        open_sink,
        parameters=(_URL, *parameters.DESTINATION),
        check=partial(parameters.check_destination, longest=LONGEST_NAME),
    ),
]
