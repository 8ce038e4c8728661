"""A folder in an object store, to which workers upload finished parts."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Collection, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path

from rowlift.io.files.objects import PART_BYTES, failures, located
from rowlift.io.files.tasks import OrderedTasks
from rowlift.io.folders.spills import worker_failures
from rowlift.io.net.buckets import BucketError, answers
from rowlift.model.flow import Workers

_SETTINGS = ("AWS_", "AZURE_STORAGE_", "GOOGLE_", "STORAGE_EMULATOR_HOST")
_ADDRESSES = ("AWS_ENDPOINT_URL", "AWS_REGION", "AWS_DEFAULT_REGION", "STORAGE_EMULATOR_HOST")
"""The settings that a cluster's nodes are sent. They never get a destination's credentials."""
_AT_ONCE = 4
_FILES_IN_A_TASK = 64


class RemoteFolder:
    remote = True

    def __init__(self, name: str) -> None:
        self.name = name
        self.home = tempfile.gettempdir()

    def files(self) -> list[str]:
        """As for a local folder, with the smallest first, since those are quickest to open."""
        with failures("list", self.name):
            store, prefix = located(self.name)
            with answers():
                pages = store.list(prefix or None, chunk_size=1000)
                found = sorted((it["size"], it["path"]) for page in pages for it in page)
        paths = (_within_partitions(path.removeprefix(prefix)) for _, path in found)
        return [it for it in dict.fromkeys(paths) if not (it.startswith(".") or "/." in it)]

    def address(self, path: str) -> str:
        return self.name + path

    def locked(self) -> AbstractContextManager[None]:
        return nullcontext()

    def add(self, parts: Mapping[str, str], workers: Workers | None) -> None:
        # A worker that is kept warm, or one on another node, has an environment of its own.
        sent = _ADDRESSES if workers and workers.scratch else _SETTINGS
        settings = {name: it for name, it in os.environ.items() if name.startswith(sent)}
        files, tasks = list(parts.items()), OrderedTasks[None](lambda _: None)
        step = min(max(len(files) // (workers.size if workers else 1), 1), _FILES_IN_A_TASK)
        try:
            for at in range(0, len(files), step):
                tasks.add(workers, _upload, self.name, settings, files[at : at + step])
        finally:
            # No upload may still be under way when a failed commit is taken back.
            tasks.finish()

    def delete(self, paths: Collection[str]) -> None:
        with failures("delete from", self.name):
            store, prefix = located(self.name)

            def delete(path: str) -> None:
                try:
                    with answers():
                        store.delete(prefix + path)
                except BucketError as failure:
                    if not failure.absent:
                        raise

            with ThreadPoolExecutor(4 * _AT_ONCE) as threads:
                list(threads.map(delete, paths))


def _within_partitions(path: str) -> str:
    names = path.split("/")
    depth = next((at for at, it in enumerate(names[:-1]) if "=" not in it), None)
    return path if depth is None else "/".join([*names[: depth + 1], ""])


def _upload(address: str, settings: dict[str, str], files: list[tuple[str, str]]) -> None:
    os.environ.update(settings.items() - os.environ.items())
    with failures("write", address), worker_failures(address, os.path.dirname(files[0][1])):
        store, prefix = located(address)

        def put(file: tuple[str, str]) -> None:
            with answers():
                store.put(prefix + file[0], Path(file[1]), chunk_size=PART_BYTES, max_concurrency=2)

        with ThreadPoolExecutor(_AT_ONCE) as threads:
            list(threads.map(put, files))
