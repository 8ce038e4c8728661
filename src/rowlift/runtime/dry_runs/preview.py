"""What each step does to each of the first records of an input."""

from __future__ import annotations

from base64 import b64encode
from functools import partial
from itertools import groupby
from typing import Any, Literal

from msgspec import Struct
from msgspec.structs import replace

from rowlift.catalog import Catalog
from rowlift.engine.ledger import INPUT_OP, Trail
from rowlift.engine.lower import has_output
from rowlift.engine.operations import Emit, Map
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
from rowlift.runtime.dry_runs.head import FirstRecords, Head
from rowlift.runtime.dry_runs.running import dry_plan, dry_run, stand_ins
from rowlift.runtime.endpoints import Inputs, with_format
from rowlift.runtime.options import Options
from rowlift.runtime.workers.pool import Pool

Outcome = Literal["kept", "filtered", "rejected", "split"]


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
    found = {need for result in results for need in result.found}
    told = (
        _Told(done.plan, result, head, chunk, named=several, found=found).of(names, output=output)
        for chunk, (head, result) in enumerate(zip(heads, results, strict=True))
    )
    return [
        step for parts in zip(*told, strict=True) if _says_anything(step := _joined(parts), names)
    ]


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
        self, plan: Plan, result: Result, head: Head, chunk: int, *, named: bool, found: set[Need]
    ) -> None:
        """`found` are the fields that some chunk has."""
        assert result.trace
        self._plan, self._result, self._trace = plan, result, result.trace
        self._first_line = head.first_line
        self._change = partial(Change, source=head.source if named else None, chunk=chunk)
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
        for number, name in enumerate(names, 1):
            ops = [index for index, op in enumerate(self._plan.ops) if op.step == name]
            uncalled = {lineage for lineage, index in self._trace.uncalled if index in ops}
            before = {lineage: it for lineage, it in before.items() if lineage not in uncalled}
            after = self._left_by(ops[-1], before) if ops else before
            arrays = {lineage for lineage, index in self._trace.arrays if index in ops}
            step = StepPreview(number, name, self._changes(name, before, after, arrays))
            steps.append(self._described(step, ops))
            before = after
        if output:
            changes = self._changes(OUTPUT, before, before, set())
            steps.append(StepPreview(len(names) + 1, OUTPUT, changes))
        return steps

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
