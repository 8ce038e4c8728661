"""`rowlift completion`."""

from __future__ import annotations

import click
from click.shell_completion import get_completion_class


@click.command()
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
@click.pass_context
def command(context: click.Context, shell: str) -> None:
    """Print the script with which a shell completes rowlift's commands."""
    completion = get_completion_class(shell)
    assert completion
    click.echo(completion(context.find_root().command, {}, "rowlift", "_ROWLIFT_COMPLETE").source())
