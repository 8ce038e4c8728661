"""Reads a whole input, to draft a pipeline for it."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import closing
from typing import Any

from msgspec.structs import replace

from rowlift.catalog import Catalog
from rowlift.io.formats.json.codec import NESTING
from rowlift.io.formats.messages import record_of
from rowlift.model.errors import Invalid, PipelineError, Place, RunError
from rowlift.model.flow import Sample, Source, Wanted
from rowlift.model.messages import Message
from rowlift.model.specs import MIB, PipelineSpec
from rowlift.model.types import Row
from rowlift.runtime.endpoints import Inputs
from rowlift.runtime.options import Options
from rowlift.steps.schema.drafting import draft


def draft_pipeline(spec: PipelineSpec, catalog: Catalog, options: Options) -> str:
    """Draft a pipeline. Unreadable records are counted in a comment, unless all are unreadable."""
    inputs = Inputs(spec, catalog, options)
    settings = dict(inputs.endpoint.parameters)
    if inputs.endpoint.type != "file":
        settings = {"type": inputs.endpoint.type, "parameters": settings}
    elif isinstance(settings["path"], list) and len(settings["path"]) == 1:
        (settings["path"],) = settings["path"]
    with closing(inputs.open(replace(spec.limits, chunk_bytes=MIB))) as source:
        reading = _Reading(source)
        if reading.first.endless:
            raise PipelineError(
                "this input never ends", "save some records to a file, and draft that"
            )
        text = draft(reading.first, reading.rows(), spec.name, settings)
    if reading.first_fault and not reading.count:
        raise reading.first_fault
    if reading.first_fault:
        first = " ".join(f"{reading.first_fault.place}: {reading.first_fault.cause}".split())
        return f"# {reading.unreadable:,} record(s) could not be read. The first, {first}\n{text}"
    return text


class _Reading:
    def __init__(self, source: Source) -> None:
        self._source = source
        self.first = source.probe(Wanted())
        self.count = self.unreadable = 0
        self.first_fault: RunError | None = None

    def rows(self) -> Iterator[Row]:
        name, line = self.first.source, self.first.first_line
        for item in self._source.chunks():
            if isinstance(item, Sample):
                name, line = item.source, item.first_line
                continue
            try:
                decoded = item.decode(False)
            except RunError as error:
                raise error.placed(name, line) from None
            for original, problem in decoded.unreadable[: not self.first_fault]:
                self.first_fault = RunError(problem.message, "", Place(name, line + original.line))
            records = decoded.records
            if isinstance(records, list) and records and isinstance(records[0], Message):
                records = list(self._payloads(records, name))
            self.count += len(records)
            self.unreadable += len(decoded.unreadable)
            line += decoded.line_count
            yield from records if isinstance(records, list) else records.rows()

    def _payloads(self, messages: list[Any], name: str) -> Iterator[Row]:
        for message in messages:
            try:
                yield record_of(message, NESTING)
            except Invalid as invalid:
                self.unreadable += 1
                self.first_fault = self.first_fault or RunError(str(invalid), "", Place(name))
