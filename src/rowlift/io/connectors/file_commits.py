"""A file of lines that an incremental run adds to, with each record exactly once.

An epoch's lines wait in a hidden file beside it. A commit first notes its id and the file's size in
another hidden file, and then appends the lines, which a later run can finish.
"""

from __future__ import annotations

import glob
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

from rowlift.io.connectors.file_append import Appending
from rowlift.io.files.appending import append_once, size_of
from rowlift.io.files.syncing import sync
from rowlift.model.delivery import Refusal
from rowlift.model.errors import Place, RunError
from rowlift.model.flow import Commit, EpochSink, Part


class CommittedFile(EpochSink):
    keeps_prepared = True

    def __init__(self, path: str, lines: Appending, writer: str) -> None:
        self._path, self._lines = path, lines
        self.encoder, self.refuses = lines.encoder, lines.refuses
        folder, name = os.path.split(os.path.realpath(path))
        self._folder, self._note = folder, os.path.join(folder, f".{name}.{writer}.commit")
        self._any_note = os.path.join(glob.escape(folder), f".{glob.escape(name)}.*.commit")
        self._commit = Commit(0, "")
        self._prepared = False

    def _staged(self, commit: Commit) -> str:
        return f"{self._note}.{commit}"

    def _noted(self) -> tuple[Commit | None, int]:
        if not os.path.exists(self._note):
            return None, 0
        with open(self._note) as file:
            commit, _, size = file.read().partition(" ")
        try:
            return Commit.parse(commit), int(size)
        except ValueError:
            raise RunError("this note is damaged", "delete it", Place(self._note)) from None

    def last_commit(self) -> Commit | None:
        with self._failures():
            commit = self._noted()[0]
            if not commit and size_of(self._path) and not glob.glob(self._any_note):
                return Commit(0, "")
        # The note of a file that was deleted says nothing of the next one.
        held = commit and (os.path.exists(self._path) or os.path.exists(self._staged(commit)))
        return commit if held else None

    def begin(self, commit: Commit) -> None:
        with self._failures():
            os.makedirs(self._folder, exist_ok=True)
            for left in glob.glob(f"{glob.escape(self._note)}.*"):
                os.unlink(left)
            self._commit, self._prepared = commit, False
            self._lines.divert(self._staged(commit))

    def write(self, part: Part) -> Sequence[Refusal] | None:
        return self._lines.write(part)

    def prepare(self) -> None:
        with self._failures():
            if os.path.exists(staged := self._staged(self._commit)):
                sync(staged)
                sync(self._folder)
        self._prepared = True

    def commit(self) -> None:
        self.finish(self._commit)

    def finish(self, commit: Commit) -> None:
        if not os.path.exists(staged := self._staged(commit)):
            return
        with self._failures():
            noted, size = self._noted()
            if noted != commit:
                size = size_of(self._path)
                with open(new := f"{self._note}.new", "w") as file:
                    file.write(f"{commit} {size}")
                sync(new)
                os.replace(new, self._note)
                sync(self._folder)
            append_once(staged, self._path, size)
            os.unlink(staged)

    def abort(self) -> None:
        self._lines.abort()
        if not self._prepared:
            with suppress(OSError):
                os.unlink(self._staged(self._commit))

    @contextmanager
    def _failures(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            fix = "check the path, its permissions and the free space"
            raise RunError(f"cannot write: {error.strerror}", fix, Place(self._path)) from None
