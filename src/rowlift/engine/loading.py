"""Turning a resolved function into something to call. This runs user code, so only workers do."""

from __future__ import annotations

import decimal
import os
from types import ModuleType
from typing import Any

from msgspec.structs import replace

from rowlift.catalog import modules
from rowlift.catalog.declaration import KINDS, Declaration, declared_in
from rowlift.catalog.plugins import plugin_at
from rowlift.catalog.signatures import signature_of, undefined
from rowlift.catalog.versions import version_text
from rowlift.engine import adapters
from rowlift.model import secrets
from rowlift.model.errors import Place
from rowlift.model.functions import (
    ROLE_NAMES,
    Code,
    Entry,
    Function,
    Loaded,
    Method,
    Named,
    Pickled,
    Role,
)
from rowlift.model.paths import split_path


def load(function: Function, role: Role) -> Loaded:
    """Load a function.

    Top-level code runs once per process, but each load resets an entry's state.
    """
    if function.on_group:
        return adapters.on_group(load(replace(function, on_group=False), "record"))
    if function.decimals is None:
        return _load(function, role)
    origin, decimals = function.origin, function.decimals
    decimal.getcontext().rounding = decimals.rounding
    built_in = isinstance(origin, Entry) and not os.path.isabs(origin.location or "")
    if built_in or decimals == decimals.for_the_run:
        return _load(function, role)
    with decimal.localcontext(decimals.context()) as context:
        return adapters.called_in(context, _load(function, role), role)


def _load(function: Function, role: Role) -> Loaded:
    origin, place = function.origin, function.place
    if function.model:
        from rowlift.engine.models.named import load_model

        return load_model(function, role)
    if isinstance(origin, Entry):
        return _load_entry(function, origin, role)
    if isinstance(origin, Method):
        return origin.load(*origin.arguments)
    config = secrets.resolve(function.parameters or {}, place)
    match origin:
        case Code():
            name = ROLE_NAMES[role]
            call = _member(modules.execute(origin, place), name, role, place)
        case Named():
            name = origin.name
            module = modules.import_named(origin.module, origin.folders, place)
            call = _member(module, name, role, place)
        case Pickled():
            call = unpickled(origin, place)
            name = getattr(call, "__name__", "the function")
    loaded = _with_config(call, name, role, config, place, keyed=bool(function.key))
    loaded = _waiting(loaded, function, role)
    if function.key:
        from rowlift.engine.function_state import FunctionState

        return replace(loaded, state=FunctionState(function.key))
    return adapters.enveloped(loaded, role) if function.envelope else loaded


def _waiting(loaded: Loaded, function: Function, role: Any, calls_out: bool = False) -> Loaded:
    """Wrap a function that waits on a service or a model. Any other is returned as it is."""
    awaits = not calls_out and _may_be_async(loaded.call)
    if not (calls_out or function.calls or awaits):
        return loaded
    from rowlift.engine.waiting.function import WaitingFunction

    waits = WaitingFunction(loaded, function, role, awaits=awaits)
    return Loaded(waits, waits=waits)


def _may_be_async(call: Any) -> bool:
    from inspect import iscoroutinefunction, unwrap

    return any(map(iscoroutinefunction, (call, unwrap(call), type(call).__call__)))


def _member(module: ModuleType, name: str, role: Role, place: Place | None) -> Any:
    member: Any = module
    for part in name.split("."):
        member = getattr(member, part, None)
    if not callable(member):
        raise undefined(
            name, role, [key for key, it in vars(module).items() if callable(it)], place
        )
    return member


def _with_config(
    call: Any,
    name: str,
    role: Role,
    config: dict[str, Any],
    place: Place | None,
    keyed: bool = False,
) -> Loaded:
    signature = signature_of(call)
    signature.check(name, role, place, configured=bool(config), keyed=keyed)
    extra = (config,) if signature.takes_config(role, keyed=keyed) else ()
    return Loaded(call, extra, takes_state=keyed)


def unpickled(origin: Pickled, place: Place | None) -> Any:
    import linecache

    import cloudpickle

    modules.extend_path(origin.folders)
    for file, text in origin.sources:
        # With no modification time, linecache never looks for the file on disk.
        linecache.cache[file] = (len(text), None, text.splitlines(keepends=True), file)
    with modules.failures(place):
        return cloudpickle.loads(origin.data)


def _load_entry(function: Function, origin: Entry, role: Role) -> Loaded:
    entry = _declaration_of(origin, role)
    with entry.blamed(function.place):
        config = entry.configure(role, function.parameters or {}, function.folder)
        if config is None:
            return adapters.IDLE_FUNCTIONS[role]
        field = config.pop("field") if role != entry.use else None
        if entry.function is None:
            loaded = _waiting(_load_plugin(entry, config, function.place), function, entry.use)
        else:
            prepared = entry.setup(config) if entry.setup else config
            observe = entry.observer(prepared) if entry.observer else None
            extra = (prepared,) if entry.parameters else ()
            names = entry.fields_named(role, function.parameters or {}) if entry.on_paths else ()
            nested = any(len(split_path(name)) > 1 for name in names)
            call = entry.on_paths if entry.on_paths and nested else entry.function
            if entry.on_batches and function.calls and function.calls.batch:
                call = entry.on_batches
            state = prepared["state"] if entry.keyed else None
            loaded = Loaded(call, extra, entry.edits, observe, entry.stateless, state)
            loaded = _waiting(loaded, function, role, True) if entry.calls_out else loaded
    if entry.envelope:
        loaded = adapters.enveloped(loaded, role)
    return adapters.on_field(loaded, field) if field else loaded


def _declaration_of(origin: Entry, role: Role) -> Declaration:
    """The declaration of a resolved entry, read from its location alone."""
    if origin.location is None:
        raise ValueError(f"{origin.key} has not been resolved by a catalogue")
    if os.path.isabs(origin.location):
        return plugin_at(origin.location)
    return next(
        entry
        for entry in declared_in(origin.location)
        if (entry.key, version_text(entry.version)) == (origin.key, origin.version)
        and KINDS[entry.use].space == KINDS[role].space
    )


def _load_plugin(entry: Declaration, config: dict[str, Any], place: Place | None) -> Loaded:
    assert entry.use in ROLE_NAMES
    name = ROLE_NAMES[entry.use]
    code = modules.read_code(entry.location)
    module = modules.execute(code, folder=os.path.dirname(entry.location))
    return _with_config(_member(module, name, entry.use, place), name, entry.use, config, place)
