"""Standard output where `sys.stdout` is not the process's own, as in a notebook."""

from __future__ import annotations

import os
import shutil
import sys
import tempfile
from collections.abc import Callable

from msgspec.structs import replace

from rowlift.io.formats.registry import FORMATS
from rowlift.model.errors import PipelineError
from rowlift.model.flow import Part, Sink, Workers
from rowlift.model.specs import Endpoint


class Printed(Sink):
    """Writes a temporary file, and prints it once it is whole."""

    def __init__(self, endpoint: Endpoint, open_sink: Callable[[Endpoint], Sink]) -> None:
        given = endpoint.parameters
        name = given.get("format", "jsonl")
        is_text = FORMATS[name].text
        is_text &= given.get("compression", "none") == "none"
        self._encoding = given.get("encoding", "utf-8") if is_text else None
        if not (is_text or hasattr(sys.stdout, "buffer")):
            raise PipelineError("standard output takes only text here", "name a file as the output")
        self._folder = tempfile.TemporaryDirectory(prefix="rowlift-")
        self._path = os.path.join(self._folder.name, "output")
        parameters = given | {"path": self._path.replace("$", "$$"), "format": name}
        sink = self._sink = open_sink(replace(endpoint, parameters=parameters))
        self.encoder = sink.encoder

    def use_workers(self, workers: Workers) -> bool:
        return self._sink.use_workers(workers)

    def write(self, part: Part) -> None:
        self._sink.write(part)

    def prepare(self) -> None:
        self._sink.prepare()

    def commit(self) -> None:
        with self._folder:
            self._sink.commit()
            if self._encoding:
                with open(self._path, encoding=self._encoding, newline="") as text:
                    shutil.copyfileobj(text, sys.stdout)
            else:
                with open(self._path, "rb") as data:
                    shutil.copyfileobj(data, sys.stdout.buffer)
        sys.stdout.flush()

    def abort(self) -> None:
        self._sink.abort()
        self._folder.cleanup()
