"""`rowlift test`."""

from __future__ import annotations

import sys

import click

from rowlift.cli.options import PATH, call_out_option, catalog_of, project_options, timeout_option
from rowlift.model.defaults import CALL_SECONDS


@click.command()
@click.argument("paths", type=PATH, nargs=-1, required=True)
@call_out_option
@timeout_option(CALL_SECONDS)
@project_options
def command(
    paths: tuple[str, ...], call_out: bool, timeout: float, plugins: tuple[str, ...], project: str
) -> None:
    """Run test cases from files, or from the *.test.yaml files in folders. Nothing is delivered.

    Exits with 1 if any case fails.
    """
    from rowlift.cli.terminal import printable
    from rowlift.config import load_pipeline
    from rowlift.config.cases import case_files, load_cases
    from rowlift.runtime.dry_runs.cases import faults
    from rowlift.runtime.workers.console import Console
    from rowlift.runtime.workers.supervisor import process_pool

    cases = [case for path in paths for file in case_files(path) for case in load_cases(file)]
    specs = {path: load_pipeline(path) for path in dict.fromkeys(it.pipeline for it in cases)}
    catalog, failed = catalog_of(plugins, project), 0
    for case in cases:
        # Each case gets its own worker, so that none sees the state that an earlier one left.
        with process_pool(1, "production", console=Console()) as pool:
            lines = faults(case, specs[case.pipeline], catalog, pool, timeout, call_out=call_out)
        failed += bool(lines)
        verdict = click.style("FAIL", fg="red") if lines else click.style("ok  ", fg="green")
        told = "\n       ".join([f"{case.place}: {case.name}", *lines])
        click.echo(f"{verdict} {printable(told)}")
    click.echo(f"{len(cases) - failed} passed, {failed} failed")
    sys.exit(1 if failed else 0)
