"""One step's pieces on disk, which DuckDB reads as one table once they are all there."""

from __future__ import annotations

import os
import shutil
from collections import deque
from collections.abc import Iterator
from functools import cached_property
from typing import Any

from rowlift.io.files.file_buffer import append
from rowlift.io.files.tasks import result_of
from rowlift.model.flow import Workers
from rowlift.model.sets import AggregateStep, Edge, Field, SetStep
from rowlift.model.specs import Limits
from rowlift.steps.sets import keys
from rowlift.steps.sets.aggregates import GIVE_A_TYPE
from rowlift.steps.sets.database import Database, quoted
from rowlift.steps.sets.fields import name_fix, refuse_numerals, refuse_offsets
from rowlift.steps.sets.pieces import (
    MOMENT,
    OBJECT,
    TIME,
    Layout,
    Piece,
    Profile,
    key_column,
    uses_of,
)

TABLE = "records"
POSITION = "ordinal"
"""The column that puts the records in input order."""
PIECE = "piece"
_MOST_BATCH_ROWS = 1 << 16
_LEAST_ROW_BYTES = 32
_ROW_BYTES = 64
"""The memory that a record or a group takes besides its values."""
_PARTITION_BYTES = 128 << 20
_PARTITIONS_AT_ONCE = 4


class Spill:
    def __init__(self, step: SetStep, workers: Workers, limits: Limits) -> None:
        self.step, self.workers, self.limits = step, workers, limits
        self.uses = uses_of(step)
        self.count = self._weight = 0
        self.layout = Layout()
        self.sourced = False
        self.starts: list[tuple[str, int]] = []
        """The source and the first line of each piece's chunk."""
        self._layouts: list[Layout] = []
        self._paths: set[str] = set()

    @cached_property
    def database(self) -> Database:
        return Database(self.step, self.workers.size)

    def close(self) -> None:
        if "database" in vars(self):
            self.database.close()

    def add(self, piece: Piece, source: str, first_line: int) -> None:
        if not piece.data:
            return
        self._write(len(self._layouts), piece.data)
        self.layout = self.layout.joined(piece.layout) if self._layouts else piece.layout
        # Most pieces are alike, and a wide layout for each would add up.
        last = self._layouts[-1] if self._layouts else piece.layout
        alike = (last.forms, last.names) == (piece.layout.forms, piece.layout.names)
        self._layouts.append(last if alike else piece.layout)
        self.starts.append((source, first_line))
        self.count += piece.count
        self.sourced |= piece.sourced
        self._weight += piece.weight
        self._paths = self._paths or set(piece.paths)

    def _path(self, number: int) -> str:
        return os.path.join(self.database.folder, f"{number}.parquet")

    def _write(self, number: int, data: Any) -> None:
        with self.database.failures(), open(self._path(number), "wb") as file:
            append(file, data)

    def finish(self) -> None:
        """Check the fields, and make `TABLE`. There must be records."""
        self._check_fields()
        pending: deque[tuple[int, Any]] = deque()
        for number, layout in enumerate(self._layouts):
            if layout.forms != self.layout.forms:
                with self.database.failures(), open(self._path(number), "rb") as file:
                    arguments = self.step, file.read(), layout, self.layout
                pending.append((number, self.workers.call(_conformed, *arguments)))
            while len(pending) > self.workers.size * (number + 1 < len(self._layouts)):
                done, future = pending.popleft()
                self._write(done, result_of(future))
        records = self._pieces(range(len(self._layouts)))
        if isinstance(step := self.step, AggregateStep) and step.window:
            from rowlift.steps.sets.windowing import in_windows

            time, groups = self.uses[TIME].column, list(map(self.key, step.by))
            records = in_windows(step.window, records, time, groups, POSITION)
        self.database.rows(f"CREATE VIEW {TABLE} AS {records}")

    def _pieces(self, numbers: range) -> str:
        files = ", ".join(quoted(self._path(it)) for it in numbers)
        piece = f"(file_index::BIGINT + {numbers.start})"
        return (
            f"SELECT *, {piece}::UINTEGER AS {PIECE},"
            f" ({piece} << 32) + file_row_number AS {POSITION}"
            f" FROM read_parquet([{files}], hive_partitioning = false)"
        )

    def _check_fields(self) -> None:
        for name, use in self.uses.items():
            profile, place = self.layout.profiles[use.column], use.field.place
            if not profile.found:
                fix = name_fix(name, sorted(self._paths))
                raise self.step.error(f'no record has the field "{name}"', fix, place)
            if keys.RECORD in profile.kinds:
                cause = f'"{name}" holds records, which have no order'
                raise self.step.error(cause, "name a field within it", place)
            if len(profile.kinds) > 1:
                cause = f'"{name}" cannot be ordered: it has {" and ".join(sorted(profile.kinds))}'
                raise self.step.error(cause, GIVE_A_TYPE, place)
            refuse_numerals(self.step, Field(name, place), profile.texts, profile.numerals)
            refuse_offsets(self.step, Field(name, place), profile.offsets)

    def column(self, field: Field) -> str:
        return field.output_name if isinstance(field, Edge) else self.uses[field.name].column

    def profile(self, field: Field) -> Profile:
        if isinstance(field, Edge):
            return Profile(MOMENT)
        return self.layout.profiles[self.column(field)]

    def key(self, field: Field) -> str:
        """SQL for a value that is equal, and in order, just when the field's values are."""
        column, profile = self.column(field), self.profile(field)
        if profile.form == "decimal":
            return self.units(field)
        if profile.form == "datetime":
            local, offset = f'{column}."local"', f'{column}."offset"'
            instant = f"epoch_us({local}) - coalesce({offset}, 0)::BIGINT * 1000000"
            return f"(({instant}) * 2 + ({offset} IS NULL)::INT)"
        return key_column(column) if profile.form == OBJECT else column

    def units(self, field: Field) -> str:
        """SQL for a decimal as a whole number, at the largest scale that the field has."""
        column, (least, most) = self.column(field), self.profile(field).span or (0, 0)
        if least == most:
            return f"{column}.units"
        factors = [10 ** (most - scale) for scale in range(most + 1)]
        return f"({column}.units::HUGEINT * {factors}[{column}.scale + 1])"

    @property
    def partition_count(self) -> int:
        """Into how many partitions the records must be cut for each to fit in memory."""
        window = getattr(self.step, "window", None)
        most = (self._weight + self.count * _ROW_BYTES) * (window.overlap if window else 1)
        return most // _PARTITION_BYTES + 1

    def partitions(self, key: str, number: str) -> Iterator[str]:
        """The records as tables, in the order of `number`, which is SQL over the column `key`."""
        folder, pieces = os.path.join(self.database.folder, "parts"), range(len(self._layouts))
        # An `expect` groups its records once for each check.
        shutil.rmtree(folder, ignore_errors=True)
        # DuckDB's memory grows with what one statement writes. Only a window needs all the pieces.
        step = len(pieces) * _PARTITIONS_AT_ONCE // self.partition_count + 1
        tables = [f"({self._pieces(pieces[at : at + step])})" for at in pieces[::step]]
        for table in [TABLE] if getattr(self.step, "window", None) else tables:
            self.database.rows(
                f"COPY (SELECT * EXCLUDE (key), {number} AS part"
                f" FROM (SELECT *, {key} AS key FROM {table})) TO {quoted(folder)}"
                " (FORMAT parquet, PARTITION_BY part, APPEND, COMPRESSION lz4, ROW_GROUP_SIZE 8192)"
            )
        for part in sorted(os.scandir(folder), key=lambda it: int(it.name.partition("=")[2])):
            files = ", ".join(quoted(it.path) for it in os.scandir(part))
            yield f"read_parquet([{files}], hive_partitioning = false)"
            shutil.rmtree(part)

    def batches(self, query: str) -> Iterator[Any]:
        """The result of a query, in batches of half a chunk's size, since each is held twice."""
        row_bytes = max(self._weight // self.count, _LEAST_ROW_BYTES)
        rows = max(min(self.limits.chunk_bytes // 2 // row_bytes, _MOST_BATCH_ROWS), 1)
        return self.database.read(query, rows)[1]


def _conformed(step: SetStep, data: Any, old: Layout, new: Layout) -> Any:
    """A piece's data in another layout. This runs in a worker."""
    from rowlift.steps.sets.columns import conform

    return conform(step, bytes(data), old, new)
