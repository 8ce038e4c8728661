"""The account of a generation."""

from __future__ import annotations

from datetime import datetime

from msgspec import Struct, field

from rowlift.runtime.report import Report


class StepReport(Struct, kw_only=True):
    task: str
    name: str
    path: str
    run: Report
    """The report of the step's run, in which `read` counts the generated records."""
    published: bool = False
    skipped: bool = False
    """Whether the step's folder was left as it was, for `saveMode: ignore`."""
    transformed: str | None = None
    """The path of the transformation's result."""
    error: str | None = None
    """Why the transformation failed, in a plan that goes on regardless."""

    @property
    def written(self) -> int:
        return self.run.written


class GenerationReport(Struct, kw_only=True):
    """The same plan with this `seed` and `now` gives the same records."""

    plan: str
    seed: int
    now: datetime
    warnings: list[str] = field(default_factory=list)
    steps: list[StepReport] = field(default_factory=list)
    """The steps that have begun, in the order in which they ran."""

    @property
    def rejected(self) -> int:
        return sum(step.run.rejected for step in self.steps)
