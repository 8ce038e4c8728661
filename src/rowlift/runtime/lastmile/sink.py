"""A pipeline's file, transformed before anything is published, so that a failure replaces none."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

from msgspec.structs import replace

from rowlift.catalog import Catalog
from rowlift.io.files.publishing import is_stream
from rowlift.io.formats.registry import BINARY, DELIMITED, WITH_HEADER
from rowlift.model import secrets
from rowlift.model.errors import RowliftError
from rowlift.model.flow import Part, Replaced, Sink, Workers
from rowlift.model.specs import Endpoint, Limits, ReadOptions
from rowlift.model.transformation import Transformed
from rowlift.runtime.endpoints import format_written, output_path
from rowlift.runtime.lastmile.checks import conceals
from rowlift.runtime.lastmile.orders import OriginalFile
from rowlift.runtime.lastmile.staging import Staged, folder_beside
from rowlift.runtime.lastmile.transformer import Transformer, places_of, prepared, refuse_emptied
from rowlift.runtime.result_path import result_path
from rowlift.runtime.workers.process import Environment


class TransformedSink(Sink):
    def __init__(
        self,
        endpoint: Endpoint,
        open_sink: Callable[[Endpoint], Sink],
        catalog: Catalog,
        limits: Limits,
        note: Callable[[Transformed], None],
        *,
        step: str,
        timeout: float,
        environment: Environment,
        on_failure: Callable[[RowliftError], object] | None,
    ) -> None:
        """`step` starts each message, and `note` is told what was published.

        With `on_failure`, a failed transformation does not end the run. The original is then
        published as it is, unless the result was to hide it.
        """
        assert endpoint.transformation
        self._transformation, self._note = endpoint.transformation, note
        self._catalog, self._on_failure = catalog, on_failure
        self._transformer: Transformer | None = None
        self._done: Transformed | None = None
        self._has_records = False
        path, options = output_path(endpoint), read_options(endpoint)
        self._target = result_path(self._transformation, path)
        self._files: list[Staged] = []
        self._columns: dict[str, None] = {}
        """The columns in order of first appearance, which is the order of a CSV's cells."""
        with ExitStack() as stack:
            # Load the class now, so that an error in it is reported before any record is read.
            with self._failures():
                self._transformer = Transformer(
                    self._transformation,
                    options.format,
                    catalog,
                    stack,
                    step=step,
                    timeout=timeout,
                    environment=environment,
                )
            name = "output" if is_stream(path) else os.path.basename(path)
            staged = os.path.join(stack.enter_context(folder_beside(path)), name)
            self._original = OriginalFile(path, (staged,), options, limits)
            private = {"path": staged.replace("$", "$$")}
            self._sink = open_sink(replace(endpoint, parameters=endpoint.parameters | private))
            self._stack = stack.pop_all()
        # The transformer goes on adding to the stack that it was given.
        self._stack.callback(stack.close)
        self.encoder = self._sink.encoder

    def use_workers(self, workers: Workers) -> bool:
        return self._sink.use_workers(workers)

    def write(self, part: Part) -> None:
        self._sink.write(part)
        if part.count:
            self._has_records = True
            self._columns |= dict.fromkeys(part.columns)

    def widened(self) -> list[str]:
        return self._sink.widened()

    def prepare(self) -> None:
        self._sink.prepare()
        self._sink.commit()
        original = replace(self._original, columns=tuple(self._columns))
        block, as_it_is = self._transformation, {original.parts[0]: original.name}
        consumes = bool(block.delete_original) or self._target == original.name
        if self._transformer:
            with self._failures():
                done = self._transformer.run(original, self._target)
                if consumes and self._has_records:
                    refuse_emptied(done, block, original)
                places = places_of(done, original, self._target)
                kept = not (block.delete_original or original.name in places.values())
                self._files = prepared(places | as_it_is if kept else places, self._stack)
                self._done = Transformed(block.class_name, places[done.path], done.dropped)
        if not self._done and not (consumes and conceals(block, self._catalog)):
            self._files = prepared(as_it_is, self._stack)

    @contextmanager
    def _failures(self) -> Iterator[None]:
        try:
            yield
        except RowliftError as error:
            if not self._on_failure:
                raise
            self._on_failure(error)

    def replaces(self) -> Replaced | None:
        return next(filter(None, (file.replaces() for file in self._files)), None)

    def commit(self) -> None:
        for file in self._files:
            file.commit()
        if self._done:
            self._note(self._done)
        self._stack.close()

    def abort(self) -> None:
        self._sink.abort()
        self._stack.close()


def read_options(endpoint: Endpoint) -> ReadOptions:
    """How to read what an output writes."""
    written = secrets.resolve(endpoint.parameters)
    format = format_written(replace(endpoint, parameters=written))
    kept = {key: written[key] for key in ("compression", "encoding") if key in written}
    return ReadOptions(
        format=format,
        delimiter=written.get("delimiter") or DELIMITED.get(format or "", ","),
        header=format in WITH_HEADER - BINARY and written.get("header", True),
        **kept,
    )
