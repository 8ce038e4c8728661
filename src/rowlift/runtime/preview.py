"""What each step does to each of the first records of an input."""

from __future__ import annotations

from itertools import groupby
from typing import Any, Literal

from msgspec import Struct
from msgspec.structs import replace

from rowlift.catalog import Catalog
from rowlift.engine.plan import Emit, Plan
from rowlift.engine.result import INPUT, Result
from rowlift.model.errors import PipelineError, Problem
from rowlift.model.flow import Lineage
from rowlift.model.specs import PipelineSpec
from rowlift.model.types import Row
from rowlift.runtime.options import Options
from rowlift.runtime.pool import Pool
from rowlift.runtime.rehearsal import prepare, rehearse, start_of


class Change(Struct, frozen=True):
    """One record at one step. A record that fans out has one for each child."""

    line: int
    before: Row
    after: Row | None
    outcome: Literal["kept", "filtered", "rejected"] = "kept"
    problems: tuple[Problem, ...] = ()


class StepPreview(Struct, frozen=True):
    number: int
    """From 1. The input is 0, and shows only the records that could not be read."""
    name: str
    changes: list[Change]
    absent: list[str] = []
    """Its fields that none of these records has."""
    delivers: bool = False


def differs(before: Any, after: Any) -> bool:
    """Unlike `!=`, tells 1 from 1.0 and True, and 1.5 from 1.50, and finds NaN unchanged."""
    return repr(before) != repr(after)


def preview(
    spec: PipelineSpec,
    catalog: Catalog,
    options: Options,
    pool: Pool,
    *,
    records: int,
    last_step: int | None = None,
) -> list[StepPreview]:
    names = [name for name, _ in groupby(step.name for step in spec.steps)]
    if last_step is not None and last_step > len(names):
        raise PipelineError(f"there is no step {last_step}", f"the steps are 1 to {len(names)}")
    names = names[:last_step]
    spec = replace(spec, steps=tuple(step for step in spec.steps if step.name in names))
    plan, source = prepare(spec, catalog, options)
    done = rehearse(spec.name, replace(plan, trace=True), start_of(source, records), pool)
    return [it for line, result in done.results for it in _steps(names, done.plan, result, line)]


def _steps(names: list[str], plan: Plan, result: Result, first_line: int) -> list[StepPreview]:
    trace = result.trace
    assert trace
    rows_after: dict[int, dict[Lineage, Row]] = {}
    for trail in trace.trails:
        rows_after.setdefault(trail.op, {})[trail.lineage] = trail.row
    unreadable = [
        Change(first_line + reject.original.line, {}, None, "rejected", reject.errors)
        for origin, reject in trace.rejects
        if origin is None
    ]
    steps = [StepPreview(0, INPUT, unreadable)] if unreadable else []
    before = rows_after.get(-1, {})
    for number, name in enumerate(names, 1):
        ops = [index for index, op in enumerate(plan.ops[:-1]) if op.step == name]
        after = rows_after.get(ops[-1], {}) if ops else before
        failed = {
            (origin, reject.child): reject.errors
            for origin, reject in trace.rejects
            if origin is not None and reject.step == name
        }
        changes = _changes(before, after, failed, [first_line + it for it in trace.lines])
        absent = [need.name for need in result.missed if need.op in ops]
        delivers = any(isinstance(plan.ops[index], Emit) for index in ops)
        steps.append(StepPreview(number, name, changes, absent, delivers))
        before = after
    return steps


def _changes(
    before: dict[Lineage, Row],
    after: dict[Lineage, Row],
    failed: dict[Lineage, tuple[Problem, ...]],
    lines: list[int],
) -> list[Change]:
    heirs: dict[Lineage, list[Lineage]] = {}
    for origin, child in sorted(after.keys() | failed.keys()):
        ancestry = ((origin, child[:depth]) for depth in range(len(child), -1, -1))
        heirs.setdefault(next(it for it in ancestry if it in before), []).append((origin, child))
    changes = []
    for lineage, row in sorted(before.items()):
        line = lines[lineage[0]]
        changes += [
            Change(line, row, None, "rejected", failed[heir])
            if heir in failed
            else Change(line, row, after[heir])
            for heir in heirs.get(lineage, ())
        ] or [Change(line, row, None, "filtered")]
    return changes
