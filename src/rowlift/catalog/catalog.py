"""Looking entries up, and checking all that can be checked without running user code."""

from __future__ import annotations

import os
from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cached_property
from types import ModuleType
from typing import Any, Literal, Self, cast

from msgspec.structs import replace

from rowlift.catalog.declaration import GENERATOR, KINDS, Declaration, Use, entries_in
from rowlift.catalog.modules import find_module, read_code
from rowlift.catalog.plugins import IO_FUNCTIONS, PLUGIN_SPACES, Plugins, check_plugin, scan
from rowlift.catalog.pointing import version_place
from rowlift.catalog.signatures import check_code, imports_of, may_define
from rowlift.catalog.values import Source
from rowlift.catalog.versions import latest, parse_version, version_text
from rowlift.model import flow
from rowlift.model.delivery import Project, Site
from rowlift.model.errors import PipelineError, Place, nearest
from rowlift.model.functions import ROLE_NAMES, Code, Entry, Function, Named, Pickled, Role
from rowlift.model.specs import Endpoint, Limits

_VARIABLES = ("ROWLIFT_PLUGINS", "DATACATER_TRANSFORMS_PATH", "DATACATER_FILTERS_PATH")


class Catalog(ABC):
    """Nothing is scanned or imported until an entry is asked for.

    The built-ins stand in higher layers, so a subclass supplies them: see `StandardCatalog`.
    """

    def __init__(
        self, folders: Sequence[str] = (), project: str = ".", project_id: str | None = None
    ) -> None:
        name = os.path.basename(os.path.abspath(project))
        self.project = Project(project, project_id or os.getenv("ROWLIFT_PROJECT_ID") or name)
        inherited = (it for name in _VARIABLES for it in os.getenv(name, "").split(os.pathsep))
        named = [os.path.expanduser(folder) for folder in (*folders, *inherited) if folder]
        self.folders = tuple(dict.fromkeys(map(os.path.abspath, named)))

    @abstractmethod
    def built_ins(self, space: str) -> ModuleType:
        """The package whose modules declare the built-ins of this space."""

    def open_hosted(
        self, entry: Declaration, config: dict[str, Any], endpoint: Endpoint, limits: Limits
    ) -> object:
        """Open a source or a destination whose code is the user's, which takes a worker."""
        raise NotImplementedError

    @classmethod
    def of_project(
        cls, folders: Sequence[str], project: str, project_id: str | None = None
    ) -> Self:
        """The project's own `plugins/` is searched after `folders`."""
        own = os.path.join(project, "plugins")
        return cls([*folders, own] if os.path.isdir(own) else folders, project, project_id)

    @cached_property
    def plugins(self) -> Plugins:
        return scan(self.folders)

    def entries(self, space: str, key: str | None = None) -> list[Declaration]:
        """Every version of one key, or of all keys.

        If a version is declared twice, the first wins.
        """
        built_in = entries_in(self.built_ins(space), key, space)
        plugins = self.plugins.entries if space in PLUGIN_SPACES else []
        if space in IO_FUNCTIONS and not (key and built_in):
            taken = {entry.key for entry in built_in}
            plugins = [entry for entry in self.plugins.entries if entry.key not in taken]
        found: dict[str, Declaration] = {}
        for entry in (*plugins, *built_in):
            if KINDS[entry.use].space == space and key in (None, entry.key):
                found.setdefault(entry.label, entry)
        return list(found.values())

    def find(self, space: str, key: str, version: str | None, place: Place | None) -> Declaration:
        prefix = () if version is None else parse_version(version)
        if prefix is None:
            cause = f'"{version}" is not a version'
            raise PipelineError(cause, "write it as v1, v1.0 or v1.0.0", version_place(place))
        versions = {entry.version: entry for entry in self.entries(space, key)}
        chosen = latest(versions, prefix)
        if space in PLUGIN_SPACES or all(entry.is_plugin for entry in versions.values()):
            self.plugins.refuse_broken(space, key, prefix, versions[chosen] if chosen else None)
        if chosen:
            return versions[chosen]
        if versions:
            known = ", ".join(map(version_text, sorted(versions)))
            cause = f"{key} has no version {version}"
            raise PipelineError(cause, f"use one of {known}", version_place(place))
        raise PipelineError(f'there is no {space} "{key}"', self._suggest(space, key), place)

    def _suggest(self, space: str, key: str) -> str:
        for kind in KINDS.values():
            if elsewhere := self.entries(kind.space, key):
                return _belongs(key, elsewhere[0].use)
        if close := nearest(key, (entry.key for entry in self.entries(space))):
            return f'use "{close}"'
        fix = "to see what there is, run: rowlift describe"
        if space in (*PLUGIN_SPACES, *IO_FUNCTIONS) and self.plugins.broken:
            fix += f". Not every plugin loaded: {str(self.plugins.broken[0].error).splitlines()[0]}"
        return fix

    def resolve(self, function: Function, role: Role) -> Function:
        """The function as a worker can load it. Raises PipelineError for one that cannot work."""
        origin, configured = function.origin, bool(function.parameters)
        match origin:
            case Code():
                keyed = bool(function.key)
                check_code(origin, ROLE_NAMES[role], role, configured=configured, keyed=keyed)
                if imports_of(origin):
                    folders = dict.fromkeys((os.path.abspath(function.folder), *self.folders))
                    return replace(function, origin=replace(origin, folders=tuple(folders)))
            case Named():
                called = None if function.model else role
                return replace(function, origin=self._resolve_named(function, origin, called))
            case Entry():
                return self._resolve_entry(function, origin, role)
        return function

    def payload_entry(self, function: Function) -> Declaration | None:
        """The entry that a step's transformer names, if it works on payloads and not on records."""
        origin = function.origin
        if not isinstance(origin, Entry):
            return None
        entry = self.find("transform", origin.key, origin.version, function.place)
        return entry if entry.use == "payload" else None

    def _resolve_named(self, function: Function, origin: Named, role: Role | None) -> Named:
        """With no `role`, it is a generator or a class, which only a worker can check."""
        folders = tuple(dict.fromkeys((*map(os.path.abspath, origin.folders), *self.folders)))
        if not all(part.isidentifier() for part in origin.name.split(".")) or not all(
            origin.module.split(".")
        ):
            cause = f'"{origin.module}:{origin.name}" does not name a function'
            raise PipelineError(cause, 'write it as "module:name"', function.place)
        if find_module(origin.module.partition(".")[0], folders) is None:
            beside = [name[:-3] for it in folders for name in _listed(it) if name.endswith(".py")]
            close = nearest(origin.module, beside)
            fix = f"put {origin.module}.py beside the pipeline or in a plugin folder, or install it"
            cause = f'there is no module "{origin.module}"'
            raise PipelineError(cause, f'use "{close}"' if close else fix, function.place)
        spec = find_module(origin.module, folders)
        if spec and spec.origin and spec.origin.endswith(".py") and "." not in origin.name:
            code = read_code(spec.origin)
            configured, keyed = bool(function.parameters), bool(function.key)
            if role:
                check_code(code, origin.name, role, configured=configured, keyed=keyed)
            elif not may_define(code, origin.name):
                kind = "class" if function.model else "function"
                cause = f'{origin.module} defines no {kind} "{origin.name}"'
                raise PipelineError(cause, "check the name", function.place)
        return replace(origin, folders=folders)

    def generator_of(self, endpoint: Endpoint) -> Named | Pickled:
        """The generator that a `function` source names, as a worker can load it."""
        if endpoint.generator:
            return endpoint.generator
        module, _, name = str(endpoint.parameters.get("function")).partition(":")
        origin = Named(module, name, (endpoint.folder,))
        return self._resolve_named(Function(origin, place=endpoint.place), origin, None)

    def _resolve_entry(self, function: Function, origin: Entry, role: Role) -> Function:
        place, written = function.place, function.parameters or {}
        entry = self.find(KINDS[role].space, origin.key, origin.version, place)
        inline = any(parameter.annotation is Source for parameter in entry.parameters)
        if entry.use != role and (inline or (entry.use, role) != ("condition", "filter")):
            cause = f"{entry.key} cannot stand under {KINDS[role].key}"
            raise PipelineError(cause, _belongs(entry.key, entry.use), place)
        if inline and set(written) == {"code"} and isinstance(written["code"], str):
            code = Code(written["code"], f"<the code at {place}>" if place else "<code>")
            own = replace(function, origin=code, parameters=None, envelope=entry.envelope)
            return self.resolve(own, role)
        with entry.blamed(place):
            entry.verify(role, written, function.folder, may_idle=origin.may_idle)
        if entry.is_plugin:
            own_parameters = set(written) - ({"field"} if entry.use != role else set())
            check_plugin(entry, configured=bool(own_parameters))
        exact = replace(origin, version=version_text(entry.version), location=entry.location)
        return replace(function, origin=exact, conceals=function.conceals or entry.conceals)

    def entry_of(self, function: Function, role: Role) -> Declaration | None:
        """The declaration of a resolved function, if it is a catalogue entry."""
        origin = function.origin
        if not isinstance(origin, Entry):
            return None
        return self.find(KINDS[role].space, origin.key, origin.version, function.place)

    def fields_read(self, function: Function, role: Role) -> tuple[str, ...]:
        """The fields that a resolved entry's parameters name."""
        entry = self.entry_of(function, role)
        return entry.fields_named(role, function.parameters or {}) if entry else ()

    def resolve_endpoint(
        self, endpoint: Endpoint, kind: Literal["source", "destination"]
    ) -> Endpoint:
        """Check an endpoint and give it its exact version, without opening it."""
        entry = self.find(kind, endpoint.type, endpoint.version, endpoint.place)
        with entry.blamed(endpoint.place):
            entry.verify(kind, endpoint.parameters, endpoint.folder)
        if entry.is_plugin:
            check_plugin(entry, configured=False)
        elif entry.key == GENERATOR:
            self.generator_of(endpoint)
        return replace(endpoint, version=version_text(entry.version))

    def deals_in_messages(self, endpoint: Endpoint, kind: Literal["source", "destination"]) -> bool:
        return self.find(kind, endpoint.type, endpoint.version, endpoint.place).messages

    def open_source(self, endpoint: Endpoint, limits: Limits) -> flow.Source:
        return cast(flow.Source, self._open("source", endpoint, limits))

    def open_sink(self, endpoint: Endpoint, shape: flow.Shape, limits: Limits) -> flow.Sink:
        return cast(flow.Sink, self._open("destination", endpoint, limits, shape))

    def _open(self, kind: Use, endpoint: Endpoint, limits: Limits, *shape: flow.Shape) -> object:
        entry = self.find(kind, endpoint.type, endpoint.version, endpoint.place)
        with entry.blamed(endpoint.place):
            config = entry.configure(kind, endpoint.parameters, endpoint.folder)
            if entry.function is None:
                return self.open_hosted(entry, config or {}, endpoint, limits)
            if entry.messages:
                return entry.function(config, Site(endpoint.folder, self.project, limits))
            return entry.function(config, endpoint.folder, *shape, limits)


def _belongs(key: str, use: Use) -> str:
    return f"{key} is a {KINDS[use].noun}, so write it under {KINDS[use].key}"


def _listed(folder: str) -> list[str]:
    return os.listdir(folder) if os.path.isdir(folder) else []
