"""What each step does to each of the first records of an input."""

from __future__ import annotations

from base64 import b64encode
from collections import Counter
from functools import partial
from itertools import groupby
from typing import Any, Literal

from msgspec import Struct
from msgspec.structs import replace

from rowlift.catalog import Catalog
from rowlift.engine.ledger import INPUT_OP, Trail
from rowlift.engine.lower import has_output
from rowlift.engine.operations import Collect, Emit, Map
from rowlift.engine.plan import OUTPUT, Need, Plan, Policy
from rowlift.engine.result import Result
from rowlift.engine.stand_ins import portable
from rowlift.io.formats.messages import syntax_of
from rowlift.model import secrets
from rowlift.model.errors import PipelineError, Place, Problem
from rowlift.model.flow import Columnar, Lineage, Original, Part, Shape
from rowlift.model.messages import JSON, Message
from rowlift.model.rejects import INPUT, Reject
from rowlift.model.specs import Endpoint, PipelineSpec
from rowlift.model.types import Row
from rowlift.runtime.dry_runs.head import FirstRecords
from rowlift.runtime.dry_runs.running import DryRun, dry_plan, dry_run, stand_ins
from rowlift.runtime.endpoints import Inputs, with_format
from rowlift.runtime.options import Options
from rowlift.runtime.workers.pool import Pool

Outcome = Literal["kept", "filtered", "rejected", "split", "merged"]


class Body(Struct, frozen=True):
    """A message as it can be shown, with secrets hidden. It has either `text` or `base64`."""

    content_type: str
    device: str | None
    path: str
    time: int
    """Nanoseconds since 1970."""
    size: int
    text: str | None = None
    base64: str | None = None


class Change(Struct, frozen=True):
    """One record at one step. A record that fans out has one for each child."""

    line: int
    before: Row
    """The record before the step. Like `after`, it is empty if the payload is not a record."""
    after: Row | None
    outcome: Outcome = "kept"
    """An array that is `split` ends here, and its elements start at the first step."""
    problems: tuple[Problem, ...] = ()
    place: Place | None = None
    """The line of the user's code that failed."""
    before_message: Body | None = None
    """None where neither the input nor any step deals in messages."""
    after_message: Body | None = None
    raw: str | None = None
    """What could not be read as a record, with secrets hidden."""
    source: str | None = None
    """The input that `line` is in, where the records come from more than one."""
    chunk: int = 0

    @property
    def position(self) -> tuple[int, int]:
        """Orders the records of all inputs."""
        return self.chunk, self.line

    @property
    def changed(self) -> bool:
        if self.after is None:
            return False
        old, new = self.before_message, self.after_message
        if old and new and self.before:
            # A record that is only written again, with other spacing, has not changed.
            old = replace(old, size=new.size, text=new.text, base64=new.base64)
        return differs(self.before, self.after) or old != new


class StepPreview(Struct, frozen=True):
    number: int
    """From 1. The input is 0, and shows only what could not be read or the route passed over.

    The output follows the last step, and is there only if it rejects a record.
    """
    name: str
    changes: list[Change]
    absent: list[str] = []
    """The step's fields that none of these records has."""
    delivers: bool = False
    delivered: list[Row | Body] = []
    """What its destination would receive: records, or messages if it takes those."""
    not_called: bool = False
    """Whether its transformer uses the network, and so passed each message on unchanged."""
    on_payloads: bool = False
    """Whether it works on whole payloads, and not on their fields."""
    merges: bool = False
    """Whether it makes new records, which have no `before`, out of those that it `merged`."""
    notes: list[str] = []
    """For a step over many records, what these few can and cannot show."""
    sorts: bool = False


def differs(before: Any, after: Any) -> bool:
    """A stricter `!=`: 1, 1.0 and True differ, as do 1.5 and 1.50. NaN equals NaN."""
    pairs = [(before, after)]
    while pairs:
        old, new = pairs.pop()
        try:
            if old is not new and repr(old) != repr(new):
                return True
        # Python prints neither an integer of thousands of digits nor a very deep list.
        except (ValueError, RecursionError):
            if type(old) is not type(new):
                return True
            if isinstance(old, dict):
                old, new = list(old.items()), list(new.items())
            if isinstance(old, list | tuple) and len(old) == len(new):
                pairs += zip(old, new, strict=True)
            elif old != new:
                return True
    return False


def body_of(message: Message) -> Body:
    kind, payload = message.content_type, message.payload
    body = Body(kind, message.device, message.path, message.time, len(payload))
    text = payload.decode(errors="surrogateescape")
    hidden = secrets.redact(text)
    readable = text == payload.decode(errors="replace")
    if readable and (syntax_of(kind) == JSON or kind.startswith("text/")):
        return replace(body, text=hidden)
    return replace(body, base64=b64encode(hidden.encode(errors="surrogateescape")).decode())


class _AsRows(Struct, frozen=True):
    def encode(self, records: list[Row] | Columnar, shape: Shape) -> Part:
        return Part(portable(records), len(records))


def preview(
    spec: PipelineSpec,
    catalog: Catalog,
    options: Options,
    pool: Pool,
    *,
    records: int,
    last_step: int | None = None,
    call_out: bool = False,
) -> list[StepPreview]:
    """Preview the steps on the input that the pipeline and the options name."""
    inputs = Inputs(spec, catalog, options)
    source = FirstRecords(inputs.open, spec.limits, records)
    try:
        return preview_source(
            with_default_output(spec, inputs),
            catalog,
            source,
            pool,
            timeout=options.timeout,
            last_step=last_step,
            call_out=call_out,
        )
    finally:
        source.release()


def with_default_output(spec: PipelineSpec, inputs: Inputs) -> PipelineSpec:
    """Add the output and the format that a run would choose, if the pipeline names none."""
    if spec.output or not has_output(spec):
        return spec
    return replace(spec, output=with_format(Endpoint(), inputs.format))


def preview_source(
    spec: PipelineSpec,
    catalog: Catalog,
    source: FirstRecords,
    pool: Pool,
    *,
    timeout: float,
    last_step: int | None = None,
    call_out: bool = False,
) -> list[StepPreview]:
    """Preview the steps and deliver nothing. Network transformers run only with `call_out`."""
    names = [name for name, _ in groupby(step.name for step in spec.steps)]
    if last_step is not None and last_step > len(names):
        raise PipelineError(f"there is no step {last_step}", f"the steps are 1 to {len(names)}")
    names, output = names[:last_step], last_step is None and spec.output is not None
    spec = replace(spec, steps=tuple(step for step in spec.steps if step.name in names))
    policy = Policy(timeout=timeout, call_out=call_out, trace=True)
    plan = dry_plan(spec, catalog, policy, output=output)
    done = dry_run(plan, source, pool, stand_ins(plan, spec, catalog, _AsRows()))
    results, heads = [result for _, result in done.results], source.heads
    several = len({head.source for head in heads}) > 1
    places = [(head.source if several else None, head.first_line) for head in heads]
    # A record that was only sorted has kept its own line.
    places += [
        (None, first_line * done.plan.ops[result.after].merges)
        for first_line, result in done.results
        if result.after is not None
    ]
    found = {need for result in results for need in result.found}
    told = (
        _Told(done.plan, result, *place, chunk, found).of(names, output=output)
        for chunk, (place, result) in enumerate(zip(places, results, strict=True))
    )
    steps = (_joined(parts) for parts in zip(*told, strict=True))
    return [_of_set(it, done, source.whole) for it in steps if _says_anything(it, names)]


def _of_set(step: StepPreview, done: DryRun, whole: bool) -> StepPreview:
    """Finish a step over many records, whose records went in and came out in different results."""
    op = next((it for it in done.plan.ops if it.collects and it.step == step.name), None)
    if op is None:
        return step
    changes = step.changes
    if sorts := op.ends_segment and not op.merges:
        kept = Counter((it.line, ascii(it.before)) for it in changes if it.outcome == "kept")
        changes = [it for it in changes if it.outcome != "merged"]
        for change in (it for it in step.changes if it.outcome == "merged"):
            kept[same := (change.line, ascii(change.before))] -= 1
            changes += [replace(change, outcome="filtered")] if kept[same] < 0 else []
    seen = f"it saw only the first {done.report.read:,} records, and a run gives it them all"
    notes = [] if whole else [seen]
    if omitted := done.report.omitted.get(step.name):
        rejects = f"{omitted:,} rejected record{'s' * (omitted > 1)}"
        notes.append(f"its totals omit {rejects}, so a run fails unless --max-rejects allows that")
    if op.has_window:
        notes.append("every window is shown closed, and no record is late, as in a run on a file")
    notes += [
        f"{'passes' if it.passed else 'fails'} on these: expected {it.check}; found {it.found}"
        + "".join(f"\n    {example}" for example in it.examples)
        for it in done.report.checks
        if it.step == step.name
    ]
    judged = sum(it.step == step.name for it in done.report.checks)
    if isinstance(op, Collect) and judged < len(getattr(op.spec, "checks", ())):
        notes.append("the checks against the footer are left out, since it lies beyond these")
    return replace(step, changes=changes, merges=op.merges, notes=notes, sorts=sorts)


def _joined(parts: tuple[StepPreview, ...]) -> StepPreview:
    return replace(
        parts[0],
        changes=[change for part in parts for change in part.changes],
        absent=list(dict.fromkeys(name for part in parts for name in part.absent)),
        delivered=[item for part in parts for item in part.delivered],
    )


def _says_anything(step: StepPreview, names: list[str]) -> bool:
    if step.number > len(names):
        return any(change.outcome == "rejected" for change in step.changes)
    return bool(step.number or step.changes)


class _Told:
    """One chunk's trace, step by step."""

    def __init__(
        self,
        plan: Plan,
        result: Result,
        source: str | None,
        first_line: int,
        chunk: int,
        found: set[Need],
    ) -> None:
        """`found` are the fields that some chunk has."""
        assert result.trace
        self._plan, self._result, self._trace = plan, result, result.trace
        self._first_line = first_line
        self._change = partial(Change, source=source, chunk=chunk)
        self._absent = [need for need in result.missed if need not in found]
        self._after: dict[int, dict[Lineage, Trail]] = {}
        for trail in self._trace.trails:
            self._after.setdefault(trail.op, {})[trail.lineage] = trail

    def of(self, names: list[str], *, output: bool) -> list[StepPreview]:
        before = self._after.get(INPUT_OP, {})
        turned_away = self._trace.unrouted | self._failed(INPUT).keys()
        changes = [
            self._unread(original, reject)
            for origin, original, reject in self._trace.rejects
            if origin is None
        ] + self._changes(INPUT, {it: before[it] for it in turned_away}, {}, set())
        changes.sort(key=lambda change: change.line)
        steps = [StepPreview(0, INPUT, changes)]
        before = {lineage: it for lineage, it in before.items() if lineage not in turned_away}
        start = 0 if self._result.after is None else self._result.after + 1
        reached = not start
        for number, name in enumerate(names, 1):
            ops = [index for index, op in enumerate(self._plan.ops) if op.step == name]
            uncalled = {lineage for lineage, index in self._trace.uncalled if index in ops}
            before = {lineage: it for lineage, it in before.items() if lineage not in uncalled}
            if ops and (ops[0] < start or self._plan.ops[ops[0]].ends_segment):
                changes = self._at_a_boundary(name, ops, start, before)
                steps.append(StepPreview(number, name, changes))
                made = ops[0] < start and self._plan.ops[ops[0]].has_window
                left = self._after.get(ops[-1], {}) if made else {}
                before, reached = before if ops[-1] < start else left, ops[-1] + 1 >= start
                continue
            after = self._left_by(ops[-1], before) if ops else before
            arrays = {lineage for lineage, index in self._trace.arrays if index in ops}
            changes = self._changes(name, before, after, arrays) if ops or reached else []
            step = StepPreview(number, name, changes)
            steps.append(self._described(step, ops))
            before = after
        if output:
            changes = self._changes(OUTPUT, before, before, set())
            steps.append(StepPreview(len(names) + 1, OUTPUT, changes))
        return steps

    def _at_a_boundary(
        self, name: str, ops: list[int], start: int, before: dict[Lineage, Trail]
    ) -> list[Change]:
        """The records that went into a step that takes them all, or else those that came out."""
        if ops[-1] < start:
            changes = self._changes(name, before, before, set()) if ops[-1] + 1 == start else []
            new = self._plan.ops[ops[0]].merges
            return (
                [replace(it, before={}, before_message=None) for it in changes] if new else changes
            )
        if ops[0] < start and self._plan.ops[ops[0]].has_window:
            changes = self._changes(name, before, self._after.get(ops[-1], {}), set())
            return [replace(it, before={}, before_message=None) for it in changes]
        changes = self._changes(name, before, {}, set())
        if ops[0] < start:
            # Between its two halves, an aggregate's functions can only reject groups.
            return [it for it in changes if it.outcome == "rejected"]
        return [replace(it, outcome="merged") if it.outcome == "filtered" else it for it in changes]

    def _unread(self, original: Original, reject: Reject) -> Change:
        text = (original.raw or original.record or b"").decode(errors="backslashreplace")
        raw = secrets.redact(text.rstrip("\r\n")) or None
        return self._change(
            self._first_line + original.line, {}, None, "rejected", reject.errors, raw=raw
        )

    def _left_by(self, index: int, before: dict[Lineage, Trail]) -> dict[Lineage, Trail]:
        op = self._plan.ops[index]
        # A last destination of records is given them all at once, which leaves no trail.
        passes_all = op.port is not None and not self._plan.ports[op.port].messages
        return self._after.get(index, before if passes_all else {})

    def _described(self, step: StepPreview, indices: list[int]) -> StepPreview:
        ops = [op for it in indices if isinstance(op := self._plan.ops[it], Map | Emit)]
        ports = [op.port for op in ops if op.port is not None]
        parts = [self._result.parts[port] for port in ports if port in self._result.parts]
        given = [item for part in parts for item in part.data]
        return replace(
            step,
            absent=[need.name for need in self._absent if need.op in indices],
            delivers=bool(ports),
            delivered=[body_of(it) if isinstance(it, Message) else it for it in given],
            not_called=any(op.skipped for op in ops),
            on_payloads=any(op.role == "payload" for op in ops),
        )

    def _failed(self, step: str) -> dict[Lineage, tuple[Problem, ...]]:
        return {
            (origin, reject.child): reject.errors
            for origin, _, reject in self._trace.rejects
            if origin is not None and reject.step == step
        }

    def _changes(
        self,
        step: str,
        before: dict[Lineage, Trail],
        after: dict[Lineage, Trail],
        arrays: set[Lineage],
    ) -> list[Change]:
        failed = self._failed(step)
        heirs: dict[Lineage, list[Lineage]] = {}
        for origin, child in sorted(after.keys() | failed.keys()):
            ancestry = ((origin, child[:depth]) for depth in range(len(child), -1, -1))
            # A replay's reject names a child, whose parent may be the one that failed now.
            if parent := next((it for it in ancestry if it in before), None):
                heirs.setdefault(parent, []).append((origin, child))
        changes = []
        for lineage in sorted(before):
            old = before[lineage]
            line = self._first_line + self._trace.lines[lineage[0]]
            ended = self._change(line, old.row, None, "filtered", before_message=_body(old))
            if lineage in arrays:
                changes.append(replace(ended, outcome="split"))
            elif lineage not in heirs:
                changes.append(ended)
            for heir in heirs.get(lineage, ()):
                if heir in failed:
                    place = self._trace.places.get((heir, step))
                    change = replace(ended, outcome="rejected", problems=failed[heir], place=place)
                else:
                    new = after[heir]
                    change = replace(ended, outcome="kept", after=new.row, after_message=_body(new))
                changes.append(change)
        return changes


def _body(trail: Trail) -> Body | None:
    return body_of(trail.message) if trail.message else None
