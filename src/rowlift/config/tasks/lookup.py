"""Finds the task files that a plan names."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from functools import cache

from msgspec.structs import replace

from rowlift.catalog import document
from rowlift.catalog.document import YAML_SUFFIXES, Node, quoted
from rowlift.config.overrides import apply_overrides
from rowlift.config.tasks.reading import is_enabled, listed
from rowlift.model.errors import PipelineError, nearest


def with_tasks(root: Node, file: str, folder: str | None, overrides: Sequence[str]) -> Node:
    """The plan, with the content of each task's file inside its entry."""
    folder = folder or os.getenv("TASK_FOLDER_PATH") or _task_folder(file)
    found = cache(lambda: _Tasks(folder))
    switches = [it for it in overrides if it.count(".") == 2 and ".enabled=" in it]
    entries = []
    for node in listed(apply_overrides(root, switches).get("tasks")):
        own = node.mapping()
        if "steps" not in own and (task := found().named(node.require("name"), is_enabled(own))):
            node = replace(node, content=task.mapping() | own)
        entries.append(node)
    tasks = replace(root.require("tasks"), content=entries)
    return replace(root, content=root.mapping() | {"tasks": tasks})


def _task_folder(file: str) -> str:
    here = os.path.dirname(file) or "."
    near = (
        os.path.normpath(os.path.join(here, up, it))
        for up in (".", "..")
        for it in ("task", "tasks")
    )
    return next(filter(os.path.isdir, near), here)


def yaml_files(folder: str) -> Iterator[str]:
    for above, folders, names in os.walk(folder):
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        for name in sorted(names):
            if name.endswith(YAML_SUFFIXES):
                yield os.path.normpath(os.path.join(above, name))


class _Tasks:
    def __init__(self, folder: str) -> None:
        self._folder = folder
        self._by_name: dict[str, list[Node]] = {}
        self._broken: list[PipelineError] = []
        for file in yaml_files(folder):
            try:
                root = document.read(file)
                if root.get("steps") and (name := root.get("name")):
                    self._by_name.setdefault(name.text(), []).append(root)
            except PipelineError as error:
                self._broken.append(error)

    def named(self, name: Node, needed: bool) -> Node | None:
        found = self._by_name.get(name.text(), [])
        if len(found) == 1 or not needed:
            return found[0] if found else None
        if found:
            files = " and ".join(task.place.file for task in found)
            raise name.error(f"{files} are both called {quoted(name.text())}", "rename one")
        cause = f"no task file under {self._folder} is called {quoted(name.text())}"
        if self._broken:
            first = self._broken[0]
            raise PipelineError(
                f"{cause}, unless it is this one: {first.cause}", first.fix, first.place
            )
        close = nearest(name.text(), self._by_name)
        raise name.error(cause, f'use "{close}"' if close else "name its folder with --tasks")
