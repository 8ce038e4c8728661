"""Runs a span of operations of which some wait. Each of those takes all the records at once."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from functools import partial
from itertools import chain, groupby, pairwise

from rowlift.engine.ledger import Ledger
from rowlift.engine.waiting.function import WaitingFunction
from rowlift.engine.waiting.overlap import Overlap
from rowlift.engine.watch import Mark, suspects, unshared
from rowlift.model.functions import Loaded
from rowlift.model.types import Row

Records = tuple[Sequence[Row], Sequence[int]]
Kept = tuple[list[Row], list[int]]
Loop = Callable[..., None]


class WaitingSpan:
    def __init__(
        self,
        loaded: list[list[Loaded]],
        loop_of: Callable[[int, int, bool], Loop],
        ledger: Ledger,
        mark: Mark,
    ) -> None:
        """`loop_of` gives the row lane's loop from one operation to another."""
        self._loaded, self._loop_of, self._ledger, self._mark = loaded, loop_of, ledger, mark

    def run(
        self, span: range, records: Records, others: Callable[..., Kept], observe: bool
    ) -> Kept:
        """`others` is the row lane's `run`, for the operations that do not wait."""
        ledger, mark, plan = self._ledger, self._mark, self._ledger.plan
        waiting = [index for index in span if plan.traits[index].waits]
        if any(map(plan.waits_in_turn, waiting)):
            loop = self._loop_of(span.start, span.stop, observe)
            # The elements of an array start again at the first operation, and meet its functions.
            return self._through(waiting[0], chain(*self._loaded), loop, records, in_turn=True)
        kept = list(records[0]), list(records[1])
        cuts = sorted({span.start, span.stop, *waiting, *(it + 1 for it in waiting)})
        for start, stop in pairwise(cuts):
            if start in waiting:
                loop = self._loop_of(start, stop, False)
                kept = self._through(start, self._loaded[start], loop, kept, in_turn=False)
            else:
                kept = others(range(start, stop), *kept, ledger, mark)
        if observe:
            return others(range(span.stop, span.stop), *kept, ledger, mark, observe=True)
        return kept

    def _through(
        self, index: int, loaded: Iterable[Loaded], loop: Loop, records: Records, *, in_turn: bool
    ) -> Kept:
        (rows, numbers), ledger, mark = records, self._ledger, self._mark
        functions = [it.waits for it in loaded if isinstance(it.waits, WaitingFunction)]
        overlap = Overlap(index, [it.scheduler for it in functions], ledger, mark)
        kept: list[Kept | None] = [None] * len(rows)

        def take(first: int, position: int) -> None:
            at = first + position
            own: Kept = [], []
            kept[at] = own
            loop((rows[at],), (numbers[at],), ledger, unshared(mark), *own)

        # A record that was under way when a worker was lost goes alone, so that it can be blamed.
        doubted = {number for each in suspects(mark, index) for number in each}
        alone = (at if in_turn or it in doubted else None for at, it in enumerate(numbers))
        with ExitStack() as stack:
            for function in functions if rows else ():
                stack.enter_context(function.within(overlap))
            first = 0
            for _, group in groupby(alone):
                some = numbers[first : first + len(list(group))]
                whole = len(some) == len(rows) and not in_turn
                overlap.run(some, partial(take, first), whole=whole)
                first += len(some)
        left = (number for number, it in zip(numbers, kept, strict=True) if it is None)
        ledger.uncalled.update((ledger.lineage(it), index) for it in left)
        taken = list(filter(None, kept))
        return [row for it in taken for row in it[0]], [number for it in taken for number in it[1]]
