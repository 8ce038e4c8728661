"""What the run of every step has: its records, through its pipeline, to a sink."""

from __future__ import annotations

import os
from collections.abc import Callable
from functools import partial

from rowlift.catalog import Catalog
from rowlift.engine.lower import lower
from rowlift.engine.plan import Policy
from rowlift.generate.dataset import Dataset
from rowlift.generate.report import StepReport
from rowlift.generate.source import StepSource
from rowlift.io.rejects import RejectsFile
from rowlift.io.store.folder import state_folder
from rowlift.model.defaults import CALL_SECONDS, PREVIEW_CALL_SECONDS
from rowlift.model.errors import PipelineError
from rowlift.model.flow import Shape, Sink
from rowlift.model.specs import Endpoint, PipelineSpec
from rowlift.runtime.dispatch import Control
from rowlift.runtime.outputs import Outputs, check_transformations
from rowlift.runtime.report import Report
from rowlift.runtime.running import prepare, run
from rowlift.runtime.workers.pool import Pool
from rowlift.runtime.workers.process import Environment

_BLOCKS_WORTH_A_PROCESS = 4
_SECONDS_A_CALL = {"production": CALL_SECONDS, "preview": PREVIEW_CALL_SECONDS}


class StepRun:
    def __init__(
        self,
        dataset: Dataset,
        index: int,
        catalog: Catalog,
        output: Endpoint,
        shown: str,
        environment: Environment = "production",
    ) -> None:
        """`shown` is what the report calls the output. Raises for a mistake in the pipeline."""
        task, step = dataset.steps[index]
        self._records, self.timeout = dataset.records(index), _SECONDS_A_CALL[environment]
        self.pipeline = pipeline = step.pipeline or PipelineSpec(step.name)
        real = environment != "preview"
        cache = os.path.abspath(state_folder(pipeline.folder)) if real else None
        policy = Policy(timeout=self.timeout, call_out=real, cache=cache)
        self._plan = lower(pipeline, catalog, policy, output=output)
        if inner := pipeline.output and pipeline.output.transformation:
            cause = "a transformation on the output of a step's pipeline is not supported"
            raise PipelineError(cause, "put it on the step", inner.place)
        self.report = StepReport(
            task=task.name, name=step.name, path=shown, run=Report(pipeline=step.name)
        )
        self.outputs = Outputs(
            self._plan, output, catalog, self.report.run, environment=environment
        )
        check_transformations(self.outputs.destinations, catalog)

    def needs_processes(self, *, vectorised: bool) -> bool:
        """Whether to use processes: always for user code, and for other Python on a large step."""
        in_python = self._records.has_sql or not vectorised
        large = self._records.blocks > _BLOCKS_WORTH_A_PROCESS
        return bool(self.pipeline.steps) or (in_python and large)

    def write(
        self, source: StepSource, sink: Callable[[Shape], Sink], pool: Pool, control: Control
    ) -> None:
        outputs, report = self.outputs, self.report.run
        sinks = [partial(outputs.open, it) for it in outputs.destinations]
        with report.noting_errors():
            plan = prepare(self._plan, pool)
        run(plan, source, [*sinks, sink], RejectsFile(outputs.rejects), pool, report, control)
