"""Lets a trace leave its worker, though it holds objects whose classes exist only there."""

from __future__ import annotations

import io
import pickle
import sys
from types import FunctionType, GeneratorType
from typing import Any, TypeVar, cast

from rowlift.engine.user_modules import is_users

_Value = TypeVar("_Value")


class StandIn:
    """Replaces an object that cannot leave its worker, and prints as the object did."""

    def __init__(self, kind: str, printed: str) -> None:
        self.kind, self._printed = kind, printed

    def __repr__(self) -> str:
        return self._printed


def portable(value: _Value) -> _Value:
    """A copy in which each object of the user's own making is a built-in value or a `StandIn`."""
    _Pickler(file := io.BytesIO(), 5).dump(value)
    return cast(_Value, pickle.loads(file.getvalue()))


class _Pickler(pickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        module = (value if isinstance(value, type | FunctionType) else type(value)).__module__ or ""
        own = module.startswith("_rowlift_") or is_users(sys.modules.get(module))
        if not (own or isinstance(value, GeneratorType)):
            return NotImplemented
        if isinstance(value, str):
            return str, (str.__str__(value),)
        for kind in int, float, tuple:
            if isinstance(value, kind):
                return kind, (cast(Any, kind)(value),)
        try:
            printed = repr(value)
        except Exception:
            printed = object.__repr__(value)
        return StandIn, (type(value).__name__, printed)
