"""One run of a pipeline: what it reads and writes, checked before it starts."""

from __future__ import annotations

import os
import random
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from typing import TYPE_CHECKING

from msgspec.structs import replace

from rowlift.catalog import Catalog
from rowlift.engine.lower import has_output, lower
from rowlift.engine.plan import Plan
from rowlift.engine.result import Result, Tally
from rowlift.io.formats.registry import FORMATS
from rowlift.io.rejects import RejectsFile
from rowlift.io.store.folder import FOLDER, state_folder
from rowlift.model.errors import PipelineError
from rowlift.model.flow import Reconnecting, Resumable, Shape, Sink, Source
from rowlift.model.rejects import RejectSink
from rowlift.model.specs import Endpoint, PipelineSpec
from rowlift.runtime.chunking import chunking_of
from rowlift.runtime.delivery.deadline import RetryDeadline
from rowlift.runtime.dispatch import Control
from rowlift.runtime.endpoints import (
    Inputs,
    format_written,
    is_folder,
    is_one_file,
    paths_written,
    redirected,
    refuse_clashes,
    with_format,
)
from rowlift.runtime.options import Options
from rowlift.runtime.outputs import Outputs, check_transformations
from rowlift.runtime.report import Report
from rowlift.runtime.report_file import report_file
from rowlift.runtime.required_secrets import require_secrets
from rowlift.runtime.running import is_short, prepare, run
from rowlift.runtime.workers.pool import Pool

if TYPE_CHECKING:
    from rowlift.runtime.delivery.replay_log import ReplayLog
    from rowlift.runtime.resuming.checkpoints import Identity
    from rowlift.runtime.resuming.resumption import Resumption
    from rowlift.runtime.resuming.state import State


class Job:
    def __init__(
        self,
        spec: PipelineSpec,
        catalog: Catalog,
        options: Options,
        inputs: Inputs | None = None,
        report: Report | None = None,
    ) -> None:
        """Raises for every error that can be found without reading or running anything."""
        self._spec, self._options = spec, options
        policy = options.policy(spec.folder)
        writes = bool(options.output or options.output_format) or has_output(spec)
        output = redirected(spec.output, options.output, options.output_format)
        self._plan = plan = lower(spec, catalog, policy, output=writes and output)
        destinations = [port.endpoint for port in plan.ports if port.endpoint]
        files = paths_written([*destinations, output])
        own = [*files, options.report or "-"]
        self.inputs = inputs or Inputs(spec, catalog, options, own, resumes=not options.trial)
        if writes:
            output = with_format(output, self.inputs.format)
            output = catalog.resolve_endpoint(output, "destination")
        self.report = report or Report(pipeline=spec.name)
        self._outputs = outputs = Outputs(
            plan, output if writes else None, catalog, self.report, rejects=options.rejects
        )
        self._endpoints, self.output = outputs.endpoints, outputs.path
        refuse_clashes(self.inputs, paths_written(self._endpoints), outputs.rejects, options.report)
        if self.inputs.format == "rejects":
            _refuse_replacing(self._endpoints)
        require_secrets(plan, [self.inputs.endpoint])
        check_transformations(self._endpoints, catalog)
        outputs.require_secrets()
        self.on_commit: Callable[[], object] | None = None
        """Called just before the run publishes."""
        self.on_wait: Callable[[str], object] | None = None
        """Called with a message when a destination keeps the run waiting."""

    def run(self, pool: Pool, on_result: Callable[[Result, int], object] | None = None) -> Report:
        """Run the pipeline. `self.report` holds the account even if this raises."""
        report = self.report
        with (
            report_file(self._options.report, report),
            report.noting_errors(),
            ExitStack() as stack,
        ):
            if log := self._replay_log():
                stack.callback(log.close)
                stack.callback(lambda: setattr(report, "repeats", log.repeats))
            deadline = RetryDeadline(self._options.retry_for, self.on_wait)
            if not (started := self._start(pool, partial(self._resumption, deadline, stack))):
                report.destinations = {port.name: Tally() for port in self._plan.ports}
                report.committed = True
                report.notes.append("nothing is new")
                return report
            plan, source, resumption = started
            control = Control(
                tolerance=self._options.tolerance,
                deadline=deadline,
                on_result=on_result,
                on_commit=self.on_commit,
                replay_log=log,
                parameters=[it.parameters for it in self._endpoints],
            )
            sinks = [partial(self._open, endpoint) for endpoint in self._endpoints]
            rejects: RejectSink = RejectsFile(self._outputs.rejects)
            if resumption and resumption.resumed:
                plan = replace(plan, saved_state=resumption.resumed.checkpoints.saved_state())
                control = replace(control, dispatch=resumption.dispatch)
                rejects = resumption.rejects or rejects
            if self.inputs.format == "rejects" and any(op.key or op.has_window for op in plan.ops):
                plan, control = self._with_saved_state(plan, control, stack)
            source = log.marking(source) if log else source
            report.run = _run_id(self._spec.name, self.inputs)
            stack.callback(self._forget_replays)
            openers = [it.open for it in resumption.destinations] if resumption else sinks
            run(plan, source, openers, rejects, pool, report, control)
        return report

    def _with_saved_state(
        self, plan: Plan, control: Control, stack: ExitStack
    ) -> tuple[Plan, Control]:
        from rowlift.runtime.resuming.replays import replayed_state

        if not (state := replayed_state(plan, self._spec, self._endpoints, self.state, stack)):
            return plan, control
        stack.callback(state.save, self.report)

        def on_result(result: Result, line: int) -> None:
            state.note(result)
            if control.on_result:
                control.on_result(result, line)

        return state.plan, replace(control, on_result=on_result)

    def _start(
        self, pool: Pool, new_resumption: Callable[[], Resumption]
    ) -> tuple[Plan, Source, Resumption | None] | None:
        """Open the source where the last run left it, if it can be. None if nothing is new."""
        resumption = None
        # Which files are new decides the size of their chunks.
        if files := self.inputs.new_files:
            any_new = (resumption := new_resumption()).resume(self.inputs)
            self.report.notes += files.notes
            if not any_new:
                return None
        plan, source = self._chunked(prepare(self._plan, pool), pool)
        with ExitStack() as unused:
            unused.callback(source.close)
            if isinstance(source, Resumable) and source.incremental and not self._options.trial:
                resumption = new_resumption()
                if not resumption.resume(source):
                    return None
            if any(op.has_window for op in plan.ops):
                from rowlift.runtime.resuming.windows import with_open_windows

                plan = with_open_windows(plan, source, pool, incremental=bool(resumption))
            if resumption:
                source = resumption.counted(source)
            elif isinstance(source, Reconnecting):
                resumption = new_resumption()
                source = resumption.follow(source, any(it.keyed for it in plan.traits))
            unused.pop_all()
        return plan, source, resumption

    def _resumption(self, deadline: RetryDeadline, stack: ExitStack) -> Resumption:
        from rowlift.runtime.resuming.resumption import Resumption

        ports = [
            (port.name, it) for port, it in zip(self._plan.ports, self._endpoints, strict=True)
        ]
        rejects = self._outputs.rejects
        return Resumption(
            self.state, self.identity, ports, self._open, rejects, self.report, deadline, stack
        )

    @property
    def identity(self) -> Identity:
        """What the pipeline's state belongs to."""
        from rowlift.runtime.resuming.checkpoints import Identity

        spec = self._spec
        return Identity.of(spec.name, self.inputs.endpoint, self._endpoints, spec.folder)

    @property
    def state(self) -> str:
        """The folder of the pipeline's state."""
        return self._options.state or state_folder(self._spec.folder)

    @property
    def _replays(self) -> str:
        return self._options.state or os.path.join(self._spec.folder, FOLDER)

    def saved_state(self) -> State:
        from rowlift.runtime.resuming.state import State

        source = self.inputs.endpoint
        has_cursor = source.type != "file" and bool(
            {"cursor", "incremental"} & {*source.parameters}
        )
        return State(self.state, self.identity, self._spec.folder, has_cursor)

    def _replay_log(self) -> ReplayLog | None:
        if self.inputs.format != "rejects" or all(map(is_one_file, self._endpoints)):
            return None
        from rowlift.runtime.delivery.replay_log import ReplayLog

        return ReplayLog(self._replays, self._endpoints, again=self._options.redeliver)

    def _forget_replays(self) -> None:
        """Clear the replay log for replaced tables, which no longer hold what replays gave them."""
        replaced = [it for it in self._endpoints if self._mode_of(it) == "replace"]
        if replaced and self.report.committed and os.path.isdir(self._replays):
            from rowlift.runtime.delivery.replay_log import forget

            forget(self._replays, replaced)

    def _mode_of(self, endpoint: Endpoint) -> str | None:
        adds = self.inputs.format == "rejects" or self.report.commits
        usual = ("append" if adds else "replace") if is_folder(endpoint) else None
        mode: str | None = endpoint.parameters.get("mode", usual)
        return mode

    def _chunked(self, plan: Plan, pool: Pool) -> tuple[Plan, Source]:
        inputs, limits = self.inputs, self._spec.limits
        tables = FORMATS[inputs.format].tables if inputs.format in FORMATS else "sometimes"
        # JSON makes its tables out of Python's values, which is wasted if no step can lift.
        keyed = {bool(op.key) for op in plan.ops if op.computes} == {True}
        tables = "never" if keyed and tables == "sometimes" and inputs.format in FORMATS else tables
        chunking = chunking_of(
            plan, inputs.size, len(inputs.paths), tables != "never", limits.chunk_bytes, pool.size
        )
        # The records of a replay already have places of their own.
        gathered = 0 if inputs.format == "rejects" else chunking.gathered_bytes
        plan = replace(plan, columnar_bytes=chunking.columnar_bytes, gathered_bytes=gathered)
        plan = replace(plan, worker_bytes=(inputs.size or 0) // max(chunking.workers, 1))
        # Workers start, and import their libraries, while this process samples the input.
        # JSON that has a schema is likely to be even, and its sample takes long enough.
        likely = (
            inputs.format == "jsonl" and chunking.workers > 1 and any(op.schema for op in plan.ops)
        )
        columns = (tables == "always" or likely) and gathered >= chunking.columnar_bytes
        typed = any(
            FORMATS[it].typed for it in map(format_written, self._endpoints) if it in FORMATS
        )
        arrow = typed and pool.size > 1 and not is_short(inputs.size, limits)
        for _ in range(chunking.workers if columns or arrow else 0):
            pool.submit("warm", plan, columns, arrow, pinned=plan.in_one_worker)
        return plan, inputs.open(replace(limits, chunk_bytes=chunking.chunk_bytes))

    def _open(self, endpoint: Endpoint, shape: Shape) -> Sink:
        # A later input may have other columns, and how many are new must not matter.
        fixed = shape.fixed and len(self.inputs.paths) <= 1 and not self.inputs.new_files
        shape = replace(
            shape, fixed=fixed, writer=shape.writer or _hashed(self._spec.name), state=self.state
        )
        if self.inputs.format == "rejects" and is_folder(endpoint):
            endpoint = replace(endpoint, parameters={"mode": "append"} | endpoint.parameters)
            sink = self._outputs.open(endpoint, shape)
            # The replay log needs each record's origin, which only a sink that refuses is given.
            sink.refuses = True
            return sink
        return self._outputs.open(endpoint, shape)


def _run_id(pipeline: str, inputs: Inputs) -> str:
    """The run's id. Runs on the same unchanged files share it, so that their rejects are equal."""
    if inputs.size is None or inputs.new_files:
        return os.urandom(8).hex()
    files = [(os.path.abspath(path), os.stat(path)) for path in inputs.paths]
    stamps = [(path, it.st_size, it.st_mtime_ns, it.st_ctime_ns) for path, it in files]
    return _hashed((pipeline, stamps))


def _hashed(value: object) -> str:
    # The seed is hashed with SHA-512. Importing hashlib would cost every run a few milliseconds.
    return f"{random.Random(repr(value)).getrandbits(64):016x}"


def _refuse_replacing(endpoints: list[Endpoint]) -> None:
    for endpoint in endpoints:
        if endpoint.parameters.get("mode") in ("replace", "replace_partitions"):
            place = "folder" if endpoint.type == "file" else "table"
            cause = f"a replay would replace the rows that are already in the {place}"
            fix = "replay with the mode append or upsert, as in --set output.mode=append"
            raise PipelineError(cause, fix, endpoint.place)
