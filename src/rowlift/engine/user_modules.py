"""The user's own modules, which a worker that outlives a run must not carry into the next."""

from __future__ import annotations

import linecache
import os
import pickle
import sys
from contextlib import suppress
from types import ModuleType

from rowlift.catalog import modules
from rowlift.engine.analysis.library import is_library_file
from rowlift.engine.analysis.replacements import MODULES, replaced

_ORIGINALS = {name: vars(sys.modules[name]).copy() for name in MODULES if name in sys.modules}


def _file_of(module: object) -> str:
    return (vars(module).get("__file__") if isinstance(module, ModuleType) else None) or ""


def is_users(module: ModuleType | None) -> bool:
    file = _file_of(module)
    if module is None or not file.endswith(".py") or is_library_file(file):
        return False
    return module.__name__.partition(".")[0] != "rowlift"


def user_files() -> list[str]:
    return [_file_of(module) for module in list(sys.modules.values()) if is_users(module)]


def names_user_module(*pickles: bytes) -> bool:
    """Whether unpickling may need the user's code. A text equal to a module's name also counts."""
    own = (name for name, it in list(sys.modules.items()) if is_users(it))
    marks = [
        b"_rowlift_",
        *(
            pickle.SHORT_BINUNICODE + bytes([len(it)]) + it
            for it in map(str.encode, own)
            if len(it) < 256
        ),
    ]
    return any(mark in data for mark in marks for data in pickles)


def forget() -> None:
    """Have the next run load the user's code afresh, with none of the state that it kept."""
    for module_name, member in replaced():
        if member in _ORIGINALS.get(module_name, ()):
            setattr(sys.modules[module_name], member, _ORIGINALS[module_name][member])
        elif module_name not in _ORIGINALS:
            sys.modules.pop(module_name, None)
    loaded = {name: it for name, it in sys.modules.items() if not is_library_file(_file_of(it))}
    # An extension module cannot be loaded twice, and so neither can its package.
    compiled = {name.partition(".")[0] for name, it in loaded.items() if _file_of(it)[-3:] == ".so"}
    for name, module in loaded.items():
        own = name.startswith("_rowlift_") or is_users(module)
        if own and name.partition(".")[0] not in compiled:
            del sys.modules[name]
            _drop_stale_bytecode(module)
    modules.forget()
    linecache.clearcache()


def _drop_stale_bytecode(module: ModuleType) -> None:
    """Delete bytecode that may be stale. Python compares whole seconds, and misses a quick edit."""
    with suppress(OSError):
        cached = getattr(vars(module).get("__spec__"), "cached", None) or ""
        if os.stat(cached).st_mtime_ns <= os.stat(_file_of(module)).st_mtime_ns:
            os.unlink(cached)
