"""Delta tables, through deltalake."""

from __future__ import annotations

import os
from collections.abc import Iterator
from typing import Any

import pyarrow as pa

from rowlift.io.formats.arrow.types import DataType
from rowlift.io.tables.fitting import common_type
from rowlift.io.tables.table import Batches, Config
from rowlift.model.errors import Place, RunError
from rowlift.model.extras import needs_extra
from rowlift.model.flow import Commit
from rowlift.model.specs import is_address

with needs_extra("delta"):
    from deltalake import CommitProperties, DeltaTable, Transaction, write_deltalake
    from deltalake.exceptions import TableNotFoundError

_IN_ORDER = {"datafusion.execution.target_partitions": 1}
_TOKEN_BITS = 32


class Delta:
    format = "Delta"

    def __init__(self, path: str, storage_options: dict[str, str]) -> None:
        self.name, self._given = path, storage_options
        self._table: DeltaTable | None = None

    @property
    def _location(self) -> Any:
        from pathlib import Path

        return self.name if is_address(self.name) else Path(self.name).absolute().as_uri()

    @property
    def _options(self) -> dict[str, str]:
        """The pipeline's own settings for the store, or else those that reach any other object."""
        if self._given or not is_address(self.name):
            return self._given
        from rowlift.io.files.objects import failures, located

        with failures("open", self.name):
            store = located(self.name)[0]
        allows_http = {"allow_http": store.client_options["allow_http"]}
        return {name: str(it) for name, it in (store.config | allows_http).items()}

    def schema(self) -> pa.Schema | None:
        if self._table:
            self._table.update_incremental()
        elif is_address(self.name) or os.path.exists(self.name):
            try:
                self._table = DeltaTable(self._location, storage_options=self._options)
            except TableNotFoundError:
                return None
        if self._table is None:
            return None
        return pa.schema(self._table.schema().to_arrow())  # type: ignore[arg-type]

    def batches(self, columns: list[str] | None = None) -> Iterator[pa.RecordBatch]:
        assert self._table
        scan = self._table.scan(columns, session_config=_IN_ORDER)
        return iter(pa.RecordBatchReader.from_stream(scan))

    def stored(self, kind: DataType) -> DataType | None:
        return common_type(kind)

    def last_commit(self, writer: str) -> Commit | None:
        version = self._table and self._table.transaction_version(_application(writer))
        number, token = divmod(version or 0, 1 << _TOKEN_BITS)
        return Commit(number, f"{token:08x}") if version else None

    def write(
        self,
        schema: pa.Schema,
        batches: Batches,
        config: Config,
        writer: str,
        commit: Commit | None,
    ) -> None:
        properties = None
        if commit:
            # Unlike a commit's metadata, an application's version outlasts the pruning of the log.
            version = commit.number << _TOKEN_BITS | int(commit.token, 16)
            stored = Transaction(_application(writer), version)
            properties = CommitProperties({"rowlift.commit": str(commit)}, None, [stored])
        data = pa.RecordBatchReader.from_batches(schema, batches())
        partitions = list(config.get("partition_by", ())) or None
        if self._table and partitions not in (
            None,
            own := self._table.metadata().partition_columns,
        ):
            cause = f"the table is partitioned by {', '.join(own) or 'no field'}"
            raise RunError(cause, "remove partition_by, or make it the same", Place(self.name))
        if self._table and config["mode"] == "upsert":
            names = (it.replace('"', '""') for it in config["key"])
            same = " AND ".join(f'old."{name}" = new."{name}"' for name in names)
            merge = self._table.merge(
                data, same, "new", "old", merge_schema=True, commit_properties=properties
            )
            merge.when_matched_update_all().when_not_matched_insert_all().execute()
            return
        write_deltalake(
            self._table or self._location,
            data,
            partition_by=partitions,
            mode="overwrite" if config["mode"] == "replace" else "append",
            schema_mode="merge",
            storage_options=self._options,
            commit_properties=properties,
            session_config=_IN_ORDER,
        )


def _application(writer: str) -> str:
    return f"rowlift-{writer}"
