"""Joins the parts of a binary format, whose bytes cannot be put one after another."""

from __future__ import annotations

from types import ModuleType

from msgspec.structs import replace

from rowlift.catalog import Catalog
from rowlift.engine.lower import lower
from rowlift.io import connectors
from rowlift.model.flow import Shape, Sink
from rowlift.model.rejects import RejectSink
from rowlift.model.specs import PipelineSpec
from rowlift.runtime.dispatch import Control
from rowlift.runtime.endpoints import Inputs, redirected
from rowlift.runtime.lastmile.orders import OriginalFile
from rowlift.runtime.options import Options
from rowlift.runtime.report import Report
from rowlift.runtime.running import prepare, run
from rowlift.runtime.verdicts import Tolerance
from rowlift.runtime.workers.threads import thread_pool


class _Connectors(Catalog):
    """A merge has no steps, so it needs no other built-ins."""

    def built_ins(self, space: str) -> ModuleType:
        return connectors


def merge(original: OriginalFile, path: str) -> None:
    spec = PipelineSpec("parts", limits=original.limits)
    catalog, pool = _Connectors(), thread_pool()
    options = Options(inputs=original.parts, input_format=original.options.format)
    source = Inputs(spec, catalog, options).open(spec.limits)
    output = catalog.resolve_endpoint(redirected(None, path, None), "destination")

    def open_sink(shape: Shape) -> Sink:
        # A later part may have other columns.
        return catalog.open_sink(output, replace(shape, fixed=False), spec.limits)

    plan, control = prepare(lower(spec, catalog), pool), Control(tolerance=Tolerance(count=0))
    run(plan, source, [open_sink], RejectSink(), pool, Report(pipeline=spec.name), control)
