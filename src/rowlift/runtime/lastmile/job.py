"""A run whose files may each have a transformation."""

from __future__ import annotations

from collections.abc import Sequence

from rowlift.catalog import Catalog
from rowlift.io.formats.registry import format_of
from rowlift.model.flow import Shape, Sink
from rowlift.model.specs import Endpoint, PipelineSpec
from rowlift.runtime import job, lastmile
from rowlift.runtime.endpoints import Inputs
from rowlift.runtime.options import Options


def format_written(endpoint: Endpoint) -> str | None:
    format: str | None = endpoint.parameters.get("format")
    return format or format_of(endpoint.parameters.get("path", "-"))


def check_files(endpoints: Sequence[Endpoint], catalog: Catalog) -> None:
    for endpoint in endpoints:
        if endpoint.transformation:
            lastmile.check(endpoint.transformation, format_written(endpoint), catalog)


class Job(job.Job):
    def __init__(
        self,
        spec: PipelineSpec,
        catalog: Catalog,
        options: Options,
        inputs: Inputs | None = None,
    ) -> None:
        super().__init__(spec, catalog, options, inputs)
        check_files(self._endpoints, catalog)

    def _open_sink(self, endpoint: Endpoint, shape: Shape) -> Sink:
        opener = super()._open_sink
        if not (endpoint.transformation and endpoint.transformation.enabled):
            return opener(endpoint, shape)
        from rowlift.runtime.lastmile.sink import TransformedSink

        return TransformedSink(
            endpoint,
            lambda private: opener(private, shape),
            self._catalog,
            self._spec.limits,
            self._options.timeout,
            self.report.transformed.append,
        )
