"""One run of a pipeline: checks all that it can, then pumps."""

from __future__ import annotations

import os
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

from msgspec.structs import replace

from rowlift.catalog import Catalog
from rowlift.engine.lower import lower, with_output
from rowlift.engine.plan import Plan
from rowlift.io.files.syncing import sync
from rowlift.io.formats.registry import FORMATS
from rowlift.io.rejects import Packed, RejectsFile
from rowlift.io.store.folder import FOLDER
from rowlift.model import secrets
from rowlift.model.errors import PipelineError, Place, RowliftError, RunError
from rowlift.model.flow import Shape, Sink, Source
from rowlift.model.specs import Endpoint, PipelineSpec, RecordStep, is_address
from rowlift.runtime.chunking import chunking_of
from rowlift.runtime.delivery.deadline import RetryDeadline
from rowlift.runtime.delivery.parts import message_sink
from rowlift.runtime.endpoints import (
    Inputs,
    output_path,
    paths_written,
    redirected,
    refuse_clashes,
    rejects_beside,
    with_format,
)
from rowlift.runtime.options import Options
from rowlift.runtime.report import Report
from rowlift.runtime.report_file import report_file
from rowlift.runtime.required_secrets import require_secrets
from rowlift.runtime.running import OnResult, pump, survey
from rowlift.runtime.workers.pool import Pool

if TYPE_CHECKING:
    from rowlift.runtime.delivery.replay_log import ReplayLog


class Job:
    def __init__(
        self, spec: PipelineSpec, catalog: Catalog, options: Options, inputs: Inputs | None = None
    ) -> None:
        """Raises for all that can be known to be wrong without reading or running anything."""
        self._spec, self._catalog, self._options = spec, catalog, options
        asked = options.output or options.output_format or spec.output
        has_output = bool(asked) or not any(
            isinstance(step, RecordStep) and step.destination for step in spec.steps
        )
        plan = lower(spec, catalog, output=has_output)
        self._endpoints = [port.endpoint for port in plan.ports if port.endpoint]
        output = redirected(spec.output, options.output, options.output_format)
        files = paths_written([*self._endpoints, output])
        self.inputs = inputs or Inputs(spec, catalog, options, [*files, options.report or "-"])
        if has_output:
            output = with_format(output, self.inputs.format)
            self._endpoints.append(catalog.resolve_endpoint(output, "destination"))
            plan = with_output(plan, output, catalog)
        self.output = output_path(output) if has_output and output.type == "file" else None
        self._rejects = (
            options.rejects
            # Rejects hold unmasked originals, so they never follow an output into its bucket.
            or (not is_address(self.output or "") and rejects_beside(self.output))
            or f"{spec.name.replace(os.sep, '-')}.rejects.jsonl"
        )
        refuse_clashes(self.inputs, paths_written(self._endpoints), self._rejects, options.report)
        if self.inputs.format == "rejects":
            _refuse_replacing(self._endpoints)
        require_secrets(plan, [self.inputs.endpoint, *self._endpoints])
        self._plan = replace(plan, lift=options.lift, timeout=options.timeout)
        self.report = Report(pipeline=spec.name)
        self.on_commit: Callable[[], object] | None = None
        """Is called just before the run publishes."""
        self.on_wait: Callable[[str], object] | None = None
        """Is told when a destination keeps the run waiting."""

    def run(self, pool: Pool, on_result: OnResult | None = None) -> Report:
        """`self.report` holds the account even if this raises."""
        with report_file(self._options.report, self.report):
            self._run(pool, on_result)
        return self.report

    def _run(self, pool: Pool, on_result: OnResult | None) -> None:
        rejects = _Rejects(self._rejects)
        log = None
        try:
            log = self._replay_log()
            plan, source = self._paced(survey(self._plan, pool), pool)
            source = log.marking(source) if log else source
            sinks = [partial(self._open, endpoint, rejects) for endpoint in self._endpoints]
            patience = RetryDeadline(self._options.retry_for, self.on_wait)
            self.report.run = _run_id(self._spec.name, self.inputs)
            pump(
                plan,
                source,
                pool,
                sinks,
                rejects,
                self.report,
                self._options.tolerance,
                on_result,
                patience,
                self.on_commit,
                log,
            )
        except RowliftError as error:
            self.report.error = secrets.redact(str(error))
            raise
        finally:
            self.report.rejects_file = rejects.path if rejects.written else None
            self.report.moved_aside = rejects.moved_aside
            if log:
                self.report.repeats = log.repeats
                log.close()
            elif self.report.committed:
                self._forget_replays()

    @property
    def _state(self) -> str:
        return self._options.state or os.path.join(self._spec.folder, FOLDER)

    def _replay_log(self) -> ReplayLog | None:
        if self.inputs.format != "rejects" or all(it.type == "file" for it in self._endpoints):
            return None
        from rowlift.runtime.delivery.replay_log import ReplayLog

        return ReplayLog(self._state, self._endpoints, again=self._options.redeliver)

    def _forget_replays(self) -> None:
        """A table that was replaced no longer holds what replays gave it."""
        replaced = [it for it in self._endpoints if it.parameters.get("mode") == "replace"]
        if replaced and os.path.isdir(self._state):
            from rowlift.runtime.delivery.replay_log import forget

            forget(self._state, replaced)

    def _paced(self, plan: Plan, pool: Pool) -> tuple[Plan, Source]:
        inputs, limits = self.inputs, self._spec.limits
        tables = FORMATS[inputs.format].tables if inputs.format in FORMATS else "sometimes"
        pace = chunking_of(
            plan, inputs.size, len(inputs.paths), tables != "never", limits.chunk_bytes, pool.size
        )
        # The records of a replay already have places of their own.
        gathered = 0 if inputs.format == "rejects" else pace.gathered_bytes
        plan = replace(plan, columnar_bytes=pace.columnar_bytes, gathered_bytes=gathered)
        # Workers start, and import Polars, while this process samples the input.
        for _ in range(pace.workers if tables == "always" and not pace.columnar_bytes else 0):
            pool.submit("warm", plan)
        return plan, inputs.open(replace(limits, chunk_bytes=pace.chunk_bytes))

    def _open(self, endpoint: Endpoint, rejects: _Rejects, shape: Shape) -> Sink:
        rejects.endless = shape.endless
        if shape.endless and is_address(rejects.path):
            cause = "an input that never ends cannot add to an object, as its rejects would"
            raise PipelineError(cause, "name files on this machine", Place(rejects.path))
        if sink := message_sink(self._catalog, endpoint, self._spec.limits):
            return sink
        if shape.endless and endpoint.transformation and endpoint.transformation.enabled:
            cause = "a transformation needs a finished file, and this input never ends"
            raise PipelineError(cause, "remove it, and use rowlift transform", endpoint.place)
        return self._open_sink(endpoint, shape)

    def _open_sink(self, endpoint: Endpoint, shape: Shape) -> Sink:
        # A later input may have other columns.
        shape = replace(shape, fixed=shape.fixed and len(self.inputs.paths) <= 1)
        return self._catalog.open_sink(endpoint, shape, self._spec.limits)


def _run_id(pipeline: str, inputs: Inputs) -> str:
    """Runs on the same unchanged files share an id, so that their rejects are equal too."""
    if inputs.size is None:
        return os.urandom(8).hex()
    from hashlib import blake2b

    files = [(os.path.abspath(path), os.stat(path)) for path in inputs.paths]
    stamps = [(path, it.st_size, it.st_mtime_ns, it.st_ctime_ns) for path, it in files]
    return blake2b(repr((pipeline, stamps)).encode(), digest_size=8).hexdigest()


def _refuse_replacing(endpoints: list[Endpoint]) -> None:
    for endpoint in endpoints:
        if endpoint.parameters.get("mode") == "replace":
            cause = "a replay would replace the rows that are already in the table"
            fix = "replay with the mode append or upsert, as in --set output.mode=append"
            raise PipelineError(cause, fix, endpoint.place)


class _Rejects(RejectsFile):
    endless = False
    """If so, the source moves on after each write, which must therefore be synced."""

    def write(self, packed: Packed, source: str, first_line: int, run: str = "") -> None:
        first = not self.written
        super().write(packed, source, first_line, run)
        if self.endless and os.path.isfile(self.path):
            self._sync(self.path)
            if first:
                self._sync(os.path.dirname(os.path.realpath(self.path)))

    def _sync(self, path: str) -> None:
        try:
            sync(path)
        except OSError as error:
            cause = f"cannot sync the rejects: {error.strerror}"
            raise RunError(cause, "check the disk", Place(self.path)) from error
