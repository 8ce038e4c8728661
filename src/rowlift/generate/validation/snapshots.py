"""What a destination holds, read as a pipeline reads it and kept as a typed table."""

from __future__ import annotations

import os
from datetime import UTC, datetime
from functools import partial
from itertools import count
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
from msgspec import Struct
from msgspec.structs import replace

from rowlift.catalog import Catalog
from rowlift.engine.lower import lower
from rowlift.engine.plan import Policy
from rowlift.generate.connections import source_of
from rowlift.generate.existing import positions_of
from rowlift.generate.location import kind_of
from rowlift.generate.options import OptionMap
from rowlift.generate.sql.scope import ROW
from rowlift.generate.sql.values import (
    DOUBLE,
    LONG,
    MOMENTS,
    NUMBERS,
    STRING,
    Value,
    array_of,
    describe,
    duckdb_type,
    each,
    identifier,
    members,
    pack,
    struct_of,
    typed,
    unless_null,
)
from rowlift.generate.validation.relations import Relation, column
from rowlift.io.formats.arrow.types import carried_type, is_list, type_of
from rowlift.io.formats.registry import FORMATS
from rowlift.io.rejects import RejectsFile
from rowlift.model.flow import Sample, Source, Wanted
from rowlift.model.specs import Endpoint, Limits, PipelineSpec
from rowlift.model.tasks import FieldSpec, StepSpec
from rowlift.model.types import INTEGER_BITS, Type
from rowlift.runtime.dispatch import Control
from rowlift.runtime.report import Report
from rowlift.runtime.running import prepare, run
from rowlift.runtime.verdicts import Tolerance
from rowlift.runtime.workers.pool import Pool
from rowlift.steps.sets.database import Database, quoted

_WHOLE = "-?(0|[1-9][0-9]*)"
_FRACTION = rf"{_WHOLE}(\.[0-9]+)?([eE][-+]?[0-9]+)?"
_SCALARS = (*NUMBERS, *MOMENTS, "boolean")


class Snapshot(Struct, frozen=True):
    relation: Relation
    names: tuple[str, ...]
    """The fields that the data has, where the relation may also have those that it should have."""
    report: Report


class _Untouched:
    """A source that is read with no trace, such as the offset of a consumer group."""

    def __init__(self, source: Source, positions: dict[int, str]) -> None:
        self._source, self._positions = source, positions
        self.chunks, self.close = source.chunks, source.close

    def probe(self, wanted: Wanted) -> Sample:
        return self._source.probe(replace(wanted, positions=self._positions))

    def ack(self, count: int) -> None:
        """Nothing is acknowledged."""


class Snapshots:
    def __init__(self, database: Database, catalog: Catalog, pool: Pool, now: datetime) -> None:
        self._database, self._catalog, self._pool = database, catalog, pool
        self._now = f"TIMESTAMP '{now.astimezone(UTC).replace(tzinfo=None)}'"
        self._numbers = count()

    def of(self, target: StepSpec, fields: tuple[FieldSpec, ...]) -> Snapshot:
        """`fields` are those that were generated there. They give types to what is held as text."""
        endpoint = source_of(target)
        path = os.path.join(self._database.folder, f"{next(self._numbers)}.parquet")
        report = self._copy(
            endpoint, {} if target.pipeline else positions_of(target, endpoint, fields), path
        )
        # The fields of a message are those of its value.
        if is_topic := kind_of(target) == "kafka":
            fields = tuple(it for it in fields if it.name not in ("key", "headers", "partition"))
            fields = next((it.children for it in fields if it.name == "body"), fields)
        format = FORMATS.get(endpoint.parameters.get("format", ""))
        loose = is_topic or bool(format and not format.typed)
        all_text = bool(format and format.has_header and format.text)
        declared = {it.name: it.type for it in fields} if loose else {}
        table = f"read_parquet({quoted(path)}, hive_partitioning = false)"
        schema = pq.read_schema(path)
        # DuckDB renames columns that differ only in case, so they are taken by position.
        held = self._database.describe(f"FROM {table}") if schema.names else []
        values = {
            field.name: self._typed(
                table, identifier(name), field.type, declared.get(field.name), all_text
            )
            for field, (name, _) in zip(schema, held, strict=True)
        }
        order = list(declared) if not all_text else []
        names = tuple(sorted(values, key=lambda it: order.index(it) if it in order else len(order)))
        # JSON leaves out null members, so a field that may be null may be in no record.
        omits_nulls = loose and not (all_text or target.pipeline)
        for field in (it for it in fields if it.name not in values):
            may_be_null = field.sql is not None or OptionMap.of(field).flag("enableNull")
            if not report.written or (omits_nulls and may_be_null):
                values[field.name] = Value(f"NULL::{duckdb_type(field.type)}", field.type)
        columns = {name: column(it.type) for name, it in values.items()}
        selected = [f"{it.sql} AS {columns[name].sql}" for name, it in values.items()]
        rows = table if held else f"range({report.written})"
        sql = f"SELECT {', '.join([f'row_number() OVER () AS {ROW.sql}', *selected])} FROM {rows}"
        aliases = {"body": pack(list(columns.items()))} if is_topic and columns else {}
        return Snapshot(Relation(sql, columns, self._now, aliases), names, report)

    def _copy(self, endpoint: Endpoint, positions: dict[int, str], path: str) -> Report:
        catalog, report, limits = self._catalog, Report(pipeline="validation"), Limits()
        plan = prepare(lower(PipelineSpec(report.pipeline), catalog, Policy()), self._pool)
        output = Endpoint(parameters={"path": path.replace("$", "$$"), "format": "parquet"})
        run(
            plan,
            _Untouched(catalog.open_source(endpoint, limits), positions),
            [partial(catalog.open_sink, output, limits=limits)],
            RejectsFile(f"{path}.rejects.jsonl"),
            self._pool,
            report,
            Control(tolerance=Tolerance(everything=True), parameters=[endpoint.parameters]),
        )
        report.rejects_file = None
        return report

    def _typed(
        self, table: str, name: str, arrow: Any, declared: Type | None, all_text: bool
    ) -> Value:
        """A column in its Spark type. Text gets another type only if all its values fit that."""
        own = _spark_type(carried_type(arrow))
        sql = typed(_without_maps(Value(name, own)), own).sql
        sql = f"nullif({sql}, '')" if all_text else sql
        if declared and declared.kind == "decimal" and own == DOUBLE:
            # JSON's numbers are read as doubles, whose shortest spelling is what was written.
            exact = f"TRY_CAST({sql}::VARCHAR AS {duckdb_type(declared)})"
            query = (
                f"SELECT bool_and({exact}::VARCHAR::DOUBLE IS NOT DISTINCT FROM {sql}) FROM {table}"
            )
            return Value(exact, declared) if self._database.rows(query)[0][0] else Value(sql, own)
        if own != STRING:
            return Value(sql, own)
        guesses = [LONG, DOUBLE] if all_text and not declared else []
        for type in [declared] if declared and declared.kind in _SCALARS else guesses:
            # A timestamp's offset counts only on the way to a type that has a zone.
            zoned = f"TRY_CAST({sql} AS TIMESTAMPTZ)" if type.kind == "datetime" else sql
            cast = f"TRY_CAST({zoned} AS {duckdb_type(type)})"
            spelling = _WHOLE if type.kind in INTEGER_BITS else _FRACTION if guesses else "(?s).*"
            fits = f"{cast} IS NOT NULL AND regexp_full_match({sql}, '{spelling}')"
            query = f"SELECT count({sql}), count(*) FILTER ({fits}) FROM {table}"
            ((given, fitting),) = self._database.rows(query)
            if given == fitting and (given or declared):
                return Value(cast, type)
            # A double would not keep apart whole numbers that are too long for a long.
            if guesses and self._are_whole(table, sql):
                break
        return Value(sql, own)

    def _are_whole(self, table: str, sql: str) -> bool:
        query = f"SELECT bool_and(regexp_full_match({sql}, '{_WHOLE}')) FROM {table}"
        return bool(self._database.rows(query)[0][0])


def _without_maps(value: Value) -> Value:
    """The translation holds a map as the list of its entries."""
    type = value.type
    if "map<" not in describe(type):
        return value
    if type.kind == "record":
        names = [name for name, _ in type.fields]
        return unless_null(
            value, lambda it: pack(list(zip(names, map(_without_maps, members(it)), strict=True)))
        )
    entries = Value(f"map_entries({value.sql})", type) if type.kind == "map" else value
    return each(entries, lambda element, _: _without_maps(element))


def _spark_type(arrow: Any) -> Type:
    if pa.types.is_map(arrow):
        return Type("map", key=_spark_type(arrow.key_type), item=_spark_type(arrow.item_type))
    if pa.types.is_struct(arrow):
        return struct_of((it.name, _spark_type(it.type)) for it in arrow)
    if is_list(arrow):
        return array_of(_spark_type(arrow.value_type))
    own = type_of(arrow)
    if own.kind == "big_integer" or own.precision > 38:
        return Type("decimal", precision=20, scale=0) if own.kind == "big_integer" else DOUBLE
    return own if own.kind in (*_SCALARS, "bytes") else STRING
