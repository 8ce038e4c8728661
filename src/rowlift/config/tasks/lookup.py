"""Finds the task and validation files that a plan names."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from functools import cache

from msgspec.structs import replace

from rowlift.catalog import document
from rowlift.catalog.document import YAML_SUFFIXES, Node, quoted
from rowlift.catalog.document.limits import LARGEST
from rowlift.config.overrides import apply_overrides
from rowlift.config.tasks.reading import is_enabled, listed
from rowlift.model.errors import PipelineError, Place, nearest


def with_tasks(
    root: Node, file: str, folder: str | None, overrides: Sequence[str], *, needed: bool = True
) -> Node:
    """The plan, with the content of each task's file inside its entry."""
    folder = folder or os.getenv("TASK_FOLDER_PATH") or _folder_of("task", file)
    found = cache(lambda: _Files("task", folder))
    switches = [it for it in overrides if it.count(".") == 2 and ".enabled=" in it]
    entries = []
    for node in listed(apply_overrides(root, switches).get("tasks")):
        own = node.mapping()
        if "steps" not in own and (
            task := found().named(node.require("name"), needed and is_enabled(own))
        ):
            node = replace(node, content=task.mapping() | own)
        entries.append(node)
    tasks = replace(root.require("tasks"), content=entries)
    return replace(root, content=root.mapping() | {"tasks": tasks})


def validation_files(names: Sequence[Node], file: str, configured: str | None) -> list[Node]:
    """The files that a plan names. If it names none, all those of a folder that is set."""
    configured = os.getenv("VALIDATION_FOLDER_PATH") or configured
    if not (names or configured):
        return []
    files = _Files("validation", configured or _folder_of("validation", file))
    return [it for name in names if (it := files.named(name, True))] or files.every()


def is_validation_file(root: Node) -> bool:
    return bool((sources := root.get("dataSources")) and sources.is_mapping)


def _folder_of(kind: str, file: str) -> str:
    here = os.path.dirname(file) or "."
    near = (
        os.path.normpath(os.path.join(here, up, it))
        for up in (".", "..")
        for it in (kind, f"{kind}s")
    )
    return next(filter(os.path.isdir, near), here)


def yaml_files(folder: str) -> Iterator[str]:
    for above, folders, names in os.walk(folder):
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        for name in sorted(names):
            if name.endswith(YAML_SUFFIXES):
                yield os.path.normpath(os.path.join(above, name))


def _has(file: str, text: str) -> bool:
    """A file that cannot be read may have any text."""
    try:
        with open(file, "rb") as opened:
            return text.encode(errors="replace") in opened.read(LARGEST)
    except OSError:
        return True


class _Files:
    def __init__(self, kind: str, folder: str) -> None:
        self._kind, self._folder = kind, folder
        self._by_name: dict[str, list[Node]] = {}
        self._broken: list[PipelineError] = []
        self._unread = dict.fromkeys(yaml_files(folder))

    def _read(self, having: str = "") -> None:
        """Read the files that have this text. Parsing costs far more than looking for it."""
        for file in [it for it in self._unread if _has(it, having)]:
            del self._unread[file]
            try:
                root = document.read(file)
                if root.get("steps") if self._kind == "task" else is_validation_file(root):
                    name = root.get("name")
                    self._by_name.setdefault(name.text() if name else "", []).append(root)
            except PipelineError as error:
                self._broken.append(error)

    def every(self) -> list[Node]:
        self._read()
        for error in self._broken:
            raise error
        if not os.path.isdir(self._folder):
            raise PipelineError("there is no such folder", "check the path", Place(self._folder))
        return [root for roots in self._by_name.values() for root in roots]

    def named(self, name: Node, needed: bool) -> Node | None:
        self._read(name.text())
        if name.text() not in self._by_name:
            self._read()
        found = self._by_name.get(name.text(), [])
        if len(found) == 1 or not needed:
            return found[0] if found else None
        if found:
            files = " and ".join(task.place.file for task in found)
            raise name.error(f"{files} are both called {quoted(name.text())}", "rename one")
        cause = f"no {self._kind} file under {self._folder} is called {quoted(name.text())}"
        if self._broken:
            first = self._broken[0]
            raise PipelineError(
                f"{cause}, unless it is this one: {first.cause}", first.fix, first.place
            )
        close = nearest(name.text(), self._by_name)
        how = "--tasks" if self._kind == "task" else "VALIDATION_FOLDER_PATH"
        raise name.error(cause, f'use "{close}"' if close else f"name its folder with {how}")
