"""Puts what a named class declares in the place of its operation."""

from __future__ import annotations

import os
from itertools import accumulate

from msgspec.structs import replace

from rowlift.engine.plan import Need, Plan
from rowlift.runtime.workers.pool import Pool


def with_models(plan: Plan, pool: Pool) -> Plan:
    models = tuple(op for op in plan.ops if op.names_model)
    alone = replace(plan, run=os.urandom(8).hex(), ops=models, named=(), needs=())
    told = iter(pool.submit("survey", alone).result())
    parts = [next(told).stands_for if op.names_model else (op,) for op in plan.ops]
    starts = [0, *accumulate(map(len, parts))]

    def moved(needs: tuple[Need, ...]) -> tuple[Need, ...]:
        return tuple(replace(it, op=starts[it.op]) for it in needs)

    ops = tuple(op for part in parts for op in part)
    return replace(plan, ops=ops, named=moved(plan.named), needs=moved(plan.needs))
