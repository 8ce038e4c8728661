"""The run of a step that writes files: its records to its output, then its transformation."""

from __future__ import annotations

import os
from collections.abc import Sequence
from contextlib import ExitStack
from functools import partial
from glob import escape, glob

from msgspec.structs import replace

from rowlift.catalog import Catalog
from rowlift.catalog.paths import shown
from rowlift.generate.dataset import Dataset
from rowlift.generate.location import local_path
from rowlift.generate.options import OptionMap
from rowlift.generate.output import Output
from rowlift.generate.source import StepSource, pace_of
from rowlift.generate.step_run import StepRun
from rowlift.io.folders.local import LocalFolder
from rowlift.io.folders.names import generated_parts
from rowlift.model import secrets
from rowlift.model.errors import Place, RowliftError, RunError
from rowlift.model.flow import Shape, Sink
from rowlift.model.specs import Endpoint, is_address
from rowlift.model.tasks import StepSpec, TaskSpec
from rowlift.model.transformation import Transformation
from rowlift.runtime.dispatch import Control
from rowlift.runtime.endpoints import output_path, paths_written, redirected, refuse_clashes
from rowlift.runtime.result_path import result_path
from rowlift.runtime.workers.pool import Pool
from rowlift.runtime.workers.process import Environment


def transformation_of(task: TaskSpec, step: StepSpec) -> Transformation | None:
    """The step's transformation. It has no class if the step enables one that the task lacks."""
    shared = task.transformation
    if not ((chosen := step.transformation or shared) and chosen.enabled):
        return None
    return replace(shared, enabled=True) if shared and not chosen.class_name else chosen


def contents(folder: str) -> tuple[list[str], list[str]]:
    """The parts that generation wrote, and whatever else a reader would take."""
    files = sorted(LocalFolder(folder).files(), key=lambda it: it.split("/"))
    ours = generated_parts(files)
    others = (it for it in files if it not in ours and os.path.basename(it) != "_SUCCESS")
    found = (os.path.join(folder, it) for it in others)
    return [os.path.join(folder, it) for it in ours], [it for path in found for it in _in(path)]


def _in(path: str) -> list[str]:
    return (
        sorted(filter(os.path.isfile, glob(f"{escape(path)}**", recursive=True)))
        if path.endswith("/")
        else [path]
    )


class StepJob:
    def __init__(
        self,
        dataset: Dataset,
        index: int,
        catalog: Catalog,
        environment: Environment = "production",
    ) -> None:
        """Raises for any mistake in the step as written."""
        self._environment = environment
        self._dataset, self._index, self._catalog = dataset, index, catalog
        task, self.step = dataset.steps[index]
        step, self._options = self.step, OptionMap.of(self.step)
        dataset.records(index)
        self.output = output = Output(step, dataset.written(index), catalog, dataset.warn)
        self.transformation = block = self._placed(transformation_of(task, step))
        self.result = result_path(block, output.path) if block else None
        """Where the transformation writes."""
        parameters = output.parameters | {"path": output.path.replace("$", "$$")}
        self._endpoint = Endpoint(parameters=parameters, transformation=self.transformation)
        self._run = StepRun(dataset, index, catalog, self._endpoint, output.path, environment)
        self.report, self._pipeline, self._outputs = (
            self._run.report,
            self._run.pipeline,
            self._run.outputs,
        )
        self._pace = pace_of(step) if output.is_stream else ()
        self._label = f'step "{step.name}"'
        self.columns: list[str] = []
        """The columns of the step's files, once they are known."""
        if self.transformation:
            self._check_transformation(self.transformation)

    def _placed(self, chosen: Transformation | None) -> Transformation | None:
        """Resolve `outputPath` against the working directory, as the step's own path is."""
        if chosen and not chosen.class_name:
            self._dataset.warn("there is no transformation to enable", chosen.place)
            return None
        if chosen is None or chosen.output_path in (None, "-"):
            return chosen
        path = local_path(chosen.output_path or "", chosen.place)
        return replace(chosen, output_path=path if is_address(path) else os.path.abspath(path))

    @property
    def consumes(self) -> bool:
        """Whether the step's transformation removes the file that it reads."""
        last = self.transformation
        return bool(last and (last.delete_original or self.result == self.output.path))

    def _check_columns(self, transformation: Transformation, names: Sequence[str]) -> None:
        from rowlift.runtime.lastmile.checks import check

        self.columns = [name for name in names if name not in self.output.partition_by]
        check(transformation, self.output.format, self._catalog, columns=self.columns)

    def _open(self, endpoint: Endpoint, shape: Shape) -> Sink:
        """Open the output, after checking the final columns against the transformation."""
        if self.transformation and self._pipeline.steps and shape.fixed:
            self._check_columns(self.transformation, shape.columns)
        return self.output.open(output_path(endpoint), shape)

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
        return self._run.needs_processes(vectorised=self.output.is_vectorised)

    def look_ahead(self) -> None:
        """Raise for a missing secret or a clashing output, before any step has written."""
        output, path = self.output, self.output.path
        outputs = self._outputs
        outputs.require_secrets()
        if outputs.destinations:
            files = outputs.destinations if output.is_folder else outputs.endpoints
            refuse_clashes(None, paths_written(files), outputs.rejects)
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

    def run(self, pool: Pool, control: Control) -> None:
        """Run the step. A file is transformed before it is published, as a pipeline's output is."""
        if self.report.skipped:
            return
        failures: list[RowliftError] = []
        try:
            if self.transformation and self.output.is_folder:
                self._write_folder(self.transformation, pool, control, failures)
            else:
                self._write(self._endpoint, pool, control, failures)
        finally:
            done = self.report.run.transformed
            # The output's transformation is the last, after those of the pipeline's destinations.
            transformed = self.transformation and self.report.run.committed and not failures
            self.report.transformed = shown(done[-1].path) if transformed and done else None
            self.report.published = self.report.run.committed and not (failures and self._hides)
        for error in map(secrets.redacted, failures):
            if self._dataset.plan.fail_on_error:
                raise RunError(error.cause, error.fix, error.place)
            self.report.error = str(error)

    @property
    def _hides(self) -> bool:
        """Whether the generated data must never be published untransformed."""
        from rowlift.runtime.lastmile.checks import conceals

        assert self.transformation
        return self.consumes and conceals(self.transformation, self._catalog)

    def _write(
        self, endpoint: Endpoint, pool: Pool, control: Control, failures: list[RowliftError]
    ) -> None:
        own = partial(self._outputs.open, open_plain=self._open, step=self._label)
        source = StepSource(self._dataset, self._index, self.output.form, self._pace)
        self._run.write(source, partial(own, endpoint, on_failure=failures.append), pool, control)

    def _write_folder(
        self, block: Transformation, pool: Pool, control: Control, failures: list[RowliftError]
    ) -> None:
        """Write a folder, then transform it in place, since it may have parts of earlier runs."""
        from rowlift.runtime.lastmile.existing import transform
        from rowlift.runtime.lastmile.sink import read_options
        from rowlift.runtime.lastmile.staging import folder_beside

        path = written = self.output.path
        with ExitStack() as stack:
            # New parts stay private if they are to be encrypted, or if the result of an earlier
            # run stands where the folder would be.
            if self._hides or os.path.isfile(path):
                written = os.path.join(stack.enter_context(folder_beside(path)), "parts")
            self._write(redirected(None, written, None), pool, control, failures)
            appends = self.output.save_mode != "overwrite"
            folders = () if written == path else (path, written) if appends else (written,)
            try:
                done = transform(
                    block,
                    path,
                    read_options(self._endpoint),
                    self._catalog,
                    columns=self.columns,
                    instead=[part for it in folders for part in contents(it)[0]],
                    step=self._label,
                    timeout=self._run.timeout,
                    environment=self._environment,
                )
                self.report.run.transformed += filter(None, [done])
            except RowliftError as error:
                failures.append(error)
