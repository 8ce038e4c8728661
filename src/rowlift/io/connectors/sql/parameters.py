"""The parameters that the two databases share."""

from typing import Annotated, Any, Literal, TypedDict

from rowlift.catalog.parameters import ABSENT, BadParameter, Default, parameters_of
from rowlift.catalog.values import Word

Config = dict[str, Any]
LONGEST_NAME = 63
"""The longest name in bytes. Postgres would truncate a longer one."""


class _Destination(TypedDict):
    table: Annotated[Word, "It is created if absent."]
    mode: Annotated[
        Literal["append", "upsert", "replace"],
        "`upsert` updates the row that has the same key. `replace` empties the table first.",
        Default("append"),
    ]
    key: Annotated[
        tuple[Word, ...], "The fields that identify a row, and a new table's primary key.", ABSENT
    ]
    newer_by: Annotated[
        Word, "A row is replaced only by a record that is not less in this field.", ABSENT
    ]


class _Source(TypedDict):
    query: Annotated[Word, "One SELECT statement, which runs read-only.", ABSENT]
    table: Annotated[Word, "A table or view to read whole, in place of a query.", ABSENT]


DESTINATION, SOURCE = parameters_of(_Destination), parameters_of(_Source)


def check_destination(config: Config) -> None:
    if config["mode"] == "upsert" and "key" not in config:
        raise BadParameter("mode", 'needs a "key" to upsert by', "set key to a field, or a list")
    if "newer_by" in config and (config["mode"] == "append" or "key" not in config):
        raise BadParameter("newer_by", "compares only in an upsert", "set mode to upsert, and key")
    if config.get("newer_by") in config.get("key", ()):
        raise BadParameter("newer_by", "cannot compare by a part of the key", "name another field")


def check_source(config: Config) -> None:
    if ("query" in config) == ("table" in config):
        raise BadParameter(None, 'needs either "query" or "table"', "set just one of them")
