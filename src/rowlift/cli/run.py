"""`rowlift run`."""

from __future__ import annotations

import os
import sys
from typing import TYPE_CHECKING, Any

import click

from rowlift.cli.interrupts import finish_despite_interrupt, ignore_interrupts
from rowlift.cli.options import (
    PATH,
    catalog_of,
    exit_status,
    format_names,
    input_options,
    project_options,
    retry_option,
    state_option,
    timeout_option,
    workers_options,
)
from rowlift.model.defaults import CALL_SECONDS
from rowlift.runtime.workers.process import WorkerProcess, usable_cores

if TYPE_CHECKING:
    from rowlift.runtime.job import Job
    from rowlift.runtime.workers.pool import Pool

_BYTES_WORTH_A_WORKER = 8 << 20


@click.command()
@click.argument("pipeline", type=PATH)
@input_options
@click.option(
    "-o",
    "--output",
    type=PATH,
    metavar="OUTPUT",
    help="A file, a folder of parts such as out/, or - for standard output.",
)
@click.option(
    "--to",
    "output_format",
    metavar="FORMAT",
    shell_complete=format_names,
    help="The output's format, if its name does not tell.",
)
@click.option("--rejects", type=PATH, metavar="FILE", help="Default: OUTPUT.rejects.jsonl.")
@click.option(
    "--max-rejects",
    metavar="N|N%",
    help="Succeed with up to this many rejects, and fail with more.",
)
@workers_options
@click.option(
    "--no-lift", is_flag=True, help="Run every function as Python. The output is the same."
)
@timeout_option(CALL_SECONDS)
@retry_option
@click.option("--redeliver", is_flag=True, help="In a replay, also send what earlier replays sent.")
@state_option
@click.option("--pdb", is_flag=True, help="Open the debugger where a function raises.")
@click.option("--tracebacks", is_flag=True, help="Put each exception's traceback in its reject.")
@click.option("-q", "--quiet", is_flag=True, help="Show no progress, and no summary on success.")
@click.option(
    "--report", type=PATH, metavar="FILE", help="Also write the summary: JSON, or an .html page."
)
@project_options
def command(
    pipeline: str,
    overrides: tuple[str, ...],
    max_rejects: str | None,
    workers: int | None,
    on: str,
    no_lift: bool,
    quiet: bool,
    plugins: tuple[str, ...],
    project: str,
    **options: Any,
) -> None:
    """Run a pipeline on its input.

    Exits with 0 when done, 3 when done with rejects, 1 on failure, in which case no output file
    was replaced, and 2 for a bad command or pipeline. On a broker, it runs until Ctrl-C.
    """
    # Workers start up while this process imports the rest. The pool adds more as it needs them.
    if options["pdb"] and on != "local":
        raise click.UsageError("--pdb needs workers on this machine; leave out --on")
    cores = 1 if options["pdb"] else workers or usable_cores()
    size = sum(os.path.getsize(path) for path in options["inputs"] if os.path.isfile(path))
    size += _BYTES_WORTH_A_WORKER * any(map(os.path.isdir, options["inputs"]))
    early = min(cores, 1 + size // _BYTES_WORTH_A_WORKER) if on == "local" else 0
    started = [WorkerProcess("production") for _ in range(early)]

    from rowlift.config import load_pipeline
    from rowlift.runtime.job import Job
    from rowlift.runtime.options import Options
    from rowlift.runtime.verdicts import Tolerance
    from rowlift.runtime.workers.console import Console
    from rowlift.runtime.workers.supervisor import process_pool

    with process_pool(cores, "production", started, console=(console := Console())) as pool:
        spec = load_pipeline(pipeline, overrides)
        chosen = Options(tolerance=Tolerance.of(max_rejects), lift=not no_lift, **options)
        job = Job(spec, catalog_of(plugins, project), chosen)
        console.stdin_has_records = "-" in job.inputs.paths
        if on == "local":
            _run(job, pool, quiet)
        else:
            from rowlift.runtime.cluster.pool import pool_for

            with pool_for(job, workers) as (nodes, _):
                _run(job, nodes, quiet)
    sys.exit(exit_status(job.report.rejected, max_rejects))


def _run(job: Job, pool: Pool, quiet: bool) -> None:
    from rowlift.cli.progress import progress
    from rowlift.cli.terminal import printable
    from rowlift.runtime.summary import summary

    failed = True
    job.on_wait = None if quiet else lambda text: click.echo(printable(text), err=True)
    job.on_commit = finish_despite_interrupt
    try:
        with progress(job, pool, quiet) as advance:
            job.run(pool, advance)
        ignore_interrupts()
        failed = False
    except BrokenPipeError:
        failed, quiet = False, True
        raise
    finally:
        if job.report.destinations and (failed or not quiet):
            click.echo(printable(summary(job.report, failed=failed)), err=True)
