"""`rowlift describe`."""

from __future__ import annotations

import click

from rowlift.cli.options import catalog_of, project_options


def _names(context: click.Context, _: click.Parameter, start: str) -> list[str]:
    from rowlift.catalog.declaration import KINDS

    catalog = catalog_of(context.params.get("plugins") or (), context.params.get("project") or ".")
    keys = {entry.key for kind in KINDS.values() for entry in catalog.entries(kind.space)}
    return sorted(key for key in keys if key.startswith(start))


@click.command()
@click.argument("name", required=False, metavar="[NAME[@VERSION]]", shell_complete=_names)
@click.option("--json-schema", is_flag=True, help="Print the pipeline file's schema, for editors.")
@project_options
def command(name: str | None, json_schema: bool, plugins: tuple[str, ...], project: str) -> None:
    """List the catalogue, or show one entry with its parameters and examples."""
    from rowlift.catalog.describe import listing, page
    from rowlift.cli.terminal import printable

    catalog = catalog_of(plugins, project)
    if json_schema:
        import json

        from rowlift.config.json_schema import pipeline_schema

        click.echo(json.dumps(pipeline_schema(catalog), indent=1))
        return
    text = page(catalog, name) if name else listing(catalog)
    click.echo(printable(text.rstrip("\n")))


if __name__ == "__main__":
    from rowlift.catalog.describe import reference

    print(reference(catalog_of((), ".")), end="")
