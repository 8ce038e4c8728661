"""Brings a pipeline's state and its destinations to agree, before anything is read."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from itertools import count

from msgspec import Struct

from rowlift.model import secrets
from rowlift.model.delivery import Outage
from rowlift.model.errors import PipelineError, Place
from rowlift.model.flow import Commit, EpochSink, Shape, Sink
from rowlift.runtime.delivery.deadline import RetryDeadline
from rowlift.runtime.delivery.parts import Receipt, deliver
from rowlift.runtime.resuming.checkpoints import Checkpoints, Pending
from rowlift.runtime.resuming.staging import PartsCopy, StagedRejects
from rowlift.runtime.verdicts import Verdict

_RESET = "rowlift state --reset, which reads the whole input again"


class Destination(Struct, frozen=True):
    name: str
    key: str
    """It tells the destination from the pipeline's others, whatever their order."""
    open: Callable[[Shape], Sink]


def those_with_commits(destinations: Sequence[Destination], endless: bool) -> list[Destination]:
    """Raises if a destination neither stores commits nor delivers at once."""
    found = []
    for destination in destinations:
        sink = destination.open(Shape(endless=endless))
        sink.abort()
        if isinstance(sink, EpochSink) and not sink.immediate:
            found.append(destination)
        elif not sink.immediate:
            cause = f"{destination.name} is written whole, and this run adds to what it holds"
            raise PipelineError(cause, "write to a folder, a database or a table")
    return found


def refuse_edits(checkpoints: Checkpoints) -> None:
    """Raise if the pipeline would start afresh only because it was edited or moved."""
    for earlier in checkpoints.relatives() if checkpoints.is_new else ():
        own = checkpoints.identity
        what = "input" if own.source != earlier.source else "set of destinations"
        raise Verdict(
            f"this pipeline has written here before, with another {what}"
            if own.name == earlier.name
            else f'the pipeline "{earlier.name}" has written the same input here before',
            f"go on from there with rowlift state --adopt; or start apart with {_RESET}",
            Place(checkpoints.path),
        )


def recover(
    checkpoints: Checkpoints,
    destinations: Sequence[Destination],
    endless: bool,
    rejects: StagedRejects,
    deadline: RetryDeadline,
) -> list[str]:
    """Complete or drop a pending commit, and return what the user should hear of it all."""
    pending, lacking = checkpoints.pending, []
    with ExitStack() as stack:
        sinks, held = {}, {}
        for it in destinations:
            sink = it.open(Shape(endless=endless))
            stack.callback(sink.abort)
            assert isinstance(sink, EpochSink)
            sinks[it.key], held[it.key] = sink, _last_commit(it.name, sink, deadline)
        if checkpoints.head.trusting:
            checkpoints.trust(filter(None, held.values()))
        for it in destinations:
            _refuse_unknown(checkpoints, it, held[it.key])
        if pending and pending.writers and pending.commit not in held.values():
            pending = None
            checkpoints.intend(None)
        for it in destinations:
            if pending and it.key in pending.writers:
                if sinks[it.key].keeps_prepared:
                    sinks[it.key].finish(pending.commit)
                elif held[it.key] != pending.commit:
                    lacking.append(it)
    if pending:
        for it in lacking:
            _write_again(it, copy_for(checkpoints, it), pending.commit, deadline)
        conclude(checkpoints, pending, rejects)
    rejects.clear()
    for it in destinations:
        copy_for(checkpoints, it).clear()
    if pending:
        return ["completed the commit of a run that was cut off"]
    notes = []
    for it in destinations:
        found, taken = held[it.key], checkpoints.head.taken.get(it.key)
        if taken and not found:
            fix = "; rowlift state --reset writes it again" * (not endless)
            notes.append(f"{it.name} holds nothing of what earlier runs read{fix}")
        elif taken and found and found.token and found < taken:
            notes.append(f"{it.name} has lost its commits after number {found.number}")
    return notes


def copy_for(checkpoints: Checkpoints, destination: Destination) -> PartsCopy:
    return PartsCopy(checkpoints.beside(f"{destination.key}.parts"))


def conclude(checkpoints: Checkpoints, pending: Pending, rejects: StagedRejects | None) -> None:
    """The last steps of a commit that every destination has."""
    if rejects and pending.rejects_at is not None:
        rejects.publish(pending.rejects_at)
    checkpoints.apply(pending)
    if rejects:
        rejects.clear()


def _last_commit(name: str, sink: EpochSink, deadline: RetryDeadline) -> Commit | None:
    from rowlift.model.backoff import backoff

    deadline.renew()
    failures = count(1)
    while True:
        try:
            return sink.last_commit()
        except Outage as outage:
            delay = backoff(next(failures), outage.after)
            deadline.wait(name, secrets.redact(outage.cause), delay, denied=outage.denied)


def _refuse_unknown(
    checkpoints: Checkpoints, destination: Destination, held: Commit | None
) -> None:
    head, pending, name = checkpoints.head, checkpoints.pending, destination.name
    last = head.last
    if held and not held.token:
        if held in head.accepted or (not held.number and destination.key in head.taken):
            return
        raise Verdict(
            f"{name} holds records that no incremental run wrote, so they could be written twice",
            "to write it anew, delete it and use rowlift state --reset;"
            " to add the whole input to it, only use --reset",
            Place(checkpoints.path),
        )
    if held is None or held.number < last.number or held in (last, pending and pending.commit):
        return
    raise Verdict(
        f'{name} holds commit {held.number} of a pipeline named "{checkpoints.identity.name}",'
        " which this state lacks, so records could be written twice",
        "restore the state's folder, or name it with --state; rename this pipeline if that was"
        f" another; or use {_RESET}",
        Place(checkpoints.path),
    )


def _write_again(
    destination: Destination, copy: PartsCopy, commit: Commit, deadline: RetryDeadline
) -> None:
    items = copy.read()
    sink = destination.open(next(items))
    assert isinstance(sink, EpochSink)
    try:
        sink.begin(commit)
        for part, refused in items:
            deliver(destination.name, sink, part, deadline, receipt := Receipt(), str)
            # The originals are gone, so a record that is refused only now cannot become a reject.
            for problem in (it for at, it in receipt.refused if at not in refused):
                raise Verdict(
                    f"{destination.name} now refuses a record of a commit that it took before a"
                    f" run was cut off ({problem.code}, {problem.field or 'the whole record'})",
                    "undo the change to that destination, then run again",
                )
            if refused:
                sink.note_rejects()
        sink.prepare()
        sink.commit()
    finally:
        sink.abort()
