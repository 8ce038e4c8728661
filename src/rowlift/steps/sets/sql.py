"""A step's records as the table `input`, typed as in a Parquet file, and queries over it."""

from __future__ import annotations

import json
import os
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
from msgspec.structs import replace

from rowlift.io.connectors.file import open_sink
from rowlift.io.formats.arrow.types import declared_types
from rowlift.model.errors import Place
from rowlift.model.flow import Part, Sample, Shape, Workers
from rowlift.model.sets import Field, SetStep
from rowlift.model.specs import Limits
from rowlift.model.types import Type
from rowlift.steps.sets.database import Database, as_bytes, quoted
from rowlift.steps.sets.fields import is_typed_text, refuse_numerals, refuse_offsets
from rowlift.steps.sets.keys import IN_UTC, NO_OFFSET, NUMERAL, WITH_OFFSET
from rowlift.steps.sets.queries import (
    WRONG_NAME,
    failure,
    identifier,
    missing_name,
    names_in,
    ordered_names,
)
from rowlift.steps.sets.results import ResultChunk

_MOST_BATCH_ROWS = 1 << 16
_LEAST_ROW_BYTES = 128
_BEFORE_ANY_VALUE = (duckdb.BinderException, *WRONG_NAME)
_NOTHING = "no field"
"""The column of an input that has none, since a table needs one."""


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
        self._schema = pa.schema([])

    def add(self, part: Part) -> None:
        self._sink.write(part)
        self._columns |= dict.fromkeys(part.columns)
        self._count += part.count
        self._bytes += memoryview(part.data.body).nbytes

    def finish(self) -> list[str]:
        """Make the table. Gives the columns that are text since no one type holds their values."""
        if self._count and not self._columns:
            raise self._step.error("the records have no fields", "keep a field for the query")
        self._sink.prepare()
        self._sink.commit()
        if not self._columns:
            return []
        mixed, columns, self._schema = self._sink.widened(), "*", pq.read_schema(self._path)
        table = f"read_parquet({quoted(self._path)}, hive_partitioning = false)"
        if mixed:
            names = (name for name, _ in self.database.describe(f"FROM {table}"))
            columns = ", ".join(
                f"{_unquoted(name, it.type, it.name, mixed)} AS {name}"
                for name, it in zip(map(identifier, names), self._schema, strict=True)
            )
        self.database.rows(f"CREATE VIEW input AS SELECT {columns} FROM {table}")
        return mixed

    def _describe_empty(self, query: str) -> list[tuple[str, str]]:
        """Give an input with no fields those that the query names, so that it has its totals."""
        names = [_NOTHING]
        while True:
            cells = ", ".join(f"NULL AS {identifier(it)}" for it in names)
            self.database.rows(f"CREATE OR REPLACE VIEW input AS SELECT {cells} WHERE false")
            try:
                described = self.database.describe(query)
            except duckdb.BinderException as error:
                if (name := missing_name(error)) is None or name in names:
                    return []
                names.append(name)
            else:
                return [] if _NOTHING in dict(described) else described

    def select(self, query: str, place: Place | None) -> tuple[Sample, Iterator[ResultChunk]]:
        """The columns and the rows of a query's result."""
        row_bytes = max(self._bytes // (self._count or 1), _LEAST_ROW_BYTES)
        rows = max(min(self._limits.chunk_bytes // row_bytes, _MOST_BATCH_ROWS), 1)
        with self._failures(place):
            describe = self.database.describe if self._columns else self._describe_empty
            if not (described := describe(query)):
                return Sample(""), iter(())
            for name, count in Counter(name for name, _ in described).items():
                if count > 1:
                    cause = f'{count} columns of the result are called "{name}"'
                    raise self._step.error(cause, "rename all but one with AS", place)
            ((text,),) = self.database.rows(f"SELECT json_serialize_sql({quoted(query)})")
            self._check_cases(tree := json.loads(text), place)
            self._check_orders(tree, place)
            schema, batches = self.database.read(query, rows)
        # DuckDB sums integers in a type that Arrow can hold only as a decimal.
        whole = [name for name, kind in described if kind.endswith("HUGEINT")]
        types = declared_types(schema) | dict.fromkeys(whole, Type("long"))

        def chunks() -> Iterator[ResultChunk]:
            with self._failures(place):
                for batch in batches:
                    yield ResultChunk(as_bytes(batch), "selected", (whole,))

        return Sample("", tuple(schema.names), types), chunks()

    def _check_cases(self, tree: Any, place: Place | None) -> None:
        """DuckDB would read the first of two such fields for both, and rename the second."""
        named = names_in(tree)
        twins = list(_twins(self._schema)) if "*" in named else []
        kinds = [pa.struct(self._schema)]
        for kind in kinds:
            members = [kind.field(at) for at in range(kind.num_fields)]
            twins += [it for it in _twins(members) if it[0].lower() in named]
            kinds += [it.type for it in members]
        for first, second in twins:
            cause = f'SQL ignores case, so it cannot tell the field "{first}" from "{second}"'
            raise self._step.error(cause, "rename one in a step before this one", place)

    def _check_orders(self, tree: Any, place: Place | None) -> None:
        ordered = ordered_names(tree)
        for name, kind in self.database.describe("FROM input"):
            if (
                kind == "VARCHAR"
                and name.lower() in ordered
                and not is_typed_text(self._types, name)
            ):
                column = identifier(name)
                offset = (
                    f"CASE WHEN regexp_matches({column}, {quoted(IN_UTC)}) THEN '{NO_OFFSET}' WHEN"
                    f" regexp_matches({column}, {quoted(WITH_OFFSET)}) THEN right({column}, 6) END"
                )
                ((texts, numerals, *ends),) = self.database.rows(
                    f"SELECT count_if({column} <> ''),"
                    f" count_if(regexp_matches({column}, {quoted(NUMERAL)})),"
                    f" min({offset}), max({offset}) FROM input"
                )
                refuse_numerals(self._step, Field(name, place), texts, numerals)
                refuse_offsets(self._step, Field(name, place), set(ends))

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


def _twins(fields: Iterable[Any]) -> Iterator[tuple[str, str]]:
    """The pairs of names that DuckDB takes for one. Like bytes, it knows only the case of ASCII."""
    seen: dict[bytes, str] = {}
    for name in (it.name for it in fields):
        if (first := seen.setdefault(name.encode().lower(), name)) != name:
            yield first, name


def _unquoted(value: str, kind: pa.DataType, path: str, mixed: Collection[str]) -> str:
    """SQL for a value without the quotes that the text of a `mixed` field has in the file.

    With them, that text would equal nothing that a query compares it to.
    """
    if not any(it.startswith(path) for it in mixed):
        return value
    # SQL can build a struct only if it can name each member.
    if pa.types.is_struct(kind) and all(it.name for it in kind) and not any(_twins(kind)):
        members = ((identifier(it.name), it.type, f"{path}.{it.name}") for it in kind)
        packed = ", ".join(
            f"{name} := {_unquoted(f'({value}).{name}', inner, within, mixed)}"
            for name, inner, within in members
        )
        return f"CASE WHEN {value} IS NOT NULL THEN struct_pack({packed}) END"
    if pa.types.is_list(kind) or pa.types.is_large_list(kind):
        item = _unquoted("item", kind.value_type, f"{path}[]", mixed)
        return f"list_transform({value}, lambda item: {item})"
    if path not in mixed:
        return value
    text = f"coalesce(try(json_extract_string({value}, '$')), {value})"
    return f"CASE WHEN starts_with({value}, '\"') THEN {text} ELSE {value} END"
