"""DuckDB files."""

from __future__ import annotations

import os
import sys
from functools import partial

from rowlift.catalog.declaration import declare
from rowlift.catalog.parameters import Parameter
from rowlift.catalog.paths import path_from
from rowlift.catalog.values import Word, value_type
from rowlift.io.connectors.sql import parameters
from rowlift.io.connectors.sql.parameters import Config
from rowlift.model.errors import PipelineError
from rowlift.model.flow import Shape, Sink, Source
from rowlift.model.specs import Limits, is_address


def open_source(config: Config, folder: str, limits: Limits) -> Source:
    """Read the rows of a query, or of a table. The same run may write to the same file."""
    from rowlift.io.connectors.sql.duckdb_source import DuckDBReader
    from rowlift.io.connectors.sql.source import QuerySource

    reader = DuckDBReader(_path(config, folder))
    return QuerySource(reader, parameters.table_name(config), config, limits)


def open_sink(config: Config, folder: str, shape: Shape, limits: Limits) -> Sink:
    """Write rows to a table. A run on a file is one transaction, and a refused row is a reject.

    The table may be written `schema.table`.
    """
    from rowlift.io.connectors.sql.duckdb import DuckDB
    from rowlift.io.connectors.sql.sink import TableSink

    path, table = _path(config, folder), parameters.table_name(config)
    return TableSink(os.path.realpath(path), DuckDB(path), table, config, shape)


def _path(config: Config, folder: str) -> str:
    path = path_from(folder, config["path"])
    if is_address(path) or config["path"].startswith((":memory:", "md:")):
        raise PipelineError("DuckDB needs a file on this machine", "set path to one")
    return path


_PATH = Parameter("path", value_type(Word), "The database's file.")
ENTRIES = [
    declare(
        "duckdb",
        "source",
        open_source,
        parameters=(_PATH, *parameters.SOURCE),
        check=partial(parameters.check_source, longest=sys.maxsize),
    ),
    declare(
        "duckdb",
        "destination",
        open_sink,
        parameters=(_PATH, *parameters.DESTINATION),
        check=partial(parameters.check_destination, longest=sys.maxsize),
    ),
]
