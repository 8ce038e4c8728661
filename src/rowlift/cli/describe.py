"""`rowlift describe`."""

from __future__ import annotations

import click

from rowlift.cli.options import catalog_of, project_options


@click.command()
@click.argument("name", required=False, metavar="[NAME[@VERSION]]")
@project_options
def command(name: str | None, plugins: tuple[str, ...], project: str) -> None:
    """List the catalogue, or show one entry with its parameters and examples."""
    from rowlift.catalog.describe import listing, page
    from rowlift.cli.terminal import printable

    catalog = catalog_of(plugins, project)
    text = page(catalog, name) if name else listing(catalog)
    click.echo(printable(text.rstrip("\n")))
