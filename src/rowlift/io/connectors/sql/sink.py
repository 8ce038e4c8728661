"""A table as a destination.

- A run on a file is one transaction, which the run's sinks into one database share. In an
  incremental run each epoch is one, and holds its commit's id. On an endless source, each write is.
- A value that its column would not keep, or a key that has no column, refuses the record.
- A replay overwrites no row that may be newer than its record.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

from rowlift.io.connectors.sql.blocks import BlockEncoder, BlockField
from rowlift.io.connectors.sql.column_types import with_declared
from rowlift.io.connectors.sql.commit_log import CommitLog
from rowlift.io.connectors.sql.database import Change, Load, Name, SqlDatabase, SqlTable, quoted
from rowlift.io.connectors.sql.loads import LoadBuilder, json_source
from rowlift.io.connectors.sql.names import match, with_spellings_merged
from rowlift.io.connectors.sql.parameters import Config
from rowlift.io.connectors.sql.session import Session
from rowlift.io.connectors.sql.write_log import Origin, WriteLog
from rowlift.io.formats.arrow.layout import NOTHING, Seen, join
from rowlift.model.delivery import Outage, Refusal
from rowlift.model.errors import PipelineError, Place, RunError
from rowlift.model.flow import Commit, EpochSink, Part, Replaced, Shape
from rowlift.model.newer import OLDER

_JSON = Seen(frozenset({"record"}))


class TableSink(EpochSink):
    refuses = True

    def __init__(
        self, address: str, database: SqlDatabase, name: Name, config: Config, shape: Shape
    ) -> None:
        """The sink connects at its first write."""
        self._name, self._shape, self.immediate = name, shape, shape.endless
        self._key: Sequence[str] = config.get("key", ())
        self._to_empty = config["mode"] == "replace"
        if self._to_empty and (shape.endless or shape.epochs):
            by = "records that never end" if shape.endless else "only the records that are new"
            fix = "set mode to append or upsert"
            raise PipelineError(f"a table cannot be replaced by {by}", fix, Place(database.label))
        self._session = Session(database) if shape.endless else Session.shared(address, database)
        self._session.sinks.append(self)
        self._session.replacing |= self._to_empty
        self._database = database = self._session.database
        self.encoder = BlockEncoder(database.block)
        self._loads = LoadBuilder(database, name, config, shape)
        self._log = WriteLog(database, name, "" if shape.endless else shape.run)
        self._commits = CommitLog(database, name, shape.writer)
        self._commit: Commit | None = None
        self._had_rows = self._has_table = self._is_replay = self._has_rejects = False

    def last_commit(self) -> Commit | None:
        if not self._database.exists():
            return None
        try:
            with self._database.failures():
                self._session.begin()
                return self._commits.last()
        finally:
            self._session.roll_back()

    def column_types(self) -> dict[str, str]:
        """The table's types as the database spells them, if it exists. Raises Outage."""
        try:
            with self._database.failures():
                self._session.begin()
                table = self._database.describe(self._name)
        finally:
            self._session.roll_back()
        return {name: it.type for name, it in table.columns.items()} if table else {}

    def advance_sequences(self, columns: Sequence[str]) -> None:
        """Raises Outage. A sequence is outside transactions, so there is nothing to commit."""
        try:
            with self._database.failures():
                self._session.begin()
                self._database.advance_sequences(self._name, columns)
        finally:
            self._session.roll_back()

    def begin(self, commit: Commit) -> None:
        self._commit = commit

    def write(self, part: Part) -> Sequence[Refusal]:
        if not part.count:
            return ()
        origins: Mapping[int, Origin] = part.replayed
        if part.replay_of is not None:
            origins, self._is_replay = dict.fromkeys(range(part.count), part.replay_of), True
        with self._transaction():
            table = self._database.describe(self._name)
            block = with_spellings_merged(part.data, table.columns if table else ())
            load, key = self._loads.build(part, block, self._table_for(table, block.fields))
            if origins and load.key and load.kept():
                self._log.refuse_stale(load, origins)
            if load.kept():
                self._database.insert(load)
                self._log.add(load, key, origins)
                self._note(load.table, part, load)
            if self.immediate:
                self._save_logs()
                self._session.commit()
        older = (Refusal(at, OLDER, filtered=True) for at in sorted(load.older))
        return [*(Refusal(*it) for it in sorted(load.refused.items())), *older]

    def note_rejects(self) -> None:
        self._has_rejects = True

    def prepare(self) -> None:
        if self.immediate:
            return
        with self._transaction(retry=False):
            # Every table is settled before any log is saved, since altering one may roll back.
            for sink in self._session.sinks:
                sink._make_table()
            self._save_logs()

    def _make_table(self) -> None:
        if not self._has_table:
            fields = list(map(BlockField, self._shape.columns))
            self._table_for(self._database.describe(self._name), fields)

    def _save_logs(self) -> None:
        made, again = self._name in self._session.made, self._name in self._session.logged
        rejects, epoch = self._has_rejects and not self._is_replay, self._commit is not None
        self._log.save(keyed=bool(self._key), made=made, rejects=rejects, again=again, epoch=epoch)
        if self._commit and not again and self._database.describe(self._name):
            self._commits.store(self._commit, made=made)
        self._session.logged.add(self._name)

    def widened(self) -> list[str]:
        def is_text(seen: Seen) -> bool:
            return self._database.type_for(seen) == self._database.type_for(_only("string"))

        return [
            column
            for (table, column), (seen, _) in self._session.seen.items()
            if table == self._name
            and is_text(seen)
            and not all(is_text(_only(kind)) for kind in seen.kinds)
        ]

    def replaces(self) -> Replaced | None:
        return Replaced("table", ".".join(self._name)) if self._had_rows else None

    def commit(self) -> None:
        if self._session.begun:
            with self._transaction():
                self._session.commit()
        self._log.reset()
        if self._commit is None:
            self._session.leave(self)

    def abort(self) -> None:
        self._session.roll_back()
        self._log.reset()
        self._session.leave(self)

    @contextmanager
    def _transaction(self, *, retry: bool = True) -> Iterator[None]:
        session = self._session
        try:
            with self._database.failures():
                if not session.begun:
                    session.begin()
                yield
        except BaseException as error:
            repeatable = retry and (self.immediate or not session.begun)
            session.roll_back()
            self._log.reset()
            if isinstance(error, Outage) and not repeatable:
                fix = "check the database, then run again"
                raise RunError(error.cause, fix, Place(self._database.label)) from None
            raise

    def _table_for(self, table: SqlTable | None, fields: Sequence[BlockField]) -> SqlTable | None:
        """Create, empty or alter the table to suit these fields, and return it."""
        database = self._database
        if table and self._to_empty:
            any_row = database.execute(f"SELECT 1 FROM {quoted(*self._name)} LIMIT 1")
            self._had_rows = bool(any_row.fetchall())
            database.empty(table)
            self._note(table)
        self._to_empty, self._has_table = False, True
        if table and not table.own:
            return table
        change = self._change(table, fields)
        if table is None:
            if not change.added or set(change.key) - set(change.added):
                return None
            database.create(self._name, change.added, change.key)
            self._session.made.add(self._name)
        elif change.added or change.retyped:
            database.alter(table, change)
            for index, part, refused, older in self._session.writes or ():
                self._session.sinks[index]._repeat(part, refused, older)
        else:
            return table
        return database.describe(self._name)

    def _change(self, table: SqlTable | None, fields: Sequence[BlockField]) -> Change:
        database, shape = self._database, self._shape
        have = table.columns if table else {}
        generated, names = table.generated if table else (), {it.name for it in fields}
        folded = {name.lower() for name in have}
        added: dict[str, str] = {}
        retyped: dict[str, str] = {}
        most = database.most_columns
        if self.immediate:
            # An endless input would otherwise pass the limit one batch at a time.
            most = min(most, shape.most_columns + len({*shape.columns, *shape.types}))
        for field in fields:
            name = match(field.name, have, names) or field.name
            if (column := have.get(name)) is None:
                taken = (database.ignores_case and name.lower() in folded) or match(name, generated)
                full = len(have) + len(added) >= most
                unknown = (
                    self.immediate and not with_declared(field.seen, shape.types.get(name)).kinds
                )
                if not (taken or full or unknown or database.objection(name)):
                    folded.add(name.lower())
                    added[name] = self._type_for(field, name, NOTHING)
                continue
            seen, spelt = self._session.seen.get((self._name, name), (None, column.type))
            if seen is not None:
                wanted = self._type_for(field, name, seen)
            else:
                assert table
                wanted = database.widened(table, column, field.seen)
            if wanted != spelt:
                retyped[name] = wanted
        key = [match(name, [*have, *added]) or name for name in self._key]
        return Change(retyped, added, key, self._name in self._session.made)

    def _type_for(self, field: BlockField, column: str, earlier: Seen) -> str:
        seen = join(earlier, field.seen)
        is_json = json_source(self._database, self._shape, field)
        wanted = _JSON if is_json else with_declared(seen, self._shape.types.get(field.name))
        spelt = self._database.type_for(wanted, in_key=match(column, self._key) is not None)
        self._session.seen[self._name, column] = seen, spelt
        return spelt

    def _note(self, table: SqlTable, part: Part | None = None, load: Load | None = None) -> None:
        """Keep a write for `_repeat`, if a later change to some table may roll it back."""
        sinks = self._session.sinks
        may_alter = table.own or len(sinks) > 1
        if may_alter and not (self._database.alters_in_transaction or self.immediate):
            refused, older = (set(load.refused), load.older) if load else (set(), set())
            self._session.note((sinks.index(self), part, refused, older))

    def _repeat(self, part: Part | None, refused: set[int], older: set[int]) -> None:
        table = self._database.describe(self._name)
        assert table
        if part is None:
            self._database.empty(table)
            return
        load, _ = self._loads.build(part, with_spellings_merged(part.data, table.columns), table)
        # These records are counted already, so each must meet the same fate as before.
        load.refused |= dict.fromkeys(refused | older, OLDER)
        self._database.insert(load)
        if load.older or len(load.refused) > len(refused | older):
            cause = f"the rows of {self._name[-1]} no longer went in after a column had changed"
            fix = "give the fields their types in a schema, then run again"
            raise RunError(cause, fix, Place(self._database.label))


def _only(kind: str) -> Seen:
    return Seen(frozenset({kind}))
