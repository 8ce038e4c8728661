"""Iceberg tables, through pyiceberg."""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from functools import cached_property

import pyarrow as pa
from pyarrow import types

from rowlift.io.formats.arrow.types import DataType
from rowlift.io.tables.fitting import common_type
from rowlift.io.tables.table import Batches, Config, gathered
from rowlift.model.errors import Place, RunError
from rowlift.model.extras import needs_extra
from rowlift.model.flow import Commit
from rowlift.model.specs import MIB

with needs_extra("iceberg"):
    from pyiceberg.catalog import Catalog, load_catalog
    from pyiceberg.exceptions import NoSuchNamespaceError, NoSuchTableError
    from pyiceberg.io.pyarrow import ArrowScan
    from pyiceberg.table import Table, Transaction

_APPEND_BYTES = 128 * MIB
"""pyiceberg holds what it is given in memory, so it is given this much at a time."""


class Iceberg:
    format = "Iceberg"

    def __init__(self, catalog: str | None, properties: dict[str, str], name: str) -> None:
        self.name, self._catalog_name, self._properties = name, catalog, properties
        self._table: Table | None = None

    @cached_property
    def _catalog(self) -> Catalog:
        return load_catalog(self._catalog_name, **self._properties)

    def schema(self) -> pa.Schema | None:
        try:
            self._table = self._catalog.load_table(self.name)
        except (NoSuchTableError, NoSuchNamespaceError):
            return None
        from pyiceberg.io.pyarrow import schema_to_pyarrow

        schema: pa.Schema = schema_to_pyarrow(self._table.schema(), include_field_ids=False)
        return schema

    def batches(self, columns: list[str] | None = None) -> Iterator[pa.RecordBatch]:
        assert self._table
        table, scan = self._table, self._table.scan(selected_fields=tuple(columns or "*"))
        reader = ArrowScan(table.metadata, table.io, scan.projection(), scan.row_filter)
        # Given all the files at once, the reader would load them all before they are asked for.
        for task in scan.plan_files():
            yield from reader.to_record_batches([task])

    def stored(self, kind: DataType) -> DataType | None:
        found = pa.time64("us") if types.is_time(kind) else common_type(kind)
        return pa.int32() if found in (pa.int8(), pa.int16()) else found

    def last_commit(self, writer: str) -> Commit | None:
        stored = self._table and self._table.properties.get(_property(writer))
        return Commit.parse(stored) if stored else None

    def write(
        self,
        schema: pa.Schema,
        batches: Batches,
        config: Config,
        writer: str,
        commit: Commit | None,
    ) -> None:
        marks = {_property(writer): str(commit)} if commit else {}
        with self._transaction(schema, config.get("partition_by", ())) as transaction:
            if self._table and config["mode"] == "replace":
                with warnings.catch_warnings(action="ignore", category=UserWarning):
                    transaction.delete("true")
            for rows in gathered(batches(), _APPEND_BYTES):
                transaction.append(rows, marks)
            # Unlike a snapshot's properties, the table's outlast the expiry of snapshots.
            if marks:
                transaction.set_properties(marks)

    def _transaction(self, schema: pa.Schema, partition_by: tuple[str, ...]) -> Transaction:
        if self._table is None:
            self._catalog.create_namespace_if_not_exists(Catalog.namespace_from(self.name))
            created = self._catalog.create_table_transaction(self.name, schema)
            with created.update_spec() as spec:
                for name in partition_by:
                    spec.add_identity(name)
            return created
        own = tuple(it.name for it in self._table.spec().fields)
        if partition_by not in ((), own):
            cause = f"the table is partitioned by {', '.join(own) or 'no field'}"
            raise RunError(cause, "remove partition_by, or make it the same", Place(self.name))
        transaction, known = self._table.transaction(), self._table.schema().as_arrow().names
        if new := [it for it in schema if it.name not in known]:
            with transaction.update_schema() as update:
                update.union_by_name(pa.schema(new))
        return transaction


def _property(writer: str) -> str:
    return f"rowlift.commit.{writer}"
