"""A step's records as the table `input`, typed as in a Parquet file, and queries over it."""

from __future__ import annotations

import json
import os
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

import duckdb
import pyarrow as pa
from msgspec.structs import replace

from rowlift.io.connectors.file import open_sink
from rowlift.io.formats.arrow.types import declared_types
from rowlift.model.errors import Place
from rowlift.model.flow import Part, Sample, Shape, Workers
from rowlift.model.sets import Field, SetStep
from rowlift.model.specs import Limits
from rowlift.model.types import Type
from rowlift.steps.sets.database import Database, as_bytes, quoted
from rowlift.steps.sets.fields import is_typed_text, refuse_numerals
from rowlift.steps.sets.keys import NUMERAL
from rowlift.steps.sets.queries import failure, identifier, ordered_names
from rowlift.steps.sets.results import ResultChunk

_MOST_BATCH_ROWS = 1 << 16
_LEAST_ROW_BYTES = 128
_BEFORE_ANY_VALUE = (duckdb.BinderException, duckdb.CatalogException, duckdb.PermissionException)


class SqlInput:
    def __init__(
        self, step: SetStep, shape: Shape, workers: Workers, limits: Limits, concealed: bool
    ) -> None:
        """With `concealed`, no error quotes a value."""
        self._step, self._limits, self._types = step, limits, shape.types
        self._concealed = concealed
        # With more threads, the order of groups and the sums of floats would differ between runs.
        self.database = Database(step, 1)
        self._path = os.path.join(self.database.folder, "input.parquet")
        shape = replace(shape, fixed=False, most_columns=limits.columns)
        self._sink = open_sink({"path": self._path, "format": "parquet"}, ".", shape, limits)
        self._sink.use_workers(workers)
        self.encoder = self._sink.encoder
        self._columns = dict.fromkeys(shape.columns)
        self._count = self._bytes = 0

    def add(self, part: Part) -> None:
        self._sink.write(part)
        self._columns |= dict.fromkeys(part.columns)
        self._count += part.count
        self._bytes += memoryview(part.data.body).nbytes

    def finish(self) -> list[str]:
        """Make the table. Gives the columns that are text since no one type holds their values."""
        self._sink.prepare()
        self._sink.commit()
        table = f"read_parquet({quoted(self._path)}, hive_partitioning = false)"
        records = f"FROM {table}" if self._columns else "SELECT NULL AS nothing WHERE false"
        self.database.rows(f"CREATE VIEW input AS {records}")
        return self._sink.widened()

    def select(self, query: str, place: Place | None) -> tuple[Sample, Iterator[ResultChunk]]:
        """The columns and the rows of a query's result."""
        row_bytes = max(self._bytes // (self._count or 1), _LEAST_ROW_BYTES)
        rows = max(min(self._limits.chunk_bytes // row_bytes, _MOST_BATCH_ROWS), 1)
        with self._failures(place):
            try:
                described = self.database.describe(query)
            except duckdb.BinderException:
                if self._columns:
                    raise
                # An input with no records and no header has none of the fields.
                return Sample(""), iter(())
            for name, count in Counter(name for name, _ in described).items():
                if count > 1:
                    cause = f'{count} columns of the result are called "{name}"'
                    raise self._step.error(cause, "rename all but one with AS", place)
            self._check_orders(query, place)
            schema, batches = self.database.read(query, rows)
        # DuckDB sums integers in a type that Arrow can hold only as a decimal.
        whole = [name for name, kind in described if kind.endswith("HUGEINT")]
        types = declared_types(schema) | dict.fromkeys(whole, Type("long"))

        def chunks() -> Iterator[ResultChunk]:
            with self._failures(place):
                for batch in batches:
                    yield ResultChunk(as_bytes(batch), "selected", (whole,))

        return Sample("", tuple(schema.names), types), chunks()

    def _check_orders(self, query: str, place: Place | None) -> None:
        ((tree,),) = self.database.rows(f"SELECT json_serialize_sql({quoted(query)})")
        ordered = ordered_names(json.loads(tree))
        for name, kind in self.database.describe("FROM input"):
            if (
                kind == "VARCHAR"
                and name.lower() in ordered
                and not is_typed_text(self._types, name)
            ):
                column = identifier(name)
                ((texts, numerals),) = self.database.rows(
                    f"SELECT count_if({column} <> ''),"
                    f" count_if(regexp_matches({column}, {quoted(NUMERAL)})) FROM input"
                )
                refuse_numerals(self._step, Field(name, place), texts, numerals)

    @contextmanager
    def _failures(self, place: Place | None) -> Iterator[None]:
        try:
            yield
        except (duckdb.Error, pa.ArrowException, OSError) as error:
            if self._concealed and not isinstance(error, _BEFORE_ANY_VALUE):
                cause = "the query failed, and DuckDB's message may quote a concealed value"
                raise self._step.error(cause, "to read it, use rowlift preview", place) from None
            raise failure(self._step, error, place, tuple(self._columns)) from None

    def close(self) -> None:
        self._sink.abort()
        self.database.close()
