"""A table as a destination.

- A run on a file is one transaction, which the run's sinks into one database share. On an endless
  source, each write is one.
- A value that its column would not keep, or a key that has no column, refuses the record.
- A replay overwrites no row that may be newer than its record.
"""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import starmap
from typing import Any

from rowlift.io.connectors.sql import json_arrays
from rowlift.io.connectors.sql.blocks import NUMBERS, BlockEncoder, BlockField, declared_kind
from rowlift.io.connectors.sql.database import Load, Name, SqlColumn, SqlDatabase, SqlTable, quoted
from rowlift.io.connectors.sql.names import match, with_spellings_merged
from rowlift.io.connectors.sql.newer import refuse_unordered
from rowlift.io.connectors.sql.parameters import Config
from rowlift.io.connectors.sql.write_log import Origin, WriteLog
from rowlift.io.formats.json.codec import dumps
from rowlift.model.delivery import Outage, Refusal
from rowlift.model.errors import Invalid, PipelineError, Place, Problem, RunError, nearest
from rowlift.model.flow import Part, Replaced, Shape, Sink

_JSON_AS_IT_IS = NUMBERS | {"boolean", "json"}
_OLDER = Problem(None, "older", "its row is newer")


class _Session:
    def __init__(self, database: SqlDatabase) -> None:
        self.database = database
        self.sinks = 0
        self.begun = self.replacing = False
        self.made: set[Name] = set()
        self.logged: set[Name] = set()
        self.kinds: dict[tuple[Name, str], frozenset[str]] = {}
        """The kinds of value given so far to each column that this transaction made."""


_sessions: dict[tuple[int, str], _Session] = {}
"""The open sessions, by thread and address."""


def is_being_written(address: str) -> bool:
    return any(address == it for _, it in list(_sessions))


class TableSink(Sink):
    encoder = BlockEncoder()
    refuses = True

    def __init__(
        self, address: str, database: SqlDatabase, name: Name, config: Config, shape: Shape
    ) -> None:
        """The sink connects at its first write."""
        self._name, self._shape, self.immediate = name, shape, shape.endless
        self._key: Sequence[str] = config.get("key", ())
        self._newer_by: str | None = config.get("newer_by")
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
        self._log = WriteLog(self._database, name, "" if shape.endless else shape.run)
        self._is_replay = self._has_rejects = False

    def write(self, part: Part) -> Sequence[Refusal]:
        if not part.count:
            return ()
        self._written = True
        origins: Mapping[int, Origin] = part.replayed
        if part.replay_of is not None:
            origins, self._is_replay = dict.fromkeys(range(part.count), part.replay_of), True
        with self._transaction():
            load, key = self._load(part)
            if origins and load.key and load.kept():
                self._log.refuse_stale(load, origins)
            if load.kept():
                self._database.insert(load)
                self._log.add(load, key, origins)
            if self.immediate:
                self._save_log()
                self._end()
        older = (Refusal(at, _OLDER, filtered=True) for at in sorted(load.older))
        return [*(Refusal(*it) for it in sorted(load.refused.items())), *older]

    def note_rejects(self) -> None:
        self._has_rejects = True

    def prepare(self) -> None:
        if self.immediate:
            return
        with self._transaction(retry=False):
            if not self._written:
                fields = [BlockField(name, frozenset()) for name in self._shape.columns]
                self._table_for(self._database.describe(self._name), fields)
            self._save_log()

    def _save_log(self) -> None:
        made, rejects = self._name in self._session.made, self._has_rejects and not self._is_replay
        again = self._name in self._session.logged
        self._log.save(keyed=bool(self._key), made=made, rejects=rejects, again=again)
        self._session.logged.add(self._name)

    def widened(self) -> list[str]:
        def is_text(kinds: Iterable[str]) -> bool:
            return self._database.type_for(frozenset(kinds)).lower() == "text"

        return [
            column
            for (table, column), kinds in self._session.kinds.items()
            if table == self._name and is_text(kinds) and not all(is_text([it]) for it in kinds)
        ]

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
        self._log.reset()
        self._session.sinks -= 1
        if self._session.sinks == 0:
            self._database.close()
            if self._id:
                del _sessions[self._id]

    def _end(self) -> None:
        self._database.commit()
        self._session.begun = False

    @contextmanager
    def _transaction(self, *, retry: bool = True) -> Iterator[None]:
        session = self._session
        try:
            with self._database.failures():
                if not session.begun:
                    self._database.begin(replacing=session.replacing)
                    session.begun, session.made, session.kinds = True, set(), {}
                    session.logged = set()
                yield
        except BaseException as error:
            repeatable = retry and (self.immediate or not session.begun)
            session.begun = False
            self._database.close()
            self._log.reset()
            if isinstance(error, Outage) and not repeatable:
                fix = "check the database, then run again"
                raise RunError(error.cause, fix, Place(self._database.label)) from None
            raise

    def _table_for(self, table: SqlTable | None, fields: Sequence[BlockField]) -> SqlTable | None:
        """Create, empty or alter the table to suit these fields, and return it."""
        database, session = self._database, self._session
        if table and self._to_empty:
            any_row = database.execute(f"SELECT 1 FROM {quoted(*self._name)} LIMIT 1")
            self._had_rows = any_row.fetchone() is not None
            database.empty(table)
        self._to_empty = False
        if table and not table.own:
            return table
        have = table.columns if table else {}
        generated, names = table.generated if table else (), {it.name for it in fields}
        folded = {name.lower() for name in have}
        added: dict[str, str] = {}
        changed: dict[str, str] = {}
        most = database.most_columns
        if self.immediate:
            # An endless input would otherwise pass the limit one batch at a time.
            most = min(
                most, self._shape.most_columns + len({*self._shape.columns, *self._shape.types})
            )
        for field in fields:
            name = match(field.name, have, names) or field.name
            if (column := have.get(name)) is None:
                taken = (database.ignores_case and name.lower() in folded) or match(name, generated)
                full = len(have) + len(added) >= most
                unknown = self.immediate and not (field.kinds or self._declared(name))
                if not (taken or full or unknown or database.objection(name)):
                    folded.add(name.lower())
                    added[name] = self._type_for(field, name, frozenset())
                continue
            if (seen := session.kinds.get((self._name, name))) is not None:
                wanted = self._type_for(field, name, seen)
            else:
                assert table
                wanted = database.widened(table, column, field.kinds)
            if wanted != column.type:
                changed[name] = wanted
        key = [match(name, [*have, *added]) or name for name in self._key]
        if table is None:
            if not added or set(key) - set(added):
                return None
            database.create(self._name, added, key)
            session.made.add(self._name)
        else:
            if changed:
                database.retype(table, changed, key, self._name in session.made)
            for name, spelt in added.items():
                database.execute(f"ALTER TABLE {quoted(*self._name)} ADD {quoted(name)} {spelt}")
        return database.describe(self._name) if added or changed else table

    def _declared(self, name: str) -> str | None:
        return declared_kind(self._shape.types.get(name))

    def _json_source(self, field: BlockField) -> str | None:
        declared = self._shape.types.get(field.name)
        return declared.json if declared and self._database.has_json else None

    def _type_for(self, field: BlockField, column: str, seen: frozenset[str]) -> str:
        kinds = self._session.kinds[self._name, column] = seen | field.kinds
        if self._json_source(field):
            return self._database.type_for(frozenset({"json"}))
        declared = self._declared(field.name)
        # Values show whether a time has an offset, but only a declaration shows how large numbers
        # get.
        if declared and (not kinds or (kinds <= {"safe_integer", "long"} and declared != "string")):
            kinds |= {declared}
        return self._database.type_for(kinds)

    def _load(self, part: Part) -> tuple[Load, list[str]]:
        """Build a part's load.

        The key's columns are returned too, since only an upsert's load has them.
        """
        table = self._database.describe(self._name)
        block = with_spellings_merged(part.data, table.columns if table else ())
        table = self._table_for(table, block.fields)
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
                if (source := self._json_source(field)) and self._database.reads_json(column):
                    nulls = _json_nulls(part, source)
                    load.values[index] = _as_json(field, block.cells(index), nulls)
                else:
                    self._fit(load, index, field, column)
                    if source and part.json_nulls and column.details.holds_json:
                        json_arrays.restore(load, index, part, source)
            elif field.kinds or not load.table.own:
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


def _in_bulk(fit: Callable[[str], Any], cells: list[Any]) -> list[Any] | None:
    try:
        if None in cells:
            return [None if it is None else fit(it) for it in cells]
        return list(map(fit, cells))
    except Invalid:
        return None
