"""The records of all the steps of a plan, for one seed and one moment."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from functools import lru_cache, partial
from typing import Any

import polars as pl
from msgspec import Struct

from rowlift.catalog import Catalog
from rowlift.catalog.document import quoted, suggest
from rowlift.generate.draws import key_of
from rowlift.generate.existing import is_existing, keys_in
from rowlift.generate.expand import expand
from rowlift.generate.fields import Context
from rowlift.generate.flaws import FLAW, frame_with_flaws
from rowlift.generate.links import Link
from rowlift.generate.literals import to_timestamp
from rowlift.generate.message_fields import with_message_fields
from rowlift.generate.metadata import with_metadata
from rowlift.generate.paths import Fields, Path, find, walk
from rowlift.generate.records import RowGenerator
from rowlift.generate.sql import with_sql_digits
from rowlift.generate.steps import StepRecords
from rowlift.generate.tables import visible, written_fields
from rowlift.generate.unique_sampler import UniqueKey
from rowlift.generate.vocabulary import locale_named
from rowlift.model.errors import PipelineError, Place
from rowlift.model.tasks import KeyFields, PlanSpec, Reference, StepSpec, TaskSpec


class _Relation(Struct, frozen=True):
    parent: int
    child: int
    source: KeyFields
    reference: Reference


class Dataset:
    """Steps are known by their position in `steps`, which has the ones that are generated.

    Those of `existing`, which are only read, are numbered after them.
    """

    def __init__(
        self,
        plan: PlanSpec,
        seed: int,
        now: datetime,
        scratch: str | None,
        catalog: Catalog | None = None,
    ) -> None:
        """With no `scratch` folder, steps can be checked but give no rows."""
        self.warnings = dict.fromkeys(plan.warnings)
        plan = with_metadata(plan, self.warn, connect=scratch is not None)
        self.plan, self.seed, self.now, self._scratch = plan, seed, now, scratch
        self._catalog = catalog
        self._locale = locale_named(plan.locale, plan.place)
        every = [(task, step) for task in plan.tasks for step in task.steps]
        enabled = [(task, step) for task, step in every if task.enabled and step.enabled]
        self.steps = [pair for pair in enabled if not is_existing(pair[1])]
        self.existing = [pair for pair in enabled if is_existing(pair[1])]
        self._fields: dict[int, Fields] = {}
        self._built: dict[int, StepRecords] = {}
        self._relations = list(self._relate(every))
        for at, (_, step) in enumerate(self.existing, len(self.steps)):
            validated = any(it.target.place == step.place for it in plan.suites)
            if not validated and all(it.parent != at for it in self._relations):
                self.warn(f"step {quoted(step.name)} is neither generated nor read", step.place)

    def __reduce__(self) -> tuple[Any, ...]:
        return _in_worker, (_Recipe(self),)

    def warn(self, text: str, place: Place | None) -> None:
        self.warnings[f"{place}: {text}" if place else text] = None

    def _relate(self, every: list[tuple[TaskSpec, StepSpec]]) -> Iterator[_Relation]:
        for key in self.plan.foreign_keys:
            parent = self._position(key.source, every)
            for reference in key.references:
                target = reference.target
                if (child := self._position(target, every)) is None:
                    continue
                if child >= len(self.steps):
                    self.warn("a foreign key has no effect on a step that is read", target.place)
                    continue
                if parent is None:
                    cause = f"step {quoted(target.step)} points at a step that is disabled"
                    raise PipelineError(cause, "enable both, or neither", key.source.place)
                if not target.fields or len(target.fields) != len(key.source.fields):
                    cause = "the two ends of a foreign key must have the same number of fields"
                    raise PipelineError(cause, "they pair by position", target.place)
                if (self.steps + self.existing)[parent][1].pipeline:
                    text = "children take the keys as generated, before the parent's pipeline"
                    self.warn(text, key.source.place)
                yield _Relation(parent, child, key.source, reference)

    def _position(self, end: KeyFields, every: list[tuple[TaskSpec, StepSpec]]) -> int | None:
        """The index of the step that a key names, or None if that step is disabled."""

        def is_named(task: TaskSpec, step: StepSpec) -> bool:
            return step.name == end.step and end.data_source in (None, task.data_source, task.name)

        found = [at for at, pair in enumerate(self.steps + self.existing) if is_named(*pair)]
        if len(found) > 1:
            cause = f"more than one step is called {quoted(end.step)}"
            raise PipelineError(cause, 'rename one, or tell them apart by "dataSource"', end.place)
        # The file of a disabled task need not exist, so its steps may be unknown.
        idle = [it.data_source for it in self.plan.tasks if not (it.enabled or it.steps)]
        if found or any(is_named(*pair) for pair in every) or end.data_source in idle:
            return found[0] if found else None
        known = [f"{task.data_source or task.name}.{step.name}" for task, step in every]
        name = f"{end.data_source}.{end.step}" if end.data_source else end.step
        raise PipelineError(f"there is no step {quoted(name)}", suggest(name, known), end.place)

    def order(self) -> list[int]:
        """The steps in written order, but with parents before their children."""
        done: dict[int, None] = {}
        while len(done) < len(self.steps):
            waiting = [it for it in self._relations if it.parent not in done]
            waiting = [it for it in waiting if it.parent < len(self.steps)]
            blocked = {it.child for it in waiting}.union(done)
            ready = next((at for at in range(len(self.steps)) if at not in blocked), None)
            if ready is None:
                names = ", ".join(dict.fromkeys(quoted(it.source.step) for it in waiting))
                cause = f"the foreign keys of {names} form a cycle"
                raise PipelineError(cause, "remove one of them", waiting[0].source.place)
            done[ready] = None
        return list(done)

    def fields(self, step: int) -> Fields:
        if step not in self._fields:
            self._fields[step] = with_sql_digits(
                expand(with_message_fields(self.steps[step][1]), self.warn)
            )
        return self._fields[step]

    def written(self, step: int) -> Fields:
        return written_fields(self.steps[step][1], self.fields(step))

    def _paths(self, step: int, end: KeyFields) -> tuple[Path, ...]:
        return tuple(find(self.fields(step), name, end.step, end.place) for name in end.fields)

    def _link(self, relation: _Relation, key: int) -> Link:
        end, fields = relation.reference.target, self.fields(relation.child)
        paths = tuple(find(fields, it, end.step, end.place, in_arrays=True) for it in end.fields)
        specs, source = dict(walk(fields)), relation.source
        key = key_of(key, paths)
        if relation.parent < len(self.steps):
            parents = self._step(relation.parent).keys(self._paths(relation.parent, source))
        else:
            step = self.existing[relation.parent - len(self.steps)][1]
            held = self._scratch and os.path.join(self._scratch, f"{key:x}.keys")
            parents = keys_in(step, source, [specs[at] for at in paths], held)
        return Link(relation.reference, {at: specs[at] for at in paths}, parents, key)

    def _step(self, at: int) -> StepRecords:
        if at not in self._built:
            task, step = self.steps[at]
            namesakes = sum((t.name, s.name) == (task.name, step.name) for t, s in self.steps[:at])
            key = key_of(self.seed, task.name, step.name, namesakes)
            context = Context(key=key, now=self.now, locale=self._locale, warn=self.warn)
            links = [self._link(it, key) for it in self._relations if it.child == at]
            sources = [it.source for it in self._relations if it.parent == at]
            keys = [UniqueKey(self._paths(at, source), source.place) for source in sources]
            judge = None
            if step.rules:
                from rowlift.generate.rules import judge_of

                judge = partial(judge_of, step, self.written(at), self._catalog)
            built = StepRecords(step, self.fields(at), context, self._scratch, links, keys, judge)
            self._built[at] = built
        return self._built[at]

    def records(self, step: int) -> RowGenerator:
        return self._step(step).records

    def rows(self, step: int, start: int, stop: int) -> pl.DataFrame:
        """The written fields of some rows, as a run with this seed has them before any pipeline."""
        frame, fields = self.records(step).rows(start, stop), self.written(step)
        written = visible(frame, fields)
        return frame_with_flaws(written, frame[FLAW], fields) if FLAW in frame.columns else written


class _Recipe:
    """What a worker needs to make the same dataset. One scratch folder means one dataset."""

    def __init__(self, dataset: Dataset) -> None:
        self.arguments = dataset.plan, dataset.seed, dataset.now
        self.scratch = dataset._scratch

    def __hash__(self) -> int:
        return hash(self.scratch)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Recipe) and other.scratch == self.scratch


@lru_cache(maxsize=1)
def _in_worker(recipe: _Recipe) -> Dataset:
    return Dataset(*recipe.arguments, recipe.scratch)


def moment_of(now: datetime | str | None) -> datetime:
    """The run's present. It defaults to midnight UTC, so a seed gives one result all day."""
    try:
        return to_timestamp(str(now or datetime.now(UTC).date()))
    except ValueError as error:
        cause = f"the present {error}, not {quoted(str(now))}"
        raise PipelineError(cause, "correct --now, or leave it out") from None


@contextmanager
def open_dataset(
    plan: PlanSpec,
    seed: int | None = None,
    now: datetime | str | None = None,
    within: str | None = None,
    catalog: Catalog | None = None,
) -> Iterator[Dataset]:
    """Open a dataset.

    `seed` overrides the plan's, or one is drawn. Scratch files go in `within`.
    """
    seed = next(it for it in (seed, plan.seed, int.from_bytes(os.urandom(4))) if it is not None)
    with tempfile.TemporaryDirectory(prefix="rowlift-", dir=within) as scratch:
        dataset = Dataset(plan, seed, moment_of(now), scratch, catalog)
        dataset.order()
        yield dataset
