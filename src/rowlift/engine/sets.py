"""How a plan holds the steps over many records: their operations, traits and outlines.

Such a step is a `Collect`. Unless it is an `expect`, it ends a segment of the plan, and the next
segment reads its result as an input. `rowlift.runtime.segments` runs them in turn.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from msgspec.structs import replace

from rowlift.catalog import Catalog
from rowlift.engine.operations import Collect, Join, Op, Set, Windowed
from rowlift.engine.plan import Plan, Stage, Traits
from rowlift.model.flow import Sample
from rowlift.model.functions import MESSAGE_FIELDS
from rowlift.model.paths import first_keys, root_of, split_path
from rowlift.model.sets import (
    WINDOW_FIELDS,
    AggregateStep,
    ExpectStep,
    Field,
    Matching,
    Measure,
    SetStep,
    SortStep,
    SqlStep,
)
from rowlift.model.specs import FieldRule
from rowlift.model.types import PYTHON_CLASSES, Type
from rowlift.steps.sets.fields import is_typed_text, kind_of_class, name_fix, type_of_field
from rowlift.steps.sets.keys import NUMBER, TEXT
from rowlift.steps.sets.pieces import uses_of


def lowered(step: SetStep, catalog: Catalog) -> Iterator[Op]:
    for query, place in step.queries:
        from rowlift.steps.sets.queries import check_query

        check_query(step, query, place)
    if not (isinstance(step, AggregateStep) and step.has_functions):
        yield Collect(step.name, step)
        return
    # Each such field comes out as the group's rows, which the function then replaces.
    bare = tuple(replace(it, function=None) for it in step.measures)
    yield Collect(step.name, replace(step, measures=bare))
    for measure in step.measures:
        if measure.function:
            function = replace(catalog.resolve(measure.function, "record"), on_group=True)
            rule = FieldRule(measure.name, function, literal=True, place=function.place)
            yield Set(step.name, rule)
    # No group goes on until all have their values, since one that fails leaves the total short.
    if not step.window:
        yield Collect(step.name, SortStep(step.name, step.place), closes_aggregate=True)


def traits_of(op: Collect | Join) -> Traits:
    if isinstance(op, Join):
        return Traits(reads=None, reshapes=True)
    spec = op.spec
    names = tuple(it for field in spec.fields for it in (field.name, root_of(field.name)))
    partly = isinstance(spec, AggregateStep | ExpectStep)
    if spec.queries or (isinstance(spec, AggregateStep) and spec.has_functions):
        partly = False
    return Traits(reads=names if partly else None, names=names, reshapes=op.merges)


def segment(plan: Plan, start: int) -> Plan:
    """The plan with only the stages from this operation to the next that ends a segment."""
    ends = (at for at, op in enumerate(plan.ops) if at >= start and op.ends_segment)
    stop, whole = next(ends, len(plan.ops)), plan.all_stages or plan.stages
    stages: list[Stage] = []
    for stage in reversed(whole):
        first, last = max(stage.start, start), min(stage.stop, stop)
        # A stage that waits needs the one before it, even if that only shows it the records.
        if first < last or (first == last and stages and stages[0].waits):
            waits = stage.waits and start <= stage.start
            stages.insert(0, replace(stage, start=first, stop=last, waits=waits))
    empty = Stage(start, stop, pinned=all(it.pinned for it in whole))
    return replace(plan, stages=tuple(stages or [empty]), all_stages=whole)


def refuse_endless(plan: Plan, sample: Sample) -> None:
    for index, op in enumerate(plan.ops):
        returning = any(map(plan.splits, range(index, len(plan.ops))))
        if isinstance(op, Windowed) and returning:
            raise op.spec.error("batch would send windows back to it", "put batch before it")
        if isinstance(op, Collect) and (sample.endless or returning):
            why, fix = "batch sends more after it", "put batch before it"
            if sample.endless:
                why, fix = (
                    "this input never ends",
                    "write the records to a file, and run it on that",
                )
                if isinstance(op.spec, AggregateStep) and not op.has_window:
                    fix = 'give it a window, as in "window: {time: message.time, size: 1m}"'
            raise op.spec.error(f"{op.spec.keyword} must see every record, and {why}", fix)


def follow(outline: Any, op: Collect | Windowed) -> Op:
    """Check the step's fields against a `bind` outline, and change that to the step's result."""
    spec, shape = op.spec, outline.shape()
    if isinstance(op, Windowed) or not op.closes_aggregate:
        for field in spec.fields if outline.fixed else ():
            _check_named(outline, spec, field)
    for name, use in uses_of(spec).items():
        if use.added and (held := _certain_kind(outline, name)) not in (None, NUMBER):
            fix = "name a field of numbers, or give this one a number type"
            raise spec.error(f'"{name}" holds {held}, which cannot be added', fix, use.field.place)
    selected: list[str] = []
    for query, place in spec.queries:
        from rowlift.steps.sets.queries import columns_of

        selected = columns_of(spec, query, place, shape)
    if isinstance(spec, AggregateStep):
        types = {it.output_name: type_of_field(shape.types, it.name) for it in spec.by}
        types |= dict.fromkeys(WINDOW_FIELDS if spec.window else (), Type("datetime"))
        types |= {it.name: _type_of(it, shape.types) for it in spec.measures}
        outline.columns, outline.fixed = dict.fromkeys(types), True
        outline.types = {name: kind for name, kind in types.items() if kind}
    elif isinstance(spec, SqlStep):
        outline.columns, outline.fixed, outline.types = dict.fromkeys(selected), False, {}
    if op.merges:
        outline.certain, outline.merged_by = set(), spec.name
        outline.reshaped, outline.computed, outline.within = True, None, {}
        # No spelling of a new value can be told from the input's first records.
        outline.sample = replace(outline.sample, stream=True, rows=(), spellings=None)
    return replace(op, shape=shape)


def follow_join(outline: Any, op: Join) -> Join:
    """Add the fields that a join takes to a `bind` outline."""
    from rowlift.steps.sets.joining import clash

    theirs = op.other.theirs
    assert theirs
    for name in theirs.names:
        if outline.fixed and name in outline.columns:
            raise clash(op.matching, name)
    typed = tuple(is_typed_text(outline.types, ours.name) for ours, _ in op.matching.on)
    for at, kinds in enumerate(theirs.kinds):
        _check_keys(outline, op.matching, at, kinds, theirs.typed[at])
    outline.columns = outline.columns | dict.fromkeys(theirs.names)
    outline.types |= theirs.types
    outline.written.update(theirs.names)
    outline.computed = None
    return replace(op, typed=typed)


def _certain_kind(outline: Any, name: str) -> str | None:
    declared = outline.types.get(name) if name in outline.certain else None
    return kind_of_class(PYTHON_CLASSES.get(declared.kind, object)) if declared else None


def _check_keys(
    outline: Any, matching: Matching, at: int, kinds: frozenset[str | None], typed: bool
) -> None:
    """Raise if none of our keys can match. `kinds` are those of theirs, and `typed` their text."""
    ours, theirs = matching.on[at]
    possible = {held := _certain_kind(outline, ours.name)}
    as_read = not outline.reshaped and outline.written.isdisjoint((ours.name, root_of(ours.name)))
    if held is None and as_read and (outline.sample.only_text or outline.sample.plain):
        # Text and JSON have no dates until a schema reads them.
        possible = {TEXT, NUMBER}
    elif held == NUMBER and not typed:
        possible.add(TEXT)
    if kinds and None not in possible | kinds and possible.isdisjoint(kinds):
        cause = (
            f'"{ours.name}" holds {held or "untyped values"}, and "{theirs.name}" of the other'
            f" input holds {' and '.join(sorted(map(str, kinds)))}, so no record can match"
        )
        fix = 'give both one type, in a schema step before this one or in "steps" under "with"'
        raise matching.error(cause, fix, ours.place)


def _check_named(outline: Any, spec: SetStep, field: Field) -> None:
    """Raise if the header, which every record follows, lacks the field."""
    if field.name in MESSAGE_FIELDS and outline.sample.messages:
        return
    if outline.columns.keys().isdisjoint(first_keys(split_path(field.name))):
        cause = f'the records have no field "{field.name}" here'
        raise spec.error(cause, name_fix(field.name, outline.columns), field.place)


def _type_of(measure: Measure, types: dict[str, Type]) -> Type | None:
    if measure.kind in ("count", "count_distinct"):
        return Type("long")
    given = type_of_field(types, measure.field.name) if measure.field else None
    if given is None or measure.kind in ("min", "max", "first", "last"):
        return given
    held = PYTHON_CLASSES.get(given.kind)
    if measure.kind == "list":
        return Type("array", item=given)
    if held is float or (held is int and measure.kind == "mean"):
        return Type("double")
    if measure.kind == "sum" and held is int:
        return Type("long")
    return None
