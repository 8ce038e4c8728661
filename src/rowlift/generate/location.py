"""Where a step's file is, and in what format, whether it is written or only read."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from typing import Any, get_origin

from rowlift.catalog.document import quoted
from rowlift.catalog.parameters import Parameter
from rowlift.catalog.paths import path_from
from rowlift.generate.options import OptionMap, to_count
from rowlift.io.formats.registry import FORMATS, formats_for
from rowlift.model import secrets
from rowlift.model.errors import PipelineError, Place
from rowlift.model.specs import ReadOptions, WriteOptions
from rowlift.model.tasks import CONNECTED, StepSpec

STEP_FORMATS = {name: name for name in formats_for(WriteOptions)}
STEP_FORMATS |= {"json": "jsonl", "json-array": "json"}
"""Each format as a step names it, and as rowlift does. Data Caterer's `json` is JSON Lines."""
WITHOUT_NULLS = ("json", "kafka", "http")
"""The kinds of step that leave null members out."""
_SPARK_NAMES = {
    "sep": "delimiter",
    "charset": "encoding",
    "dateFormat": "date_pattern",
    "timestampFormat": "datetime_pattern",
}
_SYNONYMS = {"postgresql": "postgres", "mariadb": "mysql"}
_PLAIN = ("path", "dbtable", "table", "topic", "user")
"""The options that hold no secret, so that messages and reports may show them."""
_VARIABLE = re.compile(r"\$\{(\w+)(?::-([^}]*))?\}")


class Unconnected(PipelineError):
    """A step has no address or lacks a variable. Its file loads, since another may supply those."""

    @classmethod
    def of(cls, error: PipelineError) -> Unconnected:
        return cls(error.cause, error.fix, error.place)


def kind_of(step: StepSpec) -> str:
    """A step's format, or its kind of connection."""
    named = OptionMap.of(step).get("format", str, step.type).lower()
    return _SYNONYMS.get(named, named)


def format_of_step(step: StepSpec) -> tuple[str, str]:
    """The format of a step's files, as the step names it and as rowlift does."""
    if (named := kind_of(step)) not in STEP_FORMATS:
        cause = f"the format {quoted(named)} is not supported"
        fix = f"use one of {', '.join([*STEP_FORMATS, *CONNECTED])}"
        raise OptionMap.of(step).error("format", cause, fix)
    return named, STEP_FORMATS[named]


def spellings(taken: Mapping[str, Parameter]) -> dict[str, Parameter]:
    """A format's options, under each name that a step may use for them."""
    sparks = {theirs: taken[ours] for theirs, ours in _SPARK_NAMES.items() if ours in taken}
    return dict(sorted(taken.items())) | sparks


def two_way_options(format: str) -> dict[str, Parameter]:
    """The options with which a file is written and must then be read."""
    reading = FORMATS[format].options_for(ReadOptions)
    return {
        name: reading[name] for name in FORMATS[format].options_for(WriteOptions) if name in reading
    }


def header_by_default(format: str) -> dict[str, Any]:
    """As in Spark, a text file has no header unless the step asks for one."""
    return {"header": not FORMATS[format].text} if FORMATS[format].has_header else {}


def format_settings(options: OptionMap, known: Mapping[str, Parameter]) -> dict[str, Any]:
    """The step's values for those options, as the parameters of a `file` entry."""
    settings: dict[str, Any] = {}
    for name in (name for name in known if name in options):
        value, parameter = options.written[name], known[name]
        if parameter.annotation == dict[str, int] | None and isinstance(value, dict):
            counts = options.inner(name, value)
            settings[parameter.name] = {key: counts.get(key, to_count, 0) for key in value}
        elif parameter.annotation is bool:
            settings[parameter.name] = options.flag(name)
        elif get_origin(parameter.annotation) in (list, tuple, dict):
            settings[parameter.name] = value
        else:
            # Escape `$`, since nothing in a step's options names a secret.
            settings[parameter.name] = options.get(name, str, "").replace("$", "$$")
    if settings.get("delimiter") == "\\t":
        settings["delimiter"] = "\t"
    return settings


def setting(options: OptionMap, name: str) -> str:
    """An option of a connection, with its variables filled in. It is empty if it is not given."""
    return filled(options, name, options.get(name, str, ""))


def filled(options: OptionMap, name: str, written: str) -> str:
    """Fill in `${NAME}` and `${NAME:-default}`. A credential is read as a pipeline's secret is."""

    def variable(found: re.Match[str]) -> str:
        reference = f"${{{found[1]}}}"
        if name not in _PLAIN and not secrets.missing(reference):
            return secrets.resolve(reference)
        if not (given := os.getenv(found[1]) or found[2]) and (given is None or name == "path"):
            fix = f"set it, or write ${{{found[1]}:-a/default}}"
            raise Unconnected.of(options.error(name, f"the variable {found[1]} is not set", fix))
        return given

    return _VARIABLE.sub(variable, written)


def path_of(step: StepSpec, default: str = "") -> str:
    options = OptionMap.of(step)
    written = filled(options, "path", options.get("path", str, default))
    if not (path := local_path(written, options.place("path"))) or "\0" in path:
        fix = 'add "options: {path: ...}", here or to its connection'
        raise Unconnected.of(options.error("path", "it has no path", fix))
    return path


def local_path(written: str, place: Place | None) -> str:
    """Resolve a step's path. As in Spark, the path after `file:` is not percent-escaped."""
    if re.match("(s3a?|gs|az)://", written):
        return path_from(".", written)
    path = re.sub(r"(?i)^file:(//(localhost)?(?=/)|(?!//))", "", written)
    if other := re.match(r"[A-Za-z][A-Za-z0-9+.-]*:/(/[^/]*)?", path):
        cause = f"{quoted(other[0])} is not on this machine, and is not supported"
        raise PipelineError(
            cause, "give a path, or a file:///, s3://, gs:// or az:// address", place
        )
    return os.path.expanduser(path)
