"""Runs a plan over a source: submit, write in order, commit, then acknowledge.

- Results are written in input order, whichever worker finished first.
- Rejects are safe on disk before any output is published.
- Every sink has prepared before any commits, and a failure before that aborts them all.
- A first interrupt waits for the commits to end, so that it cannot fall between two of them.
- The source hears of a chunk only once its records are delivered.
- An interrupt is how a run on an endless source ends. It finishes the write that it is in.
"""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing, nullcontext
from typing import TYPE_CHECKING, Any, cast

from msgspec.structs import replace

from rowlift.engine.lower import versions_of
from rowlift.engine.plan import Plan
from rowlift.engine.result import Result, Tally
from rowlift.model.errors import RunError
from rowlift.model.flow import Shape, Sink, Source
from rowlift.runtime.delivery.deadline import RetryDeadline
from rowlift.runtime.dispatch import Dispatch, Rejects
from rowlift.runtime.feed import Feed
from rowlift.runtime.gathering import Opened
from rowlift.runtime.report import Liftings, Report
from rowlift.runtime.verdicts import Tolerance, judge_rejects
from rowlift.runtime.workers.pool import Pool

if TYPE_CHECKING:
    from rowlift.runtime.delivery.replay_log import ReplayLog

OnResult = Callable[[Result, int], None]


def survey(plan: Plan, pool: Pool) -> Plan:
    """The plan with its traits, for which a worker loads its code."""
    return replace(plan, traits=pool.submit("survey", plan).result())


def pump(
    plan: Plan,
    source: Source,
    pool: Pool,
    sinks: Sequence[Callable[[Shape], Sink]],
    rejects: Rejects,
    report: Report,
    tolerance: Tolerance = Tolerance(),  # noqa: B008
    on_result: OnResult | None = None,
    patience: RetryDeadline | None = None,
    on_commit: Callable[[], object] | None = None,
    log: ReplayLog | None = None,
) -> None:
    """`plan` is surveyed, and `sinks` opens each of its ports. `report` holds even on failure.

    `on_result` is given each result once it is written, with its chunk's first line.
    `on_commit` is called when nothing is left to do but publish.
    """
    started = time.perf_counter()
    report.destinations = {port.name: Tally() for port in plan.ports}
    report.versions = versions_of(plan)
    liftings, patience = Liftings(), patience or RetryDeadline()
    try:
        with closing(source), ExitStack() as on_failure:
            on_failure.callback(rejects.close)
            feed = Feed(plan, source, pool)
            endless = feed.first.sample.endless
            opened = []
            for open_sink, port in zip(sinks, feed.first.plan.ports, strict=True):
                opened.append(open_sink(replace(port.shape, endless=endless, run=report.run)))
                on_failure.callback(opened[-1].abort)
            delivery = Dispatch(source, opened, rejects, report, pool, patience, log)
            events = feed.events(opened)
            on_failure.callback(cast(Any, events).close)
            try:
                with patience.stopping_gently() if endless else nullcontext():
                    for event, chunk in events:
                        if isinstance(event, Opened):
                            delivery.begin(event)
                            continue
                        first_line = delivery.line
                        with patience.uninterrupted():
                            delivery.write(event, chunk)
                        liftings.add(event.lifting)
                        judge_rejects(report, tolerance, final=False)
                        if on_result:
                            on_result(event, first_line)
            except KeyboardInterrupt:
                if delivery.midway or not endless:
                    raise
                cast(Any, events).close()
            except RunError as error:
                raise delivery.placed(error) from error.__cause__
            delivery.prepare(tolerance)
            if on_commit:
                on_commit()
            with patience.stopping_gently(), patience.uninterrupted():
                delivery.commit()
                on_failure.pop_all()
    finally:
        report.count_unsaved()
        report.functions = liftings.reports(plan, _why_rows(plan))
        report.seconds = time.perf_counter() - started


def _why_rows(plan: Plan) -> str:
    if not plan.lift:
        return "lifting is switched off"
    small = "a small input, " if plan.columnar_bytes else ""
    return f"it got rows, not a table, as from {small}nested or uneven JSON, or CBOR"
