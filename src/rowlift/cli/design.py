"""`rowlift design`."""

from __future__ import annotations

import os
import sys
import tempfile
import threading
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import click

from rowlift.cli.options import catalog_of, project_options

if TYPE_CHECKING:
    from rowlift.server.serving import Ready


@click.command()
@click.argument("pipeline", required=False, type=click.Path(dir_okay=False))
@click.option(
    "-i",
    "--input",
    "sample",
    type=click.Path(exists=True),
    metavar="INPUT",
    help="The file to design on. Default: the pipeline's input.",
)
@click.option(
    "--port", type=click.IntRange(0, 65535), default=0, metavar="N", help="Default: a free one."
)
@click.option("--no-browser", is_flag=True, help="Only print the address.")
@project_options
def command(
    pipeline: str | None,
    sample: str | None,
    port: int,
    no_browser: bool,
    plugins: tuple[str, ...],
    project: str,
) -> None:
    """Open the designer in a browser, on a pipeline that need not exist yet.

    It starts none of the project's pipelines, and writes only the files that you save.
    """
    from rowlift.server.designer.project import ProjectFiles
    from rowlift.server.designer.workspace import OPENING, Opening
    from rowlift.server.hub.settings import Settings
    from rowlift.server.serving import serve

    if pipeline:
        path = Path(os.path.realpath(pipeline))
        if not path.is_relative_to(os.path.realpath(project)):
            project = str(path.parent)
        pipeline = ProjectFiles(project).read(str(path)).path
    # Workers would leave a __pycache__ beside each of the project's modules.
    os.environ.setdefault("PYTHONDONTWRITEBYTECODE", "1")
    catalog = partial(catalog_of, plugins, project)
    OPENING.set(Opening(project, catalog, pipeline, sample and os.path.abspath(sample)))

    def start(ready: Ready) -> None:
        threading.Thread(target=_invite, args=(ready, not no_browser), daemon=True).start()

    with tempfile.TemporaryDirectory(prefix="rowlift-design-") as empty:
        serve(Settings(empty), port=port, log_level="warning", on_ready=start)


def _invite(ready: Ready, browse: bool) -> None:
    """Print and open a single-use sign-in link. Browsers never send the part after its #."""
    import webbrowser

    def link() -> str:
        return f"{ready.url}/#code={ready.access.tickets.issue()}"

    click.echo(f"the designer is at {link()}")
    attended = sys.stdin is not None and sys.stdin.isatty()
    click.echo(f"that link signs in once; {'Enter gives another, and ' * attended}Ctrl-C stops")
    if browse:
        webbrowser.open(link())
    # Read unbuffered, since a thread that holds the lock of sys.stdin would abort the exit.
    while attended and os.read(sys.stdin.fileno(), 1024):
        click.echo(link())
