"""Operations that have a Polars form. `lift.registry` says how to add one."""

from functools import cache
from importlib import import_module
from pkgutil import iter_modules


@cache
def load_primitives() -> None:
    for module in iter_modules(__path__):
        import_module(f"{__name__}.{module.name}")
