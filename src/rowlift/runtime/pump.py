"""Runs a plan over a source: submit, write in order, commit, then acknowledge.

- Results are written in input order, whichever worker finished first.
- Rejects are safe on disk before any output is published.
- Every sink has prepared before any commits, and a failure before that aborts them all.
- The source hears of a chunk only once its records are delivered.
- An interrupt is how a run on an endless source ends. It finishes the write that it is in.
"""

from __future__ import annotations

import re
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing, nullcontext
from decimal import Decimal
from typing import Any, cast

from msgspec import Struct
from msgspec.structs import replace

from rowlift.engine.lower import versions_of
from rowlift.engine.plan import Plan
from rowlift.engine.result import Result, Tally
from rowlift.model.errors import PipelineError, RunError
from rowlift.model.flow import Shape, Sink, Source
from rowlift.runtime.dispatch import Dispatch, Rejects
from rowlift.runtime.feed import Feed
from rowlift.runtime.gathering import Opened
from rowlift.runtime.patience import Patience, Verdict
from rowlift.runtime.pool import Pool
from rowlift.runtime.report import Liftings, Report

OnResult = Callable[[Result, int], None]


class Tolerance(Struct, frozen=True):
    """How many rejects a run may have and still succeed."""

    count: int | None = None
    percent: Decimal | None = None
    everything: bool = False
    """Whether even a run that rejects every record succeeds."""

    @classmethod
    def of(cls, limit: int | str | None) -> Tolerance:
        """From a count, or a share such as `2.5%`."""
        if limit is None:
            return cls()
        if re.fullmatch(r"[0-9]{1,18}", text := str(limit).strip()):
            return cls(count=int(text))
        if re.fullmatch(r"[0-9]*\.?[0-9]+ ?%", text):
            return cls(percent=Decimal(text[:-1]))
        raise PipelineError(
            f'"{text}" is no limit for rejects', "give a count, or a share such as 1%"
        )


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
    patience: Patience | None = None,
) -> None:
    """`plan` is surveyed, and `sinks` opens each of its ports. `report` holds even on failure.

    `on_result` is given each result once it is written, with its chunk's first line.
    """
    started = time.perf_counter()
    report.destinations = {port.name: Tally() for port in plan.ports}
    report.versions = versions_of(plan)
    liftings, patience = Liftings(), patience or Patience()
    try:
        with closing(source), ExitStack() as on_failure:
            on_failure.callback(rejects.close)
            feed = Feed(plan, source, pool)
            endless = feed.first.sample.endless
            opened = []
            for open_sink, port in zip(sinks, feed.first.plan.ports, strict=True):
                opened.append(open_sink(replace(port.shape, endless=endless)))
                on_failure.callback(opened[-1].abort)
            delivery = Dispatch(source, opened, rejects, report, pool, patience)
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
                        _judge(report, tolerance, final=False)
                        if on_result:
                            on_result(event, first_line)
            except KeyboardInterrupt:
                if delivery.midway or not endless:
                    raise
                cast(Any, events).close()
            except RunError as error:
                raise delivery.placed(error) from error.__cause__
            _judge(report, tolerance, final=True)
            delivery.commit()
            on_failure.pop_all()
    finally:
        report.functions = liftings.reports(plan, _why_rows(plan))
        report.seconds = time.perf_counter() - started


def _why_rows(plan: Plan) -> str:
    if not plan.lift:
        return "lifting is switched off"
    small = "a small input, " if plan.columnar_bytes else ""
    return f"it got rows, not a table, as from {small}nested or uneven JSON, or CBOR"


def _judge(report: Report, tolerance: Tolerance, *, final: bool) -> None:
    count, read = report.rejected, report.read
    fix = "mend the records or the pipeline, or raise --max-rejects"
    if tolerance.count is not None and count > tolerance.count:
        raise Verdict(f"there are more rejects than the {tolerance.count:,} allowed", fix)
    if not (final and count):
        return
    if tolerance.percent is not None and count * 100 > tolerance.percent * read:
        cause = (
            f"{count / read:.2%} of records are rejects, over the {tolerance.percent:g}% allowed"
        )
        raise Verdict(cause, fix)
    tallies = report.destinations.values()
    if not tolerance.everything and not any(it.written or it.filtered for it in tallies):
        raise Verdict("every record was rejected", "see the reasons above")
