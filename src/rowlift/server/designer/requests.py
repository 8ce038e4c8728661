"""What the page says of a pipeline and its sample, and the spec that this comes to."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Annotated, Literal

from msgspec.structs import replace
from pydantic import BaseModel, Field

from rowlift.catalog.document import quoted
from rowlift.catalog.paths import path_from
from rowlift.config import load_pipeline, load_pipeline_text
from rowlift.io.connectors.file import input_paths
from rowlift.model import secrets
from rowlift.model.errors import PipelineError, RowliftError
from rowlift.model.specs import Endpoint, JoinStep, PipelineSpec, Step, is_address
from rowlift.runtime.endpoints import redirected
from rowlift.server.designer.project import LARGEST

if TYPE_CHECKING:
    from rowlift.server.designer.workspace import Workspace

MOST_RECORDS = 1000
REJECTS = ".rejects.jsonl"
_OF_A_CURSOR = ("cursor", "key", "lag")


class Strict(BaseModel, extra="forbid", str_max_length=LARGEST):
    """The limit also has every text checked for halves of surrogate pairs."""


class OwnInput(Strict):
    kind: Literal["input"]


class ProjectFile(Strict):
    kind: Literal["file"]
    path: str = Field(examples=["people.csv"])


class Uploaded(Strict):
    kind: Literal["upload"]
    id: str


Source = Annotated[OwnInput | ProjectFile | Uploaded, Field(discriminator="kind")]


class Draft(Strict):
    """A pipeline's text, which need not be what its file holds."""

    path: str = Field(examples=["pipelines/draft.yaml"])
    yaml: str = Field(examples=["steps: [{fields: {name: {type: trim}}}]"])
    sample: Source | None = None

    def written(self, workspace: Workspace, text: str | None = None) -> PipelineSpec:
        file = workspace.files.pipeline(self.path)
        return load_pipeline_text(self.yaml if text is None else text, file)

    def spec(self, workspace: Workspace, text: str | None = None) -> PipelineSpec:
        return self.on_sample(workspace, self.written(workspace, text))

    def on_sample(self, workspace: Workspace, spec: PipelineSpec) -> PipelineSpec:
        require_safe_joins(workspace, spec, lambda: self._saved(workspace))
        if isinstance(self.sample, OwnInput) and spec.input and is_database(spec.input):
            return replace(spec, input=self._database(workspace, spec.input))
        return replace(spec, input=_input(workspace, spec.input, self.sample))

    def _database(self, workspace: Workspace, own: Endpoint) -> Endpoint:
        """A database input, without its cursor, so that nothing here uses up its new rows."""
        _require_known(workspace, own, lambda: self._saved(workspace))
        whole = {key: it for key, it in own.parameters.items() if key not in _OF_A_CURSOR}
        return replace(own, parameters=whole)

    def _saved(self, workspace: Workspace) -> PipelineSpec | None:
        file = workspace.files.pipeline(self.path)
        return load_pipeline(str(file)) if os.path.isfile(file) else None


_Saved = Callable[[], PipelineSpec | None]


def _joins(steps: Sequence[Step]) -> list[JoinStep]:
    own = [it for it in steps if isinstance(it, JoinStep)]
    return own + [inner for it in own for inner in _joins(it.steps)]


def _inputs_of(spec: PipelineSpec | None) -> list[Endpoint]:
    inputs = [spec.input, *(it.input for it in _joins(spec.steps))] if spec else []
    return [it for it in inputs if it]


def _require_known(workspace: Workspace, own: Endpoint, saved: _Saved) -> None:
    """Raise unless a database is a file of the project, or is at a url that has been saved."""
    given = secrets.resolve(own.parameters)
    path = str(given.get("path") or given.get("url")).removeprefix("sqlite:///")
    if "path" in given or own.type == "sqlite":
        workspace.files.inside(os.path.abspath(path_from(own.folder, path)))
    # A preview follows each key press, and must not send a password to a half-typed host.
    elif all(it.parameters.get("url") != own.parameters.get("url") for it in _inputs_of(saved())):
        raise PipelineError("a database is read only at a saved url", "save the pipeline")


def require_safe_joins(workspace: Workspace, spec: PipelineSpec, saved: _Saved) -> None:
    """Raise unless each join's other input is in the project, or is one that has been saved."""
    for step in _joins(spec.steps):
        other = step.input
        try:
            if is_database(other):
                _require_known(workspace, other, saved)
            elif other.type == "file" and not _is_remote(other):
                confined(workspace, other)
            elif all(it.parameters != other.parameters for it in _inputs_of(saved())):
                raise PipelineError("this input is read only once it is saved", "save the pipeline")
        except RowliftError as error:
            fix = error.fix.replace("choose a sample", "name a file of the project")
            raise step.matching.error(error.cause, fix, other.place) from None


def _is_remote(files: Endpoint) -> bool:
    paths = secrets.resolve(files.parameters).get("path") or []
    return any(is_address(str(it)) for it in (paths if isinstance(paths, list) else [paths]))


def is_database(endpoint: Endpoint) -> bool:
    """Whether this is a source that names a table or a query, at a url or in a file."""
    given = endpoint.parameters.keys()
    return endpoint.type != "file" and bool(given & {"table", "query"} and given & {"url", "path"})


def _input(workspace: Workspace, own: Endpoint | None, sample: Source | None) -> Endpoint | None:
    match sample:
        case Uploaded():
            upload = workspace.uploads.find(sample.id)
            return redirected(None if upload.format else own, [upload.path], upload.format)
        case ProjectFile():
            if not os.path.isfile(path := workspace.files.inside(sample.path)):
                raise PipelineError(f"there is no file {quoted(sample.path)}", "choose another")
            return redirected(own, [str(path)], "rejects" if path.name.endswith(REJECTS) else None)
        case OwnInput():
            return confined(workspace, own)
    return None


def confined(workspace: Workspace, own: Endpoint | None) -> Endpoint:
    """A pipeline's input, if reading it touches only files of the project."""
    if own is None or own.type != "file" or "-" in (paths := input_paths(own)):
        raise PipelineError("the pipeline's input is not a file", "choose a sample")
    for path in paths:
        if not os.path.isfile(workspace.files.inside(os.path.abspath(path))):
            raise PipelineError(f"{quoted(path)} is not a plain file", "choose a sample")
    return own
