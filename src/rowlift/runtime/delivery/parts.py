"""A run's way to each destination: it writes a part, trying again for as long as it may."""

from __future__ import annotations

from collections.abc import Callable
from itertools import count

from msgspec import Struct, field

from rowlift.model import secrets
from rowlift.model.delivery import Outage
from rowlift.model.errors import Problem, RowliftError, RunError
from rowlift.model.flow import MessageSink, Part, Sink
from rowlift.runtime.delivery.deadline import RetryDeadline
from rowlift.runtime.verdicts import Verdict

Told = Callable[[str], str]


class Receipt(Struct):
    """What became of a part so far. It stays true if the write is cut short."""

    taken: int = 0
    refused: list[tuple[int, Problem]] = field(default_factory=list)
    filtered: int = 0
    confirmed: list[int] = field(default_factory=list)
    """The positions of the messages that were taken."""


def deliver(
    name: str, sink: Sink, part: Part, deadline: RetryDeadline, receipt: Receipt, told: Told
) -> None:
    """Write a part to a sink, with retries. `told` words a failure for the user."""
    deadline.renew()
    try:
        if isinstance(sink, MessageSink):
            _send(name, sink, part, deadline, receipt, told)
        else:
            _write(name, sink, part, deadline, receipt, told)
    except Exception as error:
        said = f"{type(error).__name__}: {error}"
        if isinstance(error, RowliftError | BrokenPipeError) or (cause := told(said)) == said:
            raise
        raise RunError(f"{name}: {cause}", "check the destination, then run again") from None


def _write(
    name: str, sink: Sink, part: Part, deadline: RetryDeadline, receipt: Receipt, told: Told
) -> None:
    for failures in count(1):
        try:
            refusals = sink.write(part) or ()
            break
        except Outage as outage:
            from rowlift.model.backoff import backoff

            error, denied = told(secrets.redact(outage.cause)), outage.denied
            delay = backoff(failures, outage.after)
        except RunError as failure:
            if (cause := told(failure.cause)) == failure.cause:
                raise
            # Replace the error's fix too, since it may be a trigger's hint that quotes a value.
            raise RunError(cause, "check the destination, then run again", failure.place) from None
        deadline.wait(name, error, delay, denied=denied)
    receipt.taken = part.count - len(refusals)
    receipt.filtered = sum(it.filtered for it in refusals)
    if refusals := [it for it in refusals if not it.filtered]:
        from rowlift.runtime.delivery.retry import redacted

        receipt.refused = [(it.position, redacted(it.problem)) for it in refusals]


def _send(
    name: str,
    writer: MessageSink,
    part: Part,
    deadline: RetryDeadline,
    receipt: Receipt,
    told: Told,
) -> None:
    from rowlift.runtime.delivery.retry import Sender

    sender = Sender(writer)
    sender.add(enumerate(part.data))
    error = ""
    while sender:
        outcome = sender.attempt()
        receipt.taken += len(outcome.delivered)
        receipt.confirmed += outcome.delivered
        receipt.refused += outcome.rejected
        if outcome.delivered or outcome.rejected:
            deadline.renew()
        error = told(outcome.error) if outcome.error else error
        if sender and (outcome.error or sender.delay):
            try:
                deadline.wait(name, error, sender.delay, denied=outcome.denied)
            except Verdict:
                # No later message can show whether the last one or the destination is at fault.
                if outcome.denied or not receipt.taken or not (last := sender.give_up()):
                    raise
                receipt.refused += last
                return
