"""Turns the requests for one function into calls, within its limits.

- Every request is answered exactly once, unless the run ends.
- A call that raises is tried again, and a batch that keeps raising is halved.
- A request whose retries are spent is held until another call succeeds, which shows that its
  record is at fault. If several fail and none succeeds, the service is down. Then one call at a
  time tests it, and once it is back the held requests start afresh.
"""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Callable
from contextvars import Context
from heapq import heappop, heappush
from itertools import count
from time import monotonic
from typing import Any, Protocol

from rowlift.engine.waiting.attempts import Attempt
from rowlift.engine.watch import Overtime, overtime
from rowlift.model.backoff import backoff
from rowlift.model.calls import CallCounts, Calls
from rowlift.model.errors import Invalid, Retry, RunError
from rowlift.model.functions import Loaded

_FAILURES_OF_AN_OUTAGE = 8
"""How many records must spend their retries, with no success beside them, to suggest an outage."""
_QUICK_RETRIES, _LONGEST_QUICK_WAIT = 2, 3.0
"""What a built-in transformer gets if `retries` is not set. Other messages wait meanwhile."""
_SECONDS_TO_YIELD = 1.0
_PACING_SLACK = 0.01
"""The seconds by which calls may catch up after a late timer. The period is longer by as much."""


class Request:
    """One record's use of the function."""

    __slots__ = ("_contents", "answer", "arguments", "context")

    def __init__(
        self,
        arguments: tuple[Any, ...],
        context: Context,
        answer: Callable[[Any, BaseException | None], None],
    ) -> None:
        self.arguments, self.context, self.answer = arguments, context, answer
        self._contents: dict[int, tuple[Any, Any]] = {}

    def remember(self) -> None:
        """Note what the arguments hold, so that a retry does not see the first try's changes."""
        values = list(self.arguments)
        for value in values:
            if type(value) in (dict, list, set) and id(value) not in self._contents:
                self._contents[id(value)] = value, value.copy()
                values += value.values() if type(value) is dict else value

    @property
    def changed(self) -> bool:
        return any(now != before for now, before in self._contents.values())

    def restore(self) -> None:
        for container, before in self._contents.values():
            container.clear()
            (container.extend if type(container) is list else container.update)(before)


class _Call:
    __slots__ = ("error", "failures", "requests", "started", "successes")

    def __init__(self, requests: list[Request]) -> None:
        self.requests, self.failures = requests, 0
        self.error: BaseException | None = None
        self.started = 0.0
        self.successes = -1
        """How many calls had succeeded when this one was first made."""


class Host(Protocol):
    """What a scheduler needs of the operation that is running."""

    counts: CallCounts
    timeout: float
    tolerates_outages: bool
    clock: float
    """Seconds that leave out the time for which the event loop was blocked."""

    def before_blocking(self) -> None: ...

    def leave_thread(self) -> None: ...

    def start_last(self) -> bool: ...

    def note_outage(self, error: BaseException, waited: float, delay: float) -> None: ...


class Scheduler:
    def __init__(self, function: Loaded, calls: Calls, *, is_async: bool, built_in: bool) -> None:
        self._function, self._is_async, self._calls = function, is_async, calls
        self.concurrency, self.batch = calls.concurrency or 1, calls.batch or 1
        self.window = calls.window
        self._quick = built_in and calls.retries is None
        self._retries = _QUICK_RETRIES if self._quick else calls.retries or 0
        self._repeats = bool(self._retries or calls.batch or calls.cache)
        rate = calls.rate
        self._interval = (rate.seconds + _PACING_SLACK) / rate.calls if rate else 0.0
        self._next_start = -math.inf
        self._asked: deque[Request] = deque()
        self._again: deque[_Call] = deque()
        self._later: list[tuple[float, int, _Call]] = []
        self._order = count()
        self._flying: dict[Attempt, _Call] = {}
        self.held: deque[_Call] = deque()
        self.known_good: Request | None = None
        """A call whose result is in the cache, to test the service with if there is no other."""
        self.has_answered = False
        self._successes = self._failing = self._probes = 0
        self._most_failing = _FAILURES_OF_AN_OUTAGE
        self._down_since: float | None = None
        self._next_probe = 0.0
        self._streak = 0
        """How many calls have failed since the last success, in ways that may pass."""
        self._gave_up = False
        """Whether no call has succeeded since an outage made it give its records up."""
        self.host: Host

    @property
    def uses_threads(self) -> bool:
        return self.concurrency > 1 and not self._is_async

    @property
    def is_idle(self) -> bool:
        pending = self._flying or self._asked or self._again or self._later
        return not pending and self._down_since is None

    def hurry(self) -> None:
        """Make at most one retry, and no long wait, since someone is watching."""
        self._quick, self._retries = True, min(self._retries, 1)

    def ask(self, request: Request) -> None:
        if self._repeats:
            request.remember()
        self._asked.append(request)

    def start_calls(self) -> float:
        """Start what the limits allow, and return when more may be due."""
        now, later = monotonic(), self._later
        if self._down_since is not None:
            return self._probe(now, self._down_since)
        while later and later[0][0] <= now:
            self._again.append(heappop(later)[2])
        while (self._again or self._asked) and len(self._flying) < self.concurrency:
            if self._next_start > now:
                return self._next_start
            self._start(self._again.popleft() if self._again else self._next_batch())
            if not self._flying:
                return now
        return later[0][0] if later else math.inf

    def _next_batch(self) -> _Call:
        asked = self._asked
        return _Call([asked.popleft() for _ in range(min(self.batch, len(asked)))])

    def _start(self, call: _Call) -> None:
        host, requests = self.host, call.requests
        if self._interval:
            self._next_start = max(self._next_start, monotonic() - _PACING_SLACK) + self._interval
        host.counts.made += 1
        host.counts.retries += call.error is not None
        call.started = host.clock
        if call.successes < 0:
            call.successes = self._successes
        arguments = requests[0].arguments
        if self._calls.batch:
            arguments = tuple(map(list, zip(*(it.arguments for it in requests), strict=True)))
        arguments += self._function.extra
        attempt = Attempt(self._function.call, arguments, requests[0].context.copy(), self._ended)
        self._flying[attempt] = call
        if self._is_async:
            attempt.in_loop()
        elif self.concurrency > 1:
            attempt.in_thread()
        else:
            host.before_blocking()
            attempt.in_place()

    def stop_overdue(self) -> None:
        late = self.host.clock - self.host.timeout
        for attempt, call in [it for it in self._flying.items() if it[1].started < late]:
            if not attempt.stopped:
                attempt.stop()
            elif call.started < late - _SECONDS_TO_YIELD:
                if attempt.holds_thread:
                    self.host.leave_thread()
                self._ended(attempt, None, None)

    def _ended(self, attempt: Attempt, result: Any, error: BaseException | None) -> None:
        if (call := self._flying.pop(attempt, None)) is None:
            return
        if attempt.stopped:
            where = error.__traceback__ if error else None
            error = Overtime(overtime(self.host.timeout).message).with_traceback(where)
        results = [result]
        if error is None and self._calls.batch:
            try:
                results = _one_for_each(result, len(call.requests))
            except BaseException as raised:
                error = raised
        if error is not None:
            self._failed(call, error)
            return
        self._successes, self.has_answered = self._successes + 1, True
        for request, each in zip(call.requests, results, strict=True):
            request.answer(each, None)
        if self._failing or self.held:
            # If the first new call of all succeeds, the service was never down.
            self._release(was_down=self._gave_up or self._probes > (call.error is None))
        self._gave_up, self._streak = False, 0

    def _failed(self, call: _Call, error: BaseException) -> None:
        requests, call.error = call.requests, error
        call.failures += 1
        for request in requests:
            request.restore()
        passing = isinstance(error, Retry) or not isinstance(error, Invalid | Overtime | RunError)
        after = error.after if isinstance(error, Retry) else None
        self.has_answered |= isinstance(error, Invalid) and not passing
        self._streak += passing
        if self._down_since is not None:
            self._next_probe = monotonic() + backoff(self._probes, after)
        if requests[0] is self.known_good:
            return
        too_long = self._quick and (after or 0) > _LONGEST_QUICK_WAIT
        if passing and call.failures <= self._retries and not too_long:
            due = monotonic() + backoff(call.failures, after)
            heappush(self._later, (due, next(self._order), call))
        elif len(requests) > 1:
            half = len(requests) // 2
            self._again.extendleft([_Call(requests[half:]), _Call(requests[:half])])
        elif passing and self._calls.retries and self.host.tolerates_outages:
            self.held.append(call)
            self._failing += call.successes == self._successes
            if self._failing >= self._most_failing:
                self.pause()
        else:
            requests[0].answer(None, error)

    def pause(self) -> None:
        """Take the service to be down."""
        if self._down_since is None:
            self._down_since = monotonic()
            self._next_probe = self._down_since + backoff(1)

    def reject_held(self) -> None:
        while self.held:
            call = self.held.popleft()
            call.requests[0].answer(None, call.error)

    def _release(self, *, was_down: bool) -> None:
        # Batches can fail for long before enough records have used up their retries.
        long = self._streak >= self._most_failing * (self._retries + 1)
        if was_down or (long and self.batch > 1 and self._down_since is None):
            for call in self.held:
                # After a mere suspicion, a second failure must not count towards an outage.
                call.failures, call.successes = 0, -1 if was_down else call.successes
            self._again += self.held
            self.held.clear()
        elif self._probes:
            # This input has its bad records in runs, so a longer one proves nothing either.
            self._most_failing *= 2
        self.reject_held()
        self._failing, self._probes, self._down_since = 0, 0, None

    def _probe(self, now: float, down_since: float) -> float:
        if self._flying:
            return math.inf
        if self._probes:
            error = next((it.error for it in reversed(self.held) if it.error), None)
            assert error
            self.host.note_outage(error, now - down_since, self._next_probe - now)
        if (due := max(self._next_probe, self._next_start)) > now:
            return due
        self._probes += 1
        self._start(self._least_suspect())
        return now

    def _least_suspect(self) -> _Call:
        """The call that is most likely to succeed if the service is up."""
        before = len(self._asked)
        while len(self._asked) == before and self.host.start_last():
            pass
        if self._asked:
            return _Call([self._asked.pop()])
        if self.known_good:
            return _Call([self.known_good])
        if self._again:
            return self._again.pop()
        return self._later.pop()[2] if self._later else self.held.popleft()

    def abandon(self) -> None:
        """Forget every request, since the records are being given up."""
        for attempt in self._flying:
            attempt.stop()
        for pending in self._flying, self._asked, self._again, self._later, self.held:
            pending.clear()
        self._gave_up |= self._down_since is not None
        self._failing, self._probes, self._down_since = 0, 0, None


def _one_for_each(result: Any, count: int) -> list[Any]:
    # The results of a model often come as an array or a series, of values that no format takes.
    for method in "tolist", "to_list", "to_pylist":
        if hasattr(result, method):
            result = getattr(result, method)()
            break
    if not isinstance(result, list | tuple):
        cause = f"with batch, the function must return a list, not {type(result).__name__}"
        raise Invalid.because("type", cause)
    if len(result) != count:
        cause = f"the function returned {len(result)} results for a batch of {count}"
        raise Invalid.because("type", f"{cause}; return one for each, in order")
    # asyncio.gather can return exceptions, which would pass a filter and be stored as results.
    for each in result:
        if isinstance(each, BaseException):
            raise each
    return list(result)
