"""`rowlift transform`."""

from __future__ import annotations

from contextlib import ExitStack
from typing import TYPE_CHECKING, Any

import click

from rowlift.cli.interrupts import finish_despite_interrupt, ignore_interrupts
from rowlift.cli.options import PATH, catalog_of, project_options, timeout_option
from rowlift.model.defaults import CALL_SECONDS
from rowlift.runtime.workers.process import WorkerProcess

if TYPE_CHECKING:
    from rowlift.model.specs import ReadOptions
    from rowlift.model.transformation import Transformation

_MODES = ("per-record", "whole-file")


@click.command()
@click.argument("file", type=PATH)
@click.argument("block", type=PATH, required=False, metavar="[YAML]")
@click.option("--class", "className", metavar="NAME", help="Your class, or a ready transformer.")
@click.option(
    "--mode",
    metavar="MODE",
    shell_complete=lambda _, __, start: [it for it in _MODES if it.startswith(start)],
    help=" or ".join(_MODES) + ".",
)
@click.option("--method", "methodName", metavar="NAME", help="The method, if not the usual one.")
@click.option("--option", "options", multiple=True, metavar="KEY=VALUE", help="Repeatable.")
@click.option("--skip-header", "skipHeader", is_flag=True, help="Leave the first line as it is.")
@click.option(
    "-o", "--output", type=PATH, metavar="OUTPUT", help="A file, or -. Default: replace FILE."
)
@click.option("--delete-original", "deleteOriginal", is_flag=True, help="Once the result is safe.")
@click.option("--from", "format", metavar="FORMAT", help="The format, if the name does not tell.")
@click.option("--encoding", default="utf-8", metavar="NAME", help="Default: utf-8.")
@click.option("--header/--no-header", default=None, help="Whether each file starts with a header.")
@click.option(
    "--set",
    "overrides",
    multiple=True,
    metavar="KEY=VALUE",
    help="Override a key of the block, such as transformation.enabled=true. Repeatable.",
)
@timeout_option(CALL_SECONDS)
@click.option("-q", "--quiet", is_flag=True, help="Say nothing on success.")
@project_options
def command(
    file: str,
    block: str | None,
    output: str | None,
    format: str | None,
    encoding: str,
    header: bool | None,
    overrides: tuple[str, ...],
    timeout: float,
    quiet: bool,
    plugins: tuple[str, ...],
    project: str,
    **keys: Any,
) -> None:
    """Apply a last-mile transformation to a file, or to a folder of parts.

    Name it with --class, or give a YAML file that has a `transformation` block.
    """
    with ExitStack() as stack:
        # The worker starts up while this process imports the rest.
        process = WorkerProcess("production")
        stack.callback(process.end)

        from rowlift.cli.terminal import printable
        from rowlift.runtime.lastmile.existing import transform

        transformation = _transformation(file, block, keys, overrides, output)
        options = _options(file, format, encoding, header, transformation)
        catalog = catalog_of(plugins, project)
        done = transform(
            transformation,
            file,
            options,
            catalog,
            timeout=timeout,
            started=[process],
            on_commit=finish_despite_interrupt,
        )
        ignore_interrupts()
    if not quiet:
        click.echo(printable(str(done or "the transformation is switched off")), err=True)


def _transformation(
    file: str,
    block: str | None,
    keys: dict[str, Any],
    overrides: tuple[str, ...],
    output: str | None,
) -> Transformation:
    import os

    from msgspec.structs import replace

    from rowlift.catalog import document
    from rowlift.catalog.document import Node
    from rowlift.config.functions import folder_of
    from rowlift.config.overrides import apply_overrides
    from rowlift.config.transformations import read_transformation
    from rowlift.model.errors import PipelineError, Place

    place = Place("the command line")

    def node(content: str | dict[str, Node], key: str) -> Node:
        return Node(content, place, "quoted", key, place)

    given: dict[str, Node] = {}
    if block:
        root = document.read(block)
        root = root.get("output") or root
        given = dict((root if root.get("className") else root.require("transformation")).mapping())
    options = dict(given["options"].mapping()) if "options" in given else {}
    for pair in keys.pop("options"):
        name, equals, value = pair.partition("=")
        if not equals:
            raise click.BadParameter("write it as KEY=VALUE", param_hint="--option")
        options[name] = node(value, name)
    given |= {key: node(str(value), key) for key, value in keys.items() if value}
    given["options"] = node(options, "options")
    root = apply_overrides(node({"transformation": node(given, "transformation")}, ""), overrides)
    if not (block or keys["className"]):
        raise click.UsageError("give --class, or a YAML file with a transformation block")
    inner = root.mapping(("transformation",))["transformation"]
    found = read_transformation(inner, folder_of(block) if block else ".")
    if found is None:
        raise inner.expected("a mapping", "to switch it off, set transformation.enabled=false")
    if output:
        from rowlift.model.specs import is_address

        path = output if output == "-" or is_address(output) else os.path.join(os.getcwd(), output)
        found = replace(found, output_path=path)
    if os.path.isdir(file) and not found.output_path:
        raise PipelineError("a folder's parts become one file", "name it with -o", Place(file))
    return found


def _options(
    file: str,
    format: str | None,
    encoding: str,
    header: bool | None,
    transformation: Transformation,
) -> ReadOptions:
    import os

    from rowlift.io.connectors.file_names import expand
    from rowlift.io.formats.options import is_encoding
    from rowlift.io.formats.registry import BINARY, FORMATS, WITH_HEADER, format_of
    from rowlift.model.errors import PipelineError, Place
    from rowlift.model.specs import ReadOptions
    from rowlift.runtime.result_path import result_path

    if format and format not in (
        known := [*(key for key, it in FORMATS.items() if it.suffixes), "text"]
    ):
        raise click.BadParameter(f"use one of {', '.join(known)}", param_hint="--from")
    if not is_encoding(encoding):
        raise click.BadParameter("use a name such as cp1252", param_hint="--encoding")
    files = expand(file, ".", (), rejects=False) if os.path.isdir(file) else [file]
    format = format or next(filter(None, map(format_of, files)), None)
    if header is False and format in BINARY & WITH_HEADER and len(files) > 1:
        raise click.BadParameter(
            f"{format} parts are joined by their headers", param_hint="--no-header"
        )
    if header is None:
        header = transformation.skip_header or format in WITH_HEADER
        assumed = header and transformation.enabled and not transformation.skip_header
        consumes = transformation.delete_original or result_path(transformation, file) == file
        if assumed and consumes and os.path.isdir(file):
            cause = "the parts would be deleted, and a record taken for a header would be lost"
            fix = "say whether each starts with a header: --header, --skip-header or --no-header"
            raise PipelineError(cause, fix, Place(file))
    return ReadOptions(format=format, encoding=encoding, header=header)
