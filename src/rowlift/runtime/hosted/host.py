"""A worker that holds one function of the user's, and what that function has begun."""

from __future__ import annotations

import inspect
import math
import os
import time
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import CancelledError, wait
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from operator import attrgetter
from typing import Any, TypeVar

from msgspec import Struct

from rowlift.catalog import modules
from rowlift.engine.blame import place_of, problems_of
from rowlift.engine.loading import unpickled
from rowlift.engine.user_modules import forget
from rowlift.io.files.tasks import SECONDS_BETWEEN_SIGNAL_CHECKS
from rowlift.model import secrets
from rowlift.model.errors import PipelineError, Place, RowliftError, RunError
from rowlift.model.functions import Code, Named, Pickled
from rowlift.runtime.workers.process import Environment
from rowlift.runtime.workers.warm import leased

T = TypeVar("T")

_SECONDS_TO_CLOSE = 5.0
_held: list[Any] = []
"""In the worker: the object that `Host.start` made."""


class UserFunction(Struct, frozen=True):
    label: str
    """What messages call it."""
    origin: Named | Code | Pickled
    name: str
    config: dict[str, Any]
    written: Mapping[str, Any]
    """The parameters as written, from which a worker learns the secrets to hide."""
    place: Place | None = None

    def load(self, given: tuple[str, ...], **offered: Any) -> Callable[..., Any]:
        """In a worker: the function, which still needs the arguments that are named in `given`.

        It gets `config` and those of `offered` for which it has arguments of the same names.
        """
        secrets.resolve(dict(self.written))
        function, offered = self._function(), offered | {"config": self.config}
        arguments = list(inspect.signature(function).parameters.values())
        rest = {it.name: it for it in arguments[len(given) :]}
        needed = {name for name, it in rest.items() if it.default is it.empty}
        needed -= {name for name, it in rest.items() if "VAR" in it.kind.name}
        if len(arguments) < len(given) or needed - offered.keys():
            cause = f"{self.name} takes ({', '.join(it.name for it in arguments)})"
            fix = f"make it {self.name}({', '.join([*given, *offered])})"
            raise PipelineError(f"{cause}, and cannot be called so", fix, self.place)
        if self.config and "config" not in rest:
            cause = f"parameters are given, but {self.name} has no argument to receive them"
            raise PipelineError(cause, "add one named config", self.place)
        return partial(function, **{name: it for name, it in offered.items() if name in rest})

    def _function(self) -> Any:
        origin = self.origin
        if isinstance(origin, Pickled):
            return unpickled(origin, self.place)
        if isinstance(origin, Named):
            module = modules.import_named(origin.module, origin.folders, self.place)
        else:
            module = modules.execute(origin, folder=os.path.dirname(origin.file))
        with suppress(AttributeError):
            if callable(function := attrgetter(self.name)(module)):
                return function
        raise PipelineError(f'the code defines no function "{self.name}"', "add it", self.place)

    @contextmanager
    def blamed(self) -> Iterator[None]:
        """Turn what the function raises into an error that ends the run."""
        try:
            yield
        except (RowliftError, GeneratorExit):
            raise
        except BaseException as error:
            place = place_of(error)
            told = problems_of(error, None)[0].message.removesuffix(f" ({place})")
            cause = f"{self.label} raised {told}"
            raise RunError(cause, "mend that, then run again", place or self.place) from None


class Host:
    """Makes one object in a worker, and calls its methods. That object has a `close`."""

    def __init__(self, label: str, environment: Environment = "production") -> None:
        self._label, self._lease = label, ExitStack()
        self._pool = self._lease.enter_context(leased(1, environment, purpose="host"))
        self._idle, self._closed = True, False

    def start(self, make: Callable[..., Any], *arguments: Any, seconds: float = math.inf) -> None:
        self._wait(seconds, _start, make, arguments)

    def call(self, method: Callable[..., T], *arguments: Any, seconds: float = math.inf) -> T:
        """Raises TimeoutError after `seconds`. Only `close` may follow any error."""
        result: T = self._wait(seconds, _call, self._label, method, arguments)
        return result

    def _wait(self, seconds: float, *task: Any) -> Any:
        self._idle, deadline = False, time.monotonic() + seconds
        future = self._pool.call(*task)
        while not wait([future], SECONDS_BETWEEN_SIGNAL_CHECKS).done and not future.cancelled():
            if time.monotonic() > deadline:
                raise TimeoutError(f"{self._label} took longer than {seconds:g} s")
        self._idle = True
        try:
            return future.result()
        except RunError as error:
            if not error.place:
                error = RunError(error.cause, "check its code", Place(self._label))
            raise secrets.redacted(error) from None

    def close(self) -> None:
        """Let the object clean up, or kill its worker if that is busy. Any thread may call this."""
        if self._closed:
            return
        self._closed = True
        # A lease that ends with an exception ends its worker.
        with suppress(RowliftError, TimeoutError, CancelledError), self._lease:
            if not self._idle:
                raise CancelledError
            self._wait(_SECONDS_TO_CLOSE, _close)


def _start(make: Callable[..., Any], arguments: tuple[Any, ...]) -> None:
    forget()
    _held[:] = [make(*arguments)]


def _call(label: str, method: Callable[..., Any], arguments: tuple[Any, ...]) -> Any:
    if not _held:
        raise RunError("its worker was killed", "run again", Place(label))
    return method(_held[0], *arguments)


def _close() -> None:
    if _held:
        _held.pop().close()
