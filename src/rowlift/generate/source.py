"""A step as the source of a run. Each chunk is a block of rows, made where it is decoded."""

from __future__ import annotations

import threading
import time
from collections.abc import Iterator, Sequence
from decimal import Decimal
from typing import TYPE_CHECKING, Literal

import polars as pl
from msgspec import Struct
from msgspec.structs import replace

from rowlift.generate.dataset import Dataset
from rowlift.generate.flaws import FLAW, with_flaws
from rowlift.generate.made import Made
from rowlift.generate.options import OptionMap, to_number
from rowlift.generate.paths import Fields
from rowlift.generate.tables import AS_TEXT, AS_VALUES, FrameTable, declared, visible
from rowlift.model.columns import Table
from rowlift.model.flow import Chunk, Sample, Wanted
from rowlift.model.tasks import Period, StepSpec

if TYPE_CHECKING:
    import pyarrow as pa

_TICK = 0.01

Form = Literal["values", "text", "arrow"]
"""`text` spells timestamps as Data Caterer does, and `arrow` keeps every type exactly."""
Moments = dict[str, tuple[str, int]]
"""By timestamp field, its column's kind and the digits of a second that the column keeps.

The kind is `instant`, or one with no zone: `timestamp`, `date` or `time`.
"""


def _fitted(frame: pl.DataFrame, moments: Moments) -> pl.DataFrame:
    for name, (kind, digits) in moments.items():
        cut = frame[name].dt.truncate(f"{10 ** (6 - digits)}us")
        if kind != "instant":
            cut = cut.dt.replace_time_zone(None)
        if kind in ("date", "time"):
            cut = cut.dt.date() if kind == "date" else cut.dt.time()
        frame = frame.with_columns(cut)
    return frame


def _as_arrow(frame: pl.DataFrame, fields: Fields) -> pa.Table:
    return visible(frame, fields).to_arrow(compat_level=pl.CompatLevel.oldest())


def table_of(frame: pl.DataFrame, fields: Fields, form: Form) -> Table:
    if FLAW in frame.columns:
        sound = table_of(frame.drop(FLAW), fields, form)
        return with_flaws(sound, frame[FLAW], fields, typed=form == "arrow")
    if form != "arrow":
        return FrameTable(visible(frame, fields, AS_TEXT if form == "text" else AS_VALUES))
    from rowlift.io.formats.arrow import column

    return column.table_of(_as_arrow(frame, fields))


class BlockChunk(Struct, frozen=True):
    dataset: Dataset
    step: int
    form: Form
    number: int = 0
    size: int = 0
    """The number of rows."""
    frame: pl.DataFrame | None = None
    """The rows, if they are only the part of a block that is due."""
    moments: Moments = {}

    def decode(self, columnar: bool) -> Made:
        frame = self.frame
        if frame is None:
            frame = self.dataset.records(self.step).block(self.number)
        frame = _fitted(frame, self.moments)
        table = table_of(frame, self.dataset.written(self.step), self.form)
        if not columnar:
            return Made(table.rows(), table, table.height)
        # Steps get a plain copy, since changing a `FrameTable` would leave its frame out of date.
        untouched = self.form == "text"
        return Made(
            table if untouched else Table(dict(table.columns), table.height), table, table.height
        )


class StepSource:
    def __init__(
        self,
        dataset: Dataset,
        step: int,
        form: Form,
        pace: Sequence[Period] = (),
        moments: Moments | None = None,
    ) -> None:
        self._pace, self._closed = pace, threading.Event()
        self._records, self._first = (
            dataset.records(step),
            BlockChunk(dataset, step, form, moments=moments or {}),
        )
        self._fields = dataset.written(step)

    def probe(self, wanted: Wanted) -> Sample:
        records, fields, form = self._records, self._fields, self._first.form
        moments = self._first.moments
        types = {field.name: declared(field.type) for field in fields}
        if form == "arrow":
            from rowlift.io.formats.arrow.types import declared_types

            types = declared_types(_as_arrow(_fitted(records.rows(0, 0), moments), fields).schema)
        first = records.rows(0, wanted.sample_rows) if wanted.sample_rows else None
        rows = () if first is None else table_of(_fitted(first, moments), fields, form).rows()
        return Sample(f'step "{records.name}"', tuple(types), types, rows, size=records.count)

    def chunks(self) -> Iterator[Chunk | Sample]:
        if self._pace:
            yield from self._paced()
            return
        count, height = self._records.count, self._records.block_rows
        for number in range(self._records.blocks):
            yield replace(self._first, number=number, size=min(height, count - number * height))

    def _paced(self) -> Iterator[Chunk]:
        started, sent = None, 0
        for number in range(self._records.blocks):
            frame = self._records.block(number)
            started = started or time.monotonic()
            while frame.height:
                if (due := _due(self._pace, time.monotonic() - started) - sent) > 0:
                    now, frame = frame[:due], frame[due:]
                    sent += now.height
                    yield replace(self._first, size=now.height, frame=now)
                elif self._closed.wait(_TICK):
                    return

    def ack(self, count: int) -> None:
        """There is nothing to acknowledge, since any block can be made again."""

    def close(self) -> None:
        self._closed.set()


def pace_of(step: StepSpec) -> tuple[Period, ...]:
    options = OptionMap.of(step)
    rate = float(options.get("rowsPerSecond", to_number, Decimal(0)))
    if "rowsPerSecond" in options and rate <= 0:
        raise options.error(
            "rowsPerSecond", '"rowsPerSecond" must be above 0', "raise it, or remove it"
        )
    return step.count.pace or ((Period(0, rate),) if rate else ())


def _due(pace: Sequence[Period], seconds: float) -> int:
    """How many rows should have been sent after so long. The first is due at once."""
    rows = 0.0
    for period in pace[:-1]:
        passed = min(period.seconds, seconds)
        rows, seconds = rows + passed * period.rate, seconds - passed
    # A pattern may end at a rate of 0, with a row still to go.
    return int(rows + seconds * (pace[-1].rate or 1)) + 1
