"""A schema step that accepts the records that reach it."""

from __future__ import annotations

from contextlib import closing
from textwrap import dedent

from rowlift.catalog import Catalog
from rowlift.model.errors import PipelineError
from rowlift.model.flow import Sample, Wanted
from rowlift.model.specs import MIB, PipelineSpec
from rowlift.runtime.dry_runs.drafts import draft_pipeline
from rowlift.runtime.endpoints import Inputs
from rowlift.runtime.options import Options
from rowlift.server.designer.preview_workers import PreviewWorker
from rowlift.server.designer.previews import previewed
from rowlift.server.designer.requests import MOST_RECORDS
from rowlift.steps.schema.drafting import draft

_MOST_READ_WHOLE = 8 * MIB


def drafted_step(spec: PipelineSpec, catalog: Catalog, worker: PreviewWorker) -> str:
    """Draft a step to follow the spec's. A first step is drafted from the whole of a small file."""
    inputs = Inputs(spec, catalog, Options())
    with closing(inputs.open(spec.limits)) as source:
        first = source.probe(Wanted())
    is_small = inputs.paths and (inputs.size or 0) <= _MOST_READ_WHOLE
    if is_small and not (spec.steps or first.messages):
        return _schema_in(draft_pipeline(spec, catalog, Options()))
    changes = previewed(spec, catalog, worker, MOST_RECORDS).steps[-1].changes
    if not (rows := [change.after for change in changes if change.after]):
        raise PipelineError("no record of the sample gets this far", "choose another sample")
    rows = [{key: it for key, it in row.items() if isinstance(key, str)} for row in rows]
    names = tuple(dict.fromkeys(name for row in rows for name in row))
    cells = all(isinstance(it, str | None) for row in rows for it in row.values())
    later = Sample(first.source, names if cells and first.columns is not None else None)
    return _schema_in(draft(later if spec.steps else first, rows, spec.name, {}))


def _schema_in(pipeline: str) -> str:
    """The first step's lines, which end at a blank one, without their dash."""
    step = pipeline.partition("\nsteps:\n")[2].partition("\n\n")[0]
    return dedent(step.replace("-", " ", 1))
