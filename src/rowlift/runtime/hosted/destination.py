"""A plugin's function as a destination of messages."""

from __future__ import annotations

import asyncio
import inspect
from collections.abc import Sequence
from functools import partial
from typing import Any, cast

from rowlift.engine.blame import problems_of
from rowlift.io.formats.json.codec import load_record
from rowlift.model.defaults import CALL_SECONDS
from rowlift.model.delivery import Outage, Refusal
from rowlift.model.errors import Invalid, Problem, Retry, RunError
from rowlift.model.flow import MessageSink
from rowlift.model.messages import JSON, Message
from rowlift.runtime.hosted.host import Host, UserFunction


class PluginSink(MessageSink):
    def __init__(self, code: UserFunction) -> None:
        self._code = code
        self._host: Host | None = None

    def send(self, messages: Sequence[Message]) -> Sequence[Refusal]:
        try:
            if self._host is None:
                self._host = Host(self._code.label)
                self._host.start(_Sender, self._code, seconds=CALL_SECONDS)
            refusals = self._host.call(_Sender.send, list(messages), seconds=CALL_SECONDS)
        except BaseException as error:
            self.close()
            if isinstance(error, RunError | TimeoutError):
                raise Outage(getattr(error, "cause", str(error))) from None
            raise
        return refusals

    def close(self) -> None:
        host, self._host = self._host, None
        if host:
            host.close()


class _Sender:
    """In the worker: gives the function each batch, and halves one that it finds invalid."""

    def __init__(self, code: UserFunction) -> None:
        self._function = cast("partial[Any]", code.load(("rows",), keys=None))
        self._loop = asyncio.Runner()

    def send(self, messages: list[Message]) -> list[Refusal]:
        refusals, batch = [], []
        for position, message in enumerate(messages):
            try:
                if message.content_type != JSON:
                    cause = f"this destination takes JSON, and this is {message.content_type}"
                    raise Invalid.because("content_type", cause)
                load_record(message.payload)
                batch.append(position)
            except Invalid as invalid:
                refusals.append(Refusal(position, invalid.problems[0]))
        waiting = [batch] if batch else []
        while waiting:
            batch = waiting.pop()
            try:
                self._call([messages[it] for it in batch])
            except Invalid as invalid:
                if half := len(batch) // 2:
                    waiting += batch[half:], batch[:half]
                else:
                    refusals.append(Refusal(batch[0], problems_of(invalid, None)[0]))
            except BaseException as error:
                # Only what has not been delivered is sent again.
                after = error.after if isinstance(error, Retry) else 0
                told = "it asked for another try" if isinstance(error, Retry) else ""
                problem = Problem(None, "not_sent", told or problems_of(error, None)[0].message)
                left = (it for each in (batch, *waiting) for it in each)
                refusals += [Refusal(it, problem, True, after) for it in left]
                break
        return sorted(refusals, key=lambda it: it.position)

    def _call(self, messages: list[Message]) -> None:
        keys = {"keys": [it.key for it in messages]} if "keys" in self._function.keywords else {}
        result = self._function([load_record(it.payload) for it in messages], **keys)
        if inspect.iscoroutine(result):
            self._loop.run(result)
        elif inspect.isgenerator(result) or inspect.isasyncgen(result):
            raise TypeError("a destination that yields would deliver nothing")

    def close(self) -> None:
        self._loop.close()
