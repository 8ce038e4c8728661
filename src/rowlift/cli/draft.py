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
    """Print a starter pipeline with a schema for the input.

    For a database, give a pipeline file whose input is that database.
    """
    from rowlift.config import blank_pipeline, load_pipeline
    from rowlift.runtime.dry_runs.drafts import draft_pipeline
    from rowlift.runtime.options import Options

    if len(inputs) == 1 and inputs[0].endswith((".yaml", ".yml")) and not input_format:
        spec, options = load_pipeline(inputs[0], overrides), Options()
        if not spec.input:
            raise click.UsageError(f"{inputs[0]} has no input to draft a schema for")
    else:
        stem = PurePath(inputs[0]).name.partition(".")[0].strip("-*?")
        spec = blank_pipeline(f"{stem or 'draft'}.yaml", overrides)
        options = Options(inputs=inputs, input_format=input_format)
    click.echo(draft_pipeline(spec, catalog_of(plugins, project), options).encode(), nl=False)
