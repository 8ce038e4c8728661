"""Runs a function with a `key`, or `dedupe`, in whichever worker has the chunk.

Records stay where they were decoded, and states move instead. The worker asks the supervisor for
the states of the chunk's keys, which it gets once every earlier chunk has given them back. Keys
fall into partitions. A slow function takes one partition at a time, so that the next chunk can
follow one partition behind, and keys then run in parallel.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import compress
from time import perf_counter, thread_time
from typing import TYPE_CHECKING, Any

from rowlift.engine.ledger import Ledger
from rowlift.engine.watch import Mark
from rowlift.model.current import CURRENT

if TYPE_CHECKING:
    from rowlift.engine.function_state import FunctionState, Slot, Stored
    from rowlift.steps.state import SeenKeys

PARTITIONS = 256
"""A key's partition is the first byte of its hash."""

Records = tuple[list[Any], list[int]]


class Asking:
    """One task's requests. If its chunk begins again in a later stage, the answers are repeated."""

    def __init__(self, ask: Callable[..., Any] | None, earlier: Sequence[Any]) -> None:
        self._ask, self._earlier = ask, earlier
        self.answers: list[Any] = []

    def __call__(self, *request: Any) -> Any:
        assert self._ask
        answers = self.answers
        answers.append(self._earlier[len(answers)] if self._earlier else self._ask(*request))
        return answers[-1]


def firsts_in_turn(index: int, state: SeenKeys, passed: Records, ledger: Ledger) -> Records:
    """Of the records that `dedupe` has let pass for now, those whose keys no earlier one had."""
    ask, keys = CURRENT.exchange, list(dict(state.undecided))
    assert ask
    stored = ask("swap", index, 0, [], PARTITIONS, keys)
    stay, changes = state.decide(dict(zip(keys, stored, strict=True)))
    ask("swap", index, PARTITIONS, changes, 0, [])
    ledger.filtered[index] += len(stay) - sum(stay)
    return list(compress(passed[0], stay)), list(compress(passed[1], stay))


def in_turn(
    index: int,
    state: FunctionState,
    slots: Sequence[Slot | None],
    records: tuple[Sequence[Any], Sequence[int]],
    ledger: Ledger,
    mark: Mark,
    loop: Callable[..., None],
) -> Records:
    """Have `loop` take the records through the operation. A slot of None has no usable key."""
    ask = CURRENT.exchange
    assert ask
    distinct = [it for it in dict.fromkeys(slots) if it is not None]
    # What a destination's own function emits is not sorted afterwards.
    emits = ledger.plan.ops[index].emits
    width = PARTITIONS if emits else ask("width", index, state.seconds_per_call)
    # On a busy machine, the time that passes would make a quick function look slow.
    clock, seconds = thread_time if ledger.plan.traits[index].pure else perf_counter, 0.0
    groups = [distinct] if width == PARTITIONS else _groups(state, distinct, width)
    shares = [records] if len(groups) == 1 else _shares(groups, slots, records)
    kept: Records = [], []
    changes: list[Stored] = []
    for number, (group, share) in enumerate(zip(groups, shares, strict=True)):
        if not share[0]:
            continue
        wanted = state.hashes_of(group)
        stored = ask("swap", index, number * width, changes, (number + 1) * width, wanted)
        state.hold(group, stored)
        began = clock()
        loop(*share, ledger, mark, *kept)
        changes = state.release()
        seconds += clock() - began
    ask("swap", index, PARTITIONS, changes, 0, [])
    state.seconds_per_call = seconds / len(slots) if slots else state.seconds_per_call
    if len(groups) == 1:
        return kept
    lineages: Sequence[Any] = [*map(ledger.lineage, kept[1])] if ledger.child_count else kept[1]
    order = sorted(range(len(lineages)), key=lineages.__getitem__)
    return [kept[0][it] for it in order], [kept[1][it] for it in order]


def _groups(state: FunctionState, slots: list[Slot], width: int) -> list[list[Slot]]:
    groups: list[list[Slot]] = [[] for _ in range(PARTITIONS // width)]
    for slot, hash in zip(slots, state.hashes_of(slots), strict=True):
        groups[hash[0] // width].append(slot)
    return groups


def _shares(
    groups: list[list[Slot]],
    slots: Sequence[Slot | None],
    records: tuple[Sequence[Any], Sequence[int]],
) -> Sequence[tuple[Sequence[Any], Sequence[int]]]:
    shares: list[Records] = [([], []) for _ in groups]
    share_of: dict[Slot | None, Records] = {None: shares[0]}
    for group, share in zip(groups, shares, strict=True):
        share_of |= dict.fromkeys(group, share)
    for slot, row, number in zip(slots, *records, strict=True):
        rows, numbers = share_of[slot]
        rows.append(row)
        numbers.append(number)
    return shares
