"""What an epoch keeps in the state's folder, so that another run can complete its commit."""

from __future__ import annotations

import os
import pickle
from collections.abc import Collection, Iterator
from contextlib import suppress
from typing import IO, Any

from rowlift.io.files.appending import append_once, size_of
from rowlift.io.files.syncing import sync
from rowlift.io.rejects import RejectsFile
from rowlift.model.errors import Place
from rowlift.model.flow import Part, Shape
from rowlift.model.rejects import RejectSink
from rowlift.runtime.state_file import state_failures
from rowlift.runtime.verdicts import Verdict


class StagedRejects(RejectSink):
    """Rejects reach their file only with their commit, so a repeated epoch adds none twice."""

    def __init__(self, path: str, staged: str) -> None:
        self.path = self._target = path
        self._staged = RejectsFile(staged)

    def write(self, packed: Any, source: str, first_line: int, run: str = "") -> None:
        self._staged.write(packed, source, first_line, run)
        self.written += len(packed)

    def close(self, *, retire: bool = False) -> None:
        self._staged.close()
        if self._staged.written:
            # The run has failed, and the user will want to see why.
            self.path = self._staged.path

    def prepare(self) -> int | None:
        """Make the epoch's rejects durable. If it has any, return the size of the rejects file."""
        self._staged.close()
        return size_of(self._target) if self._staged.written else None

    def publish(self, at: int) -> None:
        with RejectsFile(self._target).failures():
            append_once(self._staged.path, self._target, at, mode=0o600)

    def clear(self) -> None:
        _remove(self._staged.path)
        self._staged = RejectsFile(self._staged.path)


class PartsCopy:
    """The parts that one sink got in an epoch, and which of their records it refused."""

    def __init__(self, path: str) -> None:
        self._path = path
        self._file: IO[bytes] | None = None

    def add(self, shape: Shape, part: Part, refused: Collection[int]) -> None:
        with state_failures(self._path):
            if self._file is None:
                self._file = open(self._path, "wb")
                pickle.dump(shape, self._file, 5)
            pickle.dump((part, refused), self._file, 5)

    def prepare(self) -> None:
        if self._file:
            with state_failures(self._path), self._file as file:
                pickle.dump(None, file)
                file.flush()
                os.fsync(file.fileno())
                sync(os.path.dirname(self._path))

    def read(self) -> Iterator[Any]:
        """Yield the shape, then each part with its refusals."""
        try:
            with open(self._path, "rb") as file:
                yield from iter(lambda: pickle.load(file), None)
        # A damaged pickle can raise any exception.
        except Exception as error:
            raise Verdict(
                f"some destinations lack the last commit, and its copy cannot be read: {error}",
                "run the rowlift that began the commit; or mend the destinations by hand,"
                " and start again with rowlift state --reset",
                Place(self._path),
            ) from None

    def close(self) -> None:
        if self._file:
            with suppress(OSError):
                self._file.close()
        self._file = None

    def clear(self) -> None:
        self.close()
        _remove(self._path)


def _remove(path: str) -> None:
    with state_failures(path), suppress(FileNotFoundError):
        os.unlink(path)
