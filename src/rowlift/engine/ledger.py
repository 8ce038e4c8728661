"""What became of each record of one chunk.

A record has a number: its origin in the chunk or, for one that was fanned out, a number past
those. Every record ends at each port as written, filtered or rejected.
"""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Mapping, Sequence
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from rowlift.engine.blame import place_of, problems_of, traceback_of
from rowlift.engine.concealment import told_error
from rowlift.engine.fan_outs import FanOuts, text_of, unrecognised
from rowlift.engine.lineages import Lineages
from rowlift.engine.plan import Plan
from rowlift.model import paths
from rowlift.model.calls import CallCounts
from rowlift.model.current import CURRENT
from rowlift.model.errors import Invalid, Place, Problem, RunError
from rowlift.model.flow import Columnar, Lineage, Original, Part, Replay
from rowlift.model.messages import Message
from rowlift.model.rows import snapshot
from rowlift.model.types import Row

INPUT_OP = -1
"""The operation index that stands for reading the input, before the first operation."""


class Failure(Struct, frozen=True, gc=False):
    lineage: Lineage
    op: int
    problems: Sequence[Problem]
    missed_from: int | None = None
    """The first operation whose port misses the record, if that is not `op`."""
    place: Place | None = None
    """In a trace: the line of code that failed."""
    received: tuple[Original, int] | None = None
    """After a merge: the record as the step got it, and how many fan-outs it had come through."""


class Trail(Struct, frozen=True):
    """A record as it left an operation."""

    lineage: Lineage
    op: int
    row: Row
    """The record, which is empty if the payload is not a record."""
    message: Message | None = None


class Halt(Exception):
    """A record showed that the run cannot go on."""

    def __init__(self, error: RunError, origin: int) -> None:
        self.error, self.origin = error, origin


class DeferredRecords(Struct, frozen=True):
    """Records that are put off to another task, which resumes at the operation `index`."""

    index: int
    rows: bytes
    lineages: list[Lineage]


class Ledger:
    def __init__(
        self, plan: Plan, origins: int, replays: Mapping[int, Replay], time: int = 0
    ) -> None:
        self.plan, self.origins, self.replays = plan, origins, replays
        self.time = time
        """The timestamp of the chunk's first record from a file.

        Each later one adds a nanosecond.
        """
        self.failures: list[Failure] = []
        self.trails: list[Trail] = []
        self.parts: dict[int, Part] = {}
        count = len(plan.ops)
        self.filtered, self.added = [0] * count, [0] * count
        self.left, self.joined = [0] * (count + 1), [0] * (count + 1)
        """For each operation, the records that a route or a batch removed and added before it."""
        self.arrays: set[tuple[Lineage, int]] = set()
        """In a trace, each array that was split, with the operation that split it."""
        self.unrouted: set[Lineage] = set()
        """In a trace, the messages that the route did not match."""
        self.uncalled: set[tuple[Lineage, int]] = set()
        """In a trace, each record that went no further, with the operation that it was spared."""
        self.calls = CallCounts()
        self.found, self.lacking = [False] * len(plan.named), [0] * len(plan.named)
        """For each named field, whether any record has had it, and how many here lacked it."""
        self.others: dict[int, set[str]] = {}
        """For each named field, the paths in a record that lacked it."""
        self.off_path = False
        """Whether a value was set in a place that the ports' shapes may not mark as computed."""
        self.waiting: dict[int, tuple[list[Row], list[int]]] = {}
        """For each operation, the rows that it has emitted, and their numbers."""
        self.collected: dict[int, tuple[Any, Any]] = {}
        """For each step over many records, the rows or the table that it got, and their numbers."""
        self.fan_outs = FanOuts()
        self.stranded: set[int] = set()
        """The origins that a replay owes to a destination which cannot be found."""
        self.divisible = False
        """Whether records may be deferred to other tasks."""
        self.deferred: list[DeferredRecords] = []
        self._children: list[Lineage] = []
        if replays:
            self._find_destinations()

    def _find_destinations(self) -> None:
        """Update each replay's destinations to their present names, and fail it if one is gone."""
        from rowlift.engine.destinations import identities, present_names

        present = identities(self.plan)
        self.replays = replays = dict(self.replays)
        for origin, replay in replays.items():
            names = present_names(replay.destinations or frozenset(), replay.among, present)
            if gone := [name for name, now in names.items() if now is None]:
                self.stranded.add(origin)
                self.failures.append(Failure((origin, ()), INPUT_OP, (_gone(gone),), 0))
            elif names:
                owed = frozenset(filter(None, names.values()))
                replays[origin] = replace(replay, destinations=owed, among=())

    def lineage(self, number: int) -> Lineage:
        return (number, ()) if number < self.origins else self._children[number - self.origins]

    def lineages(self, numbers: Any) -> Lineages:
        if not self._children:
            return Lineages(numbers)
        pairs = list(map(self.lineage, numbers))
        return Lineages([origin for origin, _ in pairs], [child for _, child in pairs])

    def children(self, parent: Lineage, positions: Sequence[int]) -> list[int]:
        """Register children of `parent`, and return their record numbers."""
        first = self.origins + len(self._children)
        self._children += [(parent[0], (*parent[1], position)) for position in positions]
        return list(range(first, first + len(positions)))

    def all_children(self, parents: Sequence[Lineage], counts: Sequence[int]) -> int:
        """Register this many children of each parent, and return the number of the first."""
        first = self.origins + len(self._children)
        self._children += [
            (origin, (*path, position))
            for (origin, path), count in zip(parents, counts, strict=True)
            for position in range(count)
        ]
        return first

    @property
    def child_count(self) -> int:
        return len(self._children)

    def adopt(self, lineage: Lineage) -> int:
        """This ledger's number for a record from another ledger of the same chunk."""
        origin, path = lineage
        return self.children((origin, path[:-1]), path[-1:])[0] if path else origin

    def part_at(self, starts: Sequence[int]) -> list[Ledger]:
        """Split off a ledger at each of these origins, and move their failures into them."""
        parts = [type(self)(self.plan, self.origins, {}, self.time) for _ in starts]
        for part, fan_outs in zip(parts, self.fan_outs.part_at(starts), strict=True):
            part.fan_outs, part.found, part.off_path = fan_outs, self.found.copy(), self.off_path
            part.divisible = True
            # A plan may be large, and the task that takes this part has it already.
            del part.plan
        failures, self.failures = self.failures, []
        owners = [self, *parts]
        for failure in failures:
            owners[bisect_right(starts, failure.lineage[0])].failures.append(failure)
        return parts

    def may_defer(self) -> bool:
        return self.divisible and not self.replays

    def replay_of(self, lineage: Lineage) -> Replay | None:
        return self.replays.get(lineage[0])

    def fail(
        self,
        number: int,
        index: int,
        error: BaseException,
        value: Any = ...,
        trail: paths.Trail = (),
    ) -> None:
        """Record a failure.

        `value` is what a field's function was given, and `trail` its nested place.
        """
        op, path = self.plan.ops[index], paths.spell(trail)
        if self.replays and self._is_paid(number, index):
            self.filtered[index] += 1
            return
        null = value is None and op.rule is not None and not op.rule.new
        try:
            problems = problems_of(error, path or op.field, null=null)
        except RunError as stop:
            if not self.plan.policy.served:
                raise Halt(told_error(self.plan, index, stop), self.lineage(number)[0]) from None
            told = Invalid.because("exception", "; ".join(filter(None, (stop.cause, stop.fix))))
            problems = problems_of(told, path or op.field)
        policy = self.plan.policy
        if policy.tracebacks and problems and place_of(error):
            problems[0] = replace(problems[0], traceback=traceback_of(error))
        if policy.pdb and CURRENT.post_mortem:
            CURRENT.post_mortem(error)
        place = place_of(error) if policy.trace else None
        self.failures.append(Failure(self.lineage(number), index, problems, place=place))

    def _is_paid(self, number: int, index: int) -> bool:
        """Whether a replayed record is already past every port that it still had to reach."""
        replay = self.replay_of(self.lineage(number))
        return bool(replay and (replay.destinations or replay.delivered)) and not any(
            op.port is not None and (self.is_owed(number, op.port) or self.plan.splits(at))
            for at, op in enumerate(self.plan.ops[index:], index)
        )

    def note(self, number: int, index: int, row: Row) -> None:
        self.trails.append(Trail(self.lineage(number), index, snapshot(row)))

    def fan_out(self, number: int, index: int, result: Any) -> tuple[list[Row], list[int]]:
        """The records that a record function's result stands for, and their numbers."""
        if isinstance(result, dict):
            if self.replays and self._holds_delivered(number):
                raise unrecognised()
            return [snapshot(result)], [number]
        if not isinstance(result, list | tuple) or not all(isinstance(it, dict) for it in result):
            raise Invalid.because("type", _not_records(result))
        lineage, op = self.lineage(number), self.plan.ops[index]
        port = op.port
        self.fan_outs.add(lineage, port, text_of(result))
        positions: Sequence[int] = range(len(result))
        if self.replays and (found := self.follow(lineage, port, len(result))) is not None:
            positions, result = list(found), [result[at] for at in found.values()]
        rows = list(map(snapshot, result))
        if not rows:
            self.filtered[index] += 1
            return [], []
        self.added[index] += len(rows) - 1
        return rows, self.children(lineage, positions)

    def follow(self, parent: Lineage, port: int | None, count: int) -> dict[int, int] | None:
        """Call `FanOuts.follow` if a descendant of this record is being replayed, else None."""
        replay, depth = self.replay_of(parent), len(parent[1])
        if not replay or len(replay.child) <= depth:
            return None
        then = replay.siblings[depth] if depth < len(replay.siblings) else None
        return self.fan_outs.follow(parent, port, count, replay.child[depth], then)

    def _holds_delivered(self, number: int) -> bool:
        """Whether a replayed record has yet to fan out, and so holds delivered siblings."""
        replay = self.replay_of(lineage := self.lineage(number))
        return bool(replay and any(it.count > 1 for it in replay.siblings[len(lineage[1]) :]))

    def emit(self, index: int, rows: list[Row], numbers: list[int]) -> None:
        """Keep rows, which nothing may change afterwards, for `deliver`."""
        waiting = self.waiting.setdefault(index, ([], []))
        waiting[0].extend(rows)
        waiting[1].extend(numbers)

    def collect(self, index: int, row: Row, number: int) -> None:
        rows, numbers = self.collected.setdefault(index, ([], []))
        rows.append(row)
        numbers.append(number)

    def owes(self, number: int, index: int) -> bool:
        """Whether the port still needs the record.

        If it was delivered earlier, count it as filtered.
        """
        op = self.plan.ops[index]
        assert op.port is not None
        if not self.is_owed(number, op.port):
            self.filtered[index] += 1
            return False
        fans_out = op.may_fan_out
        if self.replays and not fans_out and self._holds_delivered(number):
            self.fail(number, index, unrecognised())
            return False
        return True

    def is_owed(self, number: int, port: int) -> bool:
        lineage = self.lineage(number)
        if (whole := self.replays.get(lineage[0])) and port in whole.delivered:
            return False
        replay = self.replay_of(lineage)
        missed = replay.destinations if replay else None
        return missed is None or self.plan.ports[port].name in missed

    def deliver_all(self) -> None:
        for index, (rows, numbers) in self.waiting.items():
            self.deliver(index, rows, numbers)

    def deliver(self, index: int, records: list[Row] | Columnar, numbers: Any) -> None:
        """Encode all that an operation emits from this chunk. `numbers` can be indexed."""
        op = self.plan.ops[index]
        assert op.port is not None
        port = self.plan.ports[op.port]
        assert port.encoder
        shape = replace(port.shape, computed=None) if self.off_path else port.shape
        self.parts[op.port] = part = port.encoder.encode(records, shape)
        if port.origins:
            out = {position for position, _ in part.refused}
            kept = [it for at, it in enumerate(numbers) if at not in out] if out else numbers
            self.parts[op.port] = replace(part, lineages=self.lineages(kept))
        for position, problem in part.refused:
            self.failures.append(Failure(self.lineage(numbers[position]), index, (problem,)))


def _gone(names: list[str]) -> Problem:
    listed = " and ".join(f'"{name}"' for name in names)
    cause = f"it is owed to {listed}, which is gone, or cannot be told from another that changed"
    fix = (
        'choose its destination; in a file of rejects, edit "destinations" and remove "among",'
        " and for those of release 0.2.0 set input.by_position"
    )
    return Problem(None, "destination_gone", f"{cause}; {fix}")


def _not_records(result: Any) -> str:
    if result is None:
        return "the function returned None; return the record, or [] to filter it out"
    found = type(result).__name__
    if isinstance(result, list | tuple):
        found += f" holding {next(type(it).__name__ for it in result if not isinstance(it, dict))}"
    return f"the function returned {found}; return a dict, or a list of dicts"
