"""What comes back from one chunk."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence
from operator import attrgetter
from typing import TYPE_CHECKING, Any

from msgspec import Struct
from msgspec.structs import replace

from rowlift.engine.concealment import told
from rowlift.engine.fan_outs import FanOuts
from rowlift.engine.gathered import GatheredRows
from rowlift.engine.ledger import INPUT_OP, Failure, Ledger, Trail
from rowlift.engine.lineages import Lineages
from rowlift.engine.plan import Need, Plan
from rowlift.engine.remainders import Batch
from rowlift.model.calls import CallCounts
from rowlift.model.errors import Place, Problem
from rowlift.model.flow import Decoded, Lineage, Original, Part, Replay
from rowlift.model.functions import Change
from rowlift.model.identities import Identity, Siblings
from rowlift.model.rejects import INPUT, Reject

if TYPE_CHECKING:
    from rowlift.io.rejects import Packed
    from rowlift.steps.sets.pieces import Piece

_VAGUE_CODES = ("exception", "crash")
_LONGEST_KIND = 80
_INDEX = re.compile(r"\[\d+\]")

Reason = tuple[str, str | None, str, str]
"""A step, a field, a code, and the class of an exception or the manner of a crash."""
Rejected = tuple[int | None, Original, Reject]
"""A reject with its origin, which is None for a record that could not be read, and its original."""


class Tally(Struct):
    """One port's account: read + added = written + filtered + rejected + merged."""

    written: int = 0
    filtered: int = 0
    rejected: int = 0
    added: int = 0
    """Records gained by fanning out, and those that came out of a merge."""
    merged: int = 0
    """Records that went into an aggregate or a query."""


class Lifting(Struct, frozen=True):
    """How an operation fared in the column lane."""

    rows: int
    in_python: int
    reason: str | None = None
    """Why the operation was not lifted, if it was not."""
    place: Place | None = None
    mapped: tuple[str, ...] = ()
    """The library functions that were called for each value, while the rest was lifted."""
    branch: str | None = None
    """Why the rows that reach `place` run in Python, though the operation was lifted."""


class RecordTrace(Struct, frozen=True):
    """Each record's way through the steps, for a preview."""

    lines: list[int]
    """The line of each origin, counted from 0 at the start of the chunk."""
    trails: list[Trail]
    rejects: list[Rejected]
    places: dict[tuple[Lineage, str], Place]
    """By record and step, the line of code that failed."""
    arrays: set[tuple[Lineage, int]]
    """Each array that was split, with the operation that split it."""
    unrouted: set[Lineage]
    """The messages that the route did not match."""
    uncalled: set[tuple[Lineage, int]]
    """Each record that went no further, with the operation whose call it was spared."""


class Result(Struct, frozen=True, kw_only=True):
    parts: dict[int, Part]
    tallies: list[Tally]
    read: int
    skipped: int
    line_count: int
    size: int
    rejected: int
    rejects: Packed | None
    reasons: dict[Reason, tuple[int, str]]
    """For each reason, its count and its first message, without any concealed value."""
    lifting: dict[int, Lifting]
    found: frozenset[Need]
    """The plan's needs that some record meets."""
    missed: dict[Need, frozenset[str]]
    """The needs that no record meets, each with the fields that the records do have."""
    lacking: dict[tuple[str, str], int] = {}
    """By step and field, how many records came to the step without it."""
    calls: CallCounts | None = None
    trace: RecordTrace | None = None
    dropped: list[tuple[int, Reject]] = []
    """In place of `rejects` for a served plan, whose caller has the originals: each by origin."""
    filtered: int = 0
    """How many records the route, or a step that is not one destination's own, filtered out."""
    diverged: str | None = None
    """Why the worker that first got this chunk had to pass it on."""
    fan_outs: FanOuts | None = None
    """The chunk's fan-outs, kept only if a port may yet refuse one of their children."""
    rest: Sequence[Batch] = ()
    """Further tasks for the same chunk, whose results must follow this one."""
    following: Sequence[tuple[Any, Result]] = ()
    """The windows that the chunk closed, as chunks with their results, which follow this one."""
    open_windows: int | None = None
    last: bool = True
    """Whether no further result is for the same chunk."""
    pieces: dict[int, Piece] = {}
    """By operation, what the steps over many records keep of the chunk."""
    after: int | None = None
    """The operation whose result the chunk was a part of, if it was not a part of the input."""
    lines: Lineages | None = None
    """For a chunk of sorted records, the line at which each was read, in place of its origin."""
    replayed: dict[int, bytes] = {}
    """By origin, the key of each reject that a replay read."""
    merged: dict[int, list[bytes]] = {}
    """By port, the keys of the replayed rejects that windows before it have taken."""
    changes: dict[str, list[Change]] = {}
    """By owner, what steps have added to their state, if the plan has saved state."""


def tallies_of(ledger: Ledger, unreadable: int) -> list[Tally]:
    tallies = []
    rejected = Counter(it.op for it in ledger.failures if it.missed_from is None)
    stopped = Counter(it.missed_from for it in ledger.failures)
    line = Tally(rejected=unreadable)
    for index, op in enumerate(ledger.plan.ops):
        line.filtered += ledger.left[index]
        line.rejected += stopped[index]
        line.added += ledger.joined[index]
        here = Tally(
            filtered=line.filtered + ledger.filtered[index],
            rejected=line.rejected + rejected[index],
            added=line.added + ledger.added[index],
        )
        if op.port is not None:
            here.written = ledger.parts[op.port].count if op.port in ledger.parts else 0
            tallies.append(here)
        else:
            line = here
    return tallies


def filtered_by(ledger: Ledger) -> int:
    counts = zip(ledger.plan.ops, ledger.filtered, strict=True)
    return ledger.left[0] + sum(count for op, count in counts if not op.emits)


def lacking_in(ledger: Ledger) -> dict[tuple[str, str], int]:
    plan = ledger.plan
    counts = zip(plan.named, ledger.lacking, strict=True)
    return {(plan.ops[need.op].step, need.name): count for need, count in counts if count}


def step_of(plan: Plan, index: int) -> str:
    return INPUT if index == INPUT_OP else plan.ops[index].step


def _in_order(ledger: Ledger) -> list[Failure]:
    # Two sorts make no key for each failure, which would keep the garbage collector busy.
    return sorted(sorted(ledger.failures, key=attrgetter("op")), key=attrgetter("lineage"))


def dropped_by(ledger: Ledger) -> list[tuple[int, Reject]]:
    """The chunk's rejects in input order, each with its origin."""
    plan, dropped = ledger.plan, []
    present: tuple[Identity, ...] = ()
    keyed = [at for at, op in enumerate(plan.ops) if op.key] if ledger.failures else []
    kinds = {(it.op, it.missed_from) for it in ledger.failures}
    missed_by = {kind: _ports_missed(plan, *kind) for kind in kinds}
    if parents := {it.lineage[0] for it in ledger.failures if it.lineage[1]}:
        ledger.fan_outs.write_out(parents)
    for failure in _in_order(ledger):
        origin, child = failure.lineage
        if origin in ledger.stranded:
            dropped.append((origin, Reject.unrun(failure.problems, ledger.replays[origin])))
            continue
        missed = missed_by[failure.op, failure.missed_from]
        siblings: tuple[Siblings, ...] = ()
        if child:
            op = plan.ops[failure.op]
            port = op.port
            siblings = ledger.fan_outs.siblings(failure.lineage, port)
        if replay := ledger.replay_of(failure.lineage):
            # What the first run delivered stays delivered, wherever this one fails.
            if len(replay.child) > len(child):
                child, siblings = replay.child, replay.siblings
            if owed := replay.destinations:
                missed = tuple(sorted(owed if missed is None else owed.intersection(missed)))
            elif owed is not None:
                missed = ()
        # The server adds its own identities, which have lasting ids.
        if missed and not (present or plan.policy.served):
            from rowlift.engine.destinations import identities

            present = identities(plan)
        step, errors = step_of(plan, failure.op), tuple(failure.problems)
        among = present if missed else ()
        counted = _counted(plan, keyed, failure.op, replay) if keyed else ()
        reject = Reject(step, errors, child, missed, (), False, among, siblings, counted)
        dropped.append((origin, reject))
    return dropped


def _counted(plan: Plan, keyed: list[int], index: int, replay: Replay | None) -> tuple[int, ...]:
    """Which of the `keyed` operations have had a record that failed at this one."""
    goes_on = index != INPUT_OP and plan.ops[index].emits
    passed = {place for place, at in enumerate(keyed) if at < index or (goes_on and at > index)}
    return tuple(sorted(passed.union(replay.counted if replay else ())))


def rejects_of(
    ledger: Ledger, decoded: Decoded, unreadable: Sequence[tuple[Original, Problem]] = ()
) -> list[Rejected]:
    """The ledger's failures as rejects without originals, in input order."""
    dropped = dropped_by(ledger)
    origins = list(dict.fromkeys(origin for origin, _ in dropped))
    originals = dict(zip(origins, decoded.originals(origins) if origins else (), strict=True))
    rejects: list[Rejected] = [(origin, originals[origin], it) for origin, it in dropped]
    if any(it.received for it in ledger.failures) and not ledger.plan.policy.trace:
        rejects = list(map(_as_received, rejects, _in_order(ledger)))
    if unreadable:
        rejects += [(None, raw, Reject(INPUT, (problem,))) for raw, problem in unreadable]
        rejects.sort(key=lambda it: it[1].line)
    if isinstance(decoded, GatheredRows):
        return [(origin, decoded.placed(original), it) for origin, original, it in rejects]
    return rejects


def _as_received(rejected: Rejected, failure: Failure) -> Rejected:
    if failure.received is None:
        return rejected
    (origin, given, reject), (original, depth) = rejected, failure.received
    reject = replace(reject, child=reject.child[depth:], siblings=reject.siblings[depth:])
    return origin, replace(original, line=given.line, source=given.source), reject


def _ports_missed(plan: Plan, index: int, start: int | None) -> tuple[str, ...] | None:
    if start is not None:
        beyond = plan.ops[start:]
    else:
        beyond = plan.ops[index : index + 1 if plan.ops[index].emits else None]
    missed = tuple(plan.ports[op.port].name for op in beyond if op.port is not None)
    return None if len(missed) == len(plan.ports) else missed


def reasons_of(plan: Plan, rejects: list[Rejected]) -> dict[Reason, tuple[int, str]]:
    reasons: dict[Reason, tuple[int, str]] = {}
    for _, _, reject in rejects:
        for problem in reject.errors:
            field = problem.field
            if field and "[" in field:
                field = _INDEX.sub("[]", field)
            kind = problem.message.partition(":")[0] if problem.code in _VAGUE_CODES else ""
            reason = reject.step, field, problem.code, kind[:_LONGEST_KIND]
            count, message = reasons.get(reason) or (0, told(plan, reject.step, problem))
            reasons[reason] = count + 1, message
    return reasons
