"""A few records of some steps, written and transformed in a temporary folder and nowhere else."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from rowlift.catalog import Catalog
from rowlift.catalog.document import quoted
from rowlift.generate.dataset import Dataset, open_dataset
from rowlift.generate.existing import is_existing
from rowlift.generate.expand import FILTERS
from rowlift.generate.location import format_of_step
from rowlift.generate.message_fields import with_message_fields
from rowlift.generate.metadata import with_fields
from rowlift.generate.sample_records import records_in
from rowlift.generate.step_job import StepJob, transformation_of
from rowlift.io.formats.json.codec import dumps
from rowlift.io.formats.registry import FORMATS
from rowlift.model import secrets
from rowlift.model.errors import PipelineError
from rowlift.model.specs import MIB, PipelineSpec, RecordStep
from rowlift.model.tasks import PlanSpec, StepSpec, TaskSpec
from rowlift.runtime.dispatch import Control
from rowlift.runtime.verdicts import Tolerance
from rowlift.runtime.workers.pool import Pool
from rowlift.runtime.workers.supervisor import process_pool
from rowlift.runtime.workers.threads import thread_pool

MOST_RECORDS = 100
MOST_ROWS = 100_000
"""The most rows in a sample, where groups, children and combinations multiply the records."""
MOST_BYTES = 64 * MIB

_SHAPE_THE_FOLDER = ("saveMode", "partitions", "numPartitions", "partitionBy", "compression")
_SHAPE_THE_RECORDS = ("allCombinations", "flaws", *FILTERS)


class StepSample(Struct, frozen=True, kw_only=True):
    task: str
    step: str
    data: bytes
    """The file or, if JSON was asked for, an array."""
    format: str
    """The format that was generated. A transformation may have changed it."""
    encoding: str
    records: int
    rejected: int


def sample(
    plan: PlanSpec,
    steps: Collection[StepSpec],
    catalog: Catalog,
    *,
    size: int | None = None,
    related: bool = False,
    as_json: bool = False,
) -> list[StepSample]:
    """`steps` are among the plan's, and are sampled even if disabled.

    `related` applies the plan's foreign keys. With `as_json`, a step is written in its own format
    only if it has a transformation, which depends on that.
    """
    with tempfile.TemporaryDirectory(prefix="rowlift-sample-") as folder:
        wanted: list[StepSpec] = []

        def reduced(task: TaskSpec, step: StepSpec) -> list[StepSpec]:
            if is_existing(step):
                return [step]
            small = _small(step, size)
            if not any(step is it for it in steps):
                return [replace(small, enabled=related)]
            first = len(wanted)
            for listed in with_fields(small, plan, lambda *_: None, connect=True):
                path = os.path.join(folder, str(len(wanted)))
                wanted.append(_redirected(task, listed, path, as_json))
            return wanted[first:]

        tasks = tuple(
            replace(
                task,
                enabled=task.enabled or bool(task.steps),
                steps=tuple(it for step in task.steps for it in reduced(task, step)),
                transformation=None,
            )
            for task in plan.tasks
        )
        keys = plan.foreign_keys if related else ()
        small_plan = replace(plan, tasks=tasks, foreign_keys=keys, suites=(), fail_on_error=True)
        with (
            open_dataset(small_plan, catalog=catalog) as dataset,
            process_pool(1, "preview") as processes,
        ):
            return [
                _made(dataset, index, catalog, processes, as_json)
                for index, (_, step) in enumerate(dataset.steps)
                if any(step is it for it in wanted)
            ]


def _small(step: StepSpec, size: int | None) -> StepSpec:
    records = min(max(step.count.records if size is None else size, 1), MOST_RECORDS)
    return replace(
        step, enabled=True, count=replace(step.count, records=records, options={}, pace=())
    )


def _redirected(task: TaskSpec, step: StepSpec, folder: str, as_json: bool) -> StepSpec:
    step = with_message_fields(step)
    last = transformation_of(task, step)
    last = last if last and last.class_name else None
    options = {key: it for key, it in step.options.items() if key not in _SHAPE_THE_FOLDER}
    format = ""
    # A database's or a queue's step has no file, and is shown as JSON.
    with suppress(PipelineError):
        format = format_of_step(step)[1]
    if not (format and FORMATS[format].suffixes) or (as_json and not last):
        options = {key: it for key, it in options.items() if key in _SHAPE_THE_RECORDS}
        options["format"], format = "json", "jsonl"
    if as_json and not last:
        options["unwrapTopLevelArray"] = False
    os.mkdir(folder)
    # Any suffix of a format makes the path one file's, and the step's own options say which.
    suffix = ".json" if format == "jsonl" else FORMATS[format].suffixes[0]
    options["path"] = os.path.join(folder, f"sample{suffix}")
    return replace(
        step,
        options=options,
        pipeline=step.pipeline and _undelivered(step.pipeline),
        transformation=last and replace(last, output_path=None, delete_original=False),
    )


def _undelivered(pipeline: PipelineSpec) -> PipelineSpec:
    steps = (it for it in pipeline.steps if not (isinstance(it, RecordStep) and it.destination))
    return replace(pipeline, steps=tuple(steps), output=None)


def _made(
    dataset: Dataset, index: int, catalog: Catalog, processes: Pool, as_json: bool
) -> StepSample:
    task, step = dataset.steps[index]
    if (rows := dataset.records(index).count) > MOST_ROWS:
        cause = f"step {quoted(step.name)} would have {rows:,} rows, and a sample has {MOST_ROWS:,}"
        raise PipelineError(cause, "ask for a smaller sampleSize", step.place)
    job = StepJob(dataset, index, catalog, "preview")
    job.look_ahead()
    control = Control(tolerance=Tolerance(everything=True))
    job.run(processes if job.needs_processes else thread_pool(), control)
    path = Path(job.output.path)
    if path.stat().st_size > MOST_BYTES:
        cause = f"the sample of step {quoted(step.name)} is over {MOST_BYTES // MIB} MiB"
        raise PipelineError(cause, "ask for a smaller sampleSize", step.place)
    return StepSample(
        task=task.name,
        step=step.name,
        data=_without_secrets(_listed(path, job) if as_json else path.read_bytes(), step),
        format=job.output.format,
        encoding=job.output.parameters.get("encoding", "utf-8"),
        records=job.report.run.written,
        rejected=job.report.run.rejected,
    )


def _listed(path: Path, job: StepJob) -> bytes:
    if job.transformation:
        return dumps(records_in(path, job.output.parameters, job.columns))
    return b"[%b]" % b",".join(path.read_bytes().splitlines())


def _without_secrets(data: bytes, step: StepSpec) -> bytes:
    """Hide secrets, since a step's code may copy one into records that anyone can ask for."""
    if not (step.pipeline or step.transformation):
        return data
    return secrets.redact(data.decode(errors="surrogateescape")).encode(errors="surrogateescape")
