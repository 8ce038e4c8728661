"""Built-ins and standard functions that a program has replaced, as in `math.floor = mine`.

It judges each object by where it was defined, so it also finds what was replaced before rowlift
was imported.
"""

from __future__ import annotations

import operator
import sys
from collections.abc import Sequence
from types import BuiltinFunctionType, FunctionType, MethodType, ModuleType
from typing import Any

from rowlift.engine.analysis.library import is_a, module_of

MODULES = (
    *("builtins", "calendar", "contextlib", "datetime", "decimal", "functools", "math"),
    *("operator", "re", "string", "unicodedata"),
)
"""The modules whose members the lifter knows by name."""
_BUILT_INS = """
    abs all any ascii bin bool bytes callable chr complex dict divmod enumerate filter float format
    frozenset hex int isinstance issubclass iter len list map max min next oct ord pow range repr
    reversed round set slice sorted str sum tuple type zip
"""
"""The built-ins to watch. Shells and test runners add or replace others, such as `print`."""
_RENAMED = {"prefixmatch": "match"}

_intact: dict[str, Sequence[Any]] = {}
"""The members that each module had when none of them was found to be replaced."""


def watched(module: ModuleType) -> list[str]:
    if module.__name__ == "builtins":
        return _BUILT_INS.split()
    return getattr(module, "__all__", None) or [it for it in vars(module) if it[0] != "_"]


def replaced() -> dict[tuple[str, str], Any]:
    """The members that have been replaced, by module and name."""
    found: dict[tuple[str, str], Any] = {}
    for module in filter(None, map(sys.modules.get, MODULES)):
        members, intact = [*vars(module).values()], _intact.get(module.__name__, ())
        # Each kernel asks, so a module that has not changed is not judged again.
        if len(members) == len(intact) and all(map(operator.is_, members, intact)):
            continue
        own = {
            (module.__name__, name): member
            for name in watched(module)
            if callable(member := vars(module).get(name)) and not belongs(member, module, name)
        }
        _intact[module.__name__] = () if own else members
        found |= own
    return found


def belongs(member: Any, module: ModuleType, name: str) -> bool:
    """Whether `member` is what the module itself defined under that name."""
    if is_a(member, MethodType):
        return getattr(member.__func__, "__globals__", None) is vars(module)
    if is_a(member, type) and issubclass(member, BaseException):
        return True
    if is_a(member, FunctionType):
        # `functools.wraps` copies `__module__`, but not the globals.
        at_home = member.__globals__ is vars(module)
    else:
        package = module_of(member).partition(".")[0]
        at_home = is_a(member, (BuiltinFunctionType, type)) and package == module.__name__
    return at_home and name in (member.__name__, _RENAMED.get(member.__name__))
