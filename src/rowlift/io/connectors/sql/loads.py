"""Matches a block's fields to a table's columns, and refuses the records that cannot go in."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import starmap
from typing import Any

from rowlift.io.connectors.sql import json_arrays
from rowlift.io.connectors.sql.blocks import Block, BlockField
from rowlift.io.connectors.sql.column_types import NESTED, NUMBERS
from rowlift.io.connectors.sql.database import Load, Name, SqlColumn, SqlDatabase, SqlTable
from rowlift.io.connectors.sql.fits import Fit
from rowlift.io.connectors.sql.names import match
from rowlift.io.connectors.sql.newer import refuse_unordered
from rowlift.io.connectors.sql.parameters import Config
from rowlift.io.formats.json.codec import dumps
from rowlift.model.errors import Invalid, Problem, nearest
from rowlift.model.flow import Part, Shape

_JSON_AS_IT_IS = NUMBERS | NESTED | {"boolean"}


class LoadBuilder:
    def __init__(self, database: SqlDatabase, name: Name, config: Config, shape: Shape) -> None:
        self._database, self._name, self._shape = database, name, shape
        self._key: Sequence[str] = config.get("key", ())
        self._newer_by: str | None = config.get("newer_by")
        self._upserts = config["mode"] != "append"

    def build(self, part: Part, block: Block, table: SqlTable | None) -> tuple[Load, list[str]]:
        """The load, and the key's columns, which only an upsert's load has."""
        load = Load(block, table or SqlTable(self._name, {}, True), (), {}, {}, {})
        key = [self._required(load, name, "the key") for name in self._key]
        load.key = key if self._upserts else ()
        newer_by = self._newer_by and self._required(load, self._newer_by, "newer_by's field")
        names = {field.name for field in block.fields}
        for index, field in enumerate(block.fields):
            name = match(field.name, load.table.columns, names)
            column = None if name is None else load.table.columns[name]
            if column and all(column is not it for _, it in load.fields.values()):
                load.fields[index] = field, column
                if (
                    source := json_source(self._database, self._shape, field)
                ) and self._database.reads_json(column):
                    nulls = _json_nulls(part, source)
                    load.values[index] = _as_json(field, block.cells(index), nulls)
                else:
                    self._fit(load, index, field, column)
                    if source and part.json_nulls and self._database.holds_json_arrays(column):
                        json_arrays.restore(load, index, part, source)
            elif field.seen.kinds or not load.table.own:
                taken = {it.name for it in block.fields if not it.absent}
                problem = self._no_column(load.table, field.name, taken)
                for position in set(range(block.height)) - field.absent:
                    load.refused.setdefault(position, problem)
        if table is None:
            problem = Problem(None, "unwritable", "this record has no value to make a table for")
            load.refused = dict.fromkeys(range(block.height), problem) | load.refused
        if newer_by and load.kept():
            load.newer_by = load.table.columns[newer_by]
            refuse_unordered(self._database, load)
        return load, key

    def _required(self, load: Load, name: str, what: str) -> str:
        """The column for this field. Refuses the records that have no value for it."""
        block = load.block
        names = [it.name for it in block.fields]
        field = match(name, names, load.table.columns.keys() if name in load.table.columns else ())
        cells = [None] * block.height if field is None else block.cells(names.index(field))
        if None in cells:
            problem = Problem(name, "required", f'{what} "{name}" is null or absent')
            load.refused |= {at: problem for at, cell in enumerate(cells) if cell is None}
        return match(field or name, load.table.columns, names) or name

    def _no_column(self, table: SqlTable, name: str, taken: set[str]) -> Problem:
        if column := match(name, table.generated):
            why = f'the database computes the column "{column}" itself; drop the field'
            return Problem(name, "generated_column", why)
        cause = self._database.objection(name)
        if not cause:
            close = nearest(name, [it for it in table.columns if it not in taken])
            fix = f'rename the field to "{close}"' if close else "add the column, or drop the field"
            cause = f'the table {".".join(table.name)} has no column "{name}" to write; {fix}'
        return Problem(name, "unknown_column", cause)

    def _fit(self, load: Load, index: int, field: BlockField, column: SqlColumn) -> None:
        fits = {kind: self._database.fit(column, kind, field.seen) for kind in field.seen.kinds}
        if not any(fits.values()):
            return
        only = None if field.each else next(iter(fits.values()))
        if only and (ready := load.block.fitted(index, only)) is not None:
            load.values[index] = ready
            return
        cells = load.block.cells(index)
        kinds = field.each or [next(iter(field.seen.kinds))] * len(cells)
        values = _in_bulk(only, cells) if only else None
        if values is None:
            values = []
            for position, (kind, cell) in enumerate(zip(kinds, cells, strict=True)):
                try:
                    fit = None if cell is None or kind is None else fits[kind]
                    values.append(fit(cell) if fit and cell is not None else cell)
                except Invalid as invalid:
                    values.append(None)
                    cause = f'the column "{column.name}" is {column.type or "untyped"}: {invalid}'
                    load.refused.setdefault(position, Problem(field.name, "lossy", cause))
        if values != cells:
            load.values[index] = values


def json_source(database: SqlDatabase, shape: Shape, field: BlockField) -> str | None:
    """The source's JSON column that the field came from, if this database has JSON too."""
    declared = shape.types.get(field.name)
    return declared.json if declared and database.has_json else None


def _json_nulls(part: Part, source: str) -> set[int]:
    lineages = enumerate(part.lineages if part.json_nulls else ())
    return {at for at, (origin, _) in lineages if source in part.json_nulls.get(origin, ())}


def _as_json(field: BlockField, cells: list[str | None], nulls: set[int]) -> list[str | None]:
    """Spell a JSON column's values as they were, restoring the JSON nulls that became None."""

    def spelt(at: int, cell: str | None) -> str | None:
        if cell is None:
            return "null" if at in nulls else None
        return cell if field.kind_at(at) in _JSON_AS_IT_IS else dumps(cell).decode()

    return list(starmap(spelt, enumerate(cells)))


def _in_bulk(fit: Fit, cells: list[Any]) -> list[Any] | None:
    try:
        if None in cells:
            return [None if it is None else fit(it) for it in cells]
        return list(map(fit, cells))
    except Invalid:
        return None
