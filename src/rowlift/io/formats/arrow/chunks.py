"""What a worker does with a chunk of a typed file."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import IO, TYPE_CHECKING, Any

from msgspec import Struct

from rowlift.io.files.input_file import HeldBytes, too_long
from rowlift.io.files.stamps import Stamp, require_unchanged
from rowlift.io.formats.arrow.json_text import json_bytes, json_text, json_texts
from rowlift.model.errors import Invalid, Place, Problem, RowliftError, RunError
from rowlift.model.flow import Columnar, Original, Replay
from rowlift.model.types import Row

if TYPE_CHECKING:
    import pyarrow as pa

    from rowlift.model.columns import Table


class Origin(Struct, frozen=True):
    """What the chunks of one file share."""

    source: str
    format: str
    names: tuple[str, ...]
    context: dict[str, Any]
    record_bytes: int
    coded: dict[str, bytes] = {}
    """How columns are stored, if not as the values that they stand for."""

    def in_plain_values(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        from rowlift.io.formats.arrow.stored_types import coding_in

        for name, note in self.coded.items():
            at = self.names.index(name)
            batch = batch.set_column(at, name, coding_in(note).plain(batch.column(at)))
        return batch

    def refuse_long_records(self, batch: pa.RecordBatch) -> None:
        """Raise if a record is over the size limit. The batch must hold carried arrays."""
        from rowlift.io.formats.arrow.arrays import heavier_row

        if heavier_row(batch.columns, self.record_bytes):
            raise too_long("a record", self.record_bytes, self.source)

    def failures(self) -> AbstractContextManager[None]:
        return damage(self.source, self.format)


@contextmanager
def damage(source: str, format: str) -> Iterator[None]:
    try:
        yield
    except RowliftError:
        raise
    # pyarrow reports a damaged file as any of a dozen classes.
    except Exception as error:
        detail = " ".join(str(error).split()) or type(error).__name__
        fix = "check that the file is whole and is what its name says, or set input.format"
        if isinstance(error, NotImplementedError):
            fix = "if the file is whole, give that column another type where the file is made"
        raise RunError(f"cannot read it as {format}: {detail}", fix, Place(source)) from error


def share_of(size: int, rows: int, start: int, stop: int) -> int:
    """The part of `size` for some of the rows, rounded so that the parts add up."""
    return size * stop // rows - size * start // rows


class DecodedBatch:
    """Decoded records, which keep the columns that they came from."""

    skipped = 0
    replays: Mapping[int, Replay] = {}

    def __init__(self, origin: Origin, data: Table | pa.RecordBatch, columnar: bool) -> None:
        self._origin, self._data = origin, data
        self.line_count = len(data)
        self.unreadable: list[tuple[Original, Problem]] = []
        self._lines: Sequence[int] = range(len(data))
        self.records: list[Row] | Columnar = self._copy() if columnar else self._rows(None)

    def _copy(self) -> Table:
        from rowlift.model.columns import Table

        assert isinstance(self._data, Table)
        return self._data.select(self._data.columns)

    def _rows(self, lines: list[int] | None) -> list[Row]:
        data: Any = self._data
        if hasattr(data, "rows"):
            import polars as pl

            return list(data.take(pl.Series(lines, dtype=pl.UInt32)).rows())
        import pyarrow as pa

        from rowlift.io.formats.arrow.from_python import array_of
        from rowlift.io.formats.arrow.to_python import rows_of

        return rows_of(data if lines is None else data.take(array_of(pa.int64(), lines)))

    def set_aside_bad_text(self) -> None:
        assert isinstance(self.records, list)
        rows, self.records, self._lines = self.records, [], []
        for line, row in enumerate(rows):
            try:
                json_text(row)
            except Invalid as invalid:
                problem = Problem(invalid.problems[0].field, "encoding", "the text is not UTF-8")
                self.unreadable.append((Original(line, raw=json_bytes(row)), problem))
            else:
                self.records.append(row)
                self._lines.append(line)

    def originals(self, origins: Sequence[int]) -> list[Original]:
        lines = [self._lines[origin] for origin in origins]
        texts = json_texts(self._rows(lines) if lines else [])
        pairs = zip(lines, texts, strict=True)
        return [Original(line, text, context=self._origin.context) for line, text in pairs]


def decoded_arrow(origin: Origin, data: pa.Table, columnar: bool) -> DecodedBatch:
    import pyarrow as pa

    from rowlift.io.formats.arrow.arrays import is_sound
    from rowlift.io.formats.arrow.to_python import carried

    sound = [is_sound(array) for column in data.columns for array in column.chunks]
    batch = pa.RecordBatch.from_arrays(list(map(carried, data.columns)), names=list(origin.names))
    origin.refuse_long_records(batch)
    batch = origin.in_plain_values(batch)
    if columnar and all(sound):
        from rowlift.io.formats.arrow.column import table_of

        return DecodedBatch(origin, table_of(batch), True)
    decoded = DecodedBatch(origin, batch, False)
    if not all(sound):
        decoded.set_aside_bad_text()
    return decoded


class HeldChunk(Struct, frozen=True):
    """Records that the supervisor read, as an Arrow IPC stream."""

    origin: Origin
    data: HeldBytes
    size: int

    def decode(self, columnar: bool) -> DecodedBatch:
        from rowlift.io.formats.arrow.arrays import unpacked

        with self.origin.failures():
            return decoded_arrow(self.origin, unpacked(self.data.data), columnar)


class ParquetFile(Struct, frozen=True):
    origin: Origin
    path: str
    stamp: Stamp
    int96_unit: str
    plain: bool
    """Whether Polars reads every column as pyarrow does. Polars takes a third of the time."""


class ParquetChunk(Struct, frozen=True):
    """Records that a worker reads from the file for itself."""

    file: ParquetFile
    groups: range
    skip: int
    """How many records of those row groups come before the chunk."""
    start: int
    """The index of the chunk's first record in the file."""
    count: int
    size: int

    def decode(self, columnar: bool) -> DecodedBatch:
        origin = self.file.origin
        with origin.failures(), open(self.file.path, "rb", buffering=0) as file:
            try:
                return self._read(file, columnar)
            finally:
                # If the file has changed, report that rather than any error that it caused.
                require_unchanged(file.fileno(), self.file.stamp, origin.source)

    def _read(self, file: IO[bytes], columnar: bool) -> DecodedBatch:
        if columnar and self.file.plain and (table := self._with_polars(file)) is not None:
            return DecodedBatch(self.file.origin, table, True)
        from rowlift.io.formats.arrow.parquet_batches import read_span

        rows = range(self.skip, self.skip + self.count)
        span = read_span(file, self.file.stamp, self.file.int96_unit, self.groups, rows)
        return decoded_arrow(self.file.origin, span, columnar)

    def _with_polars(self, file: IO[bytes]) -> Table | None:
        """Read the chunk with Polars. Returns None on any problem, which pyarrow then reports."""
        import polars as pl

        from rowlift.io.formats.arrow.series import are_python_dates
        from rowlift.model.columns import SeriesColumn, Table

        try:
            frame = pl.scan_parquet(file).slice(self.start, self.count).collect()
        except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError):
            return None
        # `weight_of` gives a cell up to eight bytes more than Polars does.
        if frame.estimated_size() + 8 * frame.width > self.file.origin.record_bytes:
            return None
        columns = [it.cast(pl.Int64) if it.dtype.is_integer() else it for it in frame.rechunk()]
        if frame.shape != (self.count, len(self.file.origin.names)) or not all(
            are_python_dates(it) for it in columns if it.dtype == pl.Date
        ):
            return None
        named = zip(self.file.origin.names, map(SeriesColumn, columns), strict=True)
        return Table(dict(named), self.count)
