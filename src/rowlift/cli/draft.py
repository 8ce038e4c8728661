"""`rowlift draft`."""

from __future__ import annotations

from pathlib import PurePath

import click

from rowlift.cli.options import PATH, catalog_of, project_options, reading_options


@click.command()
@click.argument("inputs", type=PATH, nargs=-1, required=True, metavar="INPUT...")
@reading_options
@project_options
def command(
    inputs: tuple[str, ...],
    input_format: str | None,
    overrides: tuple[str, ...],
    plugins: tuple[str, ...],
    project: str,
) -> None:
    """Print a starter pipeline with a schema for the input."""
    from rowlift.config import blank_pipeline
    from rowlift.runtime.dry_runs.drafts import draft_pipeline
    from rowlift.runtime.options import Options

    stem = PurePath(inputs[0]).name.partition(".")[0].strip("-*?")
    spec = blank_pipeline(f"{stem or 'draft'}.yaml", overrides)
    options = Options(inputs=inputs, input_format=input_format)
    click.echo(draft_pipeline(spec, catalog_of(plugins, project), options).encode(), nl=False)
