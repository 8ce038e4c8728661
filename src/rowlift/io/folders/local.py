"""A folder on this machine's file system, which takes finished parts by renaming them."""

from __future__ import annotations

import fcntl
import os
import shutil
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager, suppress

from rowlift.io.files.publishing import exchange, publish
from rowlift.io.files.syncing import sync, sync_all, synced
from rowlift.io.folders.names import partition_at
from rowlift.model.flow import Workers


class LocalFolder:
    remote = False

    def __init__(self, name: str) -> None:
        self.name, self.path = name, os.path.realpath(name)
        self._parent = os.path.dirname(self.path)
        shut_in = os.path.isdir(self.path) and not os.access(self._parent, os.W_OK)
        self.home = self.path if shut_in or _is_mounted(self.path) else self._parent
        """Where unfinished parts wait: beside the folder, unless no rename could move them in."""

    def files(self) -> list[str]:
        """The files in the folder and its partitions. Other subfolders are given with a slash."""
        return [path for path in _entries(self.path) if not _is_hidden(path)]

    def address(self, path: str) -> str:
        return os.path.join(self.name, path)

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Keep other runs from committing, since they would choose the same names."""
        with synced(self.home) as descriptor:
            fcntl.flock(descriptor, fcntl.LOCK_EX)
            yield

    def add(self, parts: Mapping[str, str], workers: Workers | None) -> None:
        """Move synced files to these paths in the folder."""
        os.makedirs(self.path, exist_ok=True)
        move_into(self.path, parts)

    def delete(self, paths: Collection[str]) -> None:
        for path in paths:
            with suppress(FileNotFoundError):
                os.unlink(os.path.join(self.path, path))
        partitions = set(map(partition_at, paths))
        for partition in partitions:
            with suppress(OSError):
                while partition:
                    os.rmdir(os.path.join(self.path, partition))
                    partition = partition_at(partition)
        _sync_folders(self.path, partitions)

    def swap(self, parts: Mapping[str, str], stale: Collection[str], stage: str) -> bool:
        """Add the parts and delete the stale ones in one step, if that can be done.

        `stage` is a path that is free, on the folder's file system.
        """
        if not os.path.isdir(self.path):
            os.mkdir(stage)
            move_into(stage, parts)
            publish(stage, self.path)
            return True
        if not stale or self.home == self.path or f"{os.getcwd()}/".startswith(f"{self.path}/"):
            return False
        kept = [path for path in _entries(self.path) if path not in stale]
        # A subfolder may be large, or in use as another output.
        if any(path.endswith("/") for path in kept):
            return False
        try:
            self._copy_of(stage, kept, parts)
        except OSError:
            return False
        if not exchange(stage, self.path):
            return False
        sync(self._parent)
        # Another program may have added or replaced a file since the folder was listed.
        late = (it for it in _entries(stage) if it not in stale and _is_only_link(stage, it))
        move_into(self.path, {it.rstrip("/"): os.path.join(stage, it) for it in late})
        return True

    def _copy_of(self, stage: str, kept: list[str], parts: Mapping[str, str]) -> None:
        """Build the folder as it is to be, out of links, which leave the originals in place."""
        os.mkdir(stage)
        shutil.copystat(self.path, stage)
        with suppress(PermissionError):
            os.chown(stage, (old := os.stat(self.path)).st_uid, old.st_gid)
        sources = {path: os.path.join(self.path, path) for path in kept} | dict(parts)
        partitions = _make_folders(stage, sources)
        for path, source in sources.items():
            os.link(source, os.path.join(stage, path), follow_symlinks=False)
        _sync_folders(stage, partitions)


def move_into(root: str, files: Mapping[str, str]) -> None:
    """Move each file to its path under `root`, in a way that outlasts a power cut."""
    partitions = _make_folders(root, files)
    for path, source in files.items():
        os.replace(source, os.path.join(root, path))
    _sync_folders(root, partitions)


def files_under(root: str) -> dict[str, str]:
    return {path: os.path.join(root, path) for path in sorted(_entries(root))}


def _make_folders(root: str, paths: Collection[str]) -> set[str]:
    partitions = set(map(partition_at, paths))
    for partition in partitions:
        os.makedirs(os.path.join(root, partition), exist_ok=True)
    return partitions


def _sync_folders(root: str, partitions: set[str]) -> None:
    above = {"/".join(it.split("/")[:at]) for it in partitions for at in range(it.count("/") + 1)}
    folders = (os.path.join(root, it) for it in partitions | above)
    sync_all(list(filter(os.path.isdir, folders)))


def _entries(root: str, within: str = "") -> Iterator[str]:
    try:
        entries = list(os.scandir(os.path.join(root, within)))
    except (FileNotFoundError, NotADirectoryError):
        return
    for entry in entries:
        if not entry.is_dir(follow_symlinks=False):
            yield within + entry.name
        elif "=" in entry.name and not entry.name.startswith("."):
            yield from _entries(root, f"{within}{entry.name}/")
        else:
            yield f"{within}{entry.name}/"


def _is_hidden(path: str) -> bool:
    return path.startswith(".") or "/." in path


def _is_only_link(root: str, path: str) -> bool:
    return path.endswith("/") or os.lstat(os.path.join(root, path)).st_nlink == 1


def _is_mounted(path: str) -> bool:
    """Whether it is a mount point. `os.path.ismount` misses a bind mount, as a container has."""
    with suppress(OSError), open("/proc/self/mountinfo", "rb") as mounts:
        wanted = os.fsencode(path).replace(b" ", b"\\040")
        return any(line.split()[4] == wanted for line in mounts)
    return os.path.ismount(path)
