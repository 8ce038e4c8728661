"""Decides whether a run's windows close with its input, or are saved for what comes later."""

from __future__ import annotations

from rowlift.engine.plan import Plan
from rowlift.model.flow import Reconnecting, Source, Wanted
from rowlift.model.progress import Timed
from rowlift.runtime.workers.pool import Pool


def with_open_windows(plan: Plan, source: Source, pool: Pool, *, incremental: bool) -> Plan:
    endless = isinstance(source, Reconnecting) and source.probe(Wanted()).endless
    if not (endless or incremental):
        return plan
    from rowlift.engine.windows import kept_open

    if endless and isinstance(source, Timed):
        source.timed = True
    return kept_open(plan, shared=pool.size > 1, endless=endless)
