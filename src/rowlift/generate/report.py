"""The account of a generation."""

from __future__ import annotations

from collections import Counter
from datetime import datetime
from typing import Any

from msgspec import Struct, field
from msgspec.structs import asdict

from rowlift.model.sets import Checked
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


class SuiteReport(Struct, kw_only=True):
    """The validations of one file, table or topic."""

    name: str
    path: str
    run: Report
    """It has the `checks`, and `read` counts the records that were validated."""


class GenerationReport(Struct, kw_only=True):
    """The same plan with this `seed` and `now` gives the same records."""

    plan: str
    seed: int
    now: datetime
    warnings: list[str] = field(default_factory=list)
    steps: list[StepReport] = field(default_factory=list)
    """The steps that have begun, in the order in which they ran."""
    suites: list[SuiteReport] = field(default_factory=list)
    error: str | None = None

    @property
    def checks(self) -> list[Checked]:
        """The outcome of each validation."""
        return [check for suite in self.suites for check in suite.run.checks]

    def as_dict(self) -> dict[str, Any]:
        def plain(part: StepReport | SuiteReport) -> dict[str, Any]:
            return asdict(part) | {"run": part.run.as_dict()}

        parts = {"steps": list(map(plain, self.steps)), "suites": list(map(plain, self.suites))}
        return asdict(self) | parts | {"now": self.now.isoformat()}

    def page(self) -> str:
        """The report as HTML, with a section for each step and each suite."""
        from rowlift.runtime.report_page import report_page

        found = [(f"{it.name}: {it.path}", it.run) for it in self.steps]
        found += [(f"Validation of {it.path}", it.run) for it in self.suites]
        # An error that no step has is shown by itself, unless the checks say it all.
        if (
            self.error
            and not any(it.error for _, it in found)
            and all(it.passed for it in self.checks)
        ):
            found.append(("", Report(pipeline=self.plan, error=self.error)))
        counts = Counter(heading for heading, _ in found)
        sections = {
            f"{heading} ({at})" if counts[heading] > 1 else heading: it
            for at, (heading, it) in enumerate(found, 1)
        }
        return report_page(self.plan, sections)

    @property
    def rejected(self) -> int:
        return sum(step.run.rejected for step in self.steps)
