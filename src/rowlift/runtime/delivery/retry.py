"""The one retry policy. It never sleeps: it says how long its caller should.

- An outage holds everything back, for a wait that doubles, or for as long as was asked.
- A message that is refused for now holds back only its own device.
- It becomes a reject once it has failed `TRIES` times, some of them while others passed. If no
  other device has traffic, this device's next message is sent to test whether the destination is
  up. The failing message is never sent after that one, so the device's order holds.
"""

from __future__ import annotations

import time
from collections import deque
from collections.abc import Callable, Iterable, KeysView, Sequence
from itertools import islice, starmap

from msgspec import Struct, field

from rowlift.model import secrets
from rowlift.model.backoff import backoff
from rowlift.model.delivery import Outage, Refusal
from rowlift.model.errors import Problem
from rowlift.model.flow import MessageSink
from rowlift.model.messages import Message
from rowlift.runtime.delivery.batches import Line, PendingMessage, cut

TRIES = 8
_MOST_OVERTAKEN = 3
_STRIKES = 4


class AttemptOutcome(Struct):
    """What one attempt settled, by ticket. All other messages are still waiting."""

    delivered: list[int] = field(default_factory=list)
    rejected: list[tuple[int, Problem]] = field(default_factory=list)
    error: str | None = None
    """Why some messages have to be tried again. Like the problems, it holds no secret."""
    denied: bool = False
    """Whether the destination refused the credentials."""


class _Suspect(Struct):
    """The retry state of the first message of a held device."""

    passes: int
    """How many messages the destination had taken before this one first failed."""
    strikes: int = 0
    """The message's failures since other messages began to pass, which rules out an outage."""
    due: float = 0
    problem: Problem | None = None
    overtake: bool = False
    """Whether the next attempt sends a later message of the device, to test the destination."""


class Sender:
    """Sends what it is given through one writer. Used by one thread at a time.

    Its caller loops: `add` what is new, wait `delay` seconds, `attempt`, and record the outcome.
    """

    def __init__(self, writer: MessageSink, clock: Callable[[], float] = time.monotonic) -> None:
        self._writer, self._clock = writer, clock
        self._line = Line()
        self._suspects: dict[str | None, _Suspect] = {}
        self._passes = 0
        self._setbacks = 0
        """Failures since the last success, leaving out those of messages that had failed before."""
        self._resume = 0.0

    def __len__(self) -> int:
        return len(self._line)

    @property
    def held(self) -> KeysView[str | None]:
        """The devices whose messages wait behind one that is failing."""
        return self._line.held

    def add(self, messages: Iterable[tuple[int, Message]]) -> None:
        """Queue messages in order, each with its ticket."""
        self._line.add(starmap(PendingMessage, messages))

    @property
    def delay(self) -> float:
        """The seconds until the next attempt is due. More messages may shorten it."""
        dues = () if self._line.has_free else (it.due for it in self._suspects.values())
        return max(max(self._resume, min(dues, default=0)) - self._clock(), 0)

    def attempt(self) -> AttemptOutcome:
        """Make one call to the sink. No message is lost, whatever the call raises."""
        now = self._clock()
        soonest = min((it.due for it in self._suspects.values()), default=now)
        latest = now if self._line.has_free else max(now, soonest)
        due = [device for device, it in self._suspects.items() if it.due <= latest]
        try:
            for device in due:
                if self._suspects[device].overtake:
                    return self._overtake(device)
            return self._send(due)
        except Outage as outage:
            self._set_back(outage.after)
            return AttemptOutcome(error=secrets.redact(outage.cause), denied=outage.denied)

    def _send(self, due: list[str | None]) -> AttemptOutcome:
        line, batching = self._line, self._writer.batching
        if due:
            batch = cut(deque(line.of(device)[0] for device in due), batching)
            for pending in batch:
                line.of(pending.message.device).popleft()
        elif not (batch := line.take(batching)):
            return AttemptOutcome()
        try:
            refusals = self._writer.send([pending.message for pending in batch])
        except BaseException:
            line.put_back(batch)
            raise
        outcome = self._settle(batch, refusals)
        if outcome.error and not (due or outcome.delivered):
            self._set_back(None)
        return outcome

    def _settle(self, batch: list[PendingMessage], refusals: Sequence[Refusal]) -> AttemptOutcome:
        refused = {refusal.position: refusal for refusal in refusals}
        outcome = AttemptOutcome([it.ticket for at, it in enumerate(batch) if at not in refused])
        passes = self._passes
        if outcome.delivered:
            self._passes, self._setbacks = passes + len(outcome.delivered), 0
        again: list[PendingMessage] = []
        # A device's later messages may have been refused only to keep its order.
        firsts: dict[str | None, Refusal] = {}
        for at, refusal in sorted(refused.items()):
            if refusal.retry:
                again.append(batch[at])
                firsts.setdefault(batch[at].message.device, refusal)
            else:
                outcome.rejected.append((batch[at].ticket, redacted(refusal.problem)))
        self._line.put_back(again)
        if self._suspects:
            for device in {it.message.device for it in batch}.difference(firsts):
                self._acquit(device)
        self._line.hold(firsts)
        for device, refusal in firsts.items():
            self._suspects.setdefault(device, _Suspect(passes if refusal.alone else self._passes))
            self._blame(device, refusal, outcome)
        return outcome

    def _blame(self, device: str | None, refusal: Refusal, outcome: AttemptOutcome) -> None:
        suspect, waiting = self._suspects[device], self._line.of(device)
        suspect.problem = redacted(refusal.problem)
        outcome.error = suspect.problem.message
        if refusal.after is not None:
            # Throttling is not the message's fault, so it does not count as a failure.
            self._set_back(refusal.after)
            return
        waiting[0].failures += 1
        suspect.due = self._clock() + backoff(waiting[0].failures)
        others_pass = self._passes > suspect.passes and not self._setbacks
        suspect.strikes += others_pass
        if waiting[0].failures < TRIES:
            return
        if others_pass and suspect.strikes >= _STRIKES:
            outcome.rejected.append(_given_up(waiting.popleft(), suspect))
            self._acquit(device)
        elif len(waiting) > 1 and not others_pass:
            # Send the next message at once, so that the destination cannot recover in between.
            suspect.overtake, suspect.due = True, 0

    def _overtake(self, device: str | None) -> AttemptOutcome:
        suspect, waiting = self._suspects[device], self._line.of(device)
        suspect.overtake, suspect.due = False, self._clock() + backoff(waiting[0].failures)
        # Choose the message with the fewest failures, so any that it skips has been refused too.
        pending = min(islice(waiting, 1, 1 + _MOST_OVERTAKEN), key=lambda it: it.failures)
        for refusal in self._writer.send([pending.message]):
            problem = redacted(refusal.problem)
            if not refusal.retry:
                waiting.remove(pending)
                return AttemptOutcome(rejected=[(pending.ticket, problem)])
            pending.failures += 1
            if refusal.after is not None:
                self._set_back(refusal.after)
            return AttemptOutcome(error=problem.message)
        outcome = AttemptOutcome([pending.ticket])
        while (first := waiting.popleft()) is not pending:
            outcome.rejected.append(_given_up(first, suspect))
        self._passes, self._setbacks = self._passes + 1, 0
        self._acquit(device)
        return outcome

    def give_up(self) -> list[tuple[int, Problem]]:
        """Reject what is left, if each message is a device's last and was refused itself."""
        waiting = [self._line.of(device)[0] for device in self._suspects]
        if len(waiting) < len(self) or not all(it.failures for it in waiting):
            return []
        return [
            _given_up(it, self._suspects[it.message.device], "until the run stopped waiting")
            for it in waiting
        ]

    def _acquit(self, device: str | None) -> None:
        if self._suspects.pop(device, None):
            self._line.release(device)

    def _set_back(self, after: float | None) -> None:
        self._setbacks += 1
        self._resume = max(self._resume, self._clock() + backoff(self._setbacks, after))


def _given_up(
    pending: PendingMessage, suspect: _Suspect, when: str = "while other messages were taken"
) -> tuple[int, Problem]:
    assert suspect.problem
    why = f"{suspect.problem.message}; it kept failing {when}"
    return pending.ticket, Problem(suspect.problem.field, suspect.problem.code, why)


def redacted(problem: Problem) -> Problem:
    name = problem.field and secrets.redact(problem.field)
    return Problem(name, problem.code, secrets.redact(problem.message))
