"""Judges candidate records by a schema with rules, which run in a worker as all user code does."""

from __future__ import annotations

import json
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import polars as pl
from msgspec import Struct
from numpy.typing import NDArray

from rowlift.catalog import Catalog
from rowlift.engine.plan import Policy
from rowlift.generate.location import WITHOUT_NULLS, kind_of
from rowlift.generate.made import Made
from rowlift.generate.paths import Fields
from rowlift.generate.tables import AS_VALUES, FrameTable, visible
from rowlift.generate.unique_sampler import Judge
from rowlift.model.defaults import PREVIEW_CALL_SECONDS
from rowlift.model.errors import PipelineError
from rowlift.model.flow import Chunk, Sample, Wanted
from rowlift.model.specs import PipelineSpec
from rowlift.model.tasks import StepSpec
from rowlift.runtime.built_ins import StandardCatalog
from rowlift.runtime.dry_runs.running import dry_plan, dry_run
from rowlift.runtime.workers.pool import Pool
from rowlift.runtime.workers.supervisor import process_pool

_TRIAL, _FEWEST_PASSES = 20_000, 40
"""The search ends when so many candidates in a row give fewer passes than this."""


class _Candidates(Struct, frozen=True):
    """A source that is its own only chunk."""

    frame: pl.DataFrame
    fields: Fields
    drops_nulls: bool
    size: int = 0

    def probe(self, wanted: Wanted) -> Sample:
        return Sample("candidates", tuple(it.name for it in self.fields))

    def chunks(self) -> Iterator[Chunk | Sample]:
        yield self

    def decode(self, columnar: bool) -> Made:
        table = FrameTable(visible(self.frame, self.fields, AS_VALUES))
        rows = _without_nulls(table.rows()) if self.drops_nulls else table.rows()
        return Made(rows, table, table.height)

    def ack(self, count: int) -> None:
        """There is nothing to acknowledge."""

    def close(self) -> None:
        """Nothing is open."""


def _without_nulls(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _without_nulls(it) for key, it in value.items() if it is not None}
    return list(map(_without_nulls, value)) if isinstance(value, list) else value


class _Rules:
    def __init__(self, step: StepSpec, fields: Fields, catalog: Catalog, pool: Pool) -> None:
        assert step.rules
        self._place = step.rules.schema.root.place
        self._step, self._fields, self._pool = step, fields, pool
        spec, policy = PipelineSpec(step.name, (step.rules,)), Policy(timeout=PREVIEW_CALL_SECONDS)
        self._plan = dry_plan(spec, catalog, policy, output=False)
        self._tried, self._passed, self._why, self._is_new = 0, 0, "", True

    def passes(self, frame: pl.DataFrame) -> NDArray[np.bool_]:
        # One record goes first, so that a rule that always hangs costs one timeout.
        if self._is_new:
            self._is_new = False
            self._judged(frame.head(1))
        passed = self._judged(frame)
        self._tried, self._passed = self._tried + len(passed), self._passed + int(passed.sum())
        if self._tried >= _TRIAL:
            if self._passed * _TRIAL < _FEWEST_PASSES * self._tried:
                raise self.shortfall()
            self._tried = self._passed = 0
        return passed

    def _judged(self, frame: pl.DataFrame) -> NDArray[np.bool_]:
        written = frame.select(it.name for it in self._fields)
        source = _Candidates(written, self._fields, kind_of(self._step) in WITHOUT_NULLS)
        passed = np.ones(frame.height, bool)
        for _, result in dry_run(self._plan, source, self._pool).results:
            lines = result.rejects.placed("", 0).splitlines() if result.rejects else ()
            for reject in map(json.loads, lines):
                problem = reject["errors"][0]
                passed[reject["line"]], self._why = False, problem["message"]
                if problem["code"] in ("crash", "timeout"):
                    raise self._error("a rule gave no answer", "correct its code")
        return passed

    def shortfall(self, *_: object) -> PipelineError:
        fix = 'correct the rule, or in a task give its fields values that meet it, as with "sql"'
        return self._error("too few drawn records pass the schema", fix)

    def _error(self, cause: str, fix: str) -> PipelineError:
        cause = f'step "{self._step.name}": {cause}: {self._why}'
        return PipelineError(cause, fix, self._place)


@contextmanager
def judge_of(step: StepSpec, fields: Fields, catalog: Catalog | None) -> Iterator[Judge]:
    with process_pool(1, "preview") as pool:
        yield _Rules(step, fields, catalog or StandardCatalog(), pool)
