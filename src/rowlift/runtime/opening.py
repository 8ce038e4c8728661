"""Has a worker open, sample and gather a batch of small files, which would keep a supervisor busy.

A plan may hold the user's objects, whose copies are not equal to them. So no plan travels back:
the supervisor binds its own to the first sample of each group.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import closing, suppress
from typing import TYPE_CHECKING

from msgspec import Struct
from msgspec.structs import replace

from rowlift.engine.bind import Binder, Reshape
from rowlift.engine.plan import Plan
from rowlift.io.files.tasks import result_of
from rowlift.model.errors import RowliftError
from rowlift.model.flow import Chunk, Sample
from rowlift.runtime.gathering import Opened, gathered, opened_as

if TYPE_CHECKING:
    from rowlift.io.connectors.file import FileBatch


class Unbound(Struct, frozen=True):
    """An `Opened` that has its sample's rows in place of a plan."""

    sample: Sample
    others: Sequence[Sample]
    chunks: int


def open_batch(
    plan: Plan, reshape: Reshape, batch: FileBatch, directory: str
) -> list[Unbound | Chunk]:
    """A worker's task. It gives nothing if the paths could mean other files in this process."""
    binder, samples = Binder(), dict[str, Sample]()

    def opened(sample: Sample) -> Opened:
        samples[sample.source] = sample
        return opened_as(binder.bind(plan, sample, reshape), sample)

    def unbound(it: Opened) -> Unbound:
        sample = samples[it.sample.source]
        return Unbound(replace(sample, rows=list(sample.rows)), it.others, it.chunks)

    if os.getcwd() != directory:
        return []
    return [unbound(it) if isinstance(it, Opened) else it for it in _gathered(batch, opened)]


def opened_batch(
    batch: FileBatch, task: Future[list[Unbound | Chunk]] | None, bind: Callable[[Sample], Opened]
) -> Iterator[Opened | Chunk]:
    """What a worker made of the batch, or else the batch as this process reads it."""
    items = []
    # Reading the batch again reports an error in its turn, after the records before it.
    with suppress(RowliftError):
        items = result_of(task) if task else []
    if not items:
        yield from _gathered(batch, bind)
    for it in items:
        if isinstance(it, Unbound):
            yield replace(bind(it.sample), others=it.others, chunks=it.chunks)
        else:
            yield it


def _gathered(batch: FileBatch, bind: Callable[[Sample], Opened]) -> Iterator[Opened | Chunk]:
    with closing(batch.read()) as items:
        yield from gathered(bind(it) if isinstance(it, Sample) else it for it in items)
