"""Fields from a description of the data: a JSON Schema, an API, a contract, a table or a schema."""

from __future__ import annotations

from itertools import chain

from msgspec.structs import replace

from rowlift.generate.connections import DATABASES
from rowlift.generate.existing import is_existing
from rowlift.generate.location import kind_of
from rowlift.generate.options import Warn
from rowlift.model.tasks import PlanSpec, StepSpec, TaskSpec


def with_metadata(plan: PlanSpec, warn: Warn, *, connect: bool) -> PlanSpec:
    """The plan, with the fields listed in each step that has a metadata source."""

    def listed(task: TaskSpec) -> TaskSpec:
        found = (with_fields(step, plan, warn, connect=connect) for step in task.steps)
        return replace(task, steps=tuple(chain(*found))) if task.enabled else task

    return replace(plan, tasks=tuple(map(listed, plan.tasks)))


def with_fields(step: StepSpec, plan: PlanSpec, warn: Warn, *, connect: bool) -> list[StepSpec]:
    """The step with its fields listed. An API gives a step for each of its operations.

    Without `connect`, no table is read, and its step has only the fields that the plan names.
    """
    is_bare_table = not step.fields and kind_of(step) in (*DATABASES, "delta", "iceberg")
    asks = is_bare_table or step.options.get("metadataSourceType")
    if not (asks and step.enabled) or is_existing(step):
        return [step]
    from rowlift.generate.metadata.sources import described

    return described(step, plan, warn, connect)
