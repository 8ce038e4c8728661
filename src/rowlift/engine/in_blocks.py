"""Takes a chunk's records through the row lane a block at a time.

The dicts of a whole chunk do not fit in the processor's cache, and fetching them again to change,
write and free them costs a quarter of the time.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from itertools import chain

from rowlift.engine.ledger import Ledger
from rowlift.engine.operations import Check, Emit, Keep, Map, Set
from rowlift.engine.plan import Plan
from rowlift.engine.remainders import defer_last
from rowlift.model.flow import Part
from rowlift.model.types import Row

Rows = tuple[list[Row], list[int]]


def may_run_in_blocks(plan: Plan) -> bool:
    """Whether no operation needs the records of a chunk all at once."""
    plain = all(type(op) in (Set, Check, Keep, Map, Emit) and not op.key for op in plan.ops)
    whole = any(traits.waits or traits.observes for traits in plan.traits)
    return plain and len(plan.stages) == 1 and not (whole or plan.policy.most_in_python)


def run_in_blocks(
    blocks: Iterator[list[Row]], run: Callable[[list[Row], range], Rows], ledger: Ledger, stop: int
) -> Rows:
    """The records that come to the operation `stop`, but for those that it has encoded already."""
    ops, count = ledger.plan.ops, 0
    port = ops[stop].port if stop < len(ops) else None
    own = None if port is None else ledger.plan.ports[port]
    join = getattr(own.encoder, "joined", None) if own and not own.origins else None
    kept: Rows = [], []
    parts: list[Part] = []
    for rows in blocks:
        # The row lane limits what one call makes by fanning out, so the rest must be one call.
        if ledger.child_count:
            rows = [*rows, *chain.from_iterable(blocks)]
        numbers = range(count, count := count + len(rows))
        if ledger.deferred:
            defer_last(rows, numbers, ledger)
            break
        passed = run(rows, numbers)
        if not (join and port is not None):
            kept[0].extend(passed[0])
            kept[1].extend(passed[1])
        elif passed[0]:
            ledger.deliver(stop, *passed)
            parts.append(ledger.parts[port])
    if parts and join and port is not None:
        ledger.parts[port] = join(parts)
    return kept
