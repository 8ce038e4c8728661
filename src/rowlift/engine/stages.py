"""Cuts a plan into stages, so that only the steps that keep state are held to one worker."""

from __future__ import annotations

from itertools import pairwise

from msgspec.structs import replace

from rowlift.engine.plan import Plan, Stage


def staged(plan: Plan, *, shared: bool, may_exchange: bool = False) -> Plan:
    """The surveyed plan with its stages. Without `shared`, one worker runs them all.

    `may_exchange` says that workers can ask the supervisor for the state of keys.
    """
    count = len(plan.ops)
    plan = replace(plan, exchanges=_exchangeable(plan) if may_exchange else ())
    held = _held(plan) if shared else range(count if plan.held else 0)
    waits = [index for index, traits in enumerate(plan.traits) if traits.observes]
    # Where both cuts coincide, an empty stage shows the records to the step that waits.
    cuts = sorted([*{held.start, held.stop} - {0, count}, *waits])
    stages = tuple(
        Stage(start, stop, pinned=start in held, waits=start in waits and start < stop)
        for start, stop in pairwise([0, *cuts, count])
    )
    if all(stage.pinned for stage in stages):
        # No other worker loads the code, so there is nothing to compare.
        plan = replace(plan, traits=tuple(replace(it, fingerprint=()) for it in plan.traits))
    return replace(plan, stages=stages)


def _exchangeable(plan: Plan) -> tuple[int, ...]:
    """The operations with state by key that come before any which one worker must run."""
    if plan.policy.partial or plan.policy.served or any(map(plan.splits, range(len(plan.ops)))):
        return ()
    found: list[int] = []
    for index in replace(plan, exchanges=()).held:
        if plan.traits[index].limited or not plan.only_by_key(index):
            return () if any(it.loads_once for it in plan.traits) else tuple(found)
        found.append(index)
    return tuple(found)


def _held(plan: Plan) -> range:
    """The operations that one worker must run, in input order."""
    count, traits = len(plan.ops), plan.traits
    if not (stateful := plan.held):
        return range(0)
    # The elements of a batch start again at the first operation.
    loops = any(map(plan.splits, range(count)))
    if loops or plan.policy.partial or any(it.loads_once for it in traits):
        return range(count)
    # Stateful functions may share their state, so each record meets all of them in turn.
    start, stop = stateful[0], stateful[-1] + 1
    # Handing records to another worker costs about as much as decoding or encoding them.
    works = [op.computes for op in plan.ops]
    if any(op.keeps_open for op in plan.ops):
        stop = count
    return range(start if any(works[:start]) else 0, stop if any(works[stop:]) else count)
