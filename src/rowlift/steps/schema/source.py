"""Functions built from source text, so that the lifter can read them like any other."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from datetime import date, datetime, time
from decimal import Decimal
from typing import Any

from rowlift.model.spelling import epochs, moments, numbers, words
from rowlift.model.spelling.faults import Unfit

_NAMES: tuple[Any, ...] = (
    *(Decimal, Unfit, date, datetime, time),
    *(moments.to_date, moments.to_datetime, moments.to_time, epochs.from_epoch),
    *(numbers.to_decimal, numbers.to_float, numbers.to_int, numbers.without_affixes),
    *(numbers.decimal_places, numbers.digit_count),
    *(words.to_boolean, words.to_bytes, words.to_text),
)


def indented(lines: Iterable[str]) -> list[str]:
    return [f"    {line}" for line in lines]


class Namespace:
    """What generated source can name. A user's text enters source only through `repr`."""

    def __init__(self) -> None:
        self._names: dict[str, Any] = {each.__name__: each for each in _NAMES}
        self._functions: dict[str, Callable[..., Any]] = {}

    def constant(self, value: Any) -> str:
        """Source that evaluates to the value."""
        if value is None or type(value) in (bool, int, str):
            return repr(value)
        if type(value) is float and math.isfinite(value):
            return repr(value)
        if type(value) is tuple and all(type(item) is str for item in value):
            return repr(value)
        name = f"CONSTANT_{len(self._names)}"
        self._names[name] = value
        return name

    def function(self, name: str, arguments: str, body: Iterable[str]) -> Callable[..., Any]:
        """Equal source gives the very same function, so that its fields can be run together."""
        source = "\n".join([f"def {name}({arguments}):", *indented(body), ""])
        if source in self._functions:
            return self._functions[source]
        code = compile(source, f"<schema {name}>", "exec", dont_inherit=True)
        (inner,) = (it for it in code.co_consts if isinstance(it, type(code)))
        scope = {used: self._names[used] for used in inner.co_names if used in self._names}
        scope["__rowlift_source__"] = source
        exec(code, scope)
        return self._functions.setdefault(source, scope[name])
