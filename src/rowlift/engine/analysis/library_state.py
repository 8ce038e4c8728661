"""Finds the state that an installed package's function keeps in its module.

Libraries are full of caches and tables that load once, which change no result. So only these count:
a number that is rebound, an iterator, a `Counter`, and a list or a set that grows or shrinks.
"""

from __future__ import annotations

import dis
import os
from collections import Counter, deque
from functools import lru_cache
from itertools import pairwise
from types import FunctionType
from typing import Any

from rowlift.engine.analysis.library import is_a, state_verb

_DEPTH = 3
"""How many calls within the package are followed."""
_CHANGES = ("add", "append", "appendleft", "extend", "pop", "popleft", "remove", "discard")


def is_installed(real: Any) -> bool:
    return type(real) is FunctionType and f"-packages{os.sep}" in real.__code__.co_filename


@lru_cache(maxsize=1024)
def changed_global(function: FunctionType, depth: int = _DEPTH) -> str | None:
    """The name of a global in which the function, or a helper of it, keeps state."""
    for one, following in pairwise(dis.get_instructions(function)):
        if one.opname not in ("LOAD_GLOBAL", "STORE_GLOBAL"):
            continue
        name, value = str(one.argval), function.__globals__.get(one.argval)
        if one.opname == "STORE_GLOBAL":
            changes = type(value) in (int, float)
        else:
            resized = is_a(value, (list, set, deque)) and following.argval in _CHANGES
            changes = resized or is_a(value, Counter) or state_verb(value) == "advances"
        if changes:
            return name
        helper: Any = is_installed(value) and _package(value) == _package(function) and value
        if depth and helper and (found := changed_global(helper, depth - 1)):
            return found
    return None


def _package(function: Any) -> str:
    return str(function.__module__).partition(".")[0]
