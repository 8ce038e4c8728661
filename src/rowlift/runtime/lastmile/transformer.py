"""The supervisor's side of one transformation: a worker makes the result, which stays private."""

from __future__ import annotations

import os
from contextlib import ExitStack
from typing import Any

from msgspec.structs import replace

from rowlift.catalog import Catalog
from rowlift.engine.watch import IDLE, LOADING, OP, RECORD
from rowlift.io.files.compression import compression_of
from rowlift.model import secrets
from rowlift.model.errors import Place, RowliftError, RunError
from rowlift.model.specs import MIB
from rowlift.model.transformation import Transformation
from rowlift.runtime.lastmile.checks import resolve
from rowlift.runtime.lastmile.classes import Location
from rowlift.runtime.lastmile.orders import BINARY, Done, Order, Original, refuse_binary
from rowlift.runtime.lastmile.staging import Staged, failures, is_stream, private_folder
from rowlift.runtime.workers.process import WorkerProcess
from rowlift.runtime.workers.supervisor import answers

WORKER = "rowlift.runtime.lastmile.worker"

_BYTES_A_TIMEOUT = 10 * MIB
"""A whole-file method has the timeout once more for each so many bytes."""
_SECONDS_TO_EXIT = 5


class Transformer:
    """Loads the class at once, and is good for one `run`. All that it holds is put on `stack`."""

    def __init__(
        self,
        transformation: Transformation,
        format: str | None,
        catalog: Catalog,
        stack: ExitStack,
        *,
        step: str | None,
        timeout: float,
        process: WorkerProcess | None = None,
    ) -> None:
        """`process` is a worker that the caller started early, to overlap its start-up."""
        process = process or WorkerProcess("production", WORKER)
        stack.callback(process.end)
        self._name = ": ".join(filter(None, (step, transformation.class_name)))
        self._stack, self._timeout, self._process = stack, timeout, process
        self._original: Original | None = None
        self._place = transformation.place
        found = resolve(transformation, format, catalog)
        secrets.resolve(transformation.options, transformation.place)
        where = found if isinstance(found, Location) else found.location
        self._per_record: bool = self._ask((transformation, where), timeout)
        if self._per_record and format in BINARY:
            raise refuse_binary(transformation, format)

    def run(self, original: Original, target: str) -> Done:
        """The result and whatever else the method wrote beside it, in a private folder."""
        if target != original.name and (target.endswith(os.sep) or os.path.isdir(target)):
            raise _a_folder(target)
        private = self._stack.enter_context(private_folder(target))
        with failures("write", target):
            for name in "out", "spare":
                os.mkdir(os.path.join(private, name))
            size = sum(map(os.path.getsize, original.parts))
        name = "output" if is_stream(target) else os.path.basename(os.path.abspath(target))
        option = original.options.compression if target == original.name else None
        order = Order(
            # User code may change its working directory.
            replace(original, parts=tuple(os.path.join(os.getcwd(), it) for it in original.parts)),
            os.path.join(private, "out", name),
            compression_of(target, option),
            os.path.join(private, "spare"),
            self._timeout,
        )
        self._original = original
        shares = 1 if self._per_record else 1 + size // _BYTES_A_TIMEOUT
        try:
            done: Done = self._ask(order, self._timeout * shares)
            # Files that the code left open are flushed as its process ends.
            self._process.answers_within(0 if self._per_record else _SECONDS_TO_EXIT)
        finally:
            self._process.end()
        return replace(done, emptied=done.emptied or os.path.getsize(done.path) == 0 < size)

    def _ask(self, message: object, timeout: float) -> Any:
        reply: Any = RunError("the call took longer than the timeout", "mend it, or raise that")
        try:
            self._process.channel.send(message)
            if answers(self._process, timeout):
                reply = self._process.channel.receive()
        except (EOFError, ConnectionError):
            reply = RunError(f"the code ended its process ({self._process.end()})", "mend it")
        if isinstance(reply, RowliftError):
            raise type(reply)(f"{self._name}: {reply.cause}", reply.fix, reply.place or self._at())
        return reply

    def _at(self) -> Place | None:
        line, part = self._process.mark[RECORD], self._process.mark[OP]
        if self._original is None:
            return self._place
        if part == IDLE or line in (0, LOADING):
            return Place(self._original.name)
        return Place(self._original.name_of(part), line)


def _a_folder(target: str) -> RunError:
    return RunError("the result cannot be a folder", "name a file in it", Place(target))


def places_of(done: Done, original: Original, target: str) -> dict[str, str]:
    """By its private path, where each file of the result goes. The result itself is the last.

    Files that a method wrote beside its output, such as a checksum, keep their names.
    """
    folder = os.path.dirname(done.path)
    others = sorted(set(os.listdir(folder)) - {os.path.basename(done.path)})
    if is_stream(target):
        return {done.path: target}
    own = os.path.basename(os.path.abspath(target))
    beside = os.path.dirname(target if os.path.basename(target) == own else os.path.abspath(target))
    paths = [*filter(os.path.isfile, (os.path.join(folder, it) for it in others)), done.path]
    places = {
        path: target if (name := os.path.basename(path)) == own else os.path.join(beside, name)
        for path in paths
    }
    for place in set(places.values()) - {target}:
        if any(_same(place, it) for it in (original.name, *original.parts)):
            cause = "the method wrote a file beside its output that would replace this original"
            raise RunError(cause, "have it give that file another name", Place(place))
    return places


def _same(one: str, other: str) -> bool:
    if os.path.exists(one) and os.path.exists(other):
        return os.path.samefile(one, other)
    return os.path.realpath(one) == os.path.realpath(other)


def prepared(places: dict[str, str], stack: ExitStack, mode: int | None = None) -> list[Staged]:
    """Synced, so that only renaming is left. `mode` is for those that replace no file."""
    files = []
    for staged, target in places.items():
        if os.path.isdir(target):
            raise _a_folder(target)
        files.append(Staged(staged, target, None if os.path.exists(target) else mode))
        stack.callback(files[-1].abort)
        files[-1].prepare()
    return files
