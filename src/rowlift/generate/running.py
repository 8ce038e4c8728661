"""Checks and runs a plan."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from datetime import datetime
from itertools import permutations
from typing import TYPE_CHECKING, Literal

from rowlift.catalog import Catalog
from rowlift.generate.connected_job import ConnectedJob
from rowlift.generate.connections import is_connected
from rowlift.generate.dataset import Dataset, moment_of, open_dataset
from rowlift.generate.location import path_of
from rowlift.generate.report import GenerationReport
from rowlift.generate.step_job import StepJob
from rowlift.io.files.cleanup import private_folder
from rowlift.model.defaults import RETRY_SECONDS
from rowlift.model.errors import PipelineError, Place
from rowlift.model.tasks import PlanSpec, StepSpec
from rowlift.runtime.built_ins import StandardCatalog
from rowlift.runtime.delivery.deadline import RetryDeadline
from rowlift.runtime.dispatch import Control
from rowlift.runtime.report_file import report_file
from rowlift.runtime.verdicts import Tolerance, Verdict
from rowlift.runtime.workers.pool import Pool
from rowlift.runtime.workers.process import usable_cores
from rowlift.runtime.workers.supervisor import process_pool
from rowlift.runtime.workers.threads import thread_pool

if TYPE_CHECKING:
    from rowlift.generate.validation.suites import Validator


def check(plan: PlanSpec, catalog: Catalog | None = None) -> list[str]:
    """Raise PipelineError or return the warnings, without generating or running user code."""
    dataset = Dataset(plan, plan.seed or 0, moment_of(None), None)
    catalog = catalog or StandardCatalog()
    _validator(dataset, catalog, _jobs(dataset, catalog), "")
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
    retry_for: float = RETRY_SECONDS,
    report_path: str | None = None,
    on_progress: Callable[[GenerationReport], None] | None = None,
    on_wait: Callable[[str], object] | None = None,
) -> GenerationReport:
    """Every step is checked before any writes. Each is then published as it ends.

    `on_progress` is called before the first step, and after each, even one that fails.
    It is also called after each suite of validations. If any failed, the run then raises RunError.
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
        dataset = stack.enter_context(open_dataset(plan, seed, now, scratch, catalog))
        if on == "local":
            threads = stack.enter_context(thread_pool(size))
            processes = stack.enter_context(process_pool(size, "production"))
        jobs = _jobs(dataset, catalog)
        held = stack.enter_context(private_folder(tempfile.gettempdir())) if plan.suites else ""
        validator = _validator(dataset, catalog, jobs, held)
        for job in jobs:
            job.look_ahead()
        if validator:
            validator.look_ahead()
        report = GenerationReport(
            plan=plan.name, seed=dataset.seed, now=dataset.now, warnings=list(dataset.warnings)
        )
        _protect_from_report(report_path, jobs)
        stack.enter_context(report_file(report_path, report, report.page))
        tell(report)
        for job in jobs:
            report.steps.append(job.report)
            try:
                control = Control(tolerance=tolerance, deadline=RetryDeadline(retry_for, on_wait))
                job.run(processes if job.needs_processes else threads, control)
            finally:
                tell(report)
        if validator:
            # What is validated is copied to this machine, even where the steps ran on a cluster.
            for suite in validator.run(stack.enter_context(thread_pool(size))):
                report.suites.append(suite)
                tell(report)
        _judge(report)
    return report


def _judge(report: GenerationReport) -> None:
    if failed := [it for it in report.checks if not it.passed]:
        lines = [f"{len(failed)} of {len(report.checks)} validations failed"]
        for check in failed:
            lines += [f"  {check.place or check.step}: expected {check.check}; found {check.found}"]
            lines += [f"    {it}" for it in check.examples]
        fix = "look at the data, which is left in place; if it is right, change the validation"
        raise Verdict("\n".join(lines), fix)


def _validator(
    dataset: Dataset, catalog: Catalog, jobs: Sequence[StepJob | ConnectedJob], scratch: str
) -> Validator | None:
    if not dataset.plan.suites:
        return None
    from rowlift.generate.validation.suites import Validator

    return Validator(dataset, catalog, [it for it in jobs if isinstance(it, ConnectedJob)], scratch)


def _protect_from_report(path: str | None, jobs: Sequence[StepJob | ConnectedJob]) -> None:
    for job in jobs if path else ():
        if os.path.realpath(job.report.path) == os.path.realpath(path or ""):
            cause = f'the report would replace the output of step "{job.step.name}"'
            raise PipelineError(cause, "give it another path", Place(path or ""))


def _jobs(dataset: Dataset, catalog: Catalog) -> list[StepJob | ConnectedJob]:
    every = [
        (ConnectedJob if is_connected(dataset.steps[index][1]) else StepJob)(
            dataset, index, catalog
        )
        for index in dataset.order()
    ]
    if not (every or dataset.plan.suites):
        dataset.warn("no step is enabled, so nothing is generated", dataset.plan.place)
    jobs = [it for it in every if isinstance(it, StepJob)]
    _refuse_clashes([job for job in jobs if not job.output.is_stream])
    for _, step in dataset.existing:
        _protect(step, jobs)
    return every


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
