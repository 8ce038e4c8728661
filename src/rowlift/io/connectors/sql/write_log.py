"""What was last written to a table, so that a replay never overwrites a newer row.

- The log is a table beside the data, and changes in the same transaction. Runs on any machine and
  from any pipeline therefore share it.
- A table's entry names its last run and gives the time of its last write. If that run had rejects,
  more rows hold a checksum of each key that it wrote, since a key may recur after its reject.
- A replay carries old data, so it does not count as a later run. It only adds its keys,
  and not even those if it is known to be older than the last run.
- Whatever is missing or in another format is unknown, and then no row is overwritten.
"""

from __future__ import annotations

import marshal
import struct
import tempfile
import time
from array import array
from binascii import a2b_base64, b2a_base64, crc32
from bisect import bisect_left
from collections.abc import Iterator, Mapping, Sequence
from typing import IO, NamedTuple

from rowlift.io.connectors.sql.blocks import NO_REFERENCES
from rowlift.io.connectors.sql.database import Load, Name, SqlDatabase
from rowlift.model.errors import Problem

FORMAT = 1
_LOG = "rowlift_writes"
_DEFINITION = """
    format integer NOT NULL, table_name text NOT NULL,
    run text, written_at bigint, earlier_runs text, checksums text
"""
_MOST_EARLIER_RUNS = 100
_KEYS_IN_A_ROW = 1 << 18
_MOST_REMEMBERED = 1 << 20
_NOT_REPLAYED = 1 << 63
_SETTLE = (
    "set newer_by to a field that tells which is newer and replay it,"
    " or load the record as new input to overwrite the row"
)
_LATER = "another run has written to the table since, so its row may be newer"
_SAME_KEY = "another record with this key has been written, and may be newer"
_UNKNOWN = "its key has a row, and nothing tells whether that was written later"

Origin = str | int
"""A replayed record's origin: the id of the run that rejected it, or its arrival at the server."""


class _Entry(NamedTuple):
    run: str
    """The id of the last run that wrote. Empty if the keys that it wrote are not known."""
    written_at: int
    earlier_runs: tuple[str, ...] = ()
    """The last few earlier runs that had rejects, oldest first."""

    @property
    def runs(self) -> tuple[str, ...]:
        return (*self.earlier_runs, self.run) if self.run else self.earlier_runs


class WriteLog:
    def __init__(self, database: SqlDatabase, table: Name, run: str) -> None:
        """`run` is empty where the input never ends, and its keys would be too many to keep."""
        self._database, self._table, self._run = database, table, run
        self._replayed: dict[str, Origin] = {}
        """The keys that replays have written, which later rejects of that origin may overwrite."""
        self._saved: _Entry | None = None
        self._spool: IO[bytes] | None = None
        self.reset()

    def reset(self) -> None:
        """Forgets the transaction."""
        if self._spool:
            self._spool.close()
        self._spool = None
        self._origins: set[Origin] = set()
        self._earlier_runs: tuple[str, ...] = ()
        self._checksums: list[array[int]] | None = None

    def refuse_stale(self, load: Load, origins: Mapping[int, Origin]) -> None:
        present = self._database.present(load, [at for at in load.kept() if at in origins])
        log = self._database.beside(self._table, _LOG, None)
        entry = self._entry(log)
        if not self._run and (entry is None or entry != self._saved):
            self._replayed.clear()
        runs, self._earlier_runs = (entry.runs, entry.earlier_runs) if entry else ((), ())
        keys, written = _joined(_key_cells(load, load.key)), dict[str, Origin]()
        for at in load.kept():
            key, origin, cause = keys[at], origins.get(at, _NOT_REPLAYED), None
            earlier = written.get(key, self._replayed.get(key))
            if at in origins and earlier is not None and not load.newer_by:
                cause = None if _follows(origin, earlier, runs) else _SAME_KEY
            elif at in present:
                cause = self._why_stale(log, entry, origin, key)
            if cause:
                load.refused[at] = Problem(None, "stale", f"{cause}; {_SETTLE}")
            else:
                written[key] = origin

    def _why_stale(
        self, log: str | None, entry: _Entry | None, origin: Origin, key: str
    ) -> str | None:
        if not (log and entry and origin) or len(self._replayed) >= _MOST_REMEMBERED:
            return _UNKNOWN
        if isinstance(origin, int):
            return _LATER if entry.written_at >= origin else None
        if entry.run != origin:
            return _LATER if origin in entry.earlier_runs else _UNKNOWN
        if self._checksums is None:
            rows = self._database.execute(
                f"SELECT checksums FROM {log} {self._where} AND run IS NULL"
            )
            self._checksums = [_unpacked(text) for (text,) in rows]
        checksum = crc32(key.encode())
        places = ((it, bisect_left(it, checksum)) for it in self._checksums)
        return _SAME_KEY if any(checksum in it[at : at + 1] for it, at in places) else None

    def add(self, load: Load, key: Sequence[str], origins: Mapping[int, Origin]) -> None:
        """Notes the records that the table took."""
        taken = [at for at in load.kept() if at not in load.older] if load.older else load.kept()
        if not taken:
            return
        self._origins |= (
            {origins.get(at, _NOT_REPLAYED) for at in taken} if origins else {_NOT_REPLAYED}
        )
        if not (key and (self._run or origins)):
            return
        cells = _key_cells(load, key)
        if len(taken) < load.block.height:
            cells = [list(map(it.__getitem__, taken)) for it in cells]
        if self._run and origins.get(0) not in self._earlier_runs:
            # Spool the keys unprocessed: most runs have no rejects, and never read them again.
            self._spool = self._spool or tempfile.TemporaryFile()
            marshal.dump(marshal.dumps(cells, NO_REFERENCES), self._spool)
        for at, text in zip(taken, _joined(cells), strict=True) if origins else ():
            if len(self._replayed) < _MOST_REMEMBERED or text in self._replayed:
                self._replayed[text] = origins.get(at, _NOT_REPLAYED)

    def save(self, *, keyed: bool, made: bool, rejects: bool, again: bool, epoch: bool) -> None:
        """`rejects` says that this is no replay, and has rejects that one may bring back.

        `again` says that another destination has saved this table's entry in this transaction.
        `epoch` says that earlier transactions may have belonged to the same run.
        """
        is_new = _NOT_REPLAYED in self._origins or (keyed and rejects)
        if not (is_new or self._origins):
            return
        # A load with no key creates no log, since only an upsert will ask.
        log = self._database.beside(self._table, _LOG, _DEFINITION if keyed else None)
        before, now = self._entry(log), time.time_ns()
        times = [it for it in self._origins if isinstance(it, int)]
        if epoch and before:
            again |= before.run == self._run
            # Another run has written between two epochs, and its keys are not known.
            rejects &= self._run not in before.earlier_runs
        if is_new:
            entry = _Entry(self._run if rejects else "", now)
            self._replayed.clear()
        elif times:
            entry = _Entry("", max(times))
        elif before and not made:
            entry = _Entry(before.run, now)
        else:
            entry = _Entry(str(min(self._origins)) if len(self._origins) == 1 else "", now)
        # A replay cannot vouch for rows that were there before it.
        if log and (before or (keyed and (is_new or made))):
            # No clock, however wrong, makes a write look earlier than the one before it.
            at = max(entry.written_at, before.written_at + 1 if before else 0)
            run = entry.run if keyed else ""
            earlier = [it for it in (before.runs if before else ()) if it != run]
            self._saved = _Entry(run, at, tuple(earlier[-_MOST_EARLIER_RUNS:]))
            self._write(log, self._saved, adds_keys=again or not (is_new or made))
        self.reset()

    def _write(self, log: str, entry: _Entry, *, adds_keys: bool) -> None:
        execute, literal = self._database.execute, self._database.literal
        only = " AND run IS NOT NULL" if adds_keys and entry.run else ""
        execute(f"DELETE FROM {log} {self._where}{only}")
        insert = f"INSERT INTO {log} VALUES ({FORMAT}, {self._name}"
        earlier = literal(" ".join(entry.earlier_runs))
        execute(f"{insert}, {literal(entry.run)}, {entry.written_at}, {earlier}, NULL)")
        for checksums in self._spooled() if entry.run else ():
            packed = struct.pack(f">{len(checksums)}I", *sorted(checksums))
            execute(f"{insert}, NULL, NULL, NULL, '{b2a_base64(packed, newline=False).decode()}')")

    def _spooled(self) -> Iterator[list[int]]:
        if not (spool := self._spool):
            return
        end, checksums = spool.tell(), list[int]()
        spool.seek(0)
        while spool.tell() < end:
            checksums += map(crc32, map(str.encode, _joined(marshal.loads(marshal.load(spool)))))
            if len(checksums) >= _KEYS_IN_A_ROW or spool.tell() == end:
                yield checksums
                checksums = []

    @property
    def _name(self) -> str:
        return self._database.log_name(self._table)

    @property
    def _where(self) -> str:
        return f"WHERE table_name = {self._name}"

    def _entry(self, log: str | None) -> _Entry | None:
        query = f"SELECT format, run, written_at, earlier_runs FROM {log} {self._where}"
        rows = self._database.execute(f"{query} AND run IS NOT NULL").fetchall() if log else []
        if {int(row[0]) for row in rows} != {FORMAT}:
            return None
        # Runs that committed concurrently leave an entry each, and neither counts as the last.
        if len(rows) > 1:
            return _Entry("", max(int(row[2]) for row in rows))
        ((_, run, written_at, earlier_runs),) = rows
        return _Entry(run, int(written_at), tuple(earlier_runs.split()))


def _follows(origin: Origin, earlier: Origin, runs: Sequence[Origin]) -> bool:
    if isinstance(origin, int) and isinstance(earlier, int):
        return origin >= earlier
    return origin == earlier != "" or (earlier in runs and origin in runs[runs.index(earlier) :])


def _key_cells(load: Load, key: Sequence[str]) -> list[list[str | None]]:
    return [load.block.cells(load.index_of(it)) for it in key]


def _joined(cells: list[list[str | None]]) -> list[str]:
    return ["\t".join(map(str, key)) for key in zip(*cells, strict=True)]


def _unpacked(text: str) -> array[int]:
    data = a2b_base64(text)
    return array("I", struct.unpack(f">{len(data) // 4}I", data))
