"""Checks and runs a plan."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from datetime import datetime
from itertools import permutations
from typing import Literal

from rowlift.catalog import Catalog
from rowlift.generate.dataset import Dataset, moment_of, open_dataset
from rowlift.generate.location import path_of
from rowlift.generate.report import GenerationReport
from rowlift.generate.step_job import StepJob
from rowlift.model.errors import PipelineError, Place
from rowlift.model.tasks import PlanSpec, StepSpec
from rowlift.runtime.built_ins import StandardCatalog
from rowlift.runtime.delivery.deadline import RetryDeadline
from rowlift.runtime.dispatch import Control
from rowlift.runtime.verdicts import Tolerance
from rowlift.runtime.workers.pool import Pool
from rowlift.runtime.workers.process import usable_cores
from rowlift.runtime.workers.supervisor import process_pool
from rowlift.runtime.workers.threads import thread_pool


def check(plan: PlanSpec, catalog: Catalog | None = None) -> list[str]:
    """Raise PipelineError or return the warnings, without generating or running user code."""
    dataset = Dataset(plan, plan.seed or 0, moment_of(None), None)
    _jobs(dataset, catalog or StandardCatalog())
    return list(dataset.warnings)


def run(
    plan: PlanSpec,
    catalog: Catalog | None = None,
    *,
    seed: int | None = None,
    now: datetime | str | None = None,
    workers: int | None = None,
    on: Literal["local", "ray"] = "local",
    max_rejects: int | str | None = None,
    on_progress: Callable[[GenerationReport], None] | None = None,
    on_wait: Callable[[str], object] | None = None,
) -> GenerationReport:
    """Every step is checked before any writes. Each is then published as it ends.

    `on_progress` is called before the first step, and after each, even one that fails.
    `on_wait` is told when a destination of a step's pipeline keeps the run waiting.
    """
    tolerance, size = Tolerance.of(max_rejects), workers or usable_cores()
    tell = on_progress or (lambda _: None)
    catalog, scratch = catalog or StandardCatalog(), None
    threads: Pool
    processes: Pool
    with ExitStack() as stack:
        if on == "ray":
            from rowlift.runtime.cluster.pool import ray_pool

            threads, scratch = stack.enter_context(ray_pool(workers, shares_scratch=True))
            processes = threads
        dataset = stack.enter_context(open_dataset(plan, seed, now, scratch))
        if on == "local":
            threads = stack.enter_context(thread_pool(size))
            processes = stack.enter_context(process_pool(size, "production"))
        jobs = _jobs(dataset, catalog)
        for job in jobs:
            job.look_ahead()
        report = GenerationReport(
            plan=plan.name, seed=dataset.seed, now=dataset.now, warnings=list(dataset.warnings)
        )
        tell(report)
        for job in jobs:
            report.steps.append(job.report)
            try:
                control = Control(tolerance=tolerance, deadline=RetryDeadline(tell=on_wait))
                job.run(processes if job.needs_processes else threads, control)
            finally:
                tell(report)
    return report


def _jobs(dataset: Dataset, catalog: Catalog) -> list[StepJob]:
    jobs = [StepJob(dataset, index, catalog) for index in dataset.order()]
    if not jobs:
        dataset.warn("no step is enabled, so nothing is generated", dataset.plan.place)
    _refuse_clashes([job for job in jobs if not job.output.is_stream])
    for _, step in dataset.existing:
        _protect(step, jobs)
    return jobs


def _protect(existing: StepSpec, jobs: Sequence[StepJob]) -> None:
    """Raise if a step would write to, into or over the data that `existing` only reads."""
    kept = None
    # A step with no local path, such as a database's, has no files to protect.
    with suppress(PipelineError):
        kept = os.path.realpath(path_of(existing))
    for job in jobs if kept else ():
        replaces = job.consumes or job.output.save_mode == "overwrite"
        for path in map(os.path.realpath, filter(None, (job.output.path, job.result))):
            common = os.path.commonpath([path, kept or ""])
            if common == kept or (common == path and replaces):
                cause = (
                    f'step "{job.step.name}" would change what step "{existing.name}" only reads'
                )
                raise PipelineError(cause, "give it a path of its own", job.step.place_of("path"))


def _refuse_clashes(jobs: Sequence[StepJob]) -> None:
    """Raise if two steps share an output, unless both only add to one folder."""
    for one, other in permutations(jobs, 2):
        if clash := _clash(one, other):
            cause = f'the steps "{one.step.name}" and "{other.step.name}" both write {clash[0]}'
            raise PipelineError(cause, "give each a path of its own", clash[1])


def _clash(one: StepJob, other: StepJob) -> tuple[str, Place | None] | None:
    real = os.path.realpath
    own, theirs = real(one.output.path), real(other.output.path)
    taken = theirs, other.result and real(other.result)
    if one.transformation and one.result and one.result != "-" and real(one.result) in taken:
        return one.result, one.transformation.place
    only_adds = one.output.is_folder and one.output.save_mode == "append" and not one.consumes
    if (own == theirs and not only_adds) or (one.consumes and theirs.startswith(own + os.sep)):
        return one.output.path, one.step.place_of("path")
    return None
