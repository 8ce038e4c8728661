"""Plans: several tasks, with the foreign keys between their steps."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import Any, Literal, Self

from msgspec import Struct
from msgspec.structs import replace

from rowlift.api.arguments import Path, caller
from rowlift.api.tasks.builder import checked, written
from rowlift.api.tasks.lowering import Lowering, Runnable
from rowlift.api.tasks.steps import Step, Task
from rowlift.config.tasks import load_plan
from rowlift.config.tasks.keys import read_foreign_key
from rowlift.config.tasks.reading import Reading
from rowlift.model.tasks import PlanSpec


class Plan(Struct, Runnable, frozen=True):
    _spec: PlanSpec
    _tasks: tuple[Step | Task, ...] = ()
    """The added tasks, which follow those of the spec."""

    def __repr__(self) -> str:
        return f"<Plan {self._spec.name}>"

    def _with(self, **changes: Any) -> Self:
        return replace(self, _spec=replace(self._spec, **changes))

    def tasks(self, *tasks: Step | Task) -> Self:
        """Adds tasks."""
        added = (it if isinstance(it, Task) else checked(it, Step) for it in tasks)
        return replace(self, _tasks=(*self._tasks, *added))

    def seed(self, seed: int) -> Self:
        return self._with(seed=seed)

    def locale(self, locale: str) -> Self:
        return self._with(locale=locale)

    def fail_on_error(self, fail: bool = True) -> Self:
        """Whether a transformation that fails stops the run."""
        return self._with(fail_on_error=fail)

    def foreign_key(
        self,
        parent: Step | str,
        parent_fields: str | Sequence[str],
        child: Step | str,
        child_fields: str | Sequence[str] | None = None,
        *,
        ratio: float | None = None,
        min: int | None = None,
        max: int | None = None,
        distribution: str | None = None,
        null_share: float | None = None,
        null_strategy: Literal["random", "head", "tail"] = "random",
        mode: Literal["all-exist", "partial", "all-combinations"] | None = None,
    ) -> Self:
        """The child's fields, named like the parent's by default, take the parent's values.

        Each parent has `ratio` children, or from `min` to `max`.
        """
        nulls = {"nullPercentage": null_share, "strategy": null_strategy}
        node = written(
            source={"step": _name(parent), "fields": parent_fields},
            generate=[{"step": _name(child), "fields": child_fields or parent_fields}],
            cardinality={"ratio": ratio, "min": min, "max": max, "distribution": distribution},
            nullability=None if null_share is None else nulls,
            generationMode=mode,
        )
        key = read_foreign_key(node, Reading(lenient=False))
        return self._with(foreign_keys=(*self._spec.foreign_keys, key))

    def _plan(self, lowering: Lowering) -> PlanSpec:
        tasks = (*self._spec.tasks, *(it._task(lowering) for it in self._tasks))
        return replace(self._spec, tasks=tasks)


def _name(step: Step | str) -> str:
    return step if isinstance(step, str) else checked(step, Step)._node.require("name").text()


def plan(name: str, *tasks: Step | Task) -> Plan:
    return Plan(PlanSpec(name=checked(name, str), place=caller())).tasks(*tasks)


def load(path: Path, *overrides: str, tasks: Path | None = None) -> Plan:
    """A task, plan or unified file. Overrides are as for `--set`, and `tasks` as for `--tasks`."""
    return Plan(load_plan(path, overrides, None if tasks is None else os.fspath(tasks)))
