"""Where a step's file is, and in what format, whether it is written or only read."""

from __future__ import annotations

import os
import re
from typing import Any

from rowlift.catalog.document import quoted
from rowlift.catalog.paths import path_from
from rowlift.generate.options import Options, to_count
from rowlift.io.formats.registry import FORMATS
from rowlift.model.errors import PipelineError, Place
from rowlift.model.tasks import StepSpec

_FORMATS = {name: name for name, known in FORMATS.items() if known.write}
_FORMATS |= {"json": "jsonl", "json-array": "json"}
_SPARK_NAMES = {
    "sep": "delimiter",
    "charset": "encoding",
    "dateFormat": "date_pattern",
    "timestampFormat": "datetime_pattern",
}
_VARIABLE = re.compile(r"\$\{(\w+)(?::-([^}]*))?\}")


def format_of_step(step: StepSpec) -> tuple[str, str]:
    """As the step names it, and as rowlift does."""
    options = Options.of(step)
    if (named := options.get("format", str, step.type).lower()) not in _FORMATS:
        cause = f"the format {quoted(named)} is not supported"
        raise options.error("format", cause, f"use one of {', '.join(_FORMATS)}")
    return named, _FORMATS[named]


def spellings(names: set[str]) -> dict[str, str]:
    """Each name that a step may use for one of a format's options, with rowlift's."""
    sparks = {theirs: ours for theirs, ours in _SPARK_NAMES.items() if ours in names}
    return {name: name for name in sorted(names)} | sparks


def format_settings(options: Options, known: dict[str, str]) -> dict[str, Any]:
    settings: dict[str, Any] = {}
    for name in (name for name in known if name in options):
        value = options.written[name]
        if name == "widths" and isinstance(value, dict):
            widths = options.inner(name, value)
            settings[name] = {column: widths.get(column, to_count, 0) for column in value}
        elif name in ("header", "spreadsheet"):
            settings[name] = options.flag(name)
        else:
            settings[known[name]] = options.get(name, str, "")
    if settings.get("delimiter") == "\\t":
        settings["delimiter"] = "\t"
    return settings


def path_of(step: StepSpec, default: str = "") -> str:
    options = Options.of(step)

    def variable(found: re.Match[str]) -> str:
        if not (given := os.getenv(found[1]) or found[2]):
            fix = f"set it, or write ${{{found[1]}:-a/default}}"
            raise options.error("path", f"the variable {found[1]} is not set", fix)
        return given

    written = _VARIABLE.sub(variable, options.get("path", str, default))
    if not (path := local_path(written, options.place("path"))) or "\0" in path:
        fix = 'add "options: {path: ...}". Connections in application.conf are not read'
        raise options.error("path", "it has no path", fix)
    return path


def local_path(written: str, place: Place | None) -> str:
    """As in Spark, the path after `file:` is not percent-escaped."""
    if re.match("(s3a?|gs|az)://", written):
        return path_from(".", written)
    path = re.sub(r"(?i)^file:(//(localhost)?(?=/)|(?!//))", "", written)
    if other := re.match(r"[A-Za-z][A-Za-z0-9+.-]*:/(/[^/]*)?", path):
        cause = f"{quoted(other[0])} is not on this machine, and is not supported"
        raise PipelineError(
            cause, "give a path, or a file:///, s3://, gs:// or az:// address", place
        )
    return os.path.expanduser(path)
