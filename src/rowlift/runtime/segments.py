"""Runs a plan that has steps over many records, as one feed for each of its segments.

- A segment ends at a step that takes every record, and the next reads that step's result.
- Only the first segment's records are `read`. A merge's own are `merged`, and its results `added`.
- A total is whole: rejects before a merge fail the run before its result goes anywhere.
- No destination is given anything that it cannot take back until every `expect` has passed.
"""

from __future__ import annotations

from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import ExitStack, closing
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from rowlift.engine.operations import Collect
from rowlift.engine.plan import Plan
from rowlift.engine.received import replay_mark
from rowlift.engine.result import Result
from rowlift.engine.sets import segment
from rowlift.io.files.spool import Spool
from rowlift.model.errors import PipelineError, RunError
from rowlift.model.flow import Chunk, Sample, Sink, Source, Wanted
from rowlift.model.sets import Checked, ExpectStep, SortStep
from rowlift.runtime.feed import Event, Feed
from rowlift.runtime.gathering import Opened
from rowlift.runtime.report import Report
from rowlift.runtime.verdicts import Tolerance, Verdict, judge_whole
from rowlift.runtime.workers.pool import Pool

if TYPE_CHECKING:
    from rowlift.runtime.collectors import Collector
    from rowlift.steps.sets.footers import Footers

_LEAST_COLUMNAR_BYTES = 64 << 10


class _Segment(Feed):
    """Feeds one segment: the one after the step that its first input names, or else the first."""

    def __init__(self, run: Segments, plan: Plan, source: Source, *, bound: bool = False) -> None:
        self._run, self._bound = run, bound
        self.plans: list[Plan] = []
        """The distinct plans to which inputs were bound, with the needs of every segment."""
        self._last: tuple[Plan, Plan] | None = None
        super().__init__(plan, source, run.pool)

    def _open(self, sample: Sample) -> Opened:
        if not self.plans:
            start = self._plan.start or _start_of_replay(self._plan, sample)
            self._plan = segment(self._plan, start)
        opened = Opened(sample, self._plan) if self._bound else super()._open(sample)
        if not (self._last and self._last[0] is opened.plan):
            self._last = opened.plan, self._run.narrowed(opened)
            self.plans += [] if opened.plan in self.plans else [opened.plan]
        return replace(opened, plan=self._last[1])


def _start_of_replay(plan: Plan, sample: Sample) -> int:
    """The operation at which an input starts. Raises if a replay would make a partial total."""
    if sample.replay_of is None:
        return 0
    ends = [at for at, _ in enumerate(plan.ops) if _may_follow(plan, at, sample.after)]
    if sample.after and not ends:
        cause = f'these rejects come from after "{sample.after}", which is gone or has moved'
        raise PipelineError(cause, "undo that edit, or run again on the whole input")
    start = ends[-1] + 1 if ends else 0
    for op in plan.ops[start:]:
        if isinstance(op, Collect) and (op.merges or getattr(op.spec, "limit", None)):
            cause = f'step "{op.step}" needs every record, and a replay has only the rejects'
            fix = "mend the input or the pipeline, and run it again on the whole input"
            raise PipelineError(cause, fix, op.spec.place)
    return start


def _require_footer(plan: Plan, sample: Sample) -> None:
    for op in plan.ops if sample.footer is None and not sample.blank else ():
        if isinstance(op, Collect) and isinstance(op.spec, ExpectStep):
            for cell in (it for check in op.spec.checks for it in check.footer_cells):
                cause = f'step "{op.step}": a check needs a footer, and {sample.source} has none'
                raise PipelineError(cause, "set input.footer to 1, for a file of text", cell.place)


def _may_follow(plan: Plan, index: int, mark: str) -> bool:
    """Whether a reject with this mark may have left this operation."""
    beyond = any(op.ends_segment or op.keeps_open for op in plan.ops[: index + 1])
    return beyond and replay_mark(plan, index) == mark


class _Given:
    """A source over chunks that something else opened, and will close."""

    def __init__(self, sample: Sample, chunks: Iterator[Any]) -> None:
        self._sample, self._chunks = sample, chunks

    def probe(self, wanted: Wanted) -> Sample:
        return self._sample

    def chunks(self) -> Iterator[Chunk | Sample]:
        return self._chunks

    def ack(self, count: int) -> None: ...

    def close(self) -> None: ...


class _SameStart(_Given):
    """The next inputs of a source, for as long as they start after the same step."""

    def __init__(self, source: Source) -> None:
        self._source = source
        self._items: Iterator[Chunk | Sample] | None = None
        self.upcoming: Sample | None = None
        self.footers: list[tuple[str, list[str]]] = []

    def probe(self, wanted: Wanted) -> Sample:
        self._sample, self.upcoming = self.upcoming or self._source.probe(wanted), None
        return self._noted(self._sample)

    def _noted(self, sample: Sample) -> Sample:
        if sample.footer is not None:
            self.footers.append((sample.source, sample.footer))
        return sample

    def chunks(self) -> Iterator[Chunk | Sample]:
        self._items = self._items or self._source.chunks()
        for item in self._items:
            if isinstance(item, Sample) and item.after != self._sample.after:
                self.upcoming = item
                return
            yield self._noted(item) if isinstance(item, Sample) else item


class Segments:
    """Stands in for a `Feed`."""

    def __init__(
        self, plan: Plan, source: Source, pool: Pool, report: Report, tolerance: Tolerance
    ) -> None:
        self.pool, self._plan, self._report, self._tolerance = pool, plan, report, tolerance
        self._stack, self._source = ExitStack(), _SameStart(source)
        self._collectors: dict[int, Collector] = {}
        self._bound: dict[int, list[Plan]] = {}
        """By the operation that ends a segment, the plans that brought it records."""
        self._rejected = [0] * len(plan.ports)
        self._held = [0] * len(plan.ports)
        """By port, the records that a sort has and has not yet given back."""
        self._read = self._given = 0
        self._replays = False
        try:
            self._feed = _Segment(self, plan, self._source)
            if not (self._replays or (plan.policy.partial and not plan.policy.trace)):
                _require_footer(plan, self._feed.first.sample)
        except BaseException:
            self.close()
            raise
        self.first = self._feed.first
        self.on_idle: Callable[[], None] | None = None
        """Never called, since the whole run is one epoch."""

    def narrowed(self, opened: Opened) -> Plan:
        """A bound plan with only its segment's needs, and with what its steps need from here."""
        from rowlift.runtime.collectors import Collector

        plan, ops = opened.plan, list(opened.plan.ops)
        own = range(plan.start, min(plan.stages[-1].stop + 1, len(ops)))
        self._replays = opened.sample.replay_of is not None
        for index in own:
            if not isinstance(op := ops[index], Collect):
                continue
            if self._replays and not op.ends_segment:
                ops[index] = replace(op, skipped=True)
                continue
            if index not in self._collectors:
                self._collectors[index] = Collector(plan, index, self.pool, self._stack)
            ops[index] = replace(op, encoder=self._collectors[index].encoder)
        return replace(plan, ops=tuple(ops), needs=tuple(it for it in plan.needs if it.op in own))

    def events(self, sinks: Sequence[Sink], by_reference: bool) -> Generator[Event, None, None]:
        events = self._events(sinks, by_reference)
        checks = [at for at, op in enumerate(self._plan.ops) if op.collects and not op.ends_segment]
        last = segment(self._plan, checks[-1]).stages[-1].stop if checks else 0
        early = [op.port for op in self._plan.ops[:last] if op.port is not None]
        if not self._replays and (at_once := [it for it in early if sinks[it].immediate]):
            return self._after_checks(events, at_once, last)
        return events

    def _events(self, sinks: Sequence[Sink], by_reference: bool) -> Generator[Event, None, None]:
        feed = self._feed
        while True:
            yield from self._through(feed, feed.events(sinks, by_reference), None)
            if not self._source.upcoming:
                break
            feed = _Segment(self, self._plan, self._source)
        for index, op in enumerate(self._plan.ops):
            if not (isinstance(op, Collect) and (collector := self._collectors.get(index))):
                continue
            if op.ends_segment:
                feed = self._following(index, op, collector)
                yield from self._through(feed, feed.events(sinks, by_reference), index)
                for port in self._ports_after(index) if isinstance(op.spec, SortStep) else ():
                    tally = self._report.destinations[self._plan.ports[port].name]
                    tally.filtered += collector.count - self._given
                    self._held[port] -= collector.count - self._given
            else:
                self._judge(collector.checked(self._footers()))
            self._report.collected.setdefault(op.step, collector.how)
            collector.close()

    def _following(self, index: int, op: Collect, collector: Collector) -> _Segment:
        """The feed of the segment that reads a step's result."""
        ports = self._ports_after(index) if op.merges or op.closes_aggregate else []
        if ports and not op.has_window and (omitted := self._rejected[ports[0]]):
            if not self._plan.policy.partial:
                judge_whole(op.spec, omitted, self._read, self._tolerance)
            self._report.omitted[op.step] = omitted
        sample, chunks = collector.result()
        if collector.widened:
            self._report.widened[op.step] = collector.widened
        plan, *others = self._bound[index]
        messages = plan.messages and not op.merges
        alike = sample is None and all(it.ops[index:] == plan.ops[index:] for it in others)
        if not alike:
            # Inputs that differ may spell their values differently, so none speaks for them all.
            shapes = [getattr(it.ops[index], "shape") for it in (plan, *others)]  # noqa: B009
            types = {
                name: kind
                for name, kind in shapes[0].types.items()
                if not op.merges and all(it.types.get(name) == kind for it in shapes)
            }
            sample, plan = replace(sample or Sample("", None, types), stream=True), self._plan
        replay_of = "" if self._replays else None
        sample = replace(
            sample or Sample(""), source=f'step "{op.step}"', messages=messages, replay_of=replay_of
        )
        least = 0 if plan.policy.partial else min(plan.columnar_bytes, _LEAST_COLUMNAR_BYTES)
        plan = replace(
            segment(plan, index + 1),
            messages=messages,
            columnar_bytes=least,
            gathered_bytes=0,
            route=type(plan.route)(),
        )
        return _Segment(self, plan, _Given(sample, chunks), bound=alike)

    def _through(
        self, feed: _Segment, events: Generator[Event, None, None], after: int | None
    ) -> Iterator[Event]:
        """One segment's events, with their pieces kept and their tallies completed."""
        source, line, self._given = "", 1, 0
        with closing(events):
            for event, chunk in events:
                if isinstance(event, Opened):
                    source, line = event.sample.source, event.sample.first_line
                else:
                    for index, piece in event.pieces.items():
                        self._collectors[index].add(piece, source, line)
                    line += event.line_count
                    event = self._counted(event, after)
                yield event, chunk
        self._bound.setdefault(feed.first.plan.stages[-1].stop, []).extend(feed.plans)

    def _counted(self, result: Result, after: int | None) -> Result:
        ops: Any = self._plan.ops
        for index, piece in result.pieces.items():
            for port in self._ports_after(index) if ops[index].ends_segment else ():
                result.tallies[port].merged += piece.count * ops[index].merges
                self._held[port] += piece.count * (not ops[index].merges)
        for port, tally in enumerate(result.tallies):
            self._rejected[port] += tally.rejected
        if after is None:
            self._read += result.read
            return replace(result, pieces={})
        self._given += result.read
        for port in self._ports_after(after):
            result.tallies[port].added += result.read * ops[after].merges
            self._held[port] -= result.read * (not ops[after].merges)
        return replace(result, pieces={}, read=0, size=0, last=False, after=after)

    def _ports_after(self, index: int) -> list[int]:
        return [op.port for op in self._plan.ops[index:] if op.port is not None]

    def _footers(self) -> Footers:
        """None for a dry run that has no footer, or has not got so far."""
        footers = self._source.footers
        unread = not (footers and all(cells for _, cells in footers))
        return None if self._plan.policy.partial and unread else footers

    def _judge(self, checks: list[Checked]) -> None:
        self._report.checks += checks
        policy = self._plan.policy
        # A preview and `explain` see only the first records, of which a check says nothing.
        if (failed := [it for it in checks if not it.passed]) and not (
            policy.trace or policy.most_in_python
        ):
            raise _failure(self._plan, failed)

    def _after_checks(
        self, events: Generator[Event, None, None], at_once: list[int], last: int
    ) -> Generator[Event, None, None]:
        """Hold events until the last check has passed. A failure gives up those ports' records."""
        with Spool[Event]() as held, closing(events):
            following = None
            try:
                for event, chunk in events:
                    if isinstance(event, Opened) and event.plan.start > last:
                        following = event
                        break
                    held.add((event, chunk))
            except RunError:
                for event, chunk in held:
                    yield (
                        event if isinstance(event, Opened) else self._unsent(event, at_once),
                        chunk,
                    )
                raise
            yield from held
            if following:
                yield following, None
            yield from events

    def _unsent(self, result: Result, ports: list[int]) -> Result:
        undelivered = self._report.undelivered
        for port in ports:
            name, tally = self._plan.ports[port].name, result.tallies[port]
            undelivered[name], tally.written = undelivered.get(name, 0) + tally.written, 0
        parts = {port: it for port, it in result.parts.items() if port not in ports}
        return replace(result, parts=parts, last=False, changes={})

    def close(self) -> None:
        for port, count in zip(self._plan.ports, self._held, strict=True):
            if count:
                self._report.unsaved[port.name] = count
        self._stack.close()


def _failure(plan: Plan, failed: list[Checked]) -> Verdict:
    spec = next(op.spec for op in plan.ops if isinstance(op, Collect) and op.step == failed[0].step)
    assert isinstance(spec, ExpectStep)
    lines = [f'step "{spec.name}": {len(failed)} of {len(spec.checks)} checks failed']
    for check in failed:
        lines += [f"  expected {check.check}; found {check.found}"]
        lines += [f"    {it}" for it in check.examples]
    place = spec.place and replace(spec.place, text="")
    return Verdict("\n".join(lines), "check the delivery; if it is right, change the check", place)
