"""Builds, loads and runs tasks that generate data. Each method gives a new, changed builder.

Every format and kind of connection has a function of its name that makes a step, such as `csv`.
"""

from rowlift.api.tasks.fields import Count, Field, count, field
from rowlift.api.tasks.plans import Plan, load, plan
from rowlift.api.tasks.steps import Step, StepMaker, Task, task
from rowlift.generate.location import STEP_FORMATS
from rowlift.model.tasks import CONNECTED

_MAKERS = {name.replace("-", "_"): Step.maker(name) for name in (*STEP_FORMATS, *CONNECTED)}

__all__ = ["Count", "Field", "Plan", "Step", "Task", "count", "field", "load", "plan", "task"]
__all__ += list(_MAKERS)


def __getattr__(name: str) -> StepMaker:
    if name not in _MAKERS:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return _MAKERS[name]


def __dir__() -> list[str]:
    return sorted(__all__)
