"""Where a step's records go, and in what format."""

from __future__ import annotations

import os
import re
from collections.abc import Collection
from typing import Any

from msgspec.structs import replace

from rowlift.catalog import Catalog
from rowlift.catalog.document import quoted, suggest
from rowlift.generate.existing import SWITCHES
from rowlift.generate.expand import FILTERS
from rowlift.generate.json_lines import JsonLines
from rowlift.generate.location import (
    format_of_step,
    format_settings,
    header_by_default,
    path_of,
    spellings,
)
from rowlift.generate.options import OptionMap, Warn, to_count
from rowlift.generate.paths import Fields, walk
from rowlift.generate.source import Form
from rowlift.io.folders.layout import Layout
from rowlift.io.folders.sink import FolderSink
from rowlift.io.formats.registry import FORMATS, format_of
from rowlift.model.flow import Encoder, Shape, Sink
from rowlift.model.specs import Endpoint, Limits, WriteOptions, is_address
from rowlift.model.tasks import StepSpec
from rowlift.model.types import Type

_OWN = ("path", "partitionBy", "unwrapTopLevelArray")
_OF_EVERY_STEP = (
    *(
        "format",
        "saveMode",
        "allCombinations",
        "flaws",
        "rowsPerSecond",
        "numPartitions",
        "partitions",
    ),
    *(*FILTERS, *SWITCHES),
)
_TUNING = (
    *("compression", "batchsize", "isolationLevel", "queryTimeout", "truncate", "inferSchema"),
    *("maxRecordsPerFile", "enableFastGeneration", "multiLine", "header", "sep", "delimiter"),
)
"""Spark's options that change no record where a format lacks them, and so are only warned of."""
_SAVE_MODES = ("append", "overwrite", "ignore", "error", "errorifexists")
_CODECS = {"gzip": "gzip", "zstd": "zstd", "none": "none", "uncompressed": "none"}


def check_options(options: OptionMap, own: Collection[str], warn: Warn) -> None:
    options.refuse_others((*own, *_OF_EVERY_STEP, *_TUNING))
    options.warn_of_others((*own, *_OF_EVERY_STEP), warn)


class Output:
    def __init__(self, step: StepSpec, fields: Fields, catalog: Catalog, warn: Warn) -> None:
        """`fields` are those that are written."""
        self._step, self._fields, self._catalog = step, fields, catalog
        self._options = options = OptionMap.of(step)
        self._named, self.format = format_of_step(step)
        self._entry = FORMATS[self.format]
        self._is_text_file = self._entry.text and bool(self._entry.suffixes)
        self.path = path_of(step, "" if self._entry.suffixes else "-")
        self.is_stream = self.path == "-" or self.path.startswith(
            ("/dev/fd/", "/dev/std", "/dev/null")
        )
        is_file = format_of(self.path)
        self.is_folder = self.path.endswith(os.sep) or not (self.is_stream or is_file)
        if self.is_folder and is_address(self.path):
            cause = "a folder of parts cannot be written to an object store"
            raise options.error("path", cause, "for one object, end the path in .csv or the like")
        self.path = self.path.rstrip(os.sep) or os.sep
        self.save_mode = options.get("saveMode", str.lower, "append")
        if self.save_mode not in _SAVE_MODES:
            cause = f'"saveMode" cannot be {quoted(self.save_mode)}'
            raise options.error("saveMode", cause, suggest(self.save_mode, _SAVE_MODES))
        self._files = max(1, options.get("partitions", to_count, 1))
        self.partition_by = self._partition_names()
        self.parameters = self._parameters(warn)
        self._unwrap = self._unwraps(warn)
        endpoint = Endpoint(parameters=self.parameters, place=step.place)
        self._endpoint = catalog.resolve_endpoint(endpoint, "destination")

    def _partition_names(self) -> tuple[str, ...]:
        options, known = self._options, [field.name for field in self._fields]
        names = tuple(dict.fromkeys(map(str, options.items("partitionBy"))))
        if names and not self.is_folder:
            cause = '"partitionBy" makes subfolders, but the path names one file'
            raise options.error("partitionBy", cause, "give the path of a folder")
        if not self._step.pipeline:
            self._check_partitions(names, known)
        return names

    def _check_partitions(self, names: tuple[str, ...], known: list[str]) -> None:
        for name in (name for name in names if name not in known):
            cause = f"it writes no field {quoted(name)} to partition by"
            raise self._options.error("partitionBy", cause, suggest(name, known))
        if len(names) == len(known):
            cause = "no field would be left in the files"
            raise self._options.error("partitionBy", cause, "partition by fewer")

    def _parameters(self, warn: Warn) -> dict[str, Any]:
        options, known = self._options, spellings(self._entry.options_for(WriteOptions))
        parameters = {"format": self.format} | header_by_default(self.format)
        supported = [*_OWN, *known]
        parameters |= format_settings(options, known)
        codec = _CODECS.get(options.get("compression", str.lower, ""))
        # Spark's option names a codec inside Parquet, where rowlift's wraps the whole file.
        if codec and self._is_text_file:
            parameters["compression"] = codec
            supported.append("compression")
        check_options(options, supported, warn)
        return parameters

    def _unwraps(self, warn: Warn) -> bool:
        name = "unwrapTopLevelArray"
        asking = [it for it in (self._options, *map(OptionMap.of, self._fields)) if it.flag(name)]
        fits = [it.type.kind for it in self._fields] == ["array"] and self._named == "json"
        if asking and fits and self._step.pipeline:
            raise asking[0].error(name, f'"{name}" cannot be used with a pipeline', "remove one")
        if asking and not fits:
            asking[0].note(warn, name, f'"{name}" needs a json step whose only field is an array')
        return bool(asking) and fits

    @property
    def form(self) -> Form:
        if self._entry.typed:
            return "arrow"
        as_it_is = not (self._step.pipeline or "datetime_pattern" in self.parameters)
        return "text" if as_it_is and self._is_text_file else "values"

    @property
    def is_vectorised(self) -> bool:
        """Whether encoding needs no Python for each value, and so does not hold the GIL."""
        flat = not any(
            it.type.item or it.type.fields or it.type.kind == "bytes" for it in self._fields
        )
        if self.partition_by or not self._entry.vectorised:
            return False
        return flat or self.form == "arrow" or self._is_native_json

    @property
    def _is_native_json(self) -> bool:
        """Whether Polars can write the JSON. It is wrong for decimals, bytes and NaN."""
        fields = [field for _, field in walk(self._fields)]
        return (
            self._named == "json"
            and self.parameters.keys() <= {"format", "compression"}
            and not any(_holds(it.type, "decimal|bytes") for it in fields)
            and not any(it.sql is not None and _holds(it.type, "float|double") for it in fields)
        )

    def _open_file(self, path: str, shape: Shape) -> Sink:
        parameters = self.parameters | {"path": path.replace("$", "$$")}
        if "blank_rows" in self._entry.options:
            # The task asks for these nulls, and for an exact number of records.
            parameters["blank_rows"] = "write"
        sink = self._catalog.open_sink(
            replace(self._endpoint, parameters=parameters), shape, Limits()
        )
        sink.encoder = self._encoder(sink.encoder)
        return sink

    def open(self, path: str, shape: Shape) -> Sink:
        if not self.is_folder:
            return self._open_file(path, shape)
        if shape.fixed:
            self._check_partitions(self.partition_by, list(shape.columns))
        layout = Layout(
            partition_by=self.partition_by,
            mode="replace" if self.save_mode == "overwrite" else "append",
            suffix=".json" if self._named == "json" else "",
            generated=self._files,
        )
        file = self._catalog.find("destination", "file", None, self._step.place)
        config = file.configure("destination", self._endpoint.parameters, ".") or {}
        options = self._entry.configured(WriteOptions, config)
        return FolderSink(path, layout, options, shape, Limits(), self._encoder)

    def _encoder(self, plain: Encoder) -> Encoder:
        is_json = self._named == "json"
        return JsonLines(plain, self._is_native_json, self._unwrap) if is_json else plain


def _holds(kind: Type | None, kinds: str) -> bool:
    if kind is None:
        return False
    inner = (kind.item, *(type for _, type in kind.fields))
    is_odd_map = bool(kind.key and kind.key.kind != "string")
    return (
        is_odd_map or bool(re.fullmatch(kinds, kind.kind)) or any(_holds(it, kinds) for it in inner)
    )
