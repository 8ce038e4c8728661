"""Holds the state of `dedupe` and of functions with a `key`, and lends it in input order.

`rowlift.engine.key_turns` is the worker's side. No worker keeps state between tasks, so one that
hangs or is killed loses none, and its task can be repeated.
"""

from __future__ import annotations

import threading
from collections import Counter, defaultdict
from concurrent.futures import Future
from typing import Any

from msgspec.structs import replace

from rowlift.engine.function_state import FunctionState, Stored
from rowlift.engine.key_turns import PARTITIONS
from rowlift.engine.plan import Plan
from rowlift.engine.program import state_owners
from rowlift.engine.remainders import Batch
from rowlift.engine.result import Result
from rowlift.model.functions import Change
from rowlift.runtime.workers.pool import StepAside
from rowlift.steps.state import SeenKeys

_SECONDS_FOR_A_RECORD = 3e-6
"""About what a worker spends on a record outside the function, and so beside another's turn."""
_TURNS_PER_WORKER = 4
_ROOM_FOR_FUNCTIONS = 4
"""A plain run's functions share more memory, since every worker waits while the disk is read."""


class StateExchange:
    def __init__(self, plan: Plan, workers: int) -> None:
        keys = {at: plan.ops[at].key for at in plan.exchanges}
        self.states = {at: FunctionState(it) if it else SeenKeys(None) for at, it in keys.items()}
        self.owners: dict[int, str] = {}
        if saved := plan.saved_state:
            self.owners = {at: it for at, it in state_owners(plan, saved).items() if at in keys}
            for index, owner in self.owners.items():
                self.states[index].resume(saved.path, owner)
        else:
            functions = [at for at, it in keys.items() if it]
            for index in functions:
                self.states[index].room = max(_ROOM_FOR_FUNCTIONS // len(functions), 1)
        self.changed = threading.Condition()
        self.open: list[Turn] = []
        """The turns of the tasks that have not ended, in input order."""
        self._workers = workers

    def turn(self) -> Turn:
        """The turn of the next chunk."""
        with self.changed:
            self.open.append(turn := Turn(self))
        return turn

    def width(self, seconds_per_call: float) -> int:
        """How many partitions to take at a time. Splitting pays only if workers would queue."""
        if seconds_per_call * self._workers < _SECONDS_FOR_A_RECORD:
            return PARTITIONS
        return max(PARTITIONS >> (self._workers * _TURNS_PER_WORKER - 1).bit_length(), 1)


class Turn:
    """Answers one task. A repeat of the task gets the same answers, and changes nothing twice."""

    def __init__(self, exchange: StateExchange) -> None:
        self._exchange = exchange
        self.returned = Counter[int]()
        """By operation, the number of partitions that the task is done with."""
        self._lent: dict[int, dict[bytes, Any]] = defaultdict(dict)
        self._widths: dict[int, int] = {}
        self._in_the_way = False
        self._changes: dict[str, list[Change]] = defaultdict(list)

    def __call__(self, request: str, *arguments: Any) -> Any:
        with self._exchange.changed:
            if request == "lost":
                return self._clear_the_way()
            return self._width(*arguments) if request == "width" else self._swap(*arguments)

    def _clear_the_way(self) -> None:
        """Every other worker may be waiting for this task, which has just lost its own."""
        turns = self._exchange.open
        for later in turns[turns.index(self) + 1 :]:
            later._in_the_way = True
        self._exchange.changed.notify_all()

    def _width(self, index: int, seconds_per_call: float) -> int:
        return self._widths.setdefault(index, self._exchange.width(seconds_per_call))

    def _swap(
        self, index: int, done: int, changes: list[Stored], until: int, wanted: list[bytes]
    ) -> list[Any]:
        """Take back the partitions below `done`, and lend keys of those below `until`."""
        exchange, state = self._exchange, self._exchange.states[index]
        if done > self.returned[index]:
            # An earlier chunk may still use any key of a partition that it has not returned.
            state.store(changes, sweep=done == PARTITIONS and self._may_have(index, done))
            if exchange.owners:
                self._changes[exchange.owners[index]] += state.take_changes()
            self.returned[index] = done
            exchange.changed.notify_all()
        exchange.changed.wait_for(lambda: self._may_have(index, until) or self._in_the_way)
        if not self._may_have(index, until):
            self._in_the_way = False
            raise StepAside
        lent = self._lent[index]
        new = [key for key in wanted if key not in lent] if lent else wanted
        lent.update(zip(new, found := state.get_many(new), strict=True))
        return found if len(new) == len(wanted) else [lent[key] for key in wanted]

    def _may_have(self, index: int, until: int) -> bool:
        earlier = self._exchange.open[: self._exchange.open.index(self)]
        return all(it.returned[index] >= until for it in earlier)

    def end(self, _: Future[Any]) -> None:
        with self._exchange.changed:
            self._exchange.open.remove(self)
            self._lent.clear()
            self._exchange.changed.notify_all()

    def finished(self, result: Result | Batch) -> Result | Batch:
        """The task's result, with the changes that its epoch must save."""
        return replace(result, changes=result.changes | self._changes)
