"""The account of what replays have delivered, so that no reject reaches a destination twice.

- A reject is known by its run, source, line and child, so its file may be copied or edited.
- A destination is known by where it leads. Files and standard output are not recorded, since a
  replay never adds to them.
- A message is recorded once its destination has confirmed it. A table's rows are recorded as in
  doubt before the commit and as delivered after it, so a kill between them stops the next replay.
- Only digests are stored, and no record.
"""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence
from contextlib import closing, suppress

from msgspec.structs import replace

from rowlift.io.rejects.replay import Mark, MessagesChunk, RejectEntry, ReplayChunk, entries_of
from rowlift.model.errors import Place
from rowlift.model.flow import Chunk, Sample, Source
from rowlift.model.specs import Endpoint, is_address
from rowlift.runtime.endpoints import is_folder, output_path
from rowlift.runtime.state_file import StateFile, digest, place_of
from rowlift.runtime.tapped_source import TappedSource
from rowlift.runtime.verdicts import Verdict

FORMAT = 1
FILE = "replays.db"

_TABLES = """
CREATE TABLE delivered (
    reject BLOB, destination BLOB, sure INTEGER NOT NULL, PRIMARY KEY (reject, destination)
) WITHOUT ROWID;
"""
_TEMPORARY_TABLES = """
CREATE TEMP TABLE uncommitted (destination BLOB, reject BLOB);
CREATE TEMP TABLE seen (reject BLOB, content BLOB, destinations TEXT);
CREATE INDEX temp.seen_by_reject ON seen (reject);
"""


def _key_of(endpoint: Endpoint) -> bytes | None:
    """The destination's key in the log.

    None for a file, which keeps nothing from earlier replays.
    """
    if is_folder(endpoint):
        path = output_path(endpoint)
        return digest("folder", path if is_address(path) else os.path.realpath(path))
    return None if endpoint.type == "file" else place_of(endpoint)


class ReplayLog:
    def __init__(self, folder: str, endpoints: Sequence[Endpoint], *, again: bool) -> None:
        """`endpoints` has one entry per port. With `again`, earlier deliveries are repeated."""
        self.repeats = 0
        """How many rejects were held back from some destination."""
        self._destinations, self._again = list(map(_key_of, endpoints)), again
        busy = "another replay is running, and may be delivering the same rejects"
        self._file = StateFile(os.path.join(folder, FILE), FORMAT, _TABLES, lock="all", busy=busy)
        self._transaction, self.close = self._file.transaction, self._file.close
        with self._transaction() as self._database:
            self._database.executescript(_TEMPORARY_TABLES)

    def marking(self, source: Source) -> Source:
        return TappedSource(source, lambda items: map(self._marked, items))

    def _marked(self, chunk: Chunk | Sample) -> Chunk | Sample:
        """The chunk, with each reject's key and the ports that have it already."""
        if isinstance(chunk, Sample):
            return chunk
        assert isinstance(chunk, ReplayChunk | MessagesChunk)
        with self._transaction():
            return replace(chunk, marks=[self._mark(entry) for entry in entries_of(chunk)])

    def _mark(self, entry: RejectEntry) -> Mark:
        content = digest(bytes(entry.record), entry.raw)
        # Without a run's id, only its content tells a reject from that of another day's file.
        key = digest(entry.run or content, entry.source, entry.line, entry.child)
        if self._is_listed_twice(entry, key, content):
            self.repeats += 1
            return key, frozenset(range(len(self._destinations)))
        query = "SELECT destination, sure FROM delivered WHERE reject = ?"
        found = {} if self._again else dict(self._database.execute(query, [key]))
        ports = [port for port, it in enumerate(self._destinations) if it in found]
        if not all(found[self._destinations[port]] for port in ports):
            raise Verdict(
                "an earlier replay of this reject was cut off as it committed",
                "if its row is in the table, remove the rejects of that replay;"
                " if not, add --redeliver",
                Place(entry.source, entry.line),
            )
        self.repeats += bool(ports)
        return key, frozenset(ports)

    def _is_listed_twice(self, entry: RejectEntry, key: bytes, content: bytes) -> bool:
        own = None if entry.destinations is None else frozenset(entry.destinations)
        query = "SELECT content, destinations FROM seen WHERE reject = ?"
        for earlier_content, listed in self._database.execute(query, [key]).fetchall():
            earlier = None if listed is None else set(listed.split("\n"))
            if earlier is not None and own is not None and earlier.isdisjoint(own):
                continue
            if earlier_content == content and (earlier is None or (own and own <= earlier)):
                return True
            cause = "this record's reject is listed twice, and the two differ"
            raise Verdict(cause, "replay only the newer one", Place(entry.source, entry.line))
        listed = None if own is None else "\n".join(own)
        self._database.execute("INSERT INTO seen VALUES (?, ?, ?)", [key, content, listed])
        return False

    def records(self, port: int) -> bool:
        return self._destinations[port] is not None

    def taken(self, port: int, rejects: Iterable[bytes], *, committed: bool) -> None:
        destination = self._destinations[port]
        statement = "INSERT INTO uncommitted (reject, destination) VALUES (?, ?)"
        if committed:
            statement = "REPLACE INTO delivered VALUES (?, ?, 1)"
        with self._transaction():
            self._database.executemany(statement, ((it, destination) for it in rejects))

    def settle(self, port: int, *, sure: bool) -> None:
        """Log the port's deliveries: as unsure just before its commit, and as `sure` just after."""
        statement = (
            "REPLACE INTO delivered SELECT reject, destination, ? FROM uncommitted"
            " WHERE destination = ?"
        )
        with self._transaction():
            self._database.execute(statement, [sure, self._destinations[port]])


def forget(folder: str, endpoints: Sequence[Endpoint]) -> None:
    if os.path.exists(path := os.path.join(folder, FILE)):
        # The run has committed by now. If this fails, a replay holds back too much, and says so.
        with (
            suppress(Verdict),
            closing(StateFile(path, FORMAT, _TABLES)) as file,
            file.transaction() as database,
        ):
            keys = [[_key_of(it)] for it in endpoints]
            database.executemany("DELETE FROM delivered WHERE destination = ?", keys)
