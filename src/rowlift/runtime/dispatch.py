"""Gives each result to the sinks, and keeps the account of what they did with it."""

from __future__ import annotations

import heapq
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, partial
from typing import TYPE_CHECKING

from msgspec import Struct, field
from msgspec.json import Decoder
from msgspec.structs import replace

from rowlift.engine.bind import Binder
from rowlift.engine.concealment import gets_concealed
from rowlift.engine.plan import Plan
from rowlift.engine.result import Result
from rowlift.io.formats.column_limit import found_keys, limit_columns
from rowlift.model.errors import RunError
from rowlift.model.flow import Chunk, Part, Sink, Source
from rowlift.model.rejects import RejectSink
from rowlift.runtime.delivery.deadline import RetryDeadline
from rowlift.runtime.delivery.parts import Receipt, deliver
from rowlift.runtime.delivery.redaction import Redactor, without_answer
from rowlift.runtime.error_pages import is_error_page, is_unrelated
from rowlift.runtime.gathering import Opened
from rowlift.runtime.report import Report
from rowlift.runtime.verdicts import Tolerance, Verdict, judge_rejects, judge_replacing
from rowlift.runtime.workers.pool import Pool

if TYPE_CHECKING:
    from rowlift.io.rejects import Packed
    from rowlift.runtime.delivery.replay_log import ReplayLog


class Control(Struct, frozen=True, kw_only=True):
    """What a caller may add to a run."""

    tolerance: Tolerance = Tolerance()
    deadline: RetryDeadline = field(default_factory=RetryDeadline)
    on_result: Callable[[Result, int], object] | None = None
    """Called with each result once it is written, and with its chunk's first line."""
    on_commit: Callable[[], object] | None = None
    """Called when nothing is left to do but publish."""
    replay_log: ReplayLog | None = None
    parameters: Sequence[object] = ()
    """The destinations' parameters, whose credentials no failure may quote."""
    dispatch: Callable[..., Dispatch] | None = None
    """Called in place of `Dispatch`, by a run that has epochs."""
    binder: Binder | None = None
    """The binder of an earlier run of the same plan, whose work need not be repeated."""


class Dispatch:
    def __init__(
        self,
        source: Source,
        sinks: list[Sink],
        rejects: RejectSink,
        report: Report,
        pool: Pool,
        control: Control,
    ) -> None:
        self._control, self._log = control, control.replay_log
        self._source, self._rejects, self._report = source, rejects, report
        self._pool = pool
        self._immediate = all(sink.immediate for sink in sinks)
        self._input, self.line, self._chunks = "", 1, 0
        self._plan: Plan
        self._gathered = 1
        self._replay_of: str | None = None
        self._metadata: Mapping[bytes, bytes] | None = None
        self._if_alone: list[str] = []
        """The pipes that are error pages, unless more records follow their first."""
        self.midway = False
        """Whether a result was begun and not finished."""
        self._found: list[set[str]] = [set() for _ in sinks]
        """By port, the columns that have been made of keys which nothing declares."""
        self._named = list(zip(report.destinations, sinks, strict=True))
        report.published = [name for name, sink in self._named if sink.immediate]

    def begin(self, opened: Opened) -> None:
        self._input, self.line = opened.sample.source, opened.sample.first_line
        self._plan, self._replay_of = opened.plan, opened.sample.replay_of
        self._gathered = opened.chunks
        if opened.others:
            self._input += f" to {opened.others[-1].source}"
        spellings, absent = opened.plan.spellings, opened.plan.absent
        for sample in opened.sample, *opened.others:
            self._report.skipped += sample.skipped
            self._pass_on(sample.metadata)
            if sample.blank:
                self._report.blank_inputs.append(sample.source)
            if spellings:
                self._report.spellings[sample.source] = spellings
            if absent:
                self._report.absent[sample.source] = absent
            if is_unrelated(sample, self._plan):
                self._report.unrelated_inputs.append(sample.source)
            elif is_error_page(sample, self._plan):
                # A pipe's first record may have arrived alone, with others to follow.
                unsure = sample.stream and sample.columns is None
                (self._if_alone if unsure else self._report.error_pages).append(sample.source)

    def _pass_on(self, metadata: Mapping[bytes, bytes]) -> None:
        """Tell the sinks the inputs' common metadata, unless it may quote a concealed value."""
        earlier = metadata if self._metadata is None else self._metadata
        agreed = {key: it for key, it in earlier.items() if metadata.get(key) == it}
        if agreed != (self._metadata or {}) and not any(it.conceals for it in self._plan.named):
            for _, sink in self._named:
                sink.note_metadata(agreed)
        self._metadata = agreed

    def write(self, result: Result, chunk: Chunk | None) -> None:
        for port, part in result.parts.items():
            if part.columns:
                shape = self._plan.ports[port].shape
                self._found[port] |= found_keys(part.columns, shape)
                limit_columns(len(self._found[port]), shape)
        self.midway = True
        receipts = {port: Receipt() for port in sorted(result.parts)}
        try:
            for port, receipt in receipts.items():
                part = replace(result.parts[port], replay_of=self._replay_of)
                told = partial(self._told, port)
                deliver(*self._named[port], part, self._control.deadline, receipt, told)
        except KeyboardInterrupt:
            # Tracing a refusal would wait for a worker, which may be in a long call.
            cut = {port: Receipt(it.taken, confirmed=it.confirmed) for port, it in receipts.items()}
            self._account(result, None, cut)
            raise
        except Exception:
            self._account(result, chunk, receipts)
            raise
        self._account(result, chunk, receipts)
        self.line += result.line_count
        self._chunks += result.last * self._gathered
        self._written(result, receipts)
        self.midway = False

    def _written(self, result: Result, receipts: dict[int, Receipt]) -> None:
        if self._immediate and result.last:
            if self._plan.endless:
                self._rejects.sync()
            self._source.ack(self._chunks)

    @property
    def may_stop(self) -> bool:
        """Whether a run on an endless source can commit what it has, if it is stopped now."""
        return not self.midway

    def tick(self) -> None:
        """Called after each result, and while the source is silent. An epoch may end here."""

    @cached_property
    def _redactor(self) -> Redactor:
        return Redactor(self._control.parameters)

    def _told(self, port: int, cause: str) -> str:
        cause, sink = self._redactor.text(cause), self._named[port][1]
        return without_answer(cause, sink) if gets_concealed(self._plan, port) else cause

    def _account(self, result: Result, chunk: Chunk | None, receipts: dict[int, Receipt]) -> None:
        if any(receipt.refused for receipt in receipts.values()):
            result = self._with_refusals(result, chunk, receipts)
        for port, receipt in receipts.items():
            tally, (name, sink) = result.tallies[port], self._named[port]
            tally.written -= receipt.filtered
            tally.filtered += receipt.filtered
            if sink.immediate and (left := tally.written - receipt.taken):
                tally.written, self._report.undelivered[name] = receipt.taken, left
        self._report.add(result)
        if result.rejects:
            run = self._report.run if self._replay_of is None else self._replay_of
            self._rejects.write(result.rejects, self._input, self.line, run)
        for port, receipt in receipts.items() if self._log else ():
            assert self._log
            immediate = self._named[port][1].immediate
            if self._log.records(port):
                keys = map(result.replayed.get, _delivered(result.parts[port], receipt, immediate))
                self._log.taken(port, filter(None, keys), committed=immediate)
        for port, merged in result.merged.items():
            if self._log and self._log.records(port):
                self._log.taken(port, merged, committed=False)

    def _with_refusals(
        self, result: Result, chunk: Chunk | None, receipts: dict[int, Receipt]
    ) -> Result:
        refused = [
            (port, result.parts[port].lineages[position], self._redactor.problem(problem))
            for port, receipt in receipts.items()
            for position, problem in receipt.refused
        ]
        tracing = self._pool.submit("refuse", self._plan, chunk, refused, result.fan_outs)
        packed, reasons = tracing.result()
        for port, receipt in receipts.items():
            result.tallies[port].written -= len(receipt.refused)
            result.tallies[port].rejected += len(receipt.refused)
        for reason, (count, message) in result.reasons.items():
            reasons[reason] = count + reasons.get(reason, (0, ""))[0], message
        rejects = _merged(result.rejects, packed) if result.rejects else packed
        return replace(result, rejects=rejects, rejected=len(rejects), reasons=reasons)

    def placed(self, error: RunError) -> RunError:
        if isinstance(error, Verdict) or not self._input:
            return error
        return error.placed(self._input, self.line)

    def prepare(self) -> None:
        """Do all that can fail short of publishing, and decide whether the run may publish."""
        judge_rejects(self._report, self._control.tolerance, final=True)
        if self._report.read == 1:
            self._report.error_pages += self._if_alone
        self._prepare_sinks()

    def _prepare_sinks(self) -> None:
        tolerance = self._control.tolerance
        for name, sink in self._named:
            if self._report.rejected:
                sink.note_rejects()
            sink.prepare()
            if widened := sink.widened():
                self._report.widened[name] = widened
            bad_inputs = self._report.blank_inputs or self._report.unrelated_inputs
            doubtful = (
                bad_inputs or self._report.error_pages or self._report.destinations[name].rejected
            )
            if doubtful and (old := sink.replaces()):
                judge_replacing(self._report, tolerance, name, old)

    def commit(self) -> None:
        self._rejects.close(retire=True)
        # A database may still fail to commit, and then no file should have been replaced.
        order = sorted(enumerate(self._named), key=lambda it: not it[1][1].refuses)
        # Tables of one database share a transaction, so all are in doubt from the first commit.
        for port, _ in order if self._log else ():
            assert self._log
            self._log.settle(port, sure=False)
        for port, (name, sink) in order:
            sink.commit()
            if not sink.immediate:
                self._report.published.append(name)
            if self._log:
                self._log.settle(port, sure=True)
        self._report.committed = True
        self._source.ack(self._chunks)


def _delivered(part: Part, receipt: Receipt, immediate: bool) -> set[int]:
    """The origins of which some record was taken, and none is still waiting."""
    refused = {position for position, _ in receipt.refused}
    taken = set(receipt.confirmed) if immediate else set(range(part.count)) - refused
    origins = [origin for origin, _ in part.lineages]
    waiting = {it for at, it in enumerate(origins) if not (at in taken or at in refused)}
    return {origins[at] for at in taken} - waiting


class _Child(Struct):
    child: tuple[int, ...] = ()


def _merged(first: Packed, second: Packed) -> Packed:
    """Merge two sets of rejects in order of input, then line, then fan-out."""
    child_of = Decoder(_Child).decode
    shared = set(first.lines).intersection(second.lines)
    each = (
        zip(it.lines, it.sources, bytes(it.bodies).split(b"\n"), strict=False)
        for it in (first, second)
    )
    lines, sources, bodies = zip(
        *heapq.merge(
            *each,
            key=lambda it: (it[1] or "", it[0], child_of(it[2]).child if it[0] in shared else ()),
        ),
        strict=True,
    )
    return type(first)(b"\n".join([*bodies, b""]), list(lines), list(sources))
