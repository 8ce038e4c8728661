"""The parameters that the databases share."""

import re
from datetime import timedelta
from decimal import Decimal
from typing import Annotated, Any, Literal, TypedDict

from rowlift.catalog.parameters import ABSENT, BadParameter, Default, Parameter, parameters_of
from rowlift.catalog.values import Unset, ValueType, Word, plain_number
from rowlift.model.durations import nanoseconds_in

Config = dict[str, Any]
LONGEST_NAME = 63
"""The longest name in bytes. Postgres would truncate a longer one."""
_PART = r'"(?:[^"\0]|"")+"|[^."\0][^.\0]*'
NewerBy = Annotated[
    Word, "A row is replaced only by a record that is not less in this field.", ABSENT
]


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
    newer_by: NewerBy


class _Source(TypedDict):
    query: Annotated[Word, "One SELECT statement, which runs read-only.", ABSENT]
    table: Annotated[Word, "A table or view to read whole, in place of a query.", ABSENT]
    cursor: Annotated[
        Word, "A column whose values rise. Each run reads only the rows that are new.", ABSENT
    ]
    key: Annotated[
        tuple[Word, ...], "The columns that tell apart rows with the same cursor.", ABSENT
    ]


def _lag(value: Any) -> timedelta | int | Decimal:
    if value is None or value == "":
        raise Unset
    if (nanos := nanoseconds_in(str(value))) is not None:
        return timedelta(microseconds=nanos // 1000)
    if (number := plain_number(value)) is None or number < 0:
        raise ValueError("must be a length of time, such as 10m, or a number from 0")
    return number


_LAG = Parameter(
    "lag",
    ValueType("a length of time or a number", _lag),
    "How far behind the cursor to look for rows that were committed late.",
    ABSENT,
)

DESTINATION, SOURCE = parameters_of(_Destination), (*parameters_of(_Source), _LAG)


def table_name(config: Config) -> tuple[str, ...]:
    """The table, after its schema if it has one. Empty for a query."""
    if "table" not in config:
        return ()
    if not (found := re.fullmatch(rf"(?:({_PART})\.)?({_PART})", config["table"])):
        fix = "write TABLE or SCHEMA.TABLE, with double quotes around a name that has a dot"
        raise BadParameter("table", "cannot read the name of the table", fix)
    parts = [it for it in found.groups() if it]
    return tuple(it[1:-1].replace('""', '"') if it[0] == '"' else it for it in parts)


def _check_table(config: Config, longest: int | None) -> None:
    if longest and any(len(it.encode()) > longest for it in table_name(config)):
        raise BadParameter("table", f"cannot have a name of over {longest} bytes", "shorten it")


def check_destination(config: Config, longest: int | None = None) -> None:
    """`longest` is the most bytes in a name, for a database whose tables may have a schema."""
    _check_table(config, longest)
    check_upsert(config)


def check_upsert(config: Config) -> None:
    if config["mode"] == "upsert" and "key" not in config:
        raise BadParameter("mode", 'needs a "key" to upsert by', "set key to a field, or a list")
    if "newer_by" in config and (config["mode"] == "append" or "key" not in config):
        raise BadParameter("newer_by", "compares only in an upsert", "set mode to upsert, and key")
    if config.get("newer_by") in config.get("key", ()):
        raise BadParameter("newer_by", "cannot compare by a part of the key", "name another field")


def check_source(config: Config, longest: int | None = None) -> None:
    _check_table(config, longest)
    if ("query" in config) == ("table" in config):
        raise BadParameter(None, 'needs either "query" or "table"', "set just one of them")
    for name in "lag", "key":
        if name in config and "cursor" not in config:
            raise BadParameter(name, f'has no use for "{name}" without a "cursor"', "set cursor")
    if "lag" in config and "key" not in config:
        fix = "set key to the columns that identify a row"
        raise BadParameter("lag", 'needs a "key" to know the rows that it has read', fix)
