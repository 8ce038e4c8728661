"""A pipeline, loaded from a file or built step by step."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from itertools import chain, islice
from typing import TYPE_CHECKING, Any, Literal, TypeVar, Unpack, overload

from msgspec.structs import replace

from rowlift.api.arguments import InputOptions, LimitOptions, OutputOptions, Path, caller, node_of
from rowlift.api.functions import FunctionOptions, Use, function_of
from rowlift.api.results import Explanation, Report, Result, Stream
from rowlift.api.running import Runner
from rowlift.api.schemas import Schema, schema_of
from rowlift.api.sets import Names, aggregate_of, join_of, refuse_options, step_of
from rowlift.api.shipping import FunctionSlot, Live
from rowlift.catalog import Catalog
from rowlift.catalog.document import quoted, within
from rowlift.config import load_pipeline, load_schema
from rowlift.config.calls import CALL_KEYS, CallOptions
from rowlift.config.endpoints import read_endpoint
from rowlift.config.limits import read_limits
from rowlift.config.routes import read_route
from rowlift.model.defaults import CALL_SECONDS, PREVIEW_CALL_SECONDS, RETRY_SECONDS
from rowlift.model.errors import PipelineError, Place
from rowlift.model.functions import Function, Role
from rowlift.model.specs import (
    Endpoint,
    FieldRule,
    FieldsStep,
    FilterStep,
    PipelineSpec,
    ReadOptions,
    RecordStep,
    SchemaStep,
    Step,
    WriteOptions,
)
from rowlift.model.types import KINDS, PYTHON_CLASSES, Row
from rowlift.runtime.built_ins import StandardCatalog
from rowlift.runtime.options import Options
from rowlift.runtime.verdicts import Tolerance

if TYPE_CHECKING:
    from rowlift.runtime.resuming.state import State

FieldFunction = Callable[..., Any] | str | Use
RowFunction = Callable[..., Any] | str | Use
Frame = TypeVar("Frame")


class RuleOptions(FunctionOptions, total=False):
    when: FieldFunction
    new: bool
    optional: bool
    nulls: Literal["pass", "skip"]
    returns: str | type
    conceals: bool


class DestinationOptions(OutputOptions, CallOptions, total=False):
    """The options of a destination's file, and those of its transformer."""


def load(path: Path, *overrides: str, plugins: Path | Sequence[Path] = ()) -> Pipeline:
    """The pipeline in a file. Overrides are as for `--set`: `"input.encoding=cp1252"`."""
    spec = load_pipeline(path, overrides)
    pipeline = Pipeline(plugins=plugins)._with(spec)
    pipeline._runner.check()
    return pipeline


class Pipeline:
    """A pipeline. It is immutable: each method that adds to it gives a new one."""

    __slots__ = ("_runner",)

    def __init__(self, name: str = "pipeline", *, plugins: Path | Sequence[Path] = ()) -> None:
        """`plugins` are folders, searched before those in ROWLIFT_PLUGINS."""
        if not isinstance(name, str):
            fix = "add steps with its methods, as in Pipeline().schema(...)"
            raise PipelineError("a pipeline's name must be text", fix, caller())
        folders = [plugins] if isinstance(plugins, str | os.PathLike) else plugins
        self._runner = Runner(PipelineSpec(name), {}, {}, tuple(map(os.path.abspath, folders)))

    @property
    def spec(self) -> PipelineSpec:
        return self._runner.spec

    def __repr__(self) -> str:
        steps = ", ".join(dict.fromkeys(step.name for step in self.spec.steps))
        return f"<Pipeline {self.spec.name}: {steps or 'no steps'}>"

    def _with(self, spec: PipelineSpec, draft: _Draft | None = None) -> Pipeline:
        old, new = self._runner, Pipeline()
        live = draft.live if draft else {}
        places = dict.fromkeys(live, draft.place) if draft else {}
        new._runner = Runner(spec, old.live | live, old.places | places, old.plugins)
        return new

    def _step(
        self, given: str | None, make: Callable[[str, _Draft], Step | list[Step]]
    ) -> Pipeline:
        taken = {step.name for step in self.spec.steps}
        number = len(taken) + 1
        name = given or f"step {number}"
        while name in (*taken, "input", "output"):
            name = f"{name} (step {number})"
        draft = self._draft()
        with within(f"step {quoted(given) if given else number}"):
            made = make(name, draft)
        steps = (*self.spec.steps, *(made if isinstance(made, list) else [made]))
        return self._with(replace(self.spec, steps=steps), draft)

    def _draft(self) -> _Draft:
        return _Draft(StandardCatalog(self._runner.plugins), caller())

    def schema(
        self, schema: type | Path, /, *, name: str | None = None, parallel: bool | None = None
    ) -> Pipeline:
        """Convert, then validate, by a Schema class or a schema file.

        A pydantic model, a dataclass or a TypedDict will do too. `parallel` is for its validators.
        """

        def make(name: str, draft: _Draft) -> Step | list[Step]:
            if isinstance(schema, str | os.PathLike):
                return SchemaStep(name, load_schema(schema))
            if isinstance(schema, type) and issubclass(schema, Schema) and schema is not Schema:
                return SchemaStep(name, schema_of(schema, draft.live))
            from rowlift.engine.models.classes import steps_of

            return [*steps_of(schema, name, draft.place, parallel, draft.function)]

        return self._step(name, make)

    def filter(
        self,
        function: RowFunction,
        /,
        *,
        name: str | None = None,
        **options: Unpack[FunctionOptions],
    ) -> Pipeline:
        """Keep the records for which `function(row)` is true."""
        return self._step(
            name, lambda name, draft: FilterStep(name, draft.function(function, "filter", options))
        )

    def field(
        self,
        field: str,
        function: FieldFunction,
        /,
        *,
        name: str | None = None,
        **options: Unpack[RuleOptions],
    ) -> Pipeline:
        """Give a field, or a path such as `items[].sku`, the result of `function(value, row)`."""
        return self.fields({field: function}, name=name, **options)

    def fields(
        self,
        functions: Mapping[str, FieldFunction],
        /,
        *,
        name: str | None = None,
        **options: Unpack[RuleOptions],
    ) -> Pipeline:
        """Several fields in one step, in written order. The options hold for each."""

        def make(name: str, draft: _Draft) -> Step:
            if not isinstance(functions, Mapping) or not all(type(it) is str for it in functions):
                fix = 'give each name with its function, as in {"email": mask}'
                raise PipelineError("fields are named by text", fix, draft.place)
            return FieldsStep(name, tuple(draft.rule(*it, options) for it in functions.items()))

        return self._step(name, make)

    def transformer(
        self,
        function: RowFunction,
        /,
        *,
        name: str | None = None,
        **options: Unpack[FunctionOptions],
    ) -> Pipeline:
        """Replace each record with `function(row)`: a dict, or a list of dicts to fan out."""
        return self._step(
            name, lambda name, draft: RecordStep(name, draft.function(function, "record", options))
        )

    def join(
        self,
        other: Any,
        /,
        on: Names | Mapping[str, str],
        *,
        take: Names | Mapping[str, str] | None = None,
        missing: Literal["reject", "null", "drop"] | None = "reject",
        many: Literal["reject", "first", "all"] = "reject",
        name: str | None = None,
        **options: Unpack[InputOptions],
    ) -> Pipeline:
        """Add the fields of the matching record of `other`.

        That is an input with its `options`, whatever `apply` takes, or a pipeline with an input.
        """

        def make(name: str, draft: _Draft) -> Step:
            keys = {"on": on, "take": take, "missing": missing, "many": many}
            if not isinstance(other, Pipeline):
                source = partial(draft.endpoint, "source", options=options)
                return join_of(other, keys, options, name, draft.place, source)
            refuse_options(options, draft.place)
            if (given := other.spec.input) is None:
                fix = "give it one, as in Pipeline().input(path)"
                raise PipelineError("the other pipeline has no input", fix, draft.place)
            draft.live |= other._runner.live
            step = join_of("", keys, {}, name, draft.place, lambda _: given)
            return replace(step, steps=other.spec.steps)

        return self._step(name, make)

    def aggregate(
        self,
        by: Names = (),
        fields: Mapping[str, Any] | None = None,
        *,
        window: Mapping[str, Any] | None = None,
        name: str | None = None,
    ) -> Pipeline:
        """One record for each group. A field is `"count"`, `{"sum": "amount"}` or `f(rows)`.

        With a `window`, such as `{"time": "at", "size": "1m"}`, one for each group and window.
        """

        def make(name: str, draft: _Draft) -> Step:
            return aggregate_of(
                by, fields, window, name, draft.place, partial(draft.function, role="record")
            )

        return self._step(name, make)

    def sort(
        self, by: Names, *, limit: int | None = None, per: Names = (), name: str | None = None
    ) -> Pipeline:
        """Order the records. `-amount` is descending. `limit` keeps the first, `per` group."""
        keys = {"by": by} | ({} if limit is None else {"limit": limit})
        return self._set_step("sort", keys | ({"per": per} if per else {}), name)

    def expect(self, *checks: Mapping[str, Any], name: str | None = None) -> Pipeline:
        """Fail the run unless all the records pass these checks, such as `{"unique": "id"}`."""
        return self._set_step("expect", checks, name)

    def sql(self, query: str, /, *, name: str | None = None) -> Pipeline:
        """Replace the records with the rows of one DuckDB SELECT over the table `input`."""
        return self._set_step("sql", query, name)

    def _set_step(self, kind: str, given: object, name: str | None) -> Pipeline:
        return self._step(name, lambda name, draft: step_of(kind, given, name, draft.place))

    def destination(
        self,
        target: Path | Use,
        /,
        *,
        transformer: RowFunction | None = None,
        parallel: bool | None = None,
        key: str | Sequence[str] | None = None,
        ttl: str | None = None,
        name: str | None = None,
        **options: Unpack[DestinationOptions],
    ) -> Pipeline:
        """Deliver each record as it stands, and pass it on. Only `target` sees `transformer`."""

        def make(name: str, draft: _Draft) -> Step:
            beside: dict[str, Any] = {"parallel": parallel, "key": key, "ttl": ttl}
            others: dict[str, Any] = {}
            for option, value in options.items():
                (beside if transformer and option in CALL_KEYS else others)[option] = value
            own = None if transformer is None else draft.function(transformer, "record", beside)
            return RecordStep(name, own, draft.endpoint("destination", target, others))

        return self._step(name, make)

    def input(
        self,
        source: Path | Sequence[Path] | Use | Callable[..., Any] | None = None,
        /,
        **options: Unpack[InputOptions],
    ) -> Pipeline:
        """What `run` reads by default, and how it reads files. A function is a generator."""
        draft = self._draft()
        return self._with(
            replace(self.spec, input=draft.endpoint("source", source, options)), draft
        )

    def output(
        self, target: Path | Use | None = None, /, **options: Unpack[OutputOptions]
    ) -> Pipeline:
        """Where `run` writes by default, and how it writes files."""
        endpoint = self._draft().endpoint("destination", target, options)
        return self._with(replace(self.spec, output=endpoint))

    def route(self, path: str | None = None, content_type: str | None = None) -> Pipeline:
        """Take only the messages that match, as the top-level `filter` of a file does."""
        given = {"path": path, "content_type": content_type}
        node = node_of({key: it for key, it in given.items() if it is not None}, caller())
        return self._with(replace(self.spec, route=read_route(node)))

    def limits(self, **limits: Unpack[LimitOptions]) -> Pipeline:
        """Change the named limits. A size is a number of bytes, or text such as `128MiB`."""
        read = read_limits(node_of(limits, caller()))
        changed = replace(self.spec.limits, **{key: getattr(read, key) for key in limits})
        return self._with(replace(self.spec, limits=changed))

    def run(
        self,
        input: Any = None,
        output: Path | None = None,
        *,
        input_format: str | None = None,
        output_format: str | None = None,
        rejects: Path | None = None,
        max_rejects: int | str | None = None,
        workers: int | None = None,
        lift: bool = True,
        timeout: float = CALL_SECONDS,
        retry_for: float = RETRY_SECONDS,
        state: Path | None = None,
        redeliver: bool = False,
        pdb: bool = False,
        tracebacks: bool = False,
    ) -> Report:
        """Run as `rowlift run` does. `input` is paths, any iterator, or what `apply` takes.

        Raises RunFailed, which holds the report, if no output file was replaced.
        """
        paths, data = _paths_or_data(input)
        options = Options(
            inputs=paths,
            output=None if output is None else os.fspath(output),
            input_format=input_format,
            output_format=output_format,
            rejects=None if rejects is None else os.fspath(rejects),
            tolerance=Tolerance.of(max_rejects),
            lift=lift,
            timeout=_checked(timeout, workers),
            retry_for=retry_for,
            state=None if state is None else os.fspath(state),
            redeliver=redeliver,
            pdb=pdb,
            tracebacks=tracebacks,
        )
        return self._runner.run(data, options, 1 if pdb else workers)

    def stream(
        self,
        input: Any = None,
        *,
        input_format: str | None = None,
        rejects: Path | None = None,
        max_rejects: int | str | None = None,
        workers: int | None = None,
        lift: bool = True,
        timeout: float = CALL_SECONDS,
        retry_for: float = RETRY_SECONDS,
        state: Path | None = None,
        tracebacks: bool = False,
    ) -> Stream:
        """Run as `run` does, but yield the output's records as dicts, a chunk at a time."""
        paths, data = _paths_or_data(input)
        options = Options(
            inputs=paths,
            input_format=input_format,
            rejects=None if rejects is None else os.fspath(rejects),
            tolerance=Tolerance.of(max_rejects),
            lift=lift,
            timeout=_checked(timeout, workers),
            retry_for=retry_for,
            state=None if state is None else os.fspath(state),
            tracebacks=tracebacks,
        )
        return self._runner.stream(data, options, workers)

    def state(
        self,
        input: Path | Sequence[Path] | None = None,
        output: Path | None = None,
        *,
        state: Path | None = None,
    ) -> State:
        """What incremental runs with these arguments have read, as `rowlift state` shows it."""
        options = Options(
            inputs=_paths_or_data(input)[0],
            output=None if output is None else os.fspath(output),
            state=None if state is None else os.fspath(state),
        )
        return self._runner.state(options)

    @overload
    def apply(
        self,
        data: Sequence[Mapping[str, Any]],
        *,
        max_rejects: int | str | None = None,
        workers: int | None = None,
        lift: bool = True,
        timeout: float = CALL_SECONDS,
        pdb: bool = False,
        tracebacks: bool = False,
    ) -> Result[list[Row]]: ...

    @overload
    def apply(
        self,
        data: Frame,
        *,
        max_rejects: int | str | None = None,
        workers: int | None = None,
        lift: bool = True,
        timeout: float = CALL_SECONDS,
        pdb: bool = False,
        tracebacks: bool = False,
    ) -> Result[Frame]: ...

    def apply(
        self,
        data: Any,
        *,
        max_rejects: int | str | None = None,
        workers: int | None = None,
        lift: bool = True,
        timeout: float = CALL_SECONDS,
        pdb: bool = False,
        tracebacks: bool = False,
    ) -> Result[Any]:
        """Run on a list of dicts, or a Polars, pandas or Arrow table, which is left unchanged.

        Nothing is written or delivered. The result's `data` is of the same kind.
        """
        tolerance = replace(Tolerance.of(max_rejects), everything=True)
        options = Options(tolerance=tolerance, lift=lift, timeout=_checked(timeout, workers))
        options = replace(options, pdb=pdb, tracebacks=tracebacks)
        return self._runner.apply(data, options, 1 if pdb else workers)

    def explain(
        self,
        input: Any = None,
        *,
        input_format: str | None = None,
        timeout: float = PREVIEW_CALL_SECONDS,
    ) -> Explanation:
        """Which functions are lifted on the start of this input, and what stops the others."""
        paths, data = _paths_or_data(input)
        options = Options(inputs=paths, input_format=input_format, timeout=_checked(timeout, None))
        return self._runner.explain(data, options)


def _paths_or_data(given: Any) -> tuple[list[str], Any]:
    if isinstance(given, str | os.PathLike):
        return [os.fspath(given)], None
    if isinstance(given, Iterator):
        first = list(islice(given, 1))
        given = chain(first, given)
        if not (first and isinstance(first[0], str | os.PathLike)):
            return [], given
        given = list(given)
    listed = isinstance(given, list | tuple) and given
    if listed and all(isinstance(it, str | os.PathLike) for it in given):
        return list(map(os.fspath, given)), None
    return [], given


def _checked(timeout: float, workers: int | None) -> float:
    if not (isinstance(timeout, int | float) and timeout > 0):
        raise PipelineError("timeout must be more than 0", "give it in seconds", caller())
    if workers is not None and not (isinstance(workers, int) and workers > 0):
        raise PipelineError("workers must be 1 or more", "leave it out for one a core", caller())
    return timeout


class _Draft:
    """Turns the arguments of one call into specs, and gathers their function objects."""

    def __init__(self, catalog: Catalog, place: Place) -> None:
        self._catalog, self.place = catalog, place
        self.live: Live = {}

    def function(self, given: object, role: Role, options: Mapping[str, Any] = {}) -> Function:
        return function_of(given, role, self.place, self.live, self._catalog, options)

    def rule(self, name: str, given: object, options: RuleOptions) -> FieldRule:
        written: dict[str, Any] = {key: it for key, it in options.items() if it is not None}
        if isinstance(returns := written.get("returns"), type):
            written["returns"] = KINDS.get(returns, returns.__name__)
        nodes = node_of(written, self.place).mapping(tuple(RuleOptions.__annotations__))
        own = {key: it for key, it in written.items() if key in FunctionOptions.__annotations__}
        function = self.function(given, "field", own)
        return FieldRule(
            name,
            replace(function, conceals="conceals" in nodes and nodes["conceals"].flag()),
            when=self.function(written["when"], "condition") if "when" in written else None,
            new="new" in nodes and nodes["new"].flag(),
            optional="optional" in nodes and nodes["optional"].flag(),
            skip_nulls="nulls" in nodes and nodes["nulls"].choice(("skip", "pass")) == "skip",
            returns=nodes["returns"].choice([*PYTHON_CLASSES, "any"]) if returns else None,
            place=self.place,
        )

    def endpoint(
        self, kind: Literal["source", "destination"], given: object, options: Mapping[str, object]
    ) -> Endpoint:
        keys, slot = dict(options), None
        given = Use(given) if callable(given) else given
        if isinstance(given, Use) and callable(function := given.what):
            if kind != "source":
                fix = "iterate over stream(), or put the function in a plugin"
                raise PipelineError("a function cannot be a destination", fix, self.place)
            self.live[id(function)], slot = function, FunctionSlot(b"", key=id(function))
            named = function if hasattr(function, "__name__") else type(function)
            # The module is left out, since a script's changes with the way in which it is started.
            keys |= {"function": f":{named.__name__}", "parameters": given.parameters}
        elif isinstance(given, Use) and kind == "source" and ":" in str(given.what):
            keys |= {"function": given.what, "parameters": given.parameters}
        elif isinstance(given, Use):
            own = {"incremental": keys.pop("incremental")} if "incremental" in keys else {}
            parameters = (given.parameters or {}) | own
            keys |= {"type": given.what, "version": given.version, "parameters": parameters}
        elif given is not None:
            keys["path"] = given
        side = ReadOptions if kind == "source" else WriteOptions
        endpoint = replace(read_endpoint(node_of(keys, self.place), side, "."), generator=slot)
        self._catalog.resolve_endpoint(endpoint, kind)
        return endpoint
