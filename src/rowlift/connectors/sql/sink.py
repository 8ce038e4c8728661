"""A table as a destination.

- A run on a file is one transaction, which the run's sinks into one database share. On an endless
  source, each write is one.
- A value that its column would not keep, or a key that has no column, refuses the record.
"""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from rowlift.connectors.sql.blocks import Block, BlockEncoder, Field, declared_kind
from rowlift.connectors.sql.database import Column, Database, Load, Name, Table, quoted
from rowlift.connectors.sql.parameters import Config
from rowlift.model.delivery import Outage, Refusal
from rowlift.model.errors import Invalid, PipelineError, Place, Problem, RunError, nearest
from rowlift.model.flow import Part, Replaced, Shape


class _Session:
    def __init__(self, database: Database) -> None:
        self.database = database
        self.sinks = 0
        self.begun = self.replacing = False
        self.made: set[Name] = set()
        self.kinds: dict[tuple[Name, str], frozenset[str]] = {}
        """What the columns that this transaction made have been given, so far."""


_sessions: dict[tuple[int, str], _Session] = {}
"""By thread and address."""


def is_being_written(address: str) -> bool:
    return any(address == it for _, it in list(_sessions))


class TableSink:
    encoder = BlockEncoder()
    refuses = True

    def __init__(
        self, address: str, database: Database, name: Name, config: Config, shape: Shape
    ) -> None:
        """Connects at the first write."""
        self._name, self._shape, self.immediate = name, shape, shape.endless
        self._key: Sequence[str] = config.get("key", ())
        self._upserts = config["mode"] != "append"
        self._to_empty = config["mode"] == "replace"
        self._had_rows = False
        if self._to_empty and shape.endless:
            raise PipelineError(
                "a table cannot be replaced by records that never end",
                "set mode to append or upsert",
                Place(database.label),
            )
        self._id = None if shape.endless else (threading.get_ident(), address)
        session = _Session(database)
        self._session = _sessions.setdefault(self._id, session) if self._id else session
        self._session.sinks += 1
        self._session.replacing |= self._to_empty
        self._database, self._written = self._session.database, False

    def write(self, part: Part) -> Sequence[Refusal]:
        if not part.count:
            return ()
        self._written = True
        with self._transaction():
            load = self._load(part.data)
            if len(load.refused) < part.count:
                self._database.insert(load)
            if self.immediate:
                self._end()
        return [Refusal(*it) for it in sorted(load.refused.items())]

    def prepare(self) -> None:
        if not (self._written or self.immediate):
            with self._transaction(patient=False):
                fields = [Field(name, frozenset()) for name in self._shape.columns]
                self._table_for(fields)

    def replaces(self) -> Replaced | None:
        return Replaced("table", ".".join(self._name)) if self._had_rows else None

    def commit(self) -> None:
        if self._session.begun:
            with self._transaction():
                self._end()
        self._leave()

    def abort(self) -> None:
        self._session.begun = False
        self._database.close()
        self._leave()

    def _leave(self) -> None:
        self._session.sinks -= 1
        if self._session.sinks == 0:
            self._database.close()
            if self._id:
                del _sessions[self._id]

    def _end(self) -> None:
        self._database.commit()
        self._session.begun = False

    @contextmanager
    def _transaction(self, *, patient: bool = True) -> Iterator[None]:
        session = self._session
        try:
            with self._database.failures():
                if not session.begun:
                    self._database.begin(replacing=session.replacing)
                    session.begun, session.made, session.kinds = True, set(), {}
                yield
        except BaseException as error:
            repeatable = patient and (self.immediate or not session.begun)
            session.begun = False
            self._database.close()
            if isinstance(error, Outage) and not repeatable:
                fix = "check the database, then run again"
                raise RunError(error.cause, fix, Place(self._database.label)) from None
            raise

    def _table_for(self, fields: Sequence[Field]) -> Table | None:
        """As it is once it has been made, emptied or altered to suit these fields."""
        database, session = self._database, self._session
        table = database.describe(self._name)
        if table and self._to_empty:
            any_row = database.execute(f"SELECT 1 FROM {quoted(*self._name)} LIMIT 1")
            self._had_rows = any_row.fetchone() is not None
            database.empty(table)
        self._to_empty = False
        if table and not table.own:
            return table
        have = table.columns if table else {}
        folded = {name.lower() for name in have}
        added: dict[str, str] = {}
        changed: dict[str, str] = {}
        for field in fields:
            name, column = field.name, have.get(field.name)
            if column is None:
                taken = database.ignores_case and name.lower() in folded
                full = len(have) + len(added) >= database.most_columns
                unknown = self.immediate and not (field.kinds or self._declared(name))
                if not (taken or full or unknown or database.objection(name)):
                    folded.add(name.lower())
                    added[name] = self._type_for(field, frozenset())
                continue
            if (seen := session.kinds.get((self._name, name))) is not None:
                wanted = self._type_for(field, seen)
            else:
                assert table
                wanted = database.widened(table, column, field.kinds)
            if wanted != column.type:
                changed[name] = wanted
        if table is None:
            if not added or set(self._key) - set(added):
                return None
            database.create(self._name, added, self._key)
            session.made.add(self._name)
        else:
            if changed:
                database.retype(table, changed, self._key, self._name in session.made)
            for name, spelt in added.items():
                database.execute(f"ALTER TABLE {quoted(*self._name)} ADD {quoted(name)} {spelt}")
        return database.describe(self._name) if added or changed else table

    def _declared(self, name: str) -> str | None:
        return declared_kind(self._shape.types.get(name))

    def _type_for(self, field: Field, seen: frozenset[str]) -> str:
        kinds = self._session.kinds[self._name, field.name] = seen | field.kinds
        declared = self._declared(field.name)
        # The values say best whether a moment has an offset, but not how large numbers may get.
        if declared and (not kinds or (kinds <= {"int", "long"} and declared != "text")):
            kinds |= {declared}
        return self._database.type_for(kinds)

    def _load(self, block: Block) -> Load:
        table = self._table_for(block.fields)
        load = Load(block, table or Table(self._name, {}, True), (), {}, {}, {})
        keys = [self._key_column(load, name) for name in self._key]
        load.key = keys if self._upserts else ()
        names = {field.name for field in block.fields}
        for index, field in enumerate(block.fields):
            column = _column_for(load.table, field.name, names)
            if column and all(column is not it for _, it in load.fields.values()):
                load.fields[index] = field, column
                self._fit(load, index, field, column)
            elif field.kinds or not load.table.own:
                taken = {it.name for it in block.fields if not it.absent}
                problem = self._no_column(load.table, field.name, taken)
                for position in set(range(block.height)) - field.absent:
                    load.refused.setdefault(position, problem)
        if table is None:
            problem = Problem(None, "unwritable", "this record has no value to make a table for")
            load.refused = dict.fromkeys(range(block.height), problem) | load.refused
        return load

    def _key_column(self, load: Load, name: str) -> str:
        """Also refuses the records that have no value for it."""
        block = load.block
        index = next((at for at, it in enumerate(block.fields) if it.name == name), None)
        cells = [None] * block.height if index is None else block.cells(index)
        if None in cells:
            problem = Problem(name, "required", f'the key "{name}" is null or absent')
            load.refused |= {at: problem for at, cell in enumerate(cells) if cell is None}
        column = _column_for(load.table, name, {it.name for it in block.fields})
        return column.name if column else name

    def _no_column(self, table: Table, name: str, taken: set[str]) -> Problem:
        cause = self._database.objection(name)
        if not cause:
            close = nearest(name, [it for it in table.columns if it not in taken])
            fix = f'rename the field to "{close}"' if close else "add the column, or drop the field"
            cause = f'the table {".".join(table.name)} has no column "{name}" to write; {fix}'
        return Problem(name, "unknown_column", cause)

    def _fit(self, load: Load, index: int, field: Field, column: Column) -> None:
        fits = {kind: self._database.fit(column, kind) for kind in field.kinds}
        if not any(fits.values()):
            return
        cells = load.block.cells(index)
        kinds = field.each or [next(iter(field.kinds))] * len(cells)
        values = None if field.each else _in_bulk(fits[next(iter(fits))] or str, cells)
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


def _in_bulk(fit: Callable[[str], Any], cells: list[Any]) -> list[Any] | None:
    try:
        if None in cells:
            return [None if it is None else fit(it) for it in cells]
        return list(map(fit, cells))
    except Invalid:
        return None


def _column_for(table: Table, name: str, fields: set[str]) -> Column | None:
    """An exact match, or else the only one that differs in case and that no field matches."""
    if name in table.columns:
        return table.columns[name]
    alike = [it for key, it in table.columns.items() if key.lower() == name.lower()]
    return alike[0] if len(alike) == 1 and alike[0].name not in fields else None
