"""MySQL and MariaDB."""

from __future__ import annotations

from functools import partial

from rowlift.catalog.declaration import declare
from rowlift.catalog.parameters import Parameter
from rowlift.catalog.values import Word, value_type
from rowlift.io.connectors.sql import parameters
from rowlift.io.connectors.sql.parameters import Config
from rowlift.model.flow import Shape, Sink, Source
from rowlift.model.specs import Limits

_LONGEST_NAME = 192
"""64 characters of up to three bytes. The server refuses a name of more characters."""


def open_source(config: Config, folder: str, limits: Limits) -> Source:
    """Stream the rows of a query, or of a table, from one read-only transaction."""
    from rowlift.io.connectors.sql.mysql_source import MySQLReader
    from rowlift.io.connectors.sql.source import QuerySource

    return QuerySource(MySQLReader(config["url"]), parameters.table_name(config), config, limits)


def open_sink(config: Config, folder: str, shape: Shape, limits: Limits) -> Sink:
    """Load a table in strict mode. A run on a file is one transaction, and a refused row a reject.

    The table may be written `database.table`.
    """
    from rowlift.io.connectors.sql.mysql import MySQL
    from rowlift.io.connectors.sql.sink import TableSink

    url = config["url"]
    return TableSink(url, MySQL(url), parameters.table_name(config), config, shape)


_URL = Parameter(
    "url", value_type(Word), "`mysql://USER:PASSWORD@HOST/DATABASE`. Give it as a secret."
)
ENTRIES = [
    entry
    for key in ("mysql", "mariadb")
    for entry in (
        declare(
            key,
            "source",
            open_source,
            parameters=(_URL, *parameters.SOURCE),
            check=partial(parameters.check_source, longest=_LONGEST_NAME),
        ),
        declare(
            key,
            "destination",
            open_sink,
            parameters=(_URL, *parameters.DESTINATION),
            check=partial(parameters.check_destination, longest=_LONGEST_NAME),
        ),
    )
]
