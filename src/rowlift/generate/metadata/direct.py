"""A plan of one step, for a file that only describes records."""

from __future__ import annotations

import os
from typing import Any

from rowlift.catalog import document
from rowlift.generate.location import STEP_FORMATS, two_way_options
from rowlift.generate.metadata.json_schema import LARGEST_FILE
from rowlift.generate.metadata.schemas import pipeline_in
from rowlift.io.formats.registry import FORMATS, format_of
from rowlift.model.errors import PipelineError, Place
from rowlift.model.tasks import Count, PlanSpec, StepSpec, TaskSpec

_BY_KEY = {
    **dict.fromkeys(("openapi", "swagger"), "openApi"),
    **dict.fromkeys(("$schema", "properties", "$ref", "allOf", "items"), "jsonSchema"),
}


def plan_from(
    file: str, output: str = "-", records: int = Count().records, flaws: str | None = None
) -> PlanSpec:
    """`file` may end in `#NAME`, for one schema of an API or a contract."""
    if "://" in file or os.path.isdir(file):
        # An address is not shown, since it may hold a password.
        fix = 'to fill a table, run a task with a step that names it and has no "fields"'
        raise PipelineError("--from takes a file, not an address or a folder", fix)
    path, _, part = (file, "", "") if os.path.isfile(file) else file.partition("#")
    root = document.read(path, LARGEST_FILE)
    source = next((it for key, it in _BY_KEY.items() if root.get(key)), "rowlift")
    if (kind := root.get("kind")) and kind.content == "DataContract":
        source = "odcs"
    given = pipeline_in(path).input if source == "rowlift" else None
    read_as = given.parameters if given and given.type == "file" else {}
    format = format_of(output) or ("jsonl" if output == "-" else "")
    if read_as.get("format") and format_of(str(read_as.get("path"))) == format_of(output):
        format = read_as["format"]
    if format not in STEP_FORMATS.values():
        raise PipelineError(
            "the output has no known format", "end it in .csv or the like", Place(output)
        )
    options: dict[str, Any] = {"header": True} if FORMATS[format].has_header else {}
    # The pipeline is to read the file, so it is written with the same delimiter and the like.
    options |= {key: it for key, it in read_as.items() if key in two_way_options(format)}
    options |= {"path": output, "flaws": flaws, "metadataSourceType": source}
    options |= {"schemaLocation": path, "schemaName": part or None}
    name = os.path.splitext(os.path.basename(path))[0]
    step = StepSpec(
        name=name,
        type="json-array" if format == "json" else format,
        options={key: it for key, it in options.items() if it is not None},
        count=Count(records),
        place=Place(path),
    )
    return PlanSpec(name=name, tasks=(TaskSpec(name=name, steps=(step,)),), place=Place(path))
