"""Last-mile transformations: a class of the user's, or a ready one, reshapes a written file."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rowlift.runtime.lastmile.checks import check
    from rowlift.runtime.lastmile.existing import transform

__all__ = ["check", "transform"]


def __getattr__(name: str) -> object:
    """Workers and plain runs import this package, and need none of the supervising code."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{'checks' if name == 'check' else 'existing'}"), name)
