"""A folder of parts.

- The parts are written and synced in a hidden folder, which a kill does not leave, and then moved.
- A folder that was not there appears whole, in one rename.
- Earlier parts are deleted only once the new ones are in place.
- Only files that are named as rowlift names its parts are ever replaced or deleted.
"""

from __future__ import annotations

import fcntl
import os
import re
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress

from rowlift.generate.parts import File, Splitter, narrowed
from rowlift.io.files.cleanup import private_folder
from rowlift.io.files.publishing import failures, hidden_name, publish
from rowlift.io.files.spool import Spool
from rowlift.io.files.syncing import synced
from rowlift.model.errors import Place, RunError
from rowlift.model.flow import Part, Replaced, Shape, Sink, Workers

_OUR_PART = re.compile(r"part-([0-9]{5,})-rowlift(\.[a-z0-9]+)+")


def contents(folder: str) -> tuple[dict[str, int], list[str]]:
    """rowlift's parts, each with its number, and the other files that a reader would take."""
    ours, others = {}, []
    for above, folders, names in os.walk(folder):
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        inside = os.path.relpath(above, folder).split(os.sep)
        # Any other subfolder may be another step's output.
        is_partition = all(name == "." or "=" in name for name in inside)
        for name in sorted(names):
            if is_partition and (found := _OUR_PART.fullmatch(name)):
                ours[os.path.join(above, name)] = int(found[1])
            elif not name.startswith(".") and name != "_SUCCESS":
                others.append(os.path.join(above, name))
    return ours, others


class FolderSink(Sink):
    """Writes a folder. Parts wait in one spool, so only one file is open at a time."""

    def __init__(
        self,
        path: str,
        open_file: Callable[[str, Shape], Sink],
        shape: Shape,
        *,
        suffix: str,
        names: tuple[str, ...],
        files: int,
        overwrite: bool,
    ) -> None:
        self._name, self._path, self._open_file = path, os.path.realpath(path), open_file
        self._shape, self._suffix, self._overwrite = narrowed(shape, names), suffix, overwrite
        self._home = self._path if os.path.isdir(self._path) else os.path.dirname(self._path)
        self._indexes: dict[File, list[int]] = {}
        """Where the parts of each file are in the spool."""
        self._workers: Workers | None = None
        self._stack = ExitStack()
        with self._failures():
            # This sink is never written. It only supplies the encoder that each file needs.
            model = open_file(hidden_name(self._home), self._shape)
            model.abort()
            self.encoder = Splitter(model.encoder, names, files)
        self._spool = self._stack.enter_context(Spool[Part](self._home, self._failures))

    def use_workers(self, workers: Workers) -> bool:
        self._workers = workers
        return False

    def write(self, part: Part) -> None:
        for file, piece in part.data:
            self._indexes.setdefault(file, []).append(self._spool.add(piece))

    def _file(self, root: str, folder: str, number: int) -> str:
        return os.path.join(root, folder, f"part-{number:05}-rowlift{self._suffix}")

    def prepare(self) -> None:
        if not (self._indexes or self.encoder.names):
            self._indexes["", 0] = []
        with self._failures(), self._spool:
            private = self._stack.enter_context(private_folder(self._home))
            # The staging folder may become the output, so it has the usual permissions.
            self._stage = os.path.join(private, "parts")
            os.mkdir(self._stage)
            for file, indexes in self._indexes.items():
                with ExitStack() as on_failure:
                    sink = self._open_file(self._file(self._stage, *file), self._shape)
                    on_failure.callback(sink.abort)
                    if self._workers:
                        sink.use_workers(self._workers)
                    for index in indexes:
                        sink.write(self._spool[index])
                    sink.prepare()
                    sink.commit()
                    on_failure.pop_all()

    def replaces(self) -> Replaced | None:
        earlier = contents(self._path)[0] if self._overwrite else {}
        return Replaced("folder", self._name) if any(map(os.path.getsize, earlier)) else None

    def commit(self) -> None:
        # Two runs that add to one folder must not choose the same numbers.
        with self._stack, self._failures(), synced(os.path.dirname(self._path)) as parent:
            fcntl.flock(parent, fcntl.LOCK_EX)
            if os.path.isdir(self._path):
                self._move_in()
            else:
                publish(self._stage, self._path)

    def _move_in(self) -> None:
        earlier = contents(self._path)[0]
        first = 0 if self._overwrite else max(earlier.values(), default=-1) + 1
        for folder, number in self._indexes:
            target = self._file(self._path, folder, first + number)
            os.makedirs(os.path.dirname(target), exist_ok=True)
            publish(self._file(self._stage, folder, number), target)
            earlier.pop(target, None)
        for stale in earlier if self._overwrite else ():
            os.unlink(stale)
            with suppress(OSError):
                while (stale := os.path.dirname(stale)) != self._path:
                    os.rmdir(stale)

    def abort(self) -> None:
        self._stack.close()

    @contextmanager
    def _failures(self) -> Iterator[None]:
        try:
            with failures("write the folder", self._name):
                yield
        except RunError as error:
            # Name the output, since the error's place may be a hidden file that will be gone.
            raise RunError(error.cause, error.fix, Place(self._name)) from error
