"""`rowlift generate`."""

from __future__ import annotations

import os
import sys
from typing import TYPE_CHECKING, Any

import click

from rowlift.cli.options import (
    PATH,
    catalog_of,
    exit_status,
    project_options,
    retry_option,
    workers_options,
)

if TYPE_CHECKING:
    from rowlift.generate import GenerationReport, StepReport
    from rowlift.generate.report import SuiteReport


@click.command()
@click.argument("file", type=PATH, required=False)
@click.option(
    "--from",
    "described",
    metavar="FILE",
    help="In place of a task, a pipeline, a schema, a JSON Schema, an API or a contract.",
)
@click.option("-o", "--output", metavar="PATH", help="With --from, the file. Default: stdout.")
@click.option(
    "-n", "--records", type=click.IntRange(0), metavar="N", help="With --from. Default: 1000."
)
@click.option("--flaws", metavar="N%", help="With --from, the share of records with a flaw.")
@click.option("--seed", type=int, metavar="N", help="Default: the plan's, or else a drawn one.")
@click.option(
    "--now", metavar="TIME", help="The present, for dates. Default: the start of today in UTC."
)
@click.option(
    "--set",
    "overrides",
    multiple=True,
    metavar="KEY=VALUE",
    help="Override any key, such as steps.orders.count.records=10. Repeatable.",
)
@click.option(
    "--tasks",
    type=click.Path(exists=True, file_okay=False),
    metavar="DIR",
    help="Where a plan's task files are.",
)
@click.option("--conf", type=PATH, metavar="FILE", help="The application.conf with connections.")
@click.option(
    "--report",
    "report_path",
    type=PATH,
    metavar="FILE",
    help="Also write a report: JSON, or an .html page.",
)
@click.option(
    "--max-rejects", metavar="N|N%", help="The most that a step's pipeline may reject and succeed."
)
@retry_option
@workers_options
@click.option("-q", "--quiet", is_flag=True, help="Show only warnings, errors and a drawn seed.")
@project_options
def command(
    file: str | None,
    described: str | None,
    overrides: tuple[str, ...],
    tasks: str | None,
    conf: str | None,
    quiet: bool,
    plugins: tuple[str, ...],
    project: str,
    **options: Any,
) -> None:
    """Generate and validate data, from a Data Caterer task, plan or unified file."""
    # Nothing here multiplies matrices, and starting those threads slows NumPy's import.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

    from rowlift import generate
    from rowlift.cli.terminal import printable
    from rowlift.config.tasks import load_plan
    from rowlift.model.errors import RunError

    given = {name: options.pop(name) for name in ("output", "records", "flaws")}
    given = {name: it for name, it in given.items() if it is not None}
    if file and not (described or given):
        plan = load_plan(file, overrides, tasks, conf)
    elif described and not (file or overrides or tasks or conf):
        from rowlift.generate.metadata.direct import plan_from

        plan = plan_from(described, **given)
    else:
        raise click.UsageError(
            "Give either a FILE, with any of --set, --tasks and --conf,"
            " or --from, with any of -o, -n and --flaws."
        )
    drawn = options["seed"] is None and plan.seed is None

    def show(report: GenerationReport) -> None:
        if report.suites:
            lines = [] if quiet else [_validated(report.suites[-1])]
        elif report.steps:
            lines = _outcome(report.steps[-1], quiet)
        else:
            lines = _opening(report, bool(plan.tasks) and (drawn or not quiet))
        for line in lines:
            click.echo(printable(line), err=True)

    options["on_wait"] = None if quiet else lambda text: click.echo(printable(text), err=True)
    try:
        report = generate.run(plan, catalog_of(plugins, project), on_progress=show, **options)
    except KeyboardInterrupt:
        raise RunError("interrupted; only the steps that had ended are published") from None
    sys.exit(exit_status(report.rejected, options["max_rejects"]))


def _opening(report: GenerationReport, tells_seed: bool) -> list[str]:
    now = report.now.replace(tzinfo=None).isoformat().removesuffix("T00:00:00")
    again = f"{report.plan}: to repeat this, use --seed {report.seed} --now {now}"
    return [f"warning: {it}" for it in report.warnings] + ([again] if tells_seed else [])


def _validated(suite: SuiteReport) -> str:
    from rowlift.cli.terminal import counted

    passed = sum(it.passed for it in suite.run.checks)
    total = counted(len(suite.run.checks), "validation")
    records = counted(suite.run.read, "record")
    return f"{suite.name}: {passed} of {total} passed on {records} in {suite.path}"


def _outcome(step: StepReport, quiet: bool) -> list[str]:
    from rowlift.cli.terminal import counted
    from rowlift.runtime.summary import summary

    run, warnings = step.run, [f"warning: {step.error}"] if step.error else []
    if step.skipped:
        return [] if quiet else [f"{step.name}: skipped, since {step.path} already has data"]
    if not step.published:
        return [summary(run, failed=True)] if run.read and step.path != "-" else []
    if quiet:
        return warnings
    where = "on standard output" if step.path == "-" else f"in {step.path}"
    line = f"{step.name}: {counted(run.written, 'record')} {where}"
    if step.transformed:
        line += ", transformed" + (f" to {step.transformed}" * (step.transformed != step.path))
    is_plain = run.read == run.written and not run.rejected and len(run.destinations) == 1
    return [line, *([] if is_plain else summary(run).splitlines()[1:]), *warnings]
