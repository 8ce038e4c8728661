"""`rowlift serve`."""

from __future__ import annotations

import math
import os
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import click

from rowlift.cli.options import project_options
from rowlift.model.defaults import CALL_SECONDS
from rowlift.model.errors import PipelineError

if TYPE_CHECKING:
    from rowlift.server.serving import Ready

_FILE = click.Path(exists=True, dir_okay=False)


def _setting(name: str, metavar: str, meaning: str, **more: Any) -> Callable[[Any], Any]:
    variable = "ROWLIFT_" + name.upper().replace("-", "_")
    more |= {"envvar": variable, "show_envvar": True, "show_default": True}
    return click.option(f"--{name}", metavar=metavar, help=meaning, **more)


@click.command()
@click.argument("folder", required=False, type=click.Path(exists=True, file_okay=False))
@_setting("host", "ADDRESS", "Where to listen.", default="127.0.0.1")
@_setting("port", "N", "0 takes any free one.", default=9898, type=click.IntRange(0, 65535))
@_setting("project-id", "ID", "Default: the folder's name.")
@_setting("tls-cert", "FILE", "Serve HTTPS with this PEM certificate chain.", type=_FILE)
@_setting("tls-key", "FILE", "Its key, unless that is in the same file.", type=_FILE)
@_setting("allow-host", "NAME", "Another name to answer to. Repeatable.", multiple=True)
@_setting("message-size", "SIZE", "The largest message.", default="8MiB")
@_setting(
    "backlog",
    "N",
    "The most messages that may wait for one pipeline or destination.",
    default=1_000_000,
    type=click.IntRange(min=1),
)
@_setting("backlog-size", "SIZE", "Likewise, of their payloads.", default="1GiB")
@_setting("retention", "AGE", "Delete stored messages, logs and rejects after this, such as 30d.")
@_setting(
    "timeout",
    "SECONDS",
    "How long one call to a function may take.",
    default=CALL_SECONDS,
    type=click.FloatRange(min=0, min_open=True),
)
@_setting(
    "log-level",
    "LEVEL",
    "debug, info, warning or error.",
    default="info",
    type=click.Choice(("debug", "info", "warning", "error"), case_sensitive=False),
)
@project_options
def command(folder: str | None, project: str, **given: Any) -> None:
    """Take messages from devices through the pipelines in FOLDER/pipelines, and serve the API.

    The admin token is ROWLIFT_TOKEN, or else is made and kept in FOLDER/.rowlift/token.
    """
    if given["tls_key"] and not given["tls_cert"]:
        raise click.UsageError("--tls-key needs --tls-cert")
    if not math.isfinite(given["timeout"]):
        raise click.UsageError("--timeout must be a number of seconds")

    from rowlift.server.hub.settings import Settings
    from rowlift.server.listening import Tls
    from rowlift.server.serving import serve

    settings = Settings(
        folder or project,
        given["project_id"],
        given["plugins"],
        timeout=given["timeout"],
        message_bytes=_size("--message-size", given["message_size"]),
        backlog=given["backlog"],
        backlog_bytes=_size("--backlog-size", given["backlog_size"]),
        retention=_seconds("--retention", given["retention"]) if given["retention"] else None,
    )

    def announce(ready: Ready) -> None:
        click.echo(f"serving {os.path.abspath(settings.folder)} on {ready.url}")
        click.echo(f"the admin token is in {ready.token_place}")

    serve(
        settings,
        given["host"],
        given["port"],
        tls=Tls(given["tls_cert"], given["tls_key"]) if given["tls_cert"] else None,
        allowed_hosts=" ".join(given["allow_host"]).replace(",", " ").split(),
        log_level=given["log_level"],
        on_ready=announce,
    )


def _size(option: str, text: str) -> int:
    """Parse a size that is written as under a pipeline's `limits`."""
    from rowlift.catalog.values import bytes_in

    if not (size := bytes_in(text)):
        fix = "write a number of bytes above 0, or a size such as 512KiB or 16MiB"
        raise PipelineError(f"{option} is not a size", fix)
    return size


def _seconds(option: str, text: str) -> float:
    from rowlift.io.store.scans import QueryError
    from rowlift.io.store.times import duration

    try:
        return duration(option, text) / 1e9
    except QueryError as error:
        raise PipelineError(error.cause, error.fix) from None
