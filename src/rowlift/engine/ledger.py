"""What became of each record of one chunk.

A record has a number: its origin in the chunk or, for one that was fanned out, a number past
those. Every record ends at each port as written, filtered or rejected.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from msgspec import Struct

from rowlift.engine.blame import problems_of
from rowlift.engine.plan import Emit, Plan, Set, field_of
from rowlift.model.errors import Invalid, Problem, RunError
from rowlift.model.flow import Columnar, Part, Replay
from rowlift.model.rows import snapshot
from rowlift.model.types import Row

Lineage = tuple[int, tuple[int, ...]]
"""A record's origin, and its index at each fan-out since. Records are in order of lineage."""


class Failure(Struct, frozen=True):
    lineage: Lineage
    op: int
    problems: Sequence[Problem]


class Trail(Struct, frozen=True):
    """A record as it left an operation. The input is operation -1."""

    lineage: Lineage
    op: int
    row: Row


class Halt(Exception):
    """A record showed that the run cannot go on."""

    def __init__(self, error: RunError, origin: int) -> None:
        self.error, self.origin = error, origin


class Ledger:
    def __init__(self, plan: Plan, origins: int, replays: Mapping[int, Replay]) -> None:
        self.plan, self.origins, self.replays = plan, origins, replays
        self.failures: list[Failure] = []
        self.trails: list[Trail] = []
        self.parts: dict[int, Part] = {}
        count = len(plan.ops)
        self.filtered, self.added = [0] * count, [0] * count
        self.found, self.missed = [False] * count, [False] * count
        """By operation: whether some record had its field, and whether some record did not."""
        self.waiting: dict[int, tuple[list[Row], list[int]]] = {}
        """By operation: the rows that it has emitted, and their numbers."""
        self._children: list[Lineage] = []

    def lineage(self, number: int) -> Lineage:
        return (number, ()) if number < self.origins else self._children[number - self.origins]

    def fail(
        self, number: int, index: int, error: BaseException, value: Any = ..., path: str = ""
    ) -> None:
        """`value` is what a field's function was given, and `path` where, if it is nested."""
        op = self.plan.ops[index]
        null = value is None and isinstance(op, Set)
        try:
            problems = problems_of(error, path or field_of(op), null=null)
        except RunError as stop:
            raise Halt(stop, self.lineage(number)[0]) from None
        self.failures.append(Failure(self.lineage(number), index, problems))

    def note(self, number: int, index: int, row: Row) -> None:
        self.trails.append(Trail(self.lineage(number), index, snapshot(row)))

    def fan_out(self, number: int, index: int, result: Any) -> tuple[list[Row], list[int]]:
        """The records that a record function's result stands for, and their numbers."""
        if isinstance(result, dict):
            return [snapshot(result)], [number]
        if not isinstance(result, list | tuple) or not all(isinstance(it, dict) for it in result):
            raise Invalid.because("type", _not_records(result))
        origin, path = self.lineage(number)
        positions: Sequence[int] = range(len(result))
        if (replay := self.replays.get(origin)) and len(replay.child) > len(path):
            positions = _replayed(replay.child[len(path)], len(result))
        rows = [snapshot(result[position]) for position in positions]
        if not rows:
            self.filtered[index] += 1
            return [], []
        self.added[index] += len(rows) - 1
        first = self.origins + len(self._children)
        self._children += [(origin, (*path, position)) for position in positions]
        return rows, list(range(first, first + len(rows)))

    def emit(self, index: int, rows: list[Row], numbers: list[int]) -> None:
        """Keep rows, which nothing may change afterwards, for `deliver`."""
        waiting = self.waiting.setdefault(index, ([], []))
        waiting[0].extend(rows)
        waiting[1].extend(numbers)

    def owes(self, number: int, index: int) -> bool:
        """False, and counted as filtered, if an earlier run delivered this record to this port."""
        op, replay = self.plan.ops[index], self.replays.get(self.lineage(number)[0])
        assert isinstance(op, Emit)
        missed = replay.destinations if replay else None
        if missed is None or self.plan.ports[op.port].name in missed:
            return True
        self.filtered[index] += 1
        return False

    def deliver(self, index: int, records: list[Row] | Columnar, numbers: Any) -> None:
        """Encode all that an operation emits from this chunk. `numbers` can be indexed."""
        op = self.plan.ops[index]
        assert isinstance(op, Emit)
        port = self.plan.ports[op.port]
        assert port.encoder
        self.parts[op.port] = part = port.encoder.encode(records, port.shape)
        if port.origins:
            origins = [self.lineage(it)[0] for it in numbers] if self._children else numbers
            self.parts[op.port] = Part((part.data, origins), part.count, part.columns, part.refused)
        for position, problem in part.refused:
            self.failures.append(Failure(self.lineage(numbers[position]), index, (problem,)))


def _replayed(child: int, count: int) -> list[int]:
    if child >= count:
        message = f"the reject is record {child + 1} of a fan-out that now gives only {count}"
        raise Invalid.because("replay", message)
    return [child]


def _not_records(result: Any) -> str:
    if result is None:
        return "the function returned None; return the record, or [] to filter it out"
    found = type(result).__name__
    if isinstance(result, list | tuple):
        found += f" holding {next(type(it).__name__ for it in result if not isinstance(it, dict))}"
    return f"the function returned {found}; return a dict, or a list of dicts"
