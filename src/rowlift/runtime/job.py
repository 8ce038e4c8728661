"""One run of a pipeline on its inputs: chooses the files, then pumps."""

from __future__ import annotations

import os
from collections.abc import Sequence
from functools import partial

from msgspec import Struct
from msgspec.structs import replace

from rowlift import secrets
from rowlift.catalog import Catalog
from rowlift.catalog.paths import path_from
from rowlift.connectors.file import FileSource, input_format, input_paths
from rowlift.engine.lower import lower
from rowlift.engine.plan import Plan, functions_of
from rowlift.formats.registry import FORMATS, format_of
from rowlift.formats.rejects import RejectsFile
from rowlift.model.errors import PipelineError, Place, RowliftError
from rowlift.model.flow import Shape, Sink, Source
from rowlift.model.functions import Function
from rowlift.model.specs import Endpoint, Limits, PipelineSpec, RecordStep
from rowlift.runtime.pace import pace_of
from rowlift.runtime.pool import Pool
from rowlift.runtime.pump import OnResult, Tolerance, pump, survey
from rowlift.runtime.report import Report
from rowlift.runtime.report_file import report_file
from rowlift.runtime.result_path import result_path


class Options(Struct, frozen=True, kw_only=True):
    """What a command or a caller may say about one run."""

    inputs: Sequence[str] = ()
    output: str | None = None
    input_format: str | None = None
    output_format: str | None = None
    rejects: str | None = None
    report: str | None = None
    tolerance: Tolerance = Tolerance()
    lift: bool = True
    timeout: float = 60


class Inputs:
    """The source that a pipeline and its options name."""

    def __init__(
        self, spec: PipelineSpec, catalog: Catalog, options: Options, exclude: Sequence[str] = ()
    ) -> None:
        self._catalog, self._exclude = catalog, exclude
        endpoint = _redirected(spec.input, options.inputs, options.input_format)
        if options.input_format == "rejects":
            # The other options describe the first run's file, and say nothing of one raw record.
            taken = ("path", "format", *FORMATS["rejects"].options)
            kept = {key: it for key, it in endpoint.parameters.items() if key in taken}
            endpoint = replace(endpoint, parameters=kept)
        self.endpoint = catalog.resolve_endpoint(endpoint, "source")
        is_file = self.endpoint.type == "file"
        self.paths = input_paths(self.endpoint, exclude) if is_file else []
        self.format = input_format(self.endpoint, exclude) if is_file else None
        sizes = [os.path.getsize(it) if os.path.isfile(it) else None for it in self.paths]
        self.size = None if None in sizes or not sizes else sum(it or 0 for it in sizes)
        """In bytes, if known."""

    def open(self, limits: Limits) -> Source:
        source = self._catalog.open_source(self.endpoint, limits)
        if isinstance(source, FileSource):
            source.exclude = self._exclude
        return source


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
        output = _redirected(spec.output, options.output, options.output_format)
        files = _paths_written([*self._endpoints, output])
        self.inputs = inputs or Inputs(spec, catalog, options, [*files, options.report or "-"])
        if has_output:
            output = _with_format(output, self.inputs.format)
            self._endpoints.append(catalog.resolve_endpoint(output, "destination"))
        self.output = output_path(output) if has_output and output.type == "file" else None
        self._rejects = options.rejects or _beside(self.output) or f"{spec.name}.rejects.jsonl"
        self._refuse_clashes()
        require_secrets(plan, [self.inputs.endpoint, *self._endpoints])
        self._plan = replace(plan, lift=options.lift, timeout=options.timeout)
        self.report = Report(pipeline=spec.name)

    def _refuse_clashes(self) -> None:
        """Only an output may replace an input, and nothing may replace another result."""
        outputs = _paths_written(self._endpoints)
        replay = self.inputs.format == "rejects"
        inputs = set(map(os.path.realpath, self.inputs.paths))
        written: dict[str, str] = {}
        for what, path in [
            *(("an output", path) for path in outputs),
            ("the rejects file", self._rejects),
            ("the report", self._options.report),
        ]:
            if path is None:
                continue
            real = os.path.realpath(path)
            if os.path.isdir(path):
                raise PipelineError(f"{what} cannot be a folder", "name a file in it", Place(path))
            if replay and path in outputs and os.path.isfile(path):
                cause = "a replay would replace the records that are already here"
                raise PipelineError(cause, "name a new file for the replayed records", Place(path))
            may_be_input = what == "an output" or (replay and what == "the rejects file")
            other = written.get(real) or ("an input" if real in inputs and not may_be_input else "")
            if other and real != os.devnull and not (path == "-" and other == "an input"):
                fix = "give each a path of its own"
                raise PipelineError(f"this is both {other} and {what}", fix, Place(path))
            written[real] = what

    def run(self, pool: Pool, on_result: OnResult | None = None) -> Report:
        """`self.report` holds the account even if this raises."""
        with report_file(self._options.report, self.report):
            self._run(pool, on_result)
        return self.report

    def _run(self, pool: Pool, on_result: OnResult | None) -> None:
        rejects = RejectsFile(self._rejects)
        try:
            plan, source = self._paced(survey(self._plan, pool), pool)
            sinks = [partial(self._open_sink, endpoint) for endpoint in self._endpoints]
            tolerance = self._options.tolerance
            pump(plan, source, pool, sinks, rejects, self.report, tolerance, on_result)
        except RowliftError as error:
            self.report.error = str(error)
            raise
        finally:
            self.report.rejects_file = rejects.path if rejects.written else None
            self.report.moved_aside = rejects.moved_aside

    def _paced(self, plan: Plan, pool: Pool) -> tuple[Plan, Source]:
        inputs, limits = self.inputs, self._spec.limits
        columnar = inputs.format not in FORMATS or FORMATS[inputs.format].columnar
        pace = pace_of(
            plan, inputs.size, len(inputs.paths), columnar, limits.chunk_bytes, pool.size
        )
        plan = replace(plan, columnar_bytes=pace.columnar_bytes)
        # Workers start, and import Polars, while this process samples the input.
        for _ in range(0 if pace.columnar_bytes else pace.workers):
            pool.submit("warm", plan)
        return plan, inputs.open(replace(limits, chunk_bytes=pace.chunk_bytes))

    def _open_sink(self, endpoint: Endpoint, shape: Shape) -> Sink:
        # A later input may have other columns.
        shape = replace(shape, fixed=shape.fixed and len(self.inputs.paths) <= 1)
        return self._catalog.open_sink(endpoint, shape, self._spec.limits)


def secrets_of(plan: Plan, endpoints: Sequence[Endpoint]) -> list[tuple[object, Place | None]]:
    functions = [function for op in plan.ops for function, _ in functions_of(op)]
    holders: list[Function | Endpoint] = [*functions, *endpoints]
    last = [it.transformation for it in endpoints if it.transformation]
    return [
        *((holder.parameters, holder.place) for holder in holders if holder.parameters),
        *((it.options, it.place) for it in last if it.enabled),
    ]


def require_secrets(plan: Plan, endpoints: Sequence[Endpoint]) -> None:
    """Also teaches this process what to hide in its own messages."""
    for parameters, place in secrets_of(plan, endpoints):
        try:
            secrets.resolve(parameters)
        except PipelineError as error:
            raise PipelineError(error.cause, error.fix, error.place or place) from None


def _redirected(
    endpoint: Endpoint | None, paths: str | Sequence[str] | None, format: str | None
) -> Endpoint:
    """The endpoint with another path or format. A path given here is no secret's name."""
    if endpoint is None or (paths and endpoint.type != "file"):
        endpoint = Endpoint()
    given: dict[str, object] = {"format": format} if format else {}
    if paths:
        given["path"] = _literal(paths) if isinstance(paths, str) else list(map(_literal, paths))
    folder = "." if paths else endpoint.folder
    return replace(endpoint, parameters=endpoint.parameters | given, folder=folder)


def _literal(path: str) -> str:
    return path.replace("$", "$$")


def output_path(endpoint: Endpoint) -> str:
    path: str = secrets.resolve(endpoint.parameters).get("path", "-")
    return path if path == "-" else path_from(endpoint.folder, path)


def _paths_written(endpoints: Sequence[Endpoint]) -> list[str]:
    paths = []
    for endpoint in (it for it in endpoints if it.type == "file"):
        path, last = output_path(endpoint), endpoint.transformation
        paths += dict.fromkeys([path, result_path(last, path) if last and last.enabled else path])
    return paths


def _with_format(output: Endpoint, like: str | None) -> Endpoint:
    """A stream has no name to tell its format, so it takes the input's if that is text."""
    if output.type != "file" or "format" in output.parameters:
        return output
    if format_of(path := output_path(output)) or _beside(path):
        return output
    chosen = like if like in ("csv", "tsv", "json") else "jsonl"
    return replace(output, parameters=output.parameters | {"format": chosen})


def _beside(output: str | None) -> str | None:
    """Where the rejects go by default, unless the output is a stream or a device."""
    if output is None or output == "-" or output.startswith(("/dev/fd/", "/dev/std", "/proc/")):
        return None
    if os.path.exists(output) and not os.path.isfile(output):
        return None
    return f"{output}.rejects.jsonl"
