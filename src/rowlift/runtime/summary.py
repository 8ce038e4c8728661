"""A run's report in words."""

from __future__ import annotations

from msgspec.structs import astuple

from rowlift.engine.plan import OUTPUT
from rowlift.runtime.report import IN_TURN, FunctionReport, Report

_MOST_REASONS = 5
_MOST_NOTES = 10
_LONGEST_EXAMPLE = 240


def counts_of(report: Report) -> list[tuple[str, int, str]]:
    """Each count with its label and a note."""
    counts = [("read", report.read, "")]
    # A total of no records adds one and merges none.
    merges = any(it.startswith(("aggregate", "sql")) for it in report.collected.values())
    for name, tally in report.destinations.items():
        at = "" if list(report.destinations) == [OUTPUT] else f"at {name}"
        counts += [("merged", tally.merged, at)] if tally.merged else []
        how = "by merging" if tally.merged or merges or not report.read else "by fanning out"
        counts += [("added", tally.added, f"{how} {at}")] if tally.added else []
        unsaved = report.unsaved.get(name, 0)
        counts += [("filtered", tally.filtered, at)]
        counts += [("written", tally.written, at)]
        counts += [("unsaved", unsaved, f"{at} since the run failed")] if unsaved else []
        counts += [("unsent", report.undelivered[name], at)] if name in report.undelivered else []
    kept = f"in {report.rejects_file}" if report.rejects_file else ""
    return [*counts, ("rejected", report.rejected, kept), ("skipped", report.skipped, "lines")]


def summary(report: Report, *, failed: bool = False) -> str:
    counts = counts_of(report)
    width = max(len(f"{count:,}") for _, count, _ in counts)
    lines = [f"{report.pipeline}: {'failed after' if failed else 'done in'} {report.seconds:.2f} s"]
    lines += [f"  {label:<9}{count:>{width},} {note.strip()}" for label, count, note in counts]
    lines += notes_of(report)
    if report.reasons:
        lines.append("commonest reasons")
    for reason in report.commonest(_MOST_REASONS):
        where = ", ".join(filter(None, (reason["step"], reason["field"])))
        example = " ".join(reason["example"].split())
        if len(example) > _LONGEST_EXAMPLE:
            example = f"{example[:_LONGEST_EXAMPLE]}..."
        lines.append(f"  {reason['count']:>{width},} {where}: {example}")
    return "\n".join(line.rstrip() for line in lines)


def verdict(function: FunctionReport) -> str:
    """Say how a function ran and, on a second line, which code kept it in Python."""
    told = ["lifted" if function.lifted else f"Python: {function.reason}"]
    if function.mapped:
        told.append(f"Python makes only the calls to {', '.join(function.mapped)}")
    if share := function.fallback:
        told.append(f"{max(share, 0.001):.1%} of rows fell back to Python")
    if function.branch:
        told.append(f"a branch runs in Python: {function.branch}")
    line = ": ".join(filter(None, (function.place, function.code)))
    return "; ".join(told) + (f"\n{line}" if line else "")


def notes_of(report: Report) -> list[str]:
    notes = [f"  {it}" for it in report.notes]
    notes += [
        f"  the totals of {step} omit {count:,} rejected record{'s' * (count > 1)}"
        for step, count in report.omitted.items()
    ]
    if count := report.open_windows:
        notes.append(f"  open     {count:,} window{'s' * (count > 1)}, which later records close")
    if report.checks:
        passed = sum(it.passed for it in report.checks)
        notes.append(f"  passed   {passed} of {len(report.checks)} checks")
    functions = [it for it in report.functions if it.kind != "schema"]
    if lifted := sum(it.lifted for it in functions):
        notes.append(f"  lifted   {lifted} of {len(functions)} functions")
    if any(it.stateful for it in report.functions):
        notes.append("  the steps that keep state ran in one process")
    if report.calls.made or report.calls.cached:
        made, retries, hits = astuple(report.calls)
        notes.append(f"  calls    {made:,}, with {retries:,} retries; {hits:,} cache hits")
    notes += [
        f"  {it.step} made one call at a time, {IN_TURN}"
        for it in functions
        if IN_TURN in (it.reason or "")
    ]
    if report.diverged:
        notes.append(f"  left workers idle: {report.diverged}")
    if report.repeats:
        notes.append(
            f"  {report.repeats:,} rejects had been delivered before, and count as filtered;"
            " --redeliver sends them again"
        )
    several = len(report.spellings) > 1
    about_inputs = [
        f"  read {field} as {spelling}{f' in {source}' if several else ''}"
        for source, settled in report.spellings.items()
        for field, spelling in settled.items()
    ]
    about_inputs += [f"  {source} is empty" for source in report.blank_inputs]
    about_inputs += [
        f"  {source} lacks these optional fields of the schema: {', '.join(names)}"
        for source, names in report.absent.items()
    ]
    about_inputs += [
        f"  {count:,} record{'s' * (count > 1)} lacked {name} at {step}"
        for step, counts in report.lacking.items()
        for name, count in counts.items()
    ]
    notes += about_inputs[:_MOST_NOTES]
    if len(about_inputs) > _MOST_NOTES:
        notes.append(f"  and {len(about_inputs) - _MOST_NOTES:,} more such notes: see --report")
    for name, paths in report.widened.items():
        at = "" if name == OUTPUT else f" at {name}"
        did = "queried" if name in report.collected else "wrote"
        notes.append(
            f"  {did} as text{at}, since no one type holds their values: {', '.join(paths)}"
        )
    notes += [f"  {it}" for it in report.transformed]
    if report.moved_aside:
        notes.append(f"  earlier rejects are now in {report.moved_aside}")
    return notes
