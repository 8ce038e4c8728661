"""`rowlift preview`."""

from __future__ import annotations

from typing import Any

import click

from rowlift.cli.options import (
    PATH,
    call_out_option,
    catalog_of,
    input_options,
    project_options,
    timeout_option,
)
from rowlift.model.defaults import PREVIEW_CALL_SECONDS


@click.command()
@click.argument("pipeline", type=PATH)
@input_options
@click.option("--step", type=click.IntRange(min=1), metavar="N", help="Show only step N, from 1.")
@click.option(
    "--rows", type=click.IntRange(min=1), default=10, metavar="N", help="How many. Default: 10."
)
@call_out_option
@timeout_option(PREVIEW_CALL_SECONDS)
@project_options
def command(
    pipeline: str,
    overrides: tuple[str, ...],
    step: int | None,
    rows: int,
    call_out: bool,
    plugins: tuple[str, ...],
    project: str,
    **options: Any,
) -> None:
    """Show what each step does to the first records of the input. Nothing is delivered."""
    from rowlift.cli.preview_tables import show
    from rowlift.config import load_pipeline
    from rowlift.runtime.dry_runs.preview import preview
    from rowlift.runtime.options import Options
    from rowlift.runtime.workers.console import Console
    from rowlift.runtime.workers.supervisor import process_pool

    spec, catalog = load_pipeline(pipeline, overrides), catalog_of(plugins, project)
    with process_pool(1, "preview", console=Console()) as pool:
        steps = preview(
            spec, catalog, Options(**options), pool, records=rows, last_step=step, call_out=call_out
        )
    show(steps[-1:] if step else steps)
