"""`rowlift state`."""

from __future__ import annotations

import json
from typing import Any

import click

from rowlift.cli.options import PATH, catalog_of, input_options, project_options, state_option


@click.command()
@click.argument("pipeline", type=PATH)
@click.option(
    "--forget", multiple=True, type=PATH, metavar="FILE", help="Read this file again. Repeatable."
)
@click.option("--cursor", metavar="VALUE", help="Read the rows from this value of the cursor on.")
@click.option("--reset", is_flag=True, help="Read everything again.")
@click.option(
    "--adopt", is_flag=True, help="Keep the state after a change of name, input or destinations."
)
@click.option("--json", "as_json", is_flag=True, help="Show every file and run, as JSON.")
@input_options
@click.option("-o", "--output", type=PATH, metavar="OUTPUT", help="As given to rowlift run.")
@state_option
@project_options
def command(
    pipeline: str,
    forget: tuple[str, ...],
    cursor: str | None,
    reset: bool,
    adopt: bool,
    as_json: bool,
    overrides: tuple[str, ...],
    plugins: tuple[str, ...],
    project: str,
    **options: Any,
) -> None:
    """Show what an incremental pipeline has read, or change where its next run starts.

    Nothing is removed from a destination, so what is read again is also written again.
    """
    from rowlift.config import load_pipeline
    from rowlift.runtime.job import Job
    from rowlift.runtime.options import Options

    if reset and (adopt or forget or cursor is not None):
        raise click.UsageError("--reset cannot be combined with another change.")
    spec = load_pipeline(pipeline, overrides)
    state = Job(spec, catalog_of(plugins, project), Options(**options)).saved_state()
    if reset:
        state.reset()
    if adopt:
        state.adopt()
    if forget:
        state.forget(*forget)
    if cursor is not None:
        state.set_cursor(cursor)
    click.echo(json.dumps(state.as_dict(), indent=2) if as_json else repr(state))
