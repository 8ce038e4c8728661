"""Options that several commands share."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

import click

from rowlift.model.defaults import RETRY_SECONDS

if TYPE_CHECKING:
    from rowlift.catalog import Catalog

Command = TypeVar("Command", bound=Callable[..., Any])

PATH = click.Path(readable=False)
"""A path type for shell completion. It checks nothing, as a path may be a glob or an address."""


class Seconds(click.FloatRange):
    """A range of seconds that also refuses NaN, which Click's range lets through."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        if math.isnan(seconds := super().convert(value, param, ctx)):
            self.fail(f"{value} is not a number of seconds.", param, ctx)
        return seconds


def format_names(_: click.Context, option: click.Parameter, start: str) -> list[str]:
    from rowlift.io.formats.registry import formats_for
    from rowlift.model.specs import ReadOptions, WriteOptions

    side = WriteOptions if "--to" in option.opts else ReadOptions
    return [name for name in formats_for(side) if name.startswith(start)]


def _all_of(*options: Callable[[Any], Any]) -> Callable[[Command], Command]:
    def decorate(command: Command) -> Command:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


project_options = _all_of(
    click.option(
        "--plugins",
        multiple=True,
        type=click.Path(exists=True),
        metavar="DIR",
        help="A folder, wheel or zip of plugins, searched before ROWLIFT_PLUGINS. Repeatable.",
    ),
    click.option(
        "--project",
        default=".",
        type=click.Path(exists=True, file_okay=False),
        metavar="DIR",
        help="The project, whose plugins/ folder is searched too. Default: the working directory.",
    ),
)

reading_options = _all_of(
    click.option(
        "--from",
        "input_format",
        metavar="FORMAT",
        shell_complete=format_names,
        help="The input's format, if its name does not tell. `rejects` replays a rejects file.",
    ),
    click.option(
        "--set",
        "overrides",
        multiple=True,
        metavar="KEY=VALUE",
        help="Override any key of the pipeline, such as input.encoding=cp1252. Repeatable.",
    ),
)

input_options = _all_of(
    click.option(
        "-i",
        "--input",
        "inputs",
        multiple=True,
        type=PATH,
        metavar="INPUT",
        help="A file, glob or folder, or - for standard input. Repeatable.",
    ),
    reading_options,
)


workers_options = _all_of(
    click.option("--workers", type=click.IntRange(min=1), metavar="N", help="Default: one a core."),
    click.option(
        "--on",
        type=click.Choice(["local", "ray"]),
        default="local",
        help="Where workers run. `ray` joins the cluster at RAY_ADDRESS.",
    ),
)


retry_option = click.option(
    "--retry-for",
    type=Seconds(min=0),
    default=RETRY_SECONDS,
    metavar="SECONDS",
    help=f"How long a destination may take nothing before the run fails. Default: {RETRY_SECONDS}.",
)


def timeout_option(default: float) -> Callable[[Command], Command]:
    return click.option(
        "--timeout",
        type=Seconds(min=0, min_open=True),
        default=default,
        metavar="SECONDS",
        help=f"How long one call to a function may take. Default: {default:g}.",
    )


state_option = click.option(
    "--state",
    type=PATH,
    metavar="DIR",
    help="Where to keep what is remembered between runs. Default: .rowlift beside the pipeline.",
)

call_out_option = click.option(
    "--call-out", is_flag=True, help="Call the transformers that use the network, such as webhook."
)


def exit_status(rejected: int, max_rejects: str | None) -> int:
    """The status of a run that finished. Rejects that `--max-rejects` allowed are a success."""
    return 3 if rejected and max_rejects is None else 0


def catalog_of(plugins: Sequence[str], project: str, project_id: str | None = None) -> Catalog:
    from rowlift.runtime.built_ins import StandardCatalog

    return StandardCatalog.of_project(plugins, project, project_id)
