"""`rowlift check`."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING

import click

from rowlift.cli.options import PATH, catalog_of, project_options

if TYPE_CHECKING:
    from rowlift.catalog import Catalog


@click.command()
@click.argument("files", type=PATH, nargs=-1, required=True)
@project_options
def command(files: tuple[str, ...], plugins: tuple[str, ...], project: str) -> None:
    """Load and validate pipelines, without running their code or touching their data."""
    from rowlift.cli.terminal import complain, printable
    from rowlift.model.errors import RowliftError

    catalog, status = catalog_of(plugins, project), 0
    for file in files:
        try:
            click.echo(printable(f"{file}: {_verdict(file, catalog)}"))
        except RowliftError as error:
            complain(error)
            status = 2
    sys.exit(status)


def _verdict(file: str, catalog: Catalog) -> str:
    from rowlift.catalog import document
    from rowlift.config import load_pipeline
    from rowlift.config.families import is_data_caterer
    from rowlift.engine.lower import lower
    from rowlift.model import secrets
    from rowlift.runtime.outputs import check_transformations
    from rowlift.runtime.required_secrets import secrets_of

    if is_data_caterer(document.read(file)):
        return _verdict_on_tasks(file, catalog)
    spec = load_pipeline(file)
    plan = lower(spec, catalog)
    endpoints = [port.endpoint for port in plan.ports if port.endpoint]
    if spec.input:
        endpoints.append(catalog.resolve_endpoint(spec.input, "source"))
    if spec.output:
        endpoints.append(catalog.resolve_endpoint(spec.output, "destination"))
    check_transformations(endpoints, catalog)
    unset = {name for it, _ in secrets_of(plan, endpoints) for name in secrets.missing(it)}
    return f"ok, but these secrets are not set: {', '.join(sorted(unset))}" if unset else "ok"


def _verdict_on_tasks(file: str, catalog: Catalog) -> str:
    from rowlift import generate
    from rowlift.config.tasks import load_plan

    warnings = generate.check(load_plan(file), catalog)
    return "\n  ".join(["ok, with warnings:", *warnings]) if warnings else "ok"
