"""What is remembered of one pipeline: its position, its steps' state, its commits and its runs."""

from __future__ import annotations

import os
import sqlite3
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from copy import copy
from typing import Any, TypeVar
from zlib import crc32

import msgspec
from msgspec import Struct, msgpack

from rowlift.engine.plan import SavedState
from rowlift.io.store import step_state
from rowlift.model.errors import Place
from rowlift.model.flow import Commit, Position
from rowlift.model.specs import CALLER, Endpoint
from rowlift.runtime.report import Report
from rowlift.runtime.state_file import StateFile, damaged, digest, place_of
from rowlift.runtime.verdicts import Verdict

T = TypeVar("T")

FORMAT = 1
FILE = "state.db"

_KEPT_RUNS = 100
_TABLES = f"""
{step_state.TABLES}
CREATE TABLE pipelines (
    owner TEXT PRIMARY KEY, identity BLOB NOT NULL, head BLOB NOT NULL, pending BLOB
);
CREATE TABLE entries (
    owner TEXT NOT NULL, key BLOB NOT NULL, value BLOB NOT NULL, PRIMARY KEY (owner, key)
) WITHOUT ROWID;
CREATE TABLE runs (
    id INTEGER PRIMARY KEY, owner TEXT NOT NULL, name BLOB NOT NULL, run BLOB NOT NULL
);
CREATE INDEX runs_by_owner ON runs (owner, id);
"""


class Identity(Struct, frozen=True):
    """What a state belongs to. Places are digests, which hold no credentials."""

    name: str
    kind: str
    """The type of the source."""
    source: bytes
    destinations: tuple[bytes, ...]

    @classmethod
    def of(
        cls, name: str, source: Endpoint, destinations: Sequence[Endpoint], project: str
    ) -> Identity:
        return cls(
            name,
            source.type,
            place_of(source, project),
            tuple(place_of(it, project) for it in destinations),
        )

    @property
    def owner(self) -> str:
        return digest(self.name, self.source, sorted(self.destinations)).hex()

    def may_be_edit_of(self, other: Identity) -> bool:
        """Whether the two write to one place, under one name or from one source."""
        shared = set(self.destinations).intersection(other.destinations) - {
            place_of(Endpoint(), "."),
            place_of(Endpoint(CALLER), "."),
        }
        return bool(shared) and (self.name == other.name or self.source == other.source)


class Head(Struct):
    last: Commit = Commit(0, "")
    checksum: int = 0
    """The sum of the entries' checksums. SQLite itself would not notice a changed or lost one."""
    steps_checksum: int = 0
    """The same for the rows of the steps' state."""
    trusting: bool = False
    """Whether the next run accepts any commits that its destinations hold, as after a reset."""
    taken: dict[str, Commit] = {}
    """By key, each destination's last commit that had records for it."""
    accepted: list[Commit] = []
    """What the destinations held at the last reset."""


class Pending(Struct, frozen=True):
    """A commit that the destinations may or may not have taken."""

    commit: Commit
    position: dict[bytes, bytes | None]
    changes: dict[str, list[Any]]
    writers: list[str] = []
    """The keys of the destinations that store commits, and got records in this one."""
    rejects_at: int | None = None
    """The size of the rejects file beforehand, if the commit has rejects."""


class PastRun(Struct, kw_only=True):
    """One run of an incremental pipeline. Its counts are of what it committed."""

    started: float
    """Seconds since 1970."""
    seconds: float | None = None
    """None if the run was killed, or is still going."""
    read: int = 0
    written: int = 0
    rejected: int = 0
    error: str | None = None


class Checkpoints:
    def __init__(self, folder: str, identity: Identity, *, lock: bool = True) -> None:
        self.identity, self.owner = identity, identity.owner
        self.path = os.path.join(folder, FILE)
        self._file = StateFile(
            self.path,
            FORMAT,
            _TABLES,
            lock=self.owner if lock else None,
            busy="this pipeline is running already, and two runs would split its state",
        )
        self.close = self._file.close
        self._run: tuple[int | None, PastRun] | None = None
        self.head = Head()
        self.pending: Pending | None = None
        try:
            self._load()
        except BaseException:
            self.close()
            raise

    def _load(self) -> None:
        with self._transaction() as database:
            query = "SELECT head, pending FROM pipelines WHERE owner = ?"
            row = database.execute(query, [self.owner]).fetchone()
            self.is_new = row is None
            self.head = _unsealed(row[0], Head) if row else Head()
            self.pending = _unsealed(row[1], Pending) if row and row[1] is not None else None

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        with _checked(self._file) as database:
            head, pending = copy(self.head), self.pending
            try:
                yield database
                database.commit()
            except BaseException:
                self.head, self.pending = head, pending
                raise

    def beside(self, name: str) -> str:
        """The path of a file of this pipeline's, in the state's folder."""
        return f"{self.path}.{self.owner}.{name}"

    def entries(self) -> dict[str, bytes]:
        """The source's saved position."""
        with self._transaction() as database:
            # One snapshot covers both queries, in case a run commits meanwhile.
            database.execute("BEGIN")
            head = database.execute("SELECT head FROM pipelines WHERE owner = ?", [self.owner])
            expected = sum(_unsealed(it, Head).checksum for (it,) in head)
            query = "SELECT CAST(key AS BLOB), CAST(value AS BLOB) FROM entries WHERE owner = ?"
            rows = database.execute(query, [self.owner]).fetchall()
        if _checksum(rows) != expected:
            raise damaged(self.path, "the list of what was read fails its checksum")
        return {key.decode(errors="surrogatepass"): value for key, value in rows}

    def saved_state(self) -> SavedState:
        """Where the steps' state is. All of it is checked, as a look-up misses a damaged key."""
        with self._transaction() as database:
            if step_state.checksum(database, self.owner) != self.head.steps_checksum:
                raise damaged(self.path, "the state of the steps fails its checksum")
        return SavedState(os.path.abspath(self.path), self.owner)

    def intend(self, pending: Pending | None) -> None:
        with self._transaction() as database:
            self.pending = pending
            self._write_head(database)

    def apply(self, pending: Pending) -> None:
        with self._transaction() as database:
            changes = {owner: list(map(tuple, it)) for owner, it in pending.changes.items()}
            self.head.steps_checksum -= step_state.checksum_at(database, changes)
            step_state.save(database, changes)
            self.head.steps_checksum += step_state.checksum_at(database, changes)
            self.head.last, self.pending = pending.commit, None
            self.head.taken = self.head.taken | dict.fromkeys(pending.writers, pending.commit)
            self._move(database, pending.position)
            self._write_run(database)

    def move(self, position: Position) -> None:
        """Change entries outside any commit."""
        with self._transaction() as database:
            self._move(database, packed(position))

    def _move(self, database: sqlite3.Connection, position: dict[bytes, bytes | None]) -> None:
        remove = "DELETE FROM entries WHERE owner = ? AND key = ?"
        find = "SELECT key, value FROM entries WHERE owner = ? AND key = ?"
        keys = [(self.owner, key) for key in position]
        old = [row for key in keys for row in database.execute(find, key)]
        new = [(key, value) for key, value in position.items() if value is not None]
        database.executemany(remove, keys)
        rows = ((self.owner, *it) for it in new)
        database.executemany("INSERT INTO entries VALUES (?, ?, ?)", rows)
        self.head.checksum += _checksum(new) - _checksum(old)
        self._write_head(database)

    def _write_head(self, database: sqlite3.Connection) -> None:
        pending = self.pending and _sealed(self.pending)
        row = self.owner, _sealed(self.identity), _sealed(self.head), pending
        database.execute("REPLACE INTO pipelines VALUES (?, ?, ?, ?)", row)

    def trust(self, held: Iterable[Commit]) -> None:
        """Go on from a number above all of these commits."""
        self.head.accepted = list(held)
        highest = max([self.head.last, *self.head.accepted]).number
        self.head.last, self.head.trusting = Commit(highest + 1, ""), False
        self.intend(None)

    def reset(self) -> None:
        """Forget the position and the steps' state, so that the next run reads everything."""
        with self._transaction() as database:
            database.execute("DELETE FROM entries WHERE owner = ?", [self.owner])
            database.execute("DELETE FROM step_state WHERE owner GLOB ?", [f"{self.owner}/*"])
            self.head, self.pending = Head(self.head.last, trusting=True), None
            self._write_head(database)

    def others(self) -> list[Identity]:
        with self._transaction() as database:
            query = "SELECT identity FROM pipelines WHERE owner != ?"
            return [_unsealed(it, Identity) for (it,) in database.execute(query, [self.owner])]

    def relatives(self) -> list[Identity]:
        """The other states in this file that the pipeline may have had before an edit."""
        return list(filter(self.identity.may_be_edit_of, self.others()))

    def adopt(self, earlier: Checkpoints) -> None:
        """Take over another state of the same file."""
        if earlier.pending:
            cause = f'the last run of "{earlier.identity.name}" was cut off as it committed'
            raise Verdict(cause, "undo the edit, and run it once more first", Place(self.path))
        owners = self.owner, earlier.owner
        with self._transaction() as database:
            for table in "entries", "runs":
                database.execute(f"UPDATE {table} SET owner = ? WHERE owner = ?", owners)
            database.execute(
                "UPDATE step_state SET owner = ?1 || substr(owner, length(?2) + 1)"
                " WHERE owner GLOB ?2 || '/*'",
                owners,
            )
            database.execute("DELETE FROM pipelines WHERE owner = ?", [earlier.owner])
            self.head = earlier.head
            if earlier.identity.name != self.identity.name:
                # Destinations keep commits by the pipeline's name.
                self.head.taken = {}
            self._write_head(database)

    def begin_run(self) -> None:
        with self._transaction() as database:
            run = PastRun(started=time.time())
            row = self.owner, digest(self.identity.name), _sealed(run)
            insert = "INSERT INTO runs (owner, name, run) VALUES (?, ?, ?)"
            self._run = database.execute(insert, row).lastrowid, run
            database.execute(
                "DELETE FROM runs WHERE owner = ?1 AND id <= (SELECT id FROM runs"
                " WHERE owner = ?1 ORDER BY id DESC LIMIT 1 OFFSET ?2)",
                [self.owner, _KEPT_RUNS],
            )

    def count(self, report: Report) -> None:
        """Note the counts that the next `apply` saves."""
        if self._run:
            run = self._run[1]
            run.read, run.written, run.rejected = report.read, report.written, report.rejected

    def end_run(self, seconds: float, error: str | None) -> None:
        if self._run:
            self._run[1].seconds, self._run[1].error = seconds, error
            with self._transaction() as database:
                self._write_run(database)

    def _write_run(self, database: sqlite3.Connection) -> None:
        if self._run:
            row = _sealed(self._run[1]), self._run[0]
            database.execute("UPDATE runs SET run = ? WHERE id = ?", row)

    def runs(self) -> list[PastRun]:
        """The latest runs, newest first."""
        with self._transaction() as database:
            query = "SELECT run FROM runs WHERE owner = ? ORDER BY id DESC"
            return [_unsealed(it, PastRun) for (it,) in database.execute(query, [self.owner])]


def runs_named(folder: str, name: str, most: int) -> list[PastRun]:
    """The latest runs of any pipeline with this name, newest first."""
    if not os.path.exists(path := os.path.join(folder, FILE)):
        return []
    query = "SELECT run FROM runs WHERE name = ? ORDER BY id DESC LIMIT ?"
    with closing(StateFile(path, FORMAT, _TABLES)) as file, _checked(file) as database:
        return [_unsealed(it, PastRun) for (it,) in database.execute(query, [digest(name), most])]


@contextmanager
def _checked(file: StateFile) -> Iterator[sqlite3.Connection]:
    try:
        with file.transaction() as database:
            yield database
    except msgspec.DecodeError as error:
        raise damaged(file.path, str(error)) from None


def packed(position: Position) -> dict[bytes, bytes | None]:
    """A position with keys of bytes, since a file's name need not be valid text."""
    return {key.encode(errors="surrogatepass"): value for key, value in position.items()}


def _checksum(rows: Iterable[tuple[bytes, bytes]]) -> int:
    return sum(crc32(value, crc32(key)) for key, value in rows)


def _sealed(value: Struct) -> bytes:
    data = msgpack.encode(value)
    return crc32(data).to_bytes(4) + data


def _unsealed(data: object, kind: type[T]) -> T:
    if not isinstance(data, bytes) or crc32(data[4:]).to_bytes(4) != data[:4]:
        raise msgspec.DecodeError("a row fails its checksum")
    return msgpack.decode(data[4:], type=kind)
