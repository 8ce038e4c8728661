"""Where a class name leads, and which of the class's methods is meant."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from importlib import import_module
from importlib.machinery import PathFinder
from typing import Any

from msgspec import Struct

from rowlift.catalog import modules
from rowlift.catalog.declaration import Declaration
from rowlift.catalog.paths import shown
from rowlift.catalog.signatures import signature_of
from rowlift.model.errors import PipelineError, Place, nearest
from rowlift.model.functions import Code
from rowlift.model.transformation import Transformation

_PER_RECORD = ("transformRecord", "transform_record")
_WHOLE_FILE = ("transformFile", "transform_file")
_SIGNATURES = {
    True: {2: "(record, options)", 1: "(record)"},
    False: {
        4: "(input, output, format, options)",
        3: "(input, output, options)",
        2: "(input, output)",
    },
}


class ClassLocation(Struct, frozen=True):
    module: str
    origin: str
    """The module's file, which may lie inside an archive."""
    root: str | None
    """The folder or archive that holds the module. None if it is installed."""
    roots: tuple[str, ...]


class ChosenMethod(Struct, frozen=True):
    call: Callable[..., Any]
    per_record: bool
    arguments: int


def locate(transformation: Transformation, folders: Sequence[str]) -> ClassLocation | None:
    """`com.example.Tag` is in `com/example/Tag.py` or `com/example.py`. Imports nothing."""
    name = transformation.class_name
    if not all(part.isidentifier() for part in name.split(".")):
        return None
    roots = tuple(root for folder in folders for root in (folder, *_archives(folder)))
    roots = tuple(dict.fromkeys((os.path.abspath(transformation.folder), *roots)))
    names = [it for it in (name, name.rpartition(".")[0]) if it]
    found = [
        ClassLocation(module, origin, root, roots)
        for root in (*roots, None)
        for module in names
        if (origin := _origin(module, root))
    ]
    # The `__init__.py` of one place must not hide the class's own file in another.
    return min(found, key=lambda it: it.origin.endswith("__init__.py"), default=None)


def _archives(folder: str) -> list[str]:
    names = sorted(os.listdir(folder)) if os.path.isdir(folder) else []
    return [os.path.join(folder, it) for it in names if it.lower().endswith((".whl", ".zip"))]


def _origin(module: str, root: str | None) -> str | None:
    try:
        if root is None:
            spec = modules.find_module(module)
        else:
            *packages, last = module.split(".")
            spec = PathFinder.find_spec(last, [os.path.join(root, *packages)])
    # Looking into an archive compiles the module.
    except SyntaxError as error:
        place = Place(shown(error.filename or module), error.lineno or 0)
        raise PipelineError(f"SyntaxError: {error.msg}", "correct the Python code", place) from None
    return spec.origin if spec else None


def choose(transformation: Transformation, defined: Sequence[str]) -> tuple[str, bool]:
    """The method's name among those `defined`, and whether it is called for each record."""
    mode, named = transformation.mode, transformation.method_name
    if named:
        usual = next((names for names in (_PER_RECORD, _WHOLE_FILE) if named in names), ())
        wanted = (named, *usual)
    elif mode == "per-record":
        wanted = (*_PER_RECORD, "transform")
    else:
        wanted = (*_WHOLE_FILE, *(() if mode else _PER_RECORD), "transform")
    name = next((it for it in wanted if it in defined), None)
    if name is None:
        close = nearest(wanted[0], defined)
        fix = f'add it, or check "methodName" and "mode": it has "{close}"' if close else "add it"
        cause = f'{transformation.class_name} has no method "{wanted[0]}"'
        raise PipelineError(cause, fix, transformation.place)
    per_record = mode == "per-record" if mode else name in _PER_RECORD
    if transformation.skip_header and not per_record:
        cause = f'"skipHeader" cannot apply to {name}, which is given the whole file'
        raise PipelineError(cause, 'remove it, or set "mode: per-record"', transformation.place)
    return name, per_record


def no_class(transformation: Transformation, location: ClassLocation) -> PipelineError:
    cause = f'{shown(location.origin)} defines no class "{_own_name(transformation)}"'
    return PipelineError(cause, 'check "className"', transformation.place)


def _own_name(transformation: Transformation) -> str:
    return transformation.class_name.rpartition(".")[2]


def load(transformation: Transformation, location: ClassLocation) -> ChosenMethod:
    """The method of a new instance. This runs user code, so only a worker does."""
    found = getattr(_imported(location, transformation.place), _own_name(transformation), None)
    if not callable(found):
        raise no_class(transformation, location)
    instance = found()
    name, per_record = choose(transformation, dir(instance))
    call = getattr(instance, name)
    signature, known = signature_of(call), _SIGNATURES[per_record]
    most = max(known) if signature.variadic else len(signature.positional)
    count = next((it for it in known if signature.required <= it <= most), None)
    if count is None or signature.keywords:
        mode = "per-record" if per_record else "whole-file"
        cause = f"{name} takes ({', '.join(signature.positional)}), which is not a {mode} method"
        fix = f'make it take {" or ".join(known.values())}, or check "mode"'
        raise PipelineError(cause, fix, transformation.place)
    return ChosenMethod(call, per_record, count)


def configured(ready: Declaration, transformation: Transformation) -> Any:
    """What a ready transformer's function takes as `config`."""
    with ready.blamed(transformation.place):
        config = ready.configure("transformation", transformation.options, ".")
        return ready.setup(config) if ready.setup else config


def _imported(location: ClassLocation, place: Place | None) -> object:
    if archives := list(filter(os.path.isfile, location.roots)):
        from rowlift.runtime.lastmile.archives import find_namespace_packages

        find_namespace_packages(archives)
    modules.extend_path(location.roots)
    root, parts = location.root, location.module.split(".")
    if root and len(parts) == 1 and os.path.isfile(location.origin):
        return modules.import_named(location.module, [root], place)
    with modules.failures(place, source_of(location)):
        # As on a Java class path, a package is all its folders, with an `__init__.py` or without.
        for depth in range(1, len(parts)) if root else ():
            package = import_module(".".join(parts[:depth]))
            own, *others = (
                os.path.join(it or "", *parts[:depth]) for it in (root, *location.roots)
            )
            package.__path__ = [own, *getattr(package, "__path__", ()), *others]
        return import_module(location.module)


def source_of(location: ClassLocation) -> Code | None:
    plain = location.origin.endswith(".py") and os.path.isfile(location.origin)
    return modules.read_code(location.origin) if plain else None
