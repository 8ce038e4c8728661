"""The user's code, plugins and lookup files, carried to a node and laid out there as here."""

from __future__ import annotations

import os
from collections.abc import Iterator
from importlib.machinery import PathFinder
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from rowlift.catalog.signatures import imports_of
from rowlift.engine.plan import Plan
from rowlift.model.errors import PipelineError, Place
from rowlift.model.functions import Code, Entry, Function, Named
from rowlift.model.specs import MIB

MOST_BYTES = 256 * MIB

Bundle = dict[str, bytes]
"""Files by their absolute paths."""


def bundle_of(plan: Plan) -> Bundle:
    functions = [function for op in plan.ops for function, _ in op.functions]
    paths = sorted({file for it in functions for file in _files_of(it)})
    if sum(map(os.path.getsize, paths)) > MOST_BYTES:
        raise PipelineError(
            f"the code and its files are over the {MOST_BYTES // MIB} MiB that is sent to nodes",
            "put large files on shared storage, and name them by absolute paths",
            Place(max(paths, key=os.path.getsize)),
        )
    return {path: _content(path) for path in paths}


def _content(path: str) -> bytes:
    try:
        with open(path, "rb") as file:
            return file.read()
    except OSError as error:
        cause = f"cannot send this to the nodes: {error.strerror}"
        raise PipelineError(cause, "make it readable, or move it away", Place(path)) from None


def _files_of(function: Function) -> Iterator[str]:
    origin = function.origin
    if isinstance(origin, Named):
        for folder in origin.folders:
            yield from _modules(folder, {origin.module.partition(".")[0]})
    if isinstance(origin, Code):
        names = imports_of(origin)
        for folder in origin.folders:
            if any(PathFinder.find_spec(name, [folder]) for name in names):
                yield from _modules(folder, names)
    if location := _plugin_location(function):
        yield from _under(os.path.dirname(location))
    for value in (function.parameters or {}).values():
        if isinstance(value, str) and "\0" not in value and not os.path.isabs(value):
            path = os.path.abspath(os.path.join(function.folder, value))
            yield from [path] if os.path.isfile(path) else []


def _plugin_location(function: Function) -> str | None:
    location = function.origin.location if isinstance(function.origin, Entry) else None
    return location if location and os.path.isabs(location) else None


def _modules(folder: str, named: set[str]) -> Iterator[str]:
    """What can be imported from an archive, or from a folder that may also hold much data."""
    if os.path.isfile(folder):
        yield folder
    for entry in os.scandir(folder) if os.path.isdir(folder) else ():
        if entry.name in named or os.path.isfile(os.path.join(entry.path, "__init__.py")):
            yield from _under(entry.path)
        elif entry.name.endswith((".py", ".so")) and entry.is_file():
            yield entry.path


def _under(path: str) -> Iterator[str]:
    if os.path.isfile(path):
        yield path
    visited = set()
    for above, folders, names in os.walk(path, followlinks=True):
        real = os.path.realpath(above)
        inner = [it for it in folders if not it.startswith((".", "__pycache__"))]
        folders[:] = [] if real in visited else inner
        visited.add(real)
        files = (os.path.join(above, it) for it in names if not it.startswith("."))
        yield from filter(os.path.isfile, files)


def unpack(bundle: Bundle, root: str) -> None:
    for path, content in bundle.items():
        os.makedirs(os.path.dirname(root + path), exist_ok=True)
        with open(root + path, "wb") as file:
            file.write(content)


def relocated(value: Any, root: str, working_folder: str) -> Any:
    """A plan, or a part of one, whose functions are found where `unpack` has put their files."""
    if isinstance(value, Function):
        origin = value.origin
        if isinstance(origin, Named | Code):
            origin = replace(origin, folders=tuple(root + it for it in origin.folders))
        elif isinstance(origin, Entry) and (location := _plugin_location(value)):
            origin = replace(origin, location=root + location)
        # Keep the folder as written, since rejects show it, unless it would lead outside `root`.
        folder = os.path.join(working_folder, value.folder)
        if os.path.relpath(root + folder, root).split(os.sep)[0] == os.pardir:
            folder = os.path.normpath(folder)
        os.makedirs(root + folder, exist_ok=True)
        return replace(value, origin=origin, folder=root + folder)
    if isinstance(value, Struct):
        fields = {name: getattr(value, name) for name in value.__struct_fields__}
        return replace(value, **relocated(fields, root, working_folder))
    if type(value) is dict:
        return {key: relocated(it, root, working_folder) for key, it in value.items()}
    if type(value) is tuple:
        return tuple(relocated(it, root, working_folder) for it in value)
    return value
