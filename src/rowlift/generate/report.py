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
    """What was generated is what it `read`."""
    published: bool = False
    skipped: bool = False
    """Whether its folder was left as it was, for `saveMode: ignore`."""
    transformed: str | None = None
    """Where the result of its transformation is."""
    error: str | None = None
    """Why its transformation failed, in a plan that goes on regardless."""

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
    """Those that have begun, in the order in which they ran."""

    @property
    def rejected(self) -> int:
        return sum(step.run.rejected for step in self.steps)
