"""Runs one transformation in a pool of its own. The result stays in a private folder.

A pure per-record method on a large original is a plan over a source of lines, which several
workers share. Anything else is one task. Its worker writes the result itself, since passing the
bytes through this process would cost about as much as a simple method does.
"""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from msgspec.structs import replace

from rowlift.catalog import Catalog
from rowlift.engine.operations import Emit, MapLines
from rowlift.engine.plan import OUTPUT, Plan, Policy, Port, Traits
from rowlift.io.files.compression import compression_of
from rowlift.io.files.publishing import failures, is_stream
from rowlift.io.formats.registry import BINARY
from rowlift.model import secrets
from rowlift.model.errors import Place, RowliftError, RunError
from rowlift.model.functions import Function, Method
from rowlift.model.specs import MIB
from rowlift.model.transformation import Transformation
from rowlift.runtime.lastmile import tasks
from rowlift.runtime.lastmile.checks import resolve
from rowlift.runtime.lastmile.classes import ClassLocation
from rowlift.runtime.lastmile.orders import Done, Mode, Order, OriginalFile, refuse_binary
from rowlift.runtime.lastmile.staging import Staged, folder_beside
from rowlift.runtime.workers.process import Environment, WorkerProcess, usable_cores
from rowlift.runtime.workers.supervisor import CallLost, process_pool

_BYTES_A_TIMEOUT = 10 * MIB
"""A whole-file method gets one more timeout period for each block of this many bytes."""
_BYTES_A_WORKER = 16 * MIB
"""The least input for each worker. Less would not repay the start of a process."""


class Transformer:
    """Loads the class at once, and serves one `run`. Its resources are closed with `stack`."""

    def __init__(
        self,
        transformation: Transformation,
        format: str | None,
        catalog: Catalog,
        stack: ExitStack,
        *,
        step: str | None,
        timeout: float,
        environment: Environment = "production",
        started: list[WorkerProcess] | None = None,
    ) -> None:
        """`started` are workers that the caller launched early, to overlap their start-up."""
        self._pool = stack.enter_context(process_pool(1, environment, started).start())
        self._name = ": ".join(filter(None, (step, transformation.class_name)))
        self._stack, self._transformation, self._environment = stack, transformation, environment
        found = resolve(transformation, format, catalog)
        secrets.resolve(transformation.options, transformation.place)
        where = found if isinstance(found, ClassLocation) else found.location
        module = where.module if isinstance(where, ClassLocation) else where
        method = Method(module, tasks.load_transformer, (transformation, where))
        self._plan = Plan(
            run=os.urandom(8).hex(),
            ops=(MapLines(self._name, Function(method)), Emit(OUTPUT, 0)),
            ports=(Port(OUTPUT),),
            policy=Policy(timeout=timeout, lift=False, fail_fast=True),
        )
        with self._named(transformation.place):
            self._mode: Mode = self._pool.submit("apply", self._plan, tasks.mode_of).result()
        if self._mode != "whole-file" and format in BINARY:
            raise refuse_binary(transformation, format)

    def run(self, original: OriginalFile, target: str) -> Done:
        """The result and whatever else the method wrote beside it, in a private folder."""
        if target != original.name and (target.endswith(os.sep) or os.path.isdir(target)):
            raise _a_folder(target)
        private = self._stack.enter_context(folder_beside(target))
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
            self._transformation.skip_header,
        )
        with self._named(Place(original.name)):
            done = self._shared(order, size) or self._in_one_task(order, size)
        return replace(done, emptied=done.emptied or os.path.getsize(done.path) == 0 < size)

    def _shared(self, order: Order, size: int) -> Done | None:
        """Transform in several workers.

        Returns None, with no output left, if that cannot be done.
        """
        pool, workers = self._pool, min(usable_cores(), size // _BYTES_A_WORKER)
        if self._mode != "per-record" or workers < 2:
            return None
        if not pool.submit("apply", self._plan, tasks.is_pure).result():
            return None
        from rowlift.model.rejects import RejectSink
        from rowlift.runtime.dispatch import Control
        from rowlift.runtime.lastmile.records import LineSink, LineSource
        from rowlift.runtime.report import Report
        from rowlift.runtime.running import prepare, run

        # It counts as stateful if it uses a value that cannot be compared between workers.
        if (plan := prepare(self._plan, pool)).stateful:
            return None
        pool.size, report = workers, Report(pipeline=self._name)
        try:
            with pool, ExitStack() as on_failure:
                source = LineSource(order.original, skip_header=order.skip_header)
                sink = LineSink(order.output, order.compression, source)
                on_failure.callback(sink.abort)
                sink.write_skipped_header()
                run(plan, source, [lambda _: sink], RejectSink(), pool, report, Control())
                on_failure.pop_all()
        except RunError:
            # Only one task that takes the records in order can say which of them is at fault.
            self._pool = self._stack.enter_context(process_pool(1, self._environment))
            return None
        emptied = report.written == 0 < report.read
        return Done(order.output, report.filtered, emptied, len(source.repeating_header))

    def _in_one_task(self, order: Order, size: int) -> Done:
        whole = self._mode == "whole-file"
        timeout = self._plan.policy.timeout * (1 + size // _BYTES_A_TIMEOUT if whole else 1)
        policy = replace(self._plan.policy, timeout=timeout)
        # A worker that ran impure code gets time to exit, and so flushes the files it left open.
        plan = replace(self._plan, policy=policy, traits=(Traits(pure=not whole), Traits()))
        try:
            with self._pool as pool:
                done: Done = pool.submit("apply", plan, tasks.transform_all, order).result()
        except CallLost as lost:
            raise RunError(lost.cause, lost.fix, order.original.place_of(lost.call)) from None
        return done

    @contextmanager
    def _named(self, otherwise: Place | None) -> Iterator[None]:
        """Start each error with the class's name. `otherwise` is the place for errors with none."""
        try:
            yield
        except RowliftError as error:
            kind = RunError if isinstance(error, RunError) else type(error)
            place = error.place or otherwise
            raise kind(f"{self._name}: {error.cause}", error.fix, place) from None


def _a_folder(target: str) -> RunError:
    return RunError("the result cannot be a folder", "name a file in it", Place(target))


def refuse_emptied(done: Done, transformation: Transformation, original: OriginalFile) -> None:
    """Raise if a result that is to replace the original has no records left."""
    if done.emptied:
        cause = f"{transformation.class_name} left no record, and the original would be lost"
        fix = 'check what the method returns or writes, or keep the original with "outputPath"'
        raise RunError(cause, fix, Place(original.name))


def places_of(done: Done, original: OriginalFile, target: str) -> dict[str, str]:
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
    """Sync the files, so that only renaming is left.

    `mode` applies to those that replace nothing.
    """
    files = []
    for staged, target in places.items():
        if os.path.isdir(target):
            raise _a_folder(target)
        files.append(Staged(staged, target, None if os.path.exists(target) else mode))
        stack.callback(files[-1].abort)
        files[-1].prepare()
    return files
