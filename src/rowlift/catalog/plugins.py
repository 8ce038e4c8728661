"""Finding plugins. None of their code runs here, and a broken one stops only those who use it."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress

from msgspec import Struct

from rowlift.catalog.declaration import KINDS, Declaration
from rowlift.catalog.modules import find_module, read_code
from rowlift.catalog.paths import shown
from rowlift.catalog.signatures import check_code, may_define
from rowlift.catalog.versions import Version
from rowlift.catalog.walking import walk
from rowlift.model.errors import PipelineError, Place
from rowlift.model.functions import ROLE_NAMES

PLUGIN_SPACES = ("transform", "filter")
"""Each is also the name of a plugin's code file, and of its function."""
IO_FUNCTIONS = {"source": ("source",), "destination": ("destination",), "format": ("read", "write")}
"""The other spaces, each with the functions of which its code file needs one.

A plugin there cannot replace a built-in, so a run that uses none need not look for any.
"""

_GROUP = "rowlift.plugins"
SPEC_NAMES = ("spec.yml", "spec.yaml")


class BrokenPlugin(Struct, frozen=True):
    """A plugin that failed to load. An attribute that is None is unknown, and matches anything."""

    error: PipelineError
    key: str = ""
    space: str | None = None
    version: Version | None = None


class Plugins(Struct):
    entries: list[Declaration] = []
    broken: list[BrokenPlugin] = []

    def refuse_broken(
        self, space: str, key: str, prefix: Version, chosen: Declaration | None
    ) -> None:
        """Raise if a plugin that did not load may be the one meant, so that no other stands in."""
        for plugin in self.broken:
            if plugin.key != key or plugin.space not in (None, space):
                continue
            if plugin.version is None:
                meant = not (chosen and chosen.is_plugin and chosen.version == prefix)
            else:
                matches = plugin.version[: len(prefix)] == prefix
                meant = matches and (chosen is None or plugin.version >= chosen.version)
            if meant:
                raise plugin.error


def scan(folders: Sequence[str]) -> Plugins:
    plugins = Plugins()
    visited: set[str] = set()
    taken: set[tuple[str | None, str, Version | None]] = set()
    for root in *folders, *_installed_folders(plugins):
        if not os.path.exists(root):
            error = PipelineError("there is no such plugin folder", "", Place(shown(root)))
            plugins.broken.append(BrokenPlugin(error))
        here: dict[tuple[str | None, str, Version | None], Declaration | BrokenPlugin] = {}
        for found in (it for spec in _specs(root, visited) for it in _read(spec)):
            space = found.space if isinstance(found, BrokenPlugin) else KINDS[found.use].space
            identity = space, found.key, found.version
            if identity in taken and found.version:
                continue
            if isinstance(found, BrokenPlugin):
                plugins.broken.append(found)
            elif isinstance(first := here.get(identity), Declaration):
                cause = f"{found.label} is also defined by {shown(first.location)}"
                fix = "remove one, or give it another key or version"
                error = PipelineError(cause, fix, Place(shown(found.location)))
                plugins.broken.append(BrokenPlugin(error, found.key, space, found.version))
            else:
                plugins.entries.append(found)
            here.setdefault(identity, found)
        taken.update(here)
    return plugins


def _specs(root: str, visited: set[str]) -> Iterator[str]:
    for folder, _ in walk(root, visited):
        if spec := _spec_in(folder):
            yield spec


def _spec_in(folder: str) -> str | None:
    return next(filter(os.path.isfile, (os.path.join(folder, name) for name in SPEC_NAMES)), None)


def _read(path: str) -> Iterator[Declaration | BrokenPlugin]:
    from rowlift.catalog.plugin_spec import declaration_of, read_spec, version_of

    folder = os.path.dirname(path)

    def among(spaces: Iterable[str]) -> list[str | None]:
        return [it for it in spaces if os.path.isfile(os.path.join(folder, f"{it}.py"))]

    # Beside a transform, a file such as format.py is only a helper.
    for space in among(PLUGIN_SPACES) or among(IO_FUNCTIONS) or [None]:
        version = None
        try:
            spec = read_spec(path)
            version = version_of(spec)
            if space is None:
                cause = "there is no transform.py or filter.py beside it"
                fix = "add the plugin's code, there or in source.py, destination.py or format.py"
                raise PipelineError(cause, fix, Place(shown(path)))
            yield declaration_of(spec, os.path.join(folder, f"{space}.py"))
        except PipelineError as error:
            yield BrokenPlugin(error, _likely_key(path), space, version)


def _likely_key(path: str) -> str:
    """The key of a spec that may not be YAML at all."""
    with suppress(OSError), open(path, encoding="utf-8-sig", errors="replace") as file:
        if match := re.search(r"""^key[ \t]*:[ \t]*["']?([^\s"']+)""", file.read(1 << 16), re.M):
            return match[1]
    return os.path.basename(os.path.dirname(path))


def _installed_folders(plugins: Plugins) -> list[str]:
    """The packages that entry points name, which are searched like any other folder."""
    if not _any_entry_points():
        return []
    from importlib.metadata import entry_points

    folders: list[str] = []
    for point in sorted(entry_points(group=_GROUP), key=lambda point: point.name):
        spec = find_module(point.module)
        if spec and spec.submodule_search_locations:
            folders += map(os.path.abspath, spec.submodule_search_locations)
        else:
            cause = f'the entry point "{point.name}" names {point.value}, which is not a package'
            plugins.broken.append(
                BrokenPlugin(PipelineError(cause, "reinstall or remove it"), point.name)
            )
    return folders


def _any_entry_points() -> bool:
    """A quick check for plugin entry points.

    Most installations have none, and importlib is slow.
    """
    for folder in sys.path:
        with suppress(OSError):
            for name in os.listdir(folder or "."):
                if name.endswith((".dist-info", ".egg-info")):
                    path = os.path.join(folder, name, "entry_points.txt")
                    with suppress(OSError), open(path, "rb") as file:
                        if _GROUP.encode() in file.read():
                            return True
    return False


def plugin_at(code: str) -> Declaration:
    from rowlift.catalog.plugin_spec import declaration_of, read_spec

    folder = os.path.dirname(code)
    return declaration_of(read_spec(_spec_in(folder) or os.path.join(folder, SPEC_NAMES[0])), code)


def check_plugin(entry: Declaration, *, configured: bool) -> None:
    code = read_code(entry.location)
    if entry.use in ROLE_NAMES:
        check_code(code, ROLE_NAMES[entry.use], entry.use, configured=configured)
    elif not any(may_define(code, name) for name in IO_FUNCTIONS[entry.use]):
        names = " or ".join(f'"{name}"' for name in IO_FUNCTIONS[entry.use])
        cause = f"the code defines no function {names}"
        raise PipelineError(cause, "add it", Place(shown(entry.location)))
