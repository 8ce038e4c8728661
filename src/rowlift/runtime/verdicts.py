"""Decides whether a run has failed for what it rejected, and whether it may replace data."""

from __future__ import annotations

import re
from decimal import Decimal

from msgspec import Struct

from rowlift.model.errors import PipelineError, Place, RunError
from rowlift.model.flow import Replaced
from rowlift.model.sets import SetStep
from rowlift.runtime.report import Report

_MEND = "mend the records or the pipeline"


class Verdict(RunError):
    """A failure of the whole run, which belongs to no place in its input."""


class Tolerance(Struct, frozen=True):
    """How many rejects a run may have and still succeed."""

    count: int | None = None
    percent: Decimal | None = None
    everything: bool = False
    """Whether even a run that rejects every record succeeds."""

    @classmethod
    def of(cls, limit: int | str | None) -> Tolerance:
        """Parse a count, or a share such as `2.5%`."""
        if limit is None:
            return cls()
        if re.fullmatch(r"[0-9]{1,18}", text := str(limit).strip()):
            return cls(count=int(text))
        if re.fullmatch(r"[0-9]*\.?[0-9]+ ?%", text):
            return cls(percent=Decimal(text[:-1]))
        raise PipelineError(
            f'"{text}" is no limit for rejects', "give a count, or a share such as 1%"
        )


def judge_rejects(report: Report, tolerance: Tolerance, *, final: bool) -> None:
    count, read = report.rejected, report.read
    fix = f"{_MEND}, or raise --max-rejects"
    if tolerance.count is not None and count > tolerance.count:
        raise Verdict(f"there are more rejects than the {tolerance.count:,} allowed", fix)
    if not (final and count):
        return
    if tolerance.percent is not None and count * 100 > tolerance.percent * read:
        cause = (
            f"{count / read:.2%} of records are rejects, over the {tolerance.percent:g}% allowed"
        )
        raise Verdict(cause, fix)
    tallies = report.destinations.values()
    saved = report.open_windows is not None and any(it.merged for it in tallies)
    if not (tolerance.everything or saved or any(it.written or it.filtered for it in tallies)):
        raise Verdict("every record was rejected", "see the reasons above")


def judge_whole(step: SetStep, omitted: int, read: int, tolerance: Tolerance) -> None:
    """Raises unless the caller allows a total that lacks this many rejected records."""
    if tolerance.count is not None:
        allowed = omitted <= tolerance.count
    else:
        allowed = tolerance.percent is not None and omitted * 100 <= tolerance.percent * read
    if not allowed:
        cause = f"its totals would omit {omitted:,} rejected record{'s' * (omitted > 1)}"
        fix = f"{_MEND}, or allow so many with --max-rejects"
        raise Verdict(f'step "{step.name}": {cause}', fix, step.place)


def judge_replacing(report: Report, tolerance: Tolerance, port: str, old: Replaced) -> None:
    """Raises unless the records for this port look like a good delivery."""
    tally, kept = report.destinations[port], f"so the {old.kind} {old.name} was left as it was"
    if report.blank_inputs:
        raise Verdict(
            f"the input is empty, {kept}",
            "check the delivery; if it is right, set input.allow_empty to true",
            Place(report.blank_inputs[0]),
        )
    if report.unrelated_inputs:
        raise Verdict(
            f"the input has none of the schema's fields, {kept}",
            "check the delivery; if it is right, declare one of its fields in the schema",
            Place(report.unrelated_inputs[0]),
        )
    if report.error_pages:
        raise Verdict(
            f"the input looks like a server's error rather than data, {kept}",
            "check the delivery; if it is right, declare its fields in a schema",
            Place(report.error_pages[0]),
        )
    if tolerance.everything or not tally.rejected:
        return
    if not tally.written:
        raise Verdict(f"no record was written and some were rejected, {kept}", _MEND)
    # Filtered records are left out, since they would not have reached the destination anyway.
    due = tally.written + tally.rejected
    if old.kind != "file" and tolerance == Tolerance() and 2 * tally.rejected > due:
        cause = f"{tally.rejected:,} of {due:,} records were rejected, {kept}"
        raise Verdict(cause, f"{_MEND}, or allow so many with --max-rejects")
