"""Runs a preview, or finds what is lifted, on a warm worker that stops when the asker leaves."""

from __future__ import annotations

import asyncio
import os
from collections.abc import Callable
from typing import TypeVar

from msgspec import Struct
from msgspec.structs import replace
from starlette.concurrency import run_in_threadpool
from starlette.requests import ClientDisconnect, Request

from rowlift.catalog import Catalog
from rowlift.model.errors import PipelineError
from rowlift.model.rejects import INPUT
from rowlift.model.specs import FieldsStep, PipelineSpec
from rowlift.runtime.dry_runs.preview import (
    Change,
    StepPreview,
    differs,
    preview_source,
    with_default_output,
)
from rowlift.runtime.dry_runs.running import explain
from rowlift.runtime.endpoints import Inputs
from rowlift.runtime.options import Options
from rowlift.runtime.report import FunctionReport
from rowlift.server.designer.preview_workers import (
    CALL_SECONDS,
    PREVIEW_SECONDS,
    PreviewWorker,
    PreviewWorkers,
)

_Answer = TypeVar("_Answer")

_OPTIONS = Options(timeout=CALL_SECONDS)
_LIFTING_BYTES = 16 << 10
_SECONDS_TO_FINISH_UNASKED = 0.5
"""How long an abandoned preview may go on. Most end sooner than a new worker would start."""


class Preview(Struct, frozen=True):
    steps: list[StepPreview]
    """The previews of the steps. The first is the input, with every record."""
    stopped: str | None = None
    """Why the later records of the sample were not tried."""
    output: StepPreview | None = None
    """The preview of the output, only if it rejects a record."""


async def in_a_worker(
    request: Request,
    turns: asyncio.Semaphore,
    workers: PreviewWorkers,
    work: Callable[[PreviewWorker], _Answer],
) -> _Answer:
    """Run `work` on a preview worker. The request's body must have been read."""
    lent: list[PreviewWorker] = []

    def perform() -> _Answer:
        with workers.lend() as worker:
            lent.append(worker)
            try:
                return work(worker)
            finally:
                lent.clear()

    async def stop_when_left() -> None:
        await request.receive()
        while True:
            await asyncio.sleep(_SECONDS_TO_FINISH_UNASKED)
            for worker in lent[:]:
                worker.cancel()

    async with turns:
        if await request.is_disconnected():
            raise ClientDisconnect
        watch = asyncio.create_task(stop_when_left())
        try:
            return await run_in_threadpool(perform)
        finally:
            watch.cancel()


def previewed(
    spec: PipelineSpec,
    catalog: Catalog,
    worker: PreviewWorker,
    records: int,
    last_step: int | None = None,
) -> Preview:
    count = len(dict.fromkeys(step.name for step in spec.steps))
    if last_step is not None and last_step > count:
        raise PipelineError(f"there is no step {last_step}", f"the pipeline has {count}")
    # Add an empty first step to show the input, since a preview has only the input's rejects.
    spec = replace(spec, steps=(FieldsStep("", ()), *spec.steps))
    inputs = Inputs(spec, catalog, _OPTIONS)
    found = preview_source(
        with_default_output(spec, inputs),
        catalog,
        worker.beginning.of(inputs, spec.limits, records),
        worker.pool,
        timeout=_OPTIONS.timeout,
        last_step=None if last_step is None else last_step + 1,
    )
    read = [change for step in found if step.number <= 1 for change in step.changes]
    steps = [StepPreview(0, INPUT, sorted(read, key=lambda change: change.position))]
    steps += [replace(step, number=step.number - 1) for step in found if step.number > 1]
    steps, stopped = _cut_short(steps, worker) if worker.hurry else (steps, None)
    return Preview(steps[: count + 1], stopped, next(iter(steps[count + 1 :]), None))


def _cut_short(
    steps: list[StepPreview], worker: PreviewWorker
) -> tuple[list[StepPreview], str | None]:
    late = [change for step in steps for change in step.changes if _timed_out(change)]
    if not late:
        return steps, None
    first = min(late, key=lambda change: change.position)
    if worker.hurry == "timeout":
        line, why = first.line, f"A call took longer than {CALL_SECONDS:g} s"
    else:
        line, why = first.line - 1, f"The preview took longer than {PREVIEW_SECONDS:g} s"
    last = first.chunk, line
    kept = [
        replace(step, changes=[it for it in step.changes if it.position <= last], delivered=[])
        for step in steps[1:]
    ]
    place = f"line {line} of {os.path.basename(first.source)}" if first.source else f"line {line}"
    return [steps[0], *kept], f"{why}, so the records after {place} were not tried."


def _timed_out(change: Change) -> bool:
    return any(problem.code == "timeout" for problem in change.problems)


def changed_fields(change: Change) -> list[str]:
    """The fields that were set, added or dropped."""
    before, after = change.before, change.after
    if after is None or after is before:
        return []
    names = dict.fromkeys([*after, *before])
    return [it for it in names if differs(before.get(it, ...), after.get(it, ...))]


def liftings(spec: PipelineSpec, catalog: Catalog, worker: PreviewWorker) -> list[FunctionReport]:
    small = replace(spec, limits=replace(spec.limits, chunk_bytes=_LIFTING_BYTES))
    return explain(small, catalog, _OPTIONS, worker.pool).functions
