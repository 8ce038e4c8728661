"""SQLite files."""

from __future__ import annotations

import os

from rowlift.catalog.declaration import declare
from rowlift.catalog.parameters import ABSENT, BadParameter, Parameter
from rowlift.catalog.paths import path_from
from rowlift.catalog.values import Word, value_type
from rowlift.io.connectors.sql import parameters
from rowlift.io.connectors.sql.parameters import Config
from rowlift.model.errors import PipelineError
from rowlift.model.flow import Shape, Sink, Source
from rowlift.model.specs import Limits, is_address

_SCHEME = "sqlite:///"


def open_source(config: Config, folder: str, limits: Limits) -> Source:
    """Read the rows of a query, or of a table. The same run may write to the same file."""
    from rowlift.io.connectors.sql.source import QuerySource
    from rowlift.io.connectors.sql.sqlite_source import SQLiteReader

    table = (config["table"],) if "table" in config else ()
    return QuerySource(SQLiteReader(_path(config, folder)), table, config, limits)


def open_sink(config: Config, folder: str, shape: Shape, limits: Limits) -> Sink:
    """Write rows to a table. A run on a file is one transaction, and a refused row is a reject."""
    from rowlift.io.connectors.sql.sink import TableSink
    from rowlift.io.connectors.sql.sqlite import SQLite

    path = _path(config, folder)
    return TableSink(os.path.realpath(path), SQLite(path), (config["table"],), config, shape)


def _path(config: Config, folder: str) -> str:
    path = path_from(folder, config.get("path") or config["url"].removeprefix(_SCHEME))
    if is_address(path):
        raise PipelineError("SQLite needs a file on this machine", "set path to one")
    return path


def _check(config: Config) -> None:
    if ("path" in config) == ("url" in config):
        raise BadParameter(None, 'needs either "path" or "url"', "set path to the file")
    if "url" in config and not config["url"].startswith(_SCHEME):
        raise BadParameter("url", f"needs a url that starts with {_SCHEME}", "or set path instead")
    if (config.get("path") or config["url"].removeprefix(_SCHEME)) in ("", ":memory:"):
        raise BadParameter(None, "needs a file", "set path to one")
    if "\0" in config.get("table", ""):
        raise BadParameter("table", "cannot have a NUL in the name of a table")


def _check_source(config: Config) -> None:
    _check(config)
    parameters.check_source(config)


def _check_destination(config: Config) -> None:
    _check(config)
    parameters.check_destination(config)


_FILE = (
    Parameter("path", value_type(Word), "The database's file.", ABSENT),
    Parameter("url", value_type(Word), f"`{_SCHEME}PATH`, in place of a path.", ABSENT),
)
ENTRIES = [
    declare(
        "sqlite", "source", open_source, parameters=_FILE + parameters.SOURCE, check=_check_source
    ),
    declare(
        "sqlite",
        "destination",
        open_sink,
        parameters=_FILE + parameters.DESTINATION,
        check=_check_destination,
    ),
]
