"""Takes a list of records through one operation, with many of them waiting for calls at once.

- Records start in input order, and come out in it. A slow call holds back only its own record.
- The mark names the range of records in progress, and changes at least once a tick. So it stands
  still only if user code blocks the event loop, which the supervisor then interrupts.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Sequence
from contextvars import copy_context
from functools import partial
from time import monotonic
from typing import Any

from greenlet import getcurrent, greenlet

from rowlift.engine.blame import problems_of
from rowlift.engine.concealment import told
from rowlift.engine.ledger import Ledger
from rowlift.engine.waiting import attempts
from rowlift.engine.waiting.scheduler import Scheduler
from rowlift.engine.watch import COUNTS, IDLE, OP, RECORD, SPOILT, Mark, Overlapping
from rowlift.model.errors import RunError, ServiceDown

_MOST_SET_ASIDE = 8192
"""How many records may wait for another record, beyond the window."""
_TICK_SECONDS = 0.05
_SERVED_OUTAGE_SECONDS = 2.0
"""The server tries a batch again by itself, and meanwhile shows the pipeline as stalled."""
_SECONDS_BEFORE_TELLING = 1.0

Outcome = tuple[Any, BaseException | None]


class Overlap:
    def __init__(self, index: int, schedulers: list[Scheduler], ledger: Ledger, mark: Mark) -> None:
        self.index, self.plan, self._mark = index, ledger.plan, mark
        self._schedulers = schedulers
        policy = self.plan.policy
        self.counts, self.timeout, self.clock = ledger.calls, policy.timeout, 0.0
        self.tolerates_outages = not policy.partial
        self._patience = _SERVED_OUTAGE_SECONDS if policy.served else policy.retry_for
        self._window = max(it.window for it in schedulers)
        self._threads = any(it.uses_threads for it in self._schedulers)
        self._driver = getcurrent()
        self._answered: deque[tuple[greenlet, Outcome]] = deque()
        self._unstarted: deque[int] = deque()
        self._open: dict[greenlet, int] = {}
        """The position of the record that each greenlet has in progress."""
        self._turns: dict[int, greenlet] = {}
        self._turn = self._first = self._last = self._beats = 0
        self._ticked, self._told = monotonic(), False
        self._ending: BaseException | None = None
        self.is_spent = False
        """Whether a preview has made its calls, so that no further record starts."""
        self.failure: ServiceDown | None = None
        """What a record met that is not its fault, and that ends the work on all of them."""
        self.savers: list[Callable[[], None]] = []
        """What is called once calls have ended, before any record goes on or any call starts."""
        self.following = 0
        """How many records are waiting for the result of an equal call."""

    def run(self, numbers: Sequence[int], take: Callable[[int], None], *, whole: bool) -> None:
        """Call `take` with the position of each record. `whole` says that there are no others."""
        self._numbers, self._take, self._finished = numbers, take, [False] * len(numbers)
        self._unstarted.extend(range(len(numbers)))
        self._turn, self._first, self._last = 0, numbers[0], numbers[0]
        try:
            self._beat()
            self._mark[OP] = self.index
            # Clients must see which of their connections were closed while the loop stood still.
            attempts.wait(0)
            self._drive(whole)
        except BaseException as error:
            self._unwind(error)
            raise
        finally:
            self._mark[OP] = IDLE

    def _drive(self, whole: bool) -> None:
        answered, schedulers = self._answered, self._schedulers
        while True:
            for save in self.savers:
                save()
            while answered:
                record, outcome = answered.popleft()
                record.switch(outcome)
            while self._has_room():
                self._start(self._unstarted.popleft())
            if self.failure:
                raise self.failure
            if not (self._open or self._unstarted):
                return
            if self._is_stuck():
                self._judge_held(whole)
            due = min([it.start_calls() for it in schedulers])
            if not answered:
                attempts.wait(max(min(due - monotonic(), _TICK_SECONDS), 0))
            if monotonic() - self._ticked >= _TICK_SECONDS:
                self._tick()

    def _has_room(self) -> bool:
        if not self._unstarted or self.is_spent:
            self._unstarted.clear()
            return False
        aside = self.following + len(self._turns)
        for scheduler in self._schedulers:
            aside += len(scheduler.held)
        if len(self._open) - aside >= self._window:
            return False
        return aside < _MOST_SET_ASIDE or self._unstarted[0] == self._turn

    def _is_stuck(self) -> bool:
        return not self._answered and all(it.is_idle for it in self._schedulers)

    def _judge_held(self, whole: bool) -> None:
        """No call is left that could show whether the service is up."""
        for scheduler in self._schedulers:
            if scheduler.held and whole and not scheduler.has_answered:
                scheduler.pause()
            else:
                scheduler.reject_held()

    def start_last(self) -> bool:
        if self._unstarted:
            self._start(self._unstarted.pop())
            return True
        return False

    def _start(self, position: int) -> None:
        record = greenlet(self._in_greenlet)
        record.gr_context = copy_context()
        record.switch(position)

    def _in_greenlet(self, position: int) -> None:
        """Take one record and, while there is room, the next. A new greenlet costs more."""
        own, finished = getcurrent(), self._finished
        while True:
            self._open[own], number = position, self._numbers[position]
            if number > self._last:
                self._last = number
            elif number < self._first:
                self._first = number
            self._beat()
            try:
                self._take(position)
            finally:
                del self._open[own]
            finished[position] = True
            while self._turn < len(finished) and finished[self._turn]:
                self._turn += 1
            if waiting := self._turns.pop(self._turn, None):
                self._answered.append((waiting, (None, None)))
            if not self._has_room():
                return
            position = self._unstarted.popleft()

    def answerer(self) -> Callable[[Any, BaseException | None], None]:
        """A function that resumes the current record with a result or an error."""
        return partial(self._answer, getcurrent())

    def _answer(self, record: greenlet, result: Any, error: BaseException | None) -> None:
        self._answered.append((record, (result, error)))
        self._beat()

    def suspend(self) -> Outcome:
        """Let other records go on until the current one is answered."""
        outcome: Outcome = (None, self._ending) if self._ending else self._driver.switch()
        return outcome

    def await_turn(self) -> None:
        """Suspend the current record until all before it have finished."""
        if (position := self._open[getcurrent()]) != self._turn:
            self._turns[position] = getcurrent()
            self.suspend()

    def _unwind(self, error: BaseException) -> None:
        self._ending = RunError(f"the run has stopped: {type(error).__name__}")
        self._unstarted.clear()
        for record in list(self._open):
            try:
                record.switch((None, self._ending))
            except Exception:
                continue
        for scheduler in self._schedulers:
            scheduler.abandon()
        attempts.wait(0)

    def _beat(self) -> None:
        self._beats += 1
        self._mark[RECORD] = Overlapping.code(self._first, self._last, self._threads, self._beats)

    def before_blocking(self) -> None:
        self._show_progress()

    def _show_progress(self) -> None:
        if numbers := [self._numbers[it] for it in self._open.values()]:
            self._first, self._last = min(numbers), max(numbers)
        self._beat()
        counts = self.counts
        for slot, count in zip(COUNTS, (counts.made, counts.retries, counts.cached), strict=True):
            self._mark[slot] = count

    def _tick(self) -> None:
        now = monotonic()
        # A call that blocked the loop must not make all the others overdue as well.
        self.clock += min(now - self._ticked, max(self.timeout / 4, _TICK_SECONDS))
        self._ticked = now
        self._show_progress()
        for scheduler in self._schedulers:
            scheduler.stop_overdue()

    def leave_thread(self) -> None:
        self._mark[SPOILT] = True

    def note_outage(self, error: BaseException, waited: float, delay: float) -> None:
        """Tell of a long wait, or raise if the wait is over."""
        gives_up = delay > self._patience or (delay > 0 and waited >= self._patience)
        if not gives_up and (self._told or waited < _SECONDS_BEFORE_TELLING):
            return
        op = self.plan.ops[self.index]
        problem = told(self.plan, op.step, problems_of(error, op.field)[0])
        cause = f'every call of step "{op.step}" fails: {problem}'
        if gives_up:
            raise ServiceDown(
                f"{cause}; gave up after {waited:.0f} s",
                "check that the service is up, or wait longer with --retry-for. If the records"
                " are at fault, have the function raise rowlift.Invalid",
                op.functions[0][0].place,
            )
        self._told = True
        if not self.plan.policy.served:
            import logging

            logging.getLogger("rowlift").warning(
                f"{cause}; trying again for up to {self._patience:g} s"
            )
