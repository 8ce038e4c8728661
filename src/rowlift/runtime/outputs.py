"""Where a run's records and rejects go: checked before it starts, and opened as it does."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from functools import partial

from rowlift.catalog import Catalog
from rowlift.catalog.paths import shown
from rowlift.engine.plan import Plan
from rowlift.model import secrets
from rowlift.model.errors import PipelineError, Place, RowliftError
from rowlift.model.flow import Shape, Sink
from rowlift.model.specs import Endpoint, is_address
from rowlift.model.transformation import Transformation
from rowlift.runtime.endpoints import format_written, output_path, rejects_beside
from rowlift.runtime.report import Report
from rowlift.runtime.required_secrets import require_secrets
from rowlift.runtime.result_path import result_path
from rowlift.runtime.workers.process import Environment


class Outputs:
    def __init__(
        self,
        plan: Plan,
        output: Endpoint | None,
        catalog: Catalog,
        report: Report,
        *,
        rejects: str | None = None,
        environment: Environment = "production",
    ) -> None:
        """`output` is for the records that leave the last step, if they go anywhere."""
        self._plan, self._catalog, self._report = plan, catalog, report
        self._environment = environment
        self.destinations = [port.endpoint for port in plan.ports if port.endpoint]
        self.endpoints = [*self.destinations, *filter(None, [output])]
        """One endpoint for each port of the plan."""
        self.path = output_path(output) if output and output.type == "file" else None
        self.rejects = rejects or _rejects_path(self.path, report.pipeline)

    def require_secrets(self) -> None:
        """Raises for a secret that is not set, or a key that a ready transformer refuses."""
        require_secrets(self._plan, self.endpoints)
        for endpoint in self.endpoints:
            if endpoint.transformation and endpoint.transformation.enabled:
                from rowlift.runtime.lastmile.checks import check_set_up

                check_set_up(endpoint.transformation, self._catalog)

    def open(
        self,
        endpoint: Endpoint,
        shape: Shape,
        *,
        open_plain: Callable[[Endpoint, Shape], Sink] | None = None,
        step: str = "output",
        on_failure: Callable[[RowliftError], object] | None = None,
    ) -> Sink:
        """Open a sink, by `open_plain` if given.

        `step` and `on_failure` go to `TransformedSink`.
        """
        if shape.endless and is_address(self.rejects):
            cause = "an input that never ends cannot add to an object, as its rejects would"
            raise PipelineError(cause, "name files on this machine", Place(self.rejects))
        limits, transformation = self._plan.limits, endpoint.transformation
        opened = open_plain or partial(self._catalog.open_sink, limits=limits)
        if not (transformation and transformation.enabled):
            return opened(endpoint, shape)
        if shape.endless:
            cause = "a transformation needs a finished file, and this input never ends"
            raise PipelineError(cause, "remove it, and use rowlift transform", endpoint.place)
        from rowlift.runtime.lastmile.sink import TransformedSink

        return TransformedSink(
            endpoint,
            lambda private: opened(private, shape),
            self._catalog,
            limits,
            self._report.transformed.append,
            step=step,
            timeout=self._plan.policy.timeout,
            environment=self._environment,
            on_failure=on_failure,
        )


def check_transformations(endpoints: Sequence[Endpoint], catalog: Catalog) -> None:
    """Check the transformations of a pipeline's files, without user code or secrets."""
    for endpoint in endpoints:
        if endpoint.transformation:
            if str(endpoint.parameters.get("path")).endswith("/"):
                cause = "a transformation needs one file, and this output is a folder of parts"
                fix = "remove it, and use rowlift transform on the folder"
                raise PipelineError(cause, fix, endpoint.transformation.place)
            from rowlift.runtime.lastmile.checks import check, conceals

            check(endpoint.transformation, format_written(endpoint), catalog)
            if conceals(endpoint.transformation, catalog):
                _refuse_plain_text(endpoint, endpoint.transformation)


def _refuse_plain_text(endpoint: Endpoint, block: Transformation) -> None:
    """Raise if the unencrypted original would be published and the block does not ask for that."""
    # A path that is a secret is known only when the pipeline runs, which checks again.
    if block.delete_original is not None or secrets.missing(endpoint.parameters):
        return
    if result_path(block, path := output_path(endpoint)) != path:
        cause = f'with "outputPath", the input of {block.class_name} would be published unencrypted'
        fix = "set deleteOriginal: true to publish only the result, or false to publish both"
        raise PipelineError(cause, fix, block.place)


def _rejects_path(output: str | None, name: str) -> str:
    if output and not is_address(output) and (output.endswith("/") or os.path.isdir(output)):
        return f"{shown(os.path.abspath(output))}.rejects.jsonl"
    # Rejects hold unmasked originals, so they never follow an output into its bucket.
    beside = None if is_address(output or "") else rejects_beside(output)
    return beside or f"{name.replace(os.sep, '-')}.rejects.jsonl"
