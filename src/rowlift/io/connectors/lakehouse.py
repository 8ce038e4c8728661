"""Delta and Iceberg tables."""

import os
from collections.abc import Mapping
from typing import TYPE_CHECKING, Annotated, Any, Literal, TypedDict

from rowlift.catalog.declaration import declare
from rowlift.catalog.parameters import ABSENT, BadParameter, Default
from rowlift.catalog.paths import path_from
from rowlift.catalog.values import Path, Word
from rowlift.io.connectors.sql.parameters import NewerBy, check_upsert
from rowlift.model.flow import Shape, Sink, Source
from rowlift.model.specs import Limits, is_address

if TYPE_CHECKING:
    from rowlift.io.tables.table import LakeTable

_SQLITE = "sqlite:///"


class _Writing(TypedDict):
    partition_by: Annotated[tuple[Word, ...], "The fields that partition a new table.", ABSENT]
    commit_seconds: Annotated[
        float, "How long a record of an endless input may wait for its commit.", Default(60)
    ]


class DeltaSource(TypedDict):
    path: Annotated[Path, "The table's folder, here or in an object store."]
    storage_options: Annotated[
        dict[str, str], "deltalake's settings for the store, in place of the environment's.", ABSENT
    ]


class DeltaDestination(DeltaSource, _Writing):
    mode: Annotated[
        Literal["append", "upsert", "replace"],
        "`upsert` updates the row that has the same key. `replace` empties the table first.",
        Default("append"),
    ]
    key: Annotated[tuple[Word, ...], "For an upsert, the fields that identify a row.", ABSENT]
    newer_by: NewerBy


class IcebergSource(TypedDict):
    catalog: Annotated[
        str | dict[str, str],
        "A name in pyiceberg's settings, or a map of properties such as `uri` and `warehouse`.",
    ]
    table: Annotated[Word, "Its namespace and name, as in `sales.orders`."]


class IcebergDestination(IcebergSource, _Writing):
    mode: Annotated[
        Literal["append", "replace"], "`replace` empties the table first.", Default("append")
    ]


def _delta(config: DeltaSource) -> "LakeTable":
    from rowlift.io.tables.delta import Delta

    return Delta(config["path"], config.get("storage_options", {}))


def _iceberg(config: IcebergSource, folder: str) -> "LakeTable":
    from rowlift.io.tables.iceberg import Iceberg

    if isinstance(catalog := config["catalog"], str):
        return Iceberg(catalog, {}, config["table"])
    properties = dict(catalog)
    if (uri := properties.get("uri", "")).startswith(_SQLITE):
        properties["uri"] = _SQLITE + os.path.abspath(path_from(folder, uri.removeprefix(_SQLITE)))
        # To any other kind of catalogue, the warehouse may be a name.
        if not is_address(warehouse := properties.get("warehouse", "warehouse")):
            properties["warehouse"] = os.path.abspath(path_from(folder, warehouse))
    return Iceberg(properties.pop("name", "default"), properties, config["table"])


def _source(table: "LakeTable", limits: Limits) -> Source:
    from rowlift.io.tables.source import TableSource

    return TableSource(table, limits)


def _sink(table: "LakeTable", config: Mapping[str, Any], shape: Shape) -> Sink:
    from rowlift.io.tables.sink import TableSink

    return TableSink(table, config, shape)


def read_delta(config: DeltaSource, folder: str, limits: Limits) -> Source:
    """Read the current version of a Delta table."""
    return _source(_delta(config), limits)


def write_delta(config: DeltaDestination, folder: str, shape: Shape, limits: Limits) -> Sink:
    """Write a Delta table in one commit. The table, and any column that it lacks, is created."""
    return _sink(_delta(config), config, shape)


def read_iceberg(config: IcebergSource, folder: str, limits: Limits) -> Source:
    """Read the current snapshot of an Iceberg table."""
    return _source(_iceberg(config, folder), limits)


def write_iceberg(config: IcebergDestination, folder: str, shape: Shape, limits: Limits) -> Sink:
    """Write an Iceberg table in one commit. The table, and any column that it lacks, is created."""
    return _sink(_iceberg(config, folder), config, shape)


def _check(config: dict[str, Any]) -> None:
    if "mode" in config:
        check_upsert(config)
    if "newer_by" in config and config["mode"] == "replace":
        raise BadParameter("newer_by", "compares only in an upsert", "set mode to upsert")
    if not config.get("commit_seconds", 1) > 0:
        raise BadParameter("commit_seconds", "needs commit_seconds to be more than 0")
    if "table" in config and "." not in config["table"].strip("."):
        raise BadParameter("table", "needs the table's namespace", "write it as in sales.orders")


ENTRIES = [
    declare("delta", "source", read_delta),
    declare("delta", "destination", write_delta, check=_check),
    declare("iceberg", "source", read_iceberg, check=_check),
    declare("iceberg", "destination", write_iceberg, check=_check),
]
