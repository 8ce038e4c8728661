"""A pipeline's file, transformed before anything is published, so that a failure replaces none."""

from __future__ import annotations

import os
from collections.abc import Callable
from contextlib import ExitStack

from msgspec.structs import replace

from rowlift.catalog import Catalog
from rowlift.model import secrets
from rowlift.model.flow import Part, Replaced, Sink
from rowlift.model.specs import Endpoint, Limits, ReadOptions
from rowlift.model.transformation import Transformed
from rowlift.runtime.endpoints import format_written, output_path
from rowlift.runtime.lastmile.orders import Original
from rowlift.runtime.lastmile.staging import Staged, is_stream, private_folder
from rowlift.runtime.lastmile.transformer import Transformer, places_of, prepared
from rowlift.runtime.result_path import result_path


class TransformedSink(Sink):
    def __init__(
        self,
        endpoint: Endpoint,
        open_sink: Callable[[Endpoint], Sink],
        catalog: Catalog,
        limits: Limits,
        timeout: float,
        note: Callable[[Transformed], None],
    ) -> None:
        assert endpoint.transformation
        self._transformation, self._note = endpoint.transformation, note
        path = output_path(endpoint)
        options = _as_read(replace(endpoint, parameters=secrets.resolve(endpoint.parameters)))
        self._target = result_path(self._transformation, path)
        self._files: list[Staged] = []
        self._columns: dict[str, None] = {}
        """In the order in which they first appear, which is that of a CSV's cells."""
        with ExitStack() as stack:
            # Loaded now, so that a fault in the class does not wait for the last record.
            self._transformer = Transformer(
                self._transformation, options.format, catalog, stack, step="output", timeout=timeout
            )
            name = "output" if is_stream(path) else os.path.basename(path)
            staged = os.path.join(stack.enter_context(private_folder(path)), name)
            self._original = Original(path, (staged,), options, limits)
            private = {"path": staged.replace("$", "$$")}
            self._sink = open_sink(replace(endpoint, parameters=endpoint.parameters | private))
            self._stack = stack.pop_all()
        self.encoder = self._sink.encoder

    def write(self, part: Part) -> None:
        self._sink.write(part)
        if part.count:
            self._columns |= dict.fromkeys(part.columns)

    def widened(self) -> list[str]:
        return self._sink.widened()

    def prepare(self) -> None:
        self._sink.prepare()
        self._sink.commit()
        original = replace(self._original, columns=tuple(self._columns))
        done = self._transformer.run(original, self._target)
        places = places_of(done, original, self._target)
        self._done = Transformed(self._transformation.class_name, places[done.path], done.dropped)
        if original.name not in places.values() and not self._transformation.delete_original:
            places[original.parts[0]] = original.name
        self._files = prepared(places, self._stack)

    def replaces(self) -> Replaced | None:
        return next(filter(None, (file.replaces() for file in self._files)), None)

    def commit(self) -> None:
        for file in self._files:
            file.commit()
        self._note(self._done)
        self._stack.close()

    def abort(self) -> None:
        self._sink.abort()
        self._stack.close()


def _as_read(endpoint: Endpoint) -> ReadOptions:
    """How to read what an output writes."""
    written, format = endpoint.parameters, format_written(endpoint)
    kept = {key: written[key] for key in ("compression", "encoding") if key in written}
    return ReadOptions(
        format=format,
        delimiter=written.get("delimiter") or ("\t" if format == "tsv" else ","),
        header=format in ("csv", "tsv", "fixed") and written.get("header", True),
        **kept,
    )
