"""The one way to run a pipeline: `prepare` its plan, then `run` it over a source.

- Results are written in input order, whichever worker finished first.
- Rejects are safe on disk before any output is published.
- Every sink has prepared before any commits, and a failure before that aborts them all.
- A run is a series of epochs. Each makes its records and rejects safe, then saves the steps' state,
  and only then moves the source's position. A plain run has one, and `resuming` has the rest.
- An interrupt is how a run on an endless source ends. It finishes the write that it is in.
- A first interrupt waits for the commits to end, so that it cannot fall between two of them.
"""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing, nullcontext
from typing import TYPE_CHECKING

from msgspec.structs import replace

from rowlift.engine.lower import versions_of
from rowlift.engine.plan import Plan
from rowlift.engine.result import Tally
from rowlift.engine.stages import staged
from rowlift.model.errors import RunError
from rowlift.model.flow import Shape, Sink, Source
from rowlift.model.rejects import RejectSink
from rowlift.model.specs import Limits
from rowlift.runtime.dispatch import Control, Dispatch
from rowlift.runtime.feed import Feed
from rowlift.runtime.gathering import Opened
from rowlift.runtime.report import Liftings, Report
from rowlift.runtime.required_secrets import require_secrets
from rowlift.runtime.verdicts import judge_rejects
from rowlift.runtime.workers.pool import Pool

if TYPE_CHECKING:
    from rowlift.runtime.segments import Segments

OpenSink = Callable[[Shape], Sink]

_FEW_WORKERS = 4
"""Up to this many, the supervisor copies plain parts more cheaply than workers hand them over."""
_FEW_CHUNKS = 4


def prepare(plan: Plan, pool: Pool) -> Plan:
    """Have a worker load a lowered plan's code, and give the plan its traits and its stages."""
    require_secrets(plan, [])
    if any(op.kind == "join" for op in plan.ops):
        from rowlift.runtime.other_sides import read_other_sides

        read_other_sides(plan, pool, prepare, run)
    plan = replace(plan, traits=(), stages=())
    if any(op.names_model for op in plan.ops):
        from rowlift.runtime.models import with_models

        plan = with_models(plan, pool)
    plan = replace(plan, traits=pool.submit("survey", plan).result())
    if plan.policy.cache and any(it.cache for traits in plan.traits for it in traits.waits):
        from rowlift.runtime.caching import make_cache_folder

        make_cache_folder(plan.policy.cache)
    return staged(plan, shared=pool.size > 1, may_exchange=pool.size > 1 and pool.answers)


def is_short(size: int | None, limits: Limits) -> bool:
    return size is not None and size < _FEW_CHUNKS * limits.chunk_bytes


def run(
    plan: Plan,
    source: Source,
    sinks: Sequence[OpenSink],
    rejects: RejectSink,
    pool: Pool,
    report: Report,
    control: Control,
) -> None:
    """Run a prepared plan. `sinks` opens each port, and `report` is valid even on failure."""
    started = time.perf_counter()
    report.destinations = {port.name: Tally() for port in plan.ports}
    report.versions = versions_of(plan)
    liftings, deadline, held = Liftings(), control.deadline, ExitStack()
    try:
        with report.noting_errors(), closing(source), held, ExitStack() as on_failure:
            on_failure.callback(rejects.close)
            feed: Feed | Segments
            # A replay's records may start after a step, as those of a later segment do.
            if plan.collects or (plan.saved_state and plan.saved_state.replay):
                from rowlift.runtime import segments

                feed = segments.Segments(plan, source, pool, report, control.tolerance)
                held.callback(feed.close)
            else:
                feed = Feed(plan, source, pool, control.binder)
            endless = feed.first.sample.endless
            short, opened = is_short(feed.first.sample.size, plan.limits), []
            for open_sink, port in zip(sinks, feed.first.plan.ports, strict=True):
                shape = replace(port.shape, endless=endless, run=report.run, short=short)
                opened.append(open_sink(shape))
                on_failure.callback(opened[-1].abort)
            hands_on = [sink.use_workers(pool) for sink in opened]
            by_reference = any(hands_on) or pool.size > _FEW_WORKERS
            dispatch = (control.dispatch or Dispatch)(
                source, opened, rejects, report, pool, control
            )
            feed.on_idle = dispatch.tick
            try:
                with (
                    closing(feed.events(opened, by_reference)) as events,
                    deadline.stopping_gently() if endless else nullcontext(),
                ):
                    for event, chunk in events:
                        if isinstance(event, Opened):
                            dispatch.begin(event)
                            continue
                        first_line = dispatch.line
                        with deadline.uninterrupted():
                            dispatch.write(event, chunk)
                        liftings.add(event.lifting)
                        judge_rejects(report, control.tolerance, final=False)
                        if control.on_result:
                            control.on_result(event, first_line)
                        dispatch.tick()
            except KeyboardInterrupt:
                if not (endless and dispatch.may_stop):
                    raise
            except RunError as error:
                raise dispatch.placed(error) from error.__cause__
            dispatch.prepare()
            if control.on_commit:
                control.on_commit()
            with deadline.stopping_gently(), deadline.uninterrupted():
                dispatch.commit()
                on_failure.pop_all()
    finally:
        report.count_unsaved()
        report.rejects_file = rejects.path if rejects.written else None
        report.moved_aside = rejects.moved_aside
        report.functions = liftings.reports(plan, _why_rows(plan))
        report.seconds = time.perf_counter() - started


def _why_rows(plan: Plan) -> str:
    if not plan.policy.lift:
        return "lifting is switched off"
    small = "a small input, " if plan.columnar_bytes else ""
    return f"it got rows, not a table, as from {small}CBOR, or nested or uneven JSON"
