"""Prepares a pipeline for the server, which then has a pool execute each batch of messages."""

from __future__ import annotations

import os
from collections.abc import Mapping

from msgspec.structs import replace

from rowlift.catalog import Catalog
from rowlift.engine.bind import bind
from rowlift.engine.lower import lower
from rowlift.engine.plan import Plan, Policy
from rowlift.io.store.folder import FOLDER
from rowlift.model.errors import PipelineError, RunError
from rowlift.model.flow import Sample
from rowlift.model.functions import Code
from rowlift.model.specs import PipelineSpec
from rowlift.runtime.running import prepare
from rowlift.runtime.workers.pool import Pool


def prepare_served(
    spec: PipelineSpec,
    catalog: Catalog,
    pool: Pool,
    timeout: float,
    sources: Mapping[str, Code] = {},
) -> Plan:
    """Load the code in a worker. Raises PipelineError. Needs no destination's secrets."""
    cache = os.path.abspath(os.path.join(catalog.project.folder, FOLDER))
    policy = Policy(timeout=timeout, served=True, lift=False, cache=cache)
    plan = lower(spec, catalog, policy, output=spec.output is not None)
    if not any(op.emits or op.calls_out for op in plan.ops):
        raise PipelineError(
            f'the pipeline "{plan.name}" has no destination, so its messages would be lost',
            'add a step such as "- destination: {type: lightdb-stream}"',
        )
    try:
        plan = prepare(replace(plan, sources=dict(sources)), pool)
        if any(op.has_window for op in plan.ops):
            from rowlift.engine.windows import kept_open

            plan = kept_open(plan, shared=False, endless=True)
        sample = Sample(spec.name, stream=True, messages=True, endless=True)
        return bind(plan, sample, lambda index, columns: None)
    except RunError as error:
        raise PipelineError(error.cause, error.fix, error.place) from None
