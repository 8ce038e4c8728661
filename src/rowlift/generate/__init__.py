"""Generates data from plans of tasks. Its names import Polars and NumPy when first used."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rowlift.generate.dataset import Dataset, open_dataset
    from rowlift.generate.report import GenerationReport, StepReport
    from rowlift.generate.running import check, run

__all__ = ["Dataset", "GenerationReport", "StepReport", "check", "open_dataset", "run"]

_MODULES = ("dataset", "report", "report", "running", "dataset", "running")


def __getattr__(name: str) -> object:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[__all__.index(name)]}"), name)
