"""The run of a step that writes to a table, a topic or an HTTP server."""

from __future__ import annotations

import os
import re
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar, cast

from msgspec.structs import replace

from rowlift.catalog import Catalog
from rowlift.generate.connections import (
    DATABASES,
    OPTIONS,
    STREAMS,
    destination_of,
    is_in_a_folder,
    shown_as,
)
from rowlift.generate.dataset import Dataset
from rowlift.generate.location import Unconnected, kind_of, path_of
from rowlift.generate.options import OptionMap
from rowlift.generate.output import check_options
from rowlift.generate.source import Form, Moments, StepSource, pace_of
from rowlift.generate.step_job import transformation_of
from rowlift.generate.step_run import StepRun
from rowlift.model import secrets
from rowlift.model.backoff import backoff
from rowlift.model.delivery import Outage, Site
from rowlift.model.errors import Place, RunError
from rowlift.model.flow import Shape, Sink
from rowlift.model.specs import Endpoint, Limits
from rowlift.model.types import INTEGER_BITS
from rowlift.runtime.dispatch import Control
from rowlift.runtime.workers.pool import Pool

if TYPE_CHECKING:
    from rowlift.io.connectors.sql.sink import TableSink

Answer = TypeVar("Answer")

_MOMENT = re.compile(r"(timestamp|datetime|date|time)(?:\((\d)\))?( with(?:out)? time zone)?")
_PLAIN = ("string", "boolean", "double", "date", *INTEGER_BITS)
_STAND_INS = {"jdbc": "postgres", "http": "webhook"}
"""The connector that a pipeline is lowered for, where a kind of step has another name."""


class ConnectedJob:
    def __init__(self, dataset: Dataset, index: int, catalog: Catalog) -> None:
        """Raises for any mistake in the step, except a connection that may yet be given."""
        task, self.step = dataset.steps[index]
        self._dataset, self._index, self._catalog = dataset, index, catalog
        step, options = self.step, OptionMap.of(self.step)
        self._kind = kind = kind_of(step)
        of_the_client = [
            it for it in options.written if kind == "kafka" and it.startswith("kafka.")
        ]
        check_options(options, (*OPTIONS[kind], *of_the_client), dataset.warn)
        if (last := transformation_of(task, step)) and last.class_name:
            cause = "a transformation needs a file"
            raise options.error("format", cause, 'remove it, or give the step a "pipeline"')
        self._types = {it.name: it.type for it in dataset.written(index)}
        if kind == "kafka" and "topic" in self._types:
            raise options.error(
                "topic", "a field cannot choose the topic", 'set the option "topic"'
            )
        self._pace = pace_of(step) if kind in STREAMS else ()
        self.log: str | None = None
        """The file in which an HTTP step keeps its requests and their answers."""
        self._unconnected: Unconnected | None = None
        self._endpoint = Endpoint(_STAND_INS.get(kind, kind))
        self._run = StepRun(dataset, index, catalog, self._endpoint, shown_as(step))
        self.report = self._run.report
        try:
            self._open = self._opener()
        except Unconnected as error:
            self._unconnected = error
            dataset.warn(f"{error.cause}, so it cannot run yet", error.place)

    def _opener(self) -> Callable[[Shape], Sink]:
        if self._kind == "http":
            from rowlift.generate.http_requests import Requests, RequestSink

            requests = Requests(self.step, self._types)
            return lambda _: RequestSink(requests, in_order=not self._pace, log=self.log)
        self._endpoint = self._catalog.resolve_endpoint(destination_of(self.step), "destination")
        return self._open_kafka if self._kind == "kafka" else self._open_table

    def _open_table(self, shape: Shape) -> Sink:
        if self._kind == "iceberg" and is_in_a_folder(self.step):
            try:
                os.makedirs(path := path_of(self.step), exist_ok=True)
            except OSError as error:
                raise RunError(
                    f"cannot make it: {error.strerror}", "check the path", Place(path)
                ) from None
        return self._run.outputs.open(self._endpoint, shape)

    def _open_kafka(self, shape: Shape) -> Sink:
        from rowlift.generate.kafka_records import KafkaRecords

        entry = self._catalog.find("destination", "kafka", None, self.step.place)
        config: Any = entry.configure("destination", self._endpoint.parameters, ".")
        return KafkaRecords(config, Site(".", self._catalog.project, Limits()), self._types)

    @property
    def needs_processes(self) -> bool:
        return self._run.needs_processes(vectorised=self._kind not in STREAMS)

    def look_ahead(self) -> None:
        """Raise for a missing connection or secret, before any step has written."""
        if self._unconnected:
            raise self._unconnected
        self._run.outputs.require_secrets()

    def run(self, pool: Pool, control: Control) -> None:
        control = replace(control, parameters=[self._endpoint.parameters])
        with self.report.run.noting_errors():
            moments = self._moments(control) if self._kind in DATABASES else {}
        source = StepSource(self._dataset, self._index, self._form, self._pace, moments)
        try:
            self._run.write(source, self._open, pool, control)
        finally:
            self.report.published = self.report.run.committed
        counters = [name for name, it in self._types.items() if it.kind in INTEGER_BITS]
        if self._endpoint.type == "postgres" and counters:
            self._retrying(lambda sink: sink.advance_sequences(counters), control)

    @property
    def _form(self) -> Form:
        if self._kind in STREAMS:
            return "values" if self._run.pipeline.steps else "text"
        # A database is loaded from text, so plain values spare the run the import of pyarrow.
        is_plain = all(it.kind in _PLAIN for it in self._types.values())
        return "values" if self._kind in DATABASES and is_plain else "arrow"

    def _moments(self, control: Control) -> Moments:
        """What the table keeps of a timestamp. The connector would reject one that has more."""
        if not (names := [name for name, it in self._types.items() if it.kind == "datetime"]):
            return {}
        types = self._retrying(lambda sink: sink.column_types(), control)
        spelt = {name.lower(): it for name, it in types.items()}
        usual, moments = (6 if self._endpoint.type == "postgres" else 0), {}
        for name in names:
            if found := _MOMENT.fullmatch(spelt.get(name.lower(), "")):
                kind = found[1].replace("datetime", "timestamp")
                kind = "instant" if found[3] == " with time zone" else kind
                moments[name] = kind, int(found[2] or usual)
        return moments

    def _retrying(self, ask: Callable[[TableSink], Answer], control: Control) -> Answer:
        failures = 0
        while True:
            sink = cast("TableSink", self._open_table(Shape()))
            try:
                return ask(sink)
            except Outage as outage:
                failures += 1
                cause, delay = secrets.redact(outage.cause), backoff(failures, outage.after)
                control.deadline.wait(self.report.path, cause, delay, denied=outage.denied)
            finally:
                sink.abort()
