"""`rowlift device`."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import TYPE_CHECKING, Any

import click

from rowlift.cli.options import project_options

if TYPE_CHECKING:
    from rowlift.io.store.devices import Devices


@click.group()
def command() -> None:
    """Keys for devices. A change holds at once, also in a server that is running."""


@command.command()
@click.argument("device")
@project_options
def add(device: str, project: str, **_: Any) -> None:
    """Make a key for DEVICE and print it. It is stored hashed, and cannot be shown again."""
    with _devices(project) as devices:
        click.echo(devices.add(device))
    click.echo(f"added {device}; keep its key, which is not shown again", err=True)
    if not os.path.isdir(os.path.join(project, "pipelines")):
        where = os.path.abspath(project)
        click.echo(f"{where} has no pipelines/; for another project, use --project", err=True)


@command.command(name="list")
@project_options
def list_(project: str, **_: Any) -> None:
    """Show each device that has a key, and since when."""
    from rowlift.io.store.times import time_text

    with _devices(project) as devices:
        for device in devices.page()[0]:
            click.echo(f"{device.id}\t{time_text(device.added)}")


@command.command()
@click.argument("device")
@project_options
def remove(device: str, project: str, **_: Any) -> None:
    """Revoke the key of DEVICE. What it has sent stays."""
    with _devices(project) as devices:
        devices.remove(device)
    click.echo(f"removed {device}", err=True)


@contextmanager
def _devices(project: str) -> Iterator[Devices]:
    from rowlift.io.store.database import Database
    from rowlift.io.store.devices import Devices

    with closing(Database(project)) as database:
        yield Devices(database)
