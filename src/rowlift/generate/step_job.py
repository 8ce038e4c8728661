"""One step's run: its records through its pipeline to its output, then its transformation."""

from __future__ import annotations

import os
from collections.abc import Sequence
from contextlib import ExitStack
from functools import partial

from msgspec.structs import replace

from rowlift.catalog import Catalog
from rowlift.catalog.declaration import Declaration
from rowlift.catalog.paths import shown
from rowlift.engine.lower import lower
from rowlift.engine.plan import Policy
from rowlift.generate.dataset import Dataset
from rowlift.generate.folder import contents
from rowlift.generate.location import local_path
from rowlift.generate.options import Options
from rowlift.generate.output import Output
from rowlift.generate.report import StepReport
from rowlift.generate.source import StepSource
from rowlift.io.rejects import RejectsFile
from rowlift.model.defaults import CALL_SECONDS, PREVIEW_CALL_SECONDS
from rowlift.model.errors import PipelineError, Place, RowliftError, RunError
from rowlift.model.flow import Shape, Sink
from rowlift.model.specs import Endpoint, PipelineSpec, ReadOptions, is_address
from rowlift.model.tasks import StepSpec, TaskSpec
from rowlift.model.transformation import Transformation
from rowlift.runtime.dispatch import Control
from rowlift.runtime.report import Report
from rowlift.runtime.result_path import result_path
from rowlift.runtime.running import prepare, run
from rowlift.runtime.verdicts import Tolerance
from rowlift.runtime.workers.pool import Pool
from rowlift.runtime.workers.process import Environment, WorkerProcess

_BLOCKS_WORTH_A_PROCESS = 4
_SECONDS_A_CALL = {"production": CALL_SECONDS, "preview": PREVIEW_CALL_SECONDS}


def transformation_of(task: TaskSpec, step: StepSpec) -> Transformation | None:
    """The one in force. It has no class if the step switches on a task's that is not there."""
    shared = task.transformation
    if not ((chosen := step.transformation or shared) and chosen.enabled):
        return None
    return replace(shared, enabled=True) if shared and not chosen.class_name else chosen


class StepJob:
    def __init__(
        self,
        dataset: Dataset,
        index: int,
        catalog: Catalog,
        environment: Environment = "production",
    ) -> None:
        """Raises for all that is wrong with the step as written."""
        self._environment, self._timeout = environment, _SECONDS_A_CALL[environment]
        self._dataset, self._index, self._catalog = dataset, index, catalog
        task, self.step = dataset.steps[index]
        step, self._options = self.step, Options.of(self.step)
        self._records = dataset.records(index)
        self.output = output = Output(step, dataset.written(index), catalog, dataset.warn)
        self._pipeline = step.pipeline or PipelineSpec(step.name)
        policy = Policy(timeout=self._timeout, call_out=environment != "preview")
        self._plan = lower(self._pipeline, catalog, policy)
        self._endpoints = [port.endpoint for port in self._plan.ports if port.endpoint]
        for endpoint in (*self._endpoints, self._pipeline.output):
            if endpoint and endpoint.transformation:
                cause = "a transformation inside a step's pipeline is not supported"
                raise PipelineError(cause, "put it on the step", endpoint.transformation.place)
        self.transformation = self._placed(transformation_of(task, step))
        self.result = None
        """Where the transformation writes."""
        self._columns: list[str] = []
        """Those of its files, once they are known."""
        if self.transformation:
            self.result = result_path(self.transformation, output.path)
            self._check_transformation(self.transformation)
        self.report = StepReport(
            task=task.name, name=step.name, path=output.path, run=Report(pipeline=step.name)
        )

    def _placed(self, chosen: Transformation | None) -> Transformation | None:
        """With its `outputPath` starting, as the step's path does, at the working directory."""
        if chosen and not chosen.class_name:
            self._dataset.warn("there is no transformation to enable", chosen.place)
            return None
        if chosen is None or chosen.output_path in (None, "-"):
            return chosen
        path = local_path(chosen.output_path or "", chosen.place)
        return replace(chosen, output_path=path if is_address(path) else os.path.abspath(path))

    @property
    def consumes(self) -> bool:
        """Whether its transformation removes what it reads."""
        last = self.transformation
        return bool(last and (last.delete_original or self.result == self.output.path))

    def _check_columns(self, transformation: Transformation, names: Sequence[str]) -> None:
        from rowlift.runtime import lastmile

        self._columns = [name for name in names if name not in self.output.partition_by]
        lastmile.check(transformation, self.output.format, self._catalog, columns=self._columns)

    def _open(self, path: str, shape: Shape) -> Sink:
        """What a pipeline leaves is known only now, which is still before anything is written."""
        if self.transformation and self._pipeline.steps and shape.fixed:
            self._check_columns(self.transformation, shape.columns)
        return self.output.open(path, shape)

    def _open_destination(self, endpoint: Endpoint, shape: Shape) -> Sink:
        return self._catalog.open_sink(endpoint, shape, self._pipeline.limits)

    def _check_transformation(self, transformation: Transformation) -> None:
        written = () if self._pipeline.steps else self._dataset.written(self._index)
        self._check_columns(transformation, [field.name for field in written])
        if self.output.is_stream:
            raise self._options.error("path", "a stream cannot be transformed", "name a file")
        if is_address(self.output.path):
            fix = 'write a file, and give the address as the transformation\'s "outputPath"'
            raise self._options.error("path", "an object cannot be transformed where it is", fix)
        if self.output.partition_by and self.consumes:
            cause = "the transformation would lose the values that name the partitions"
            fix = 'keep the folder: set "outputPath", and not "deleteOriginal"'
            raise self._options.error("partitionBy", cause, fix)

    @property
    def needs_processes(self) -> bool:
        """User code always runs in them. Other Python repays their start only on a large step."""
        in_python = self._records.has_sql or not self.output.is_vectorised
        large = self._records.blocks > _BLOCKS_WORTH_A_PROCESS
        return bool(self._pipeline.steps) or (in_python and large)

    def _ready(self, transformation: Transformation) -> Declaration | None:
        from rowlift.runtime.lastmile.checks import resolve

        entry = resolve(transformation, self.output.format, self._catalog)
        return entry if isinstance(entry, Declaration) else None

    def _set_up(self, transformation: Transformation) -> None:
        """A ready transformer that refuses its key must do so before any step has written."""
        if (entry := self._ready(transformation)) and entry.setup:
            with entry.blamed(transformation.place):
                entry.setup(entry.configure("transformation", transformation.options, "."))

    def look_ahead(self) -> None:
        """Raises for what is missing or in the way, before any step has written."""
        output, path = self.output, self.output.path
        if self._pipeline.steps or self.transformation:
            from rowlift.model import secrets
            from rowlift.runtime.required_secrets import require_secrets

            require_secrets(self._plan, self._endpoints)
            if self.transformation:
                secrets.resolve(self.transformation.options)
                self._set_up(self.transformation)
        if not output.is_folder:
            if os.path.isdir(path):
                raise self._options.error("path", f"{path} is a folder", "remove or rename it")
            return
        if os.path.isfile(path) and self.result != path:
            cause = f"{path} is a file, where a folder of parts is to go"
            raise self._options.error(
                "path", cause, "for one file, end the path in .csv or the like"
            )
        ours, others = contents(path)
        others = [
            it for it in others if os.path.realpath(it) != os.path.realpath(self.result or "")
        ]
        taken = bool(ours or others or os.path.isfile(path))
        if taken and output.save_mode.startswith("error"):
            raise RunError("it already has data", 'remove it, or change "saveMode"', Place(path))
        self.report.skipped = taken and output.save_mode == "ignore"
        if others and self.consumes and not self.report.skipped:
            cause = "rowlift did not write this, and the transformation would remove it"
            raise RunError(cause, "move it, or give the step another folder", Place(others[0]))
        if others and output.save_mode == "overwrite":
            text = f"files that it did not write, such as {others[0]}, are not overwritten"
            self._options.note(self._dataset.warn, "saveMode", text)

    def run(self, pool: Pool, tolerance: Tolerance) -> None:
        if self.report.skipped:
            return
        path, transformation = self.output.path, self.transformation
        entry = transformation and self._ready(transformation)
        # What is to be encrypted in place must not be left readable if that fails.
        private = bool(entry and entry.conceals and self.consumes)
        earlier_parts = set(contents(path)[0]) if private and os.path.isdir(path) else None
        # An earlier run's transformation has put its result where the folder was.
        displaced = self.output.is_folder and os.path.isfile(path)
        with ExitStack() as stack:
            if transformation and (displaced or (private and earlier_parts is None)):
                from rowlift.runtime.lastmile.staging import private_folder

                target = (transformation.output_path if private else None) or os.path.abspath(path)
                transformation = replace(transformation, output_path=target)
                scratch = stack.enter_context(private_folder(path))
                path = os.path.join(scratch, os.path.basename(os.path.abspath(path)))
            try:
                self._write(path, pool, tolerance)
            finally:
                self.report.published = self.report.run.committed
            try:
                if transformation:
                    self._transform(transformation, path)
            except RowliftError as error:
                self.report.published &= not private
                if earlier_parts is not None:
                    for part in set(contents(path)[0]) - earlier_parts:
                        os.unlink(part)
                if self._dataset.plan.fail_on_error:
                    raise RunError(error.cause, error.fix, error.place) from None
                self.report.error = str(error)

    def _write(self, path: str, pool: Pool, tolerance: Tolerance) -> None:
        report, output = self.report.run, self.output
        stem = (
            self.step.name.replace(os.sep, "_")
            if output.is_stream or is_address(output.path)
            else output.path
        )
        rejects = RejectsFile(f"{stem}.rejects.jsonl")
        sinks = [partial(self._open_destination, it) for it in self._endpoints]
        source = StepSource(self._dataset, self._index, output.form)
        sinks.append(partial(self._open, path))
        with report.noting_errors():
            plan = prepare(self._plan, pool)
        run(plan, source, sinks, rejects, pool, report, Control(tolerance=tolerance))

    def _transform(self, transformation: Transformation, path: str) -> None:
        from rowlift.runtime import lastmile

        written = self.output.parameters
        shared = {name: written[name] for name in ("encoding", "delimiter") if name in written}
        shared.setdefault("delimiter", "\t" if self.output.format == "tsv" else ",")
        has_header = written.get("header", False) and self.output.format != "xlsx"
        options = ReadOptions(format=self.output.format, header=has_header, **shared)
        label = f'step "{self.step.name}"'
        process = WorkerProcess(self._environment)
        try:
            done = lastmile.transform(
                transformation,
                path,
                options,
                self._catalog,
                columns=self._columns,
                step=label,
                timeout=self._timeout,
                started=[process],
            )
        finally:
            process.end()
        if done:
            self.report.transformed = shown(done.path)
            self.report.run.transformed.append(done)
