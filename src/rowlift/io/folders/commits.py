"""Gives finished parts their names, and publishes them.

- Nothing but finished parts is put in the folder, and only the writer's own are ever deleted.
- Earlier parts are deleted with or after the arrival of all that replace them.
- An epoch's parts wait under its commit's id from `keep` on, so that a later run can `finish` it.
"""

from __future__ import annotations

import os
import shutil
from collections import Counter
from collections.abc import Callable, Collection
from contextlib import suppress
from hashlib import blake2b
from typing import TYPE_CHECKING

from rowlift.io.files.syncing import sync
from rowlift.io.folders import names
from rowlift.io.folders.layout import Layout
from rowlift.io.folders.local import LocalFolder, files_under, move_into
from rowlift.io.formats.registry import format_of
from rowlift.model.errors import RowliftError
from rowlift.model.flow import Commit, Shape, Workers
from rowlift.model.specs import is_address

if TYPE_CHECKING:
    from rowlift.io.folders.remote import RemoteFolder

Written = list[tuple[str, str]]
"""Finished files in order, each after its partition."""


class Publisher:
    def __init__(self, path: str, layout: Layout, suffix: str, shape: Shape) -> None:
        self._layout, self._suffix, self._writer = layout, suffix, shape.writer or "0" * 16
        self._endless = shape.endless
        self.folder: LocalFolder | RemoteFolder
        if is_address(path):
            from rowlift.io.folders import remote

            self.folder = remote.RemoteFolder(path)
            digest = blake2b(path.encode(), digest_size=8).hexdigest()
            self._kept = os.path.abspath(
                os.path.join(shape.state, f"parts-{self._writer}-{digest}")
            )
        else:
            self.folder = LocalFolder(path)
            name = os.path.basename(self.folder.path)[:50]
            self._kept = os.path.join(self.folder.home, f".rowlift-{name}-{self._writer}")
        self.workers: Workers | None = None
        self.files = self.folder.files()

    def stale(self, partitions: Collection[str] = ()) -> set[str]:
        """The earlier parts that go when these partitions are written."""
        mode = self._layout.mode
        if self._layout.generated:
            return set(names.generated_parts(self.files)) if mode == "replace" else set()
        own = names.parts_of(self._writer, self.files)
        if mode == "replace":
            return set(own)
        replaced = partitions if mode == "replace_partitions" else ()
        return names.superseded(own) | {it for it in own if names.partition_at(it) in replaced}

    def earlier_part(self, partitions: Collection[str] = ()) -> str | None:
        """A part, of any writer, that will stand beside the new ones and must match them."""
        stale = self.stale(partitions)
        kept = (it for it in self.files if it not in stale and not self._layout.generated)
        return next((it for it in kept if names.is_part(it) and format_of(it)), None)

    def publish(self, written: Written, stage: str) -> None:
        """Commit a plain run. `stage` is a free path beside the files."""
        folder = self.folder
        with folder.locked():
            self.files = folder.files()
            stale = self.stale({partition for partition, _ in written})
            parts = _named(written, self._naming(len(written)))
            if isinstance(folder, LocalFolder) and folder.swap(parts, stale, stage):
                return
            try:
                folder.add(parts, self.workers)
            except BaseException:
                with suppress(RowliftError, OSError):
                    folder.delete(parts.keys() - self.files)
                raise
            folder.delete(stale - parts.keys())

    def _naming(self, count: int) -> Callable[[int], str]:
        """How a plain run names its parts, so that they sort after those that are there."""
        mode, suffix = self._layout.mode, self._suffix
        if self._layout.generated:
            earlier = names.generated_parts(self.files).values() if mode == "append" else ()
            first = max(earlier, default=-1) + 1
            return lambda number: f"part-{first + number:05}-rowlift{suffix}"
        last = max((it.commit.number for it in map(names.parsed, self.files) if it), default=0)
        # A store has no lock, so two runs there may choose the same number.
        token = os.urandom(4).hex() if self.folder.remote else "0" * 8
        name = names.PartName(
            Commit(last + 1, token), self._writer, names.MODE_LETTERS[mode], count
        )
        return lambda number: name.numbered(number, suffix)

    def last_commit(self) -> Commit | None:
        own = names.parts_of(self._writer, self.folder.files()).values()
        commits = [it.commit for it in own if not it.mode]
        # A broker does not send again what a plain run wrote, and a replay appends.
        if not self._endless:
            commits += [Commit(it.commit.number, "") for it in own if it.mode in ("r", "p")]
        return max(commits, default=None)

    def discard_leftovers(self) -> None:
        shutil.rmtree(self._kept, ignore_errors=True)
        self.folder.delete(self.stale())

    def keep(self, commit: Commit, written: Written) -> None:
        name = names.PartName(commit, self._writer)
        os.makedirs(self._kept, 0o700, exist_ok=True)
        os.mkdir(root := os.path.join(self._kept, str(commit)))
        move_into(root, _named(written, lambda number: name.numbered(number, self._suffix)))
        sync(self._kept)
        sync(os.path.dirname(self._kept))

    def finish(self, commit: Commit) -> None:
        if parts := files_under(root := os.path.join(self._kept, str(commit))):
            with self.folder.locked():
                self.folder.add(parts, self.workers)
        shutil.rmtree(root, ignore_errors=True)
        with suppress(OSError):
            os.rmdir(self._kept)


def _named(written: Written, name: Callable[[int], str]) -> dict[str, str]:
    """The files by their paths in the folder. Each partition's are numbered from 0."""
    numbers, parts = Counter[str](), {}
    for partition, file in written:
        parts[os.path.join(partition, name(numbers[partition]))] = file
        numbers[partition] += 1
    return parts
