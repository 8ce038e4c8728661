"""Stands in for a function that waits. Calling it suspends the record until the result is there."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from contextvars import Context, copy_context
from functools import partial
from inspect import iscoroutinefunction
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from rowlift.engine.waiting.scheduler import Request, Scheduler
from rowlift.model.calls import ASYNC_CONCURRENCY, Calls
from rowlift.model.current import CALLED_FOR, CURRENT
from rowlift.model.errors import Invalid, PipelineError, RunError, ServiceDown
from rowlift.model.functions import Function, Loaded, Role
from rowlift.model.rows import snapshot

if TYPE_CHECKING:
    from rowlift.engine.waiting.cache import ResultCache
    from rowlift.engine.waiting.keys import Keys
    from rowlift.engine.waiting.overlap import Overlap

Answer = Callable[[Any, BaseException | None], None]

_HANDFUL, _MOST_IN_A_PREVIEW = 5, 20
"""A preview starts no record after the first few requests. One with a long list may make more."""
_SECONDS_OF_A_PREVIEW = 2


class WaitingFunction:
    def __init__(self, inner: Loaded, function: Function, role: Role, *, awaits: bool) -> None:
        """`awaits` says that the function is async, perhaps under a decorator."""
        if function.key:
            cause = '"key" cannot be used with an async function, since its calls overlap'
            raise PipelineError(
                cause, "wait in one step, and keep state in the next", function.place
            )
        calls = function.calls or Calls()
        self.inner = replace(inner, batched=bool(calls.batch))
        self.place, self._role = function.place, role
        is_async = any(map(iscoroutinefunction, (inner.call, type(inner.call).__call__)))
        if awaits and not calls.concurrency:
            calls = replace(
                calls, concurrency=1 if function.parallel is False else ASYNC_CONCURRENCY
            )
        self.calls, self._is_set = calls, awaits or function.calls is not None
        self.scheduler = Scheduler(inner, calls, is_async=is_async, built_in=role == "payload")
        self._keys: Keys | None = None
        if calls.cache:
            from rowlift.engine.waiting import keys

            self._keys = keys.Keys(function, role, inner.call, calls.cache)
        self._cache: ResultCache
        self._overlap: Overlap
        self._followers: dict[bytes, list[Answer]] = {}
        """For each key that is being computed, the other records that wait for it."""
        self._requests, self._handful = 0, 0

    @contextmanager
    def within(self, overlap: Overlap) -> Iterator[None]:
        self._overlap = self.scheduler.host = overlap
        plan, rate = overlap.plan, self.calls.rate
        if (plan.policy.trace or plan.policy.most_in_python) and self._is_set:
            paced = _SECONDS_OF_A_PREVIEW * rate.calls // rate.seconds + 1 if rate else _HANDFUL
            self._handful = min(paced * self.scheduler.batch, _HANDFUL)
            overlap.is_spent |= self._requests >= self._handful
            self.scheduler.hurry()
        if plan.policy.served:
            # Messages can wait for as long as the service is down, so each batch proves it anew.
            self.scheduler.has_answered = False
        if self._keys is None:
            yield
            return
        from rowlift.engine.waiting.cache import ResultCache

        op = plan.ops[overlap.index]
        self._followers.clear()
        with closing(ResultCache(plan.policy.cache, plan.name, op.step)) as self._cache:
            self._keys.bind(self._cache.secret, plan.name, op)
            overlap.savers.append(self._cache.commit)
            yield

    def __call__(self, *arguments: Any) -> Any:
        overlap, message = self._overlap, CURRENT.message
        try:
            if self._keys is None:
                self._ask(arguments, overlap.answerer())
                result = self._awaited()
            else:
                result = self._cached(self._keys, arguments)
            # Ports take records in order, and children must get the same numbers in every attempt.
            fans_out = self._role == "record" and type(result) is not dict
            if fans_out or overlap.plan.ops[overlap.index].emits:
                overlap.await_turn()
            return result
        except ServiceDown as error:
            overlap.failure = error
            raise
        finally:
            CURRENT.message = message

    def _ask(self, arguments: tuple[Any, ...], answer: Answer) -> Request:
        self._requests += 1
        self._overlap.is_spent |= 0 < self._handful <= self._requests
        if self._handful and self._requests > _MOST_IN_A_PREVIEW:
            cause = f"a preview makes at most {_MOST_IN_A_PREVIEW} calls; a run would make this one"
            raise Invalid.because("not_called", cause)
        self.scheduler.ask(request := Request(arguments, _context(), answer))
        return request

    def _awaited(self) -> Any:
        result, error = self._overlap.suspend()
        if error is None:
            return result
        # Records may share an error, whose traceback must not grow with each of them.
        where = error.__traceback__
        try:
            raise error
        finally:
            error.__traceback__ = where

    def _cached(self, keys: Keys, given: tuple[Any, ...]) -> Any:
        overlap, scheduler = self._overlap, self.scheduler
        key, arguments = keys.of(given)
        if key in self._followers:
            self._followers[key].append(overlap.answerer())
            overlap.following += 1
            stored = self._awaited()
            overlap.counts.cached += 1
            return keys.result(stored, given)
        if (stored := self._cache.get(key, keys.seconds)) is not None:
            try:
                result = keys.result(stored, given)
            # The class of a stored object may have gone, and then the call is made again.
            except Exception:
                pass
            else:
                overlap.counts.cached += 1
                if not scheduler.known_good:
                    copies = tuple(map(snapshot, arguments))
                    scheduler.known_good = Request(copies, _context(), lambda *_: None)
                scheduler.has_answered |= not overlap.plan.policy.served
                return result
        request = self._ask(arguments, overlap.answerer())
        request.answer = partial(self._store, keys, key, request, request.answer)
        self._followers[key] = []
        return keys.result(self._awaited(), given)

    def _store(
        self,
        keys: Keys,
        key: bytes,
        request: Request,
        answer: Answer,
        result: Any,
        error: BaseException | None,
    ) -> None:
        """Keep a result, and give it to every record that waits for it."""
        stored = None
        try:
            if error is None:
                if self._role != "record" and request.changed:
                    raise RunError(
                        "the function changes its record, which a cached result would not do",
                        "only return the result, or make the function a transformer",
                        self.place,
                    )
                self._cache.put(key, stored := keys.stored(result), keys.seconds)
        except Exception as raised:
            error = raised
        followers = self._followers.pop(key)
        self._overlap.following -= len(followers)
        for each in answer, *followers:
            each(stored, error)


def _context() -> Context:
    (context := copy_context()).run(CALLED_FOR.set, CURRENT.message)
    return context
