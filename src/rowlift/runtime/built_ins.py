"""The catalogue with everything that rowlift ships."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from types import ModuleType
from typing import Any, Literal

from rowlift.catalog import Catalog
from rowlift.catalog.declaration import INCREMENTAL, Declaration
from rowlift.catalog.modules import read_code
from rowlift.catalog.plugins import check_plugin
from rowlift.io.formats.declaration import Format
from rowlift.io.formats.registry import FINDERS, FORMATS, format_of
from rowlift.model.specs import Endpoint, Limits


class StandardCatalog(Catalog):
    def __init__(
        self, folders: Sequence[str] = (), project: str = ".", project_id: str | None = None
    ) -> None:
        super().__init__(folders, project, project_id)
        FINDERS[self.folders] = self._formats

    def _formats(self) -> Iterator[Format]:
        for key in {it.key for it in self.plugins.entries if it.use == "format"} - set(FORMATS):
            from rowlift.runtime.hosted.formats import format_of_plugin

            yield format_of_plugin(max(self.entries("format", key), key=lambda it: it.version))

    def resolve_endpoint(
        self, endpoint: Endpoint, kind: Literal["source", "destination"]
    ) -> Endpoint:
        given = endpoint.parameters if endpoint.type == "file" else {}
        paths = given.get("path") or [""]
        name = given.get("format") or format_of(paths if isinstance(paths, str) else paths[0])
        if isinstance(name, str) and name not in set(FORMATS):
            self.plugins.refuse_broken("format", name, (), None)
            if plugin := name in FORMATS and FORMATS[name].plugin:
                check_plugin(plugin, configured=False)
                with plugin.blamed(endpoint.place):
                    plugin.verify("format", given.get("options") or {}, endpoint.folder)
        return super().resolve_endpoint(endpoint, kind)

    def open_hosted(
        self, entry: Declaration, config: dict[str, Any], endpoint: Endpoint, limits: Limits
    ) -> object:
        from rowlift.runtime.hosted.destination import PluginSink
        from rowlift.runtime.hosted.host import UserFunction
        from rowlift.runtime.hosted.source import GeneratorSource

        label, name = entry.key, str(entry.use)
        if not entry.is_plugin:
            label = config.pop("function").removeprefix(":")
            name = label.rpartition(":")[2]
        origin = read_code(entry.location) if entry.is_plugin else self.generator_of(endpoint)
        incremental = entry.use == "source" and config.pop(INCREMENTAL.name)
        code = UserFunction(label, origin, name, config, endpoint.parameters, endpoint.place)
        return PluginSink(code) if entry.messages else GeneratorSource(code, incremental, limits)

    def built_ins(self, space: str) -> ModuleType:
        # Each package is imported on first use, since a run seldom needs them all.
        if space in ("source", "destination"):
            from rowlift.io import connectors

            return connectors
        if space == "format":
            from rowlift.io import formats

            return formats
        if space == "transformation":
            from rowlift.runtime.lastmile import ready

            return ready
        from rowlift.steps import transforms

        return transforms
