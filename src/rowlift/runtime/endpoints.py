"""What a run reads and writes, once its options are laid over its pipeline."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Protocol, runtime_checkable

from msgspec.structs import replace

from rowlift.catalog import Catalog
from rowlift.catalog.paths import path_from
from rowlift.io.connectors.file import (
    FOLDER_OR_FILE,
    FileSource,
    default_format,
    input_format,
    input_paths,
    new_files_of,
)
from rowlift.io.connectors.file_names import leads_to
from rowlift.io.formats.options import FOLDER
from rowlift.io.formats.registry import FORMATS, format_of
from rowlift.model import secrets
from rowlift.model.errors import PipelineError, Place
from rowlift.model.flow import Position, Source
from rowlift.model.specs import Endpoint, Limits, PipelineSpec, is_address
from rowlift.runtime.options import Options
from rowlift.runtime.result_path import result_path

if TYPE_CHECKING:
    from rowlift.io.connectors.new_files import NewFiles


@runtime_checkable
class _Previewable(Protocol):
    """A source that runs the user's code, and so must know of a dry run before `probe`."""

    previewed: bool


class Inputs:
    """The source that a pipeline and its options name."""

    new_files: NewFiles | None = None
    """Set if only the new files are read. `resume` must then come before `open`."""
    incremental = False

    def __init__(
        self,
        spec: PipelineSpec,
        catalog: Catalog,
        options: Options,
        exclude: Sequence[str] = (),
        *,
        resumes: bool = False,
    ) -> None:
        self._catalog, self._exclude, self._resumes = catalog, exclude, resumes
        endpoint = redirected(spec.input, options.inputs, options.input_format)
        if options.input_format == "rejects":
            # The other options describe the first run's file, and say nothing of one raw record.
            taken = ("path", "format", *FORMATS["rejects"].options)
            kept = {key: it for key, it in endpoint.parameters.items() if key in taken}
            endpoint = replace(endpoint, parameters=kept)
        self.endpoint = catalog.resolve_endpoint(endpoint, "source")
        is_file = self.endpoint.type == "file"
        self.new_files = new = (
            new_files_of(self.endpoint, exclude, spec.folder) if is_file and resumes else None
        )
        if new:
            self.incremental = True
            # Until `resume`, the first file of each path, glob or folder stands for the rest.
            self.paths = list({written: path for path, written in new.found[::-1]}.values())[::-1]
        else:
            self.paths = input_paths(self.endpoint, exclude) if is_file else []
        self.format = input_format(self.endpoint, self.paths) if is_file else None
        sizes = [os.path.getsize(it) if os.path.isfile(it) else None for it in self.paths]
        self.size = None if None in sizes or not sizes else sum(it or 0 for it in sizes)
        """The total size of the inputs in bytes, if known."""

    def resume(self, saved: Mapping[str, bytes], reached: Callable[[Position], None]) -> bool:
        assert self.new_files
        self.new_files.resume(saved, reached)
        self.paths, self.size = [path for path, _ in self.new_files.found], self.new_files.size
        return bool(self.paths)

    def open(self, limits: Limits) -> Source:
        source = self._catalog.open_source(self.endpoint, limits)
        if isinstance(source, FileSource):
            source.exclude, source.new_files = self._exclude, self.new_files
        elif isinstance(source, _Previewable):
            source.previewed = not self._resumes
        return source


def redirected(
    endpoint: Endpoint | None, paths: str | Sequence[str] | None, format: str | None
) -> Endpoint:
    """The endpoint with another path or format. A `$` in such a path does not name a secret."""
    if endpoint is None or (paths and endpoint.type != "file"):
        endpoint = Endpoint()
    given: dict[str, object] = {"format": format} if format else {}
    if paths:
        given["path"] = _literal(paths) if isinstance(paths, str) else list(map(_literal, paths))
    folder = "." if paths else endpoint.folder
    own = endpoint.parameters
    if isinstance(paths, str) and str(own.get("path")).endswith("/") and not paths.endswith("/"):
        # A trial may send a folder's records to one file.
        own = {key: it for key, it in own.items() if key not in FOLDER}
    return replace(endpoint, parameters=own | given, folder=folder)


def _literal(path: str) -> str:
    return path.replace("$", "$$")


def output_path(endpoint: Endpoint) -> str:
    path: str = secrets.resolve(endpoint.parameters).get("path", "-")
    return path if path == "-" else path_from(endpoint.folder, path) or "./"


def is_folder(endpoint: Endpoint) -> bool:
    """Whether an output is a folder of parts."""
    return endpoint.type == "file" and output_path(endpoint).endswith("/")


def is_one_file(endpoint: Endpoint) -> bool:
    return endpoint.type == "file" and not is_folder(endpoint)


def format_written(endpoint: Endpoint) -> str | None:
    format: str | None = endpoint.parameters.get("format")
    return format or default_format(endpoint.parameters.get("path", "-"))


def paths_written(endpoints: Sequence[Endpoint]) -> list[str]:
    paths: list[str] = []
    for endpoint in (it for it in endpoints if it.type == "file"):
        path, last = output_path(endpoint), endpoint.transformation
        paths += dict.fromkeys([path, result_path(last, path) if last and last.enabled else path])
    return paths


def with_format(output: Endpoint, like: str | None) -> Endpoint:
    """Choose a format for a stream, which has no file name.

    It takes the input's, if that is text.
    """
    if output.type != "file" or "format" in output.parameters or is_folder(output):
        return output
    if format_of(path := output_path(output)) or rejects_beside(path):
        return output
    chosen = like if like in ("csv", "tsv", "json") else "jsonl"
    return replace(output, parameters=output.parameters | {"format": chosen})


def rejects_beside(output: str | None) -> str | None:
    """Where the rejects go by default, unless the output is a stream or a device."""
    if output is None or output == "-" or output.startswith(("/dev/fd/", "/dev/std", "/proc/")):
        return None
    if os.path.exists(output) and not os.path.isfile(output):
        return None
    return f"{output}.rejects.jsonl"


def refuse_clashes(
    inputs: Inputs | None, outputs: list[str], rejects: str, report: str | None = None
) -> None:
    """Raise if two results share a path, or if anything but an output would replace an input."""
    read, replay = (inputs.paths, inputs.format == "rejects") if inputs else ([], False)
    written: dict[str, str] = {}
    for what, path in [
        *(("an output", path) for path in outputs),
        ("the rejects file", rejects),
        ("the report", report),
    ]:
        if path is None:
            continue
        real = os.path.realpath(path_from(".", path) if is_address(path) else path)
        of_parts = what == "an output" and path.endswith("/")
        if not of_parts and (os.path.isdir(path) or path.endswith("/")):
            fix = FOLDER_OR_FILE if what == "an output" else "name a file in it"
            raise PipelineError(f"{what} cannot be a folder", fix, Place(path))
        # A bucket that is out of reach stops the run here, before anything is read.
        taken = not of_parts and (_is_object(path) if is_address(path) else os.path.isfile(path))
        if replay and path in outputs and taken:
            cause = "a replay would replace the records that are already here"
            raise PipelineError(cause, "name a new file for the replayed records", Place(path))
        may_be_input = what == "an output" or (replay and what == "the rejects file")
        is_input = not may_be_input and any(leads_to(it, [real]) for it in read)
        other = written.get(real) or ("an input" if is_input else "")
        if other and real != os.devnull and not (path == "-" and other == "an input"):
            fix = "give each a path of its own"
            raise PipelineError(f"this is both {other} and {what}", fix, Place(path))
        written[real] = what


def _is_object(address: str) -> bool:
    from rowlift.io.files.objects import exists

    return exists(address)
