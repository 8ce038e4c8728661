"""`rowlift explain`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import click

from rowlift.cli.options import PATH, catalog_of, input_options, project_options, timeout_option
from rowlift.model.defaults import PREVIEW_CALL_SECONDS

if TYPE_CHECKING:
    from rowlift.runtime.report import FunctionReport


@click.command()
@click.argument("pipeline", type=PATH)
@input_options
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
@timeout_option(PREVIEW_CALL_SECONDS)
@project_options
def command(
    pipeline: str,
    overrides: tuple[str, ...],
    as_json: bool,
    plugins: tuple[str, ...],
    project: str,
    **options: Any,
) -> None:
    """Say which functions are lifted, and what keeps the others in Python.

    It runs the pipeline on the first chunk of the input, as a preview, and delivers nothing.
    A function that does not lift is called for only five records.
    """
    import msgspec

    from rowlift.cli.terminal import counted, printable
    from rowlift.config import load_pipeline
    from rowlift.runtime.dry_runs.running import explain
    from rowlift.runtime.options import Options
    from rowlift.runtime.summary import verdict
    from rowlift.runtime.workers.supervisor import process_pool

    spec = load_pipeline(pipeline, overrides)
    with process_pool(1, "preview") as pool:
        report = explain(spec, catalog_of(plugins, project), Options(**options), pool)
    if as_json:
        found = {
            "records": report.read,
            "functions": [it for it in report.functions if it.kind != "schema"],
            "schemas": [it for it in report.functions if it.kind == "schema"],
        }
        found |= {"collected": report.collected} if report.collected else {}
        click.echo(msgspec.json.format(msgspec.json.encode(found)))
        return
    click.echo(printable(f"{report.pipeline}, on the first {counted(report.read, 'record')}"))
    lines = [(_label(function), verdict(function)) for function in report.functions]
    for step, how in report.collected.items():
        keyword, _, told = how.partition(": ")
        lines.append((f"{step}: {keyword}", told))
    width = max((len(label) for label, _ in lines), default=0)
    for label, told in lines:
        told = told.replace("\n", "\n" + " " * (width + 4))
        click.echo(printable(f"  {label:<{width}}  {told}"))


def _label(function: FunctionReport) -> str:
    return f"{function.step}: {function.field or function.kind}"
