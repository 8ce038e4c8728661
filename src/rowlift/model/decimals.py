"""The decimal context of a caller in Python, as plain data.

rowlift converts values without rounding, and the lifter follows the rounding in force, so that
setting holds for a whole run. The others could change a conversion, and hold only during a call.
"""

from __future__ import annotations

import decimal
from typing import Any

from msgspec import Struct
from msgspec.structs import asdict


class Decimals(Struct, frozen=True):
    """The settings of a context. The defaults are Python's."""

    rounding: str = decimal.ROUND_HALF_EVEN
    prec: int = 28
    Emin: int = -999_999
    Emax: int = 999_999
    capitals: int = 1
    clamp: int = 0
    traps: frozenset[Any] = frozenset(
        (decimal.InvalidOperation, decimal.DivisionByZero, decimal.Overflow)
    )

    @classmethod
    def current(cls) -> Decimals:
        context = decimal.getcontext()
        settings = {name: getattr(context, name) for name in cls.__struct_fields__}
        settings["traps"] = frozenset(signal for signal, on in context.traps.items() if on)
        return cls(**settings)

    def context(self) -> decimal.Context:
        settings = asdict(self)
        settings["traps"] = list(self.traps)
        return decimal.Context(**settings)

    @property
    def for_the_run(self) -> Decimals:
        return Decimals(self.rounding)
