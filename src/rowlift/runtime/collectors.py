"""The supervisor's side of one step over many records: it keeps pieces, and gives the result."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import ExitStack, closing

from msgspec.structs import replace

from rowlift.engine.concealment import concealed_among
from rowlift.engine.operations import Collect
from rowlift.engine.plan import Plan
from rowlift.engine.received import replay_mark
from rowlift.model.flow import Encoder, Sample, Workers
from rowlift.model.sets import AggregateStep, Checked, ExpectStep, SortStep, SqlStep
from rowlift.steps.sets.footers import Footers
from rowlift.steps.sets.pieces import Piece
from rowlift.steps.sets.results import ResultChunk
from rowlift.steps.sets.spill import Spill


class Collector:
    def __init__(self, plan: Plan, index: int, workers: Workers, stack: ExitStack) -> None:
        """`plan` is bound. What the step holds lasts until `stack` is closed."""
        op = plan.ops[index]
        assert isinstance(op, Collect)
        self._plan, self._index, self._spec = plan, index, op.spec
        self.count = 0
        self.widened: list[str] = []
        self._stack = stack.enter_context(ExitStack())
        self._spill = self._stack.enter_context(closing(Spill(op.spec, workers, plan.limits)))
        self._sql = None
        if op.spec.queries:
            from rowlift.steps.sets.sql import SqlInput

            # A preview shows its records anyway.
            concealed = bool(concealed_among(plan, index, [None])) and not plan.policy.trace
            self._sql = SqlInput(op.spec, op.shape, workers, plan.limits, concealed)
            self._stack.callback(self._sql.close)

    @property
    def encoder(self) -> Encoder | None:
        return self._sql.encoder if self._sql else None

    def add(self, piece: Piece, source: str, first_line: int) -> None:
        self.count += piece.count
        self._spill.add(piece, source, first_line)
        if self._sql and piece.count:
            self._sql.add(piece.part)

    def _finish(self) -> None:
        if self._spill.count:
            self._spill.finish()
        if self._sql:
            self.widened = self._sql.finish()

    def checked(self, footers: Footers) -> list[Checked]:
        from rowlift.steps.sets.checks import judged

        spec = self._spec
        assert isinstance(spec, ExpectStep)
        self._finish()
        hidden = concealed_among(self._plan, self._index, [None, *(it.name for it in spec.fields)])
        return judged(spec, self._spill, self._sql, hidden, footers)

    def result(self) -> tuple[Sample | None, Iterator[ResultChunk]]:
        """The step's records, with their columns and types if the plan could not know those."""
        from rowlift.steps.sets.grouping import groups
        from rowlift.steps.sets.sorting import in_order

        self._finish()
        spec, sample = self._spec, None
        if isinstance(spec, SqlStep) and self._sql:
            sample, chunks = self._sql.select(spec.query, spec.place)
        elif isinstance(spec, AggregateStep):
            chunks = groups(spec, self._spill)
        else:
            assert isinstance(spec, SortStep)
            chunks = in_order(spec, self._spill)
        # A group whose function fails cannot be replayed, so its reject names no step to follow.
        after = "" if isinstance(spec, AggregateStep) and spec.has_functions else spec.name
        if self._plan.ops[self._index].has_window:
            after = replay_mark(self._plan, self._index)
        return sample, (replace(it, after=after) for it in chunks)

    @property
    def how(self) -> str:
        """The step's keyword, and what does its work."""
        from rowlift.steps.sets.grouping import left_to_python

        spec = self._spec
        names = left_to_python(spec, self._spill) if isinstance(spec, AggregateStep) else []
        python = f" groups the records, and Python computes, for the sake of {', '.join(names)}"
        return f"{spec.keyword}: DuckDB{python if names else ''}"

    def close(self) -> None:
        self._stack.close()
