"""`rowlift cache`."""

from __future__ import annotations

import os
from contextlib import closing

import click

from rowlift.cli.options import PATH, state_option


@click.command()
@click.argument("pipeline", type=PATH)
@click.option("--clear", is_flag=True, help="Remove the results, so that the calls are made again.")
@state_option
def command(pipeline: str, clear: bool, state: str | None) -> None:
    """Show or clear the results that a pipeline's functions have cached."""
    from rowlift.cli.terminal import printable
    from rowlift.config import load_pipeline
    from rowlift.engine.waiting.cache import FILE, ResultCache
    from rowlift.io.store.folder import state_folder

    spec = load_pipeline(pipeline)
    folder, steps = state or state_folder(spec.folder), []
    if os.path.exists(os.path.join(folder, FILE)):
        with closing(ResultCache(folder)) as cache:
            steps = cache.contents(spec.name)
            if clear:
                cache.clear(spec.name)
    lines = [
        f"{step}: {'removed ' * clear}{count:,} result{'s' * (count > 1)}, {size:,} bytes"
        for step, count, size in steps
    ]
    click.echo(printable("\n".join(lines) or f"{spec.name} has no cached results"))
