"""The project, its files, and reading and saving a pipeline."""

from __future__ import annotations

import os
from typing import Literal

from fastapi import APIRouter
from pydantic import BaseModel, Field

from rowlift.catalog.document import YAML_SUFFIXES
from rowlift.io.formats.registry import format_of
from rowlift.server.designer.kept import KEPT_HOURS
from rowlift.server.designer.requests import Strict
from rowlift.server.designer.uploads import UPLOAD_BYTES
from rowlift.server.designer.workspace import TheWorkspace
from rowlift.server.replies import Json

router = APIRouter()

_GENERATION = ("tasks/", "plans/")


class Saving(Strict):
    path: str
    text: str
    revision: str | None
    """The file's revision when it was read. None for a file that must not exist yet."""


class Served(BaseModel):
    state: Literal["loading", "running", "idle", "refused"]
    reason: str | None = Field(default=None, description="Why it is idle or refused.")
    earlier: bool = Field(default=False, description="Whether an earlier version still runs.")


@router.get("/project")
def project(workspace: TheWorkspace) -> Json:
    """Also what the page opens first."""
    workspace.previews.warm()
    untitled = "pipelines/untitled.yaml" if workspace.hub else "untitled.yaml"
    served = sorted(workspace.files.root.glob("pipelines/[!.]*.y*ml")) if workspace.hub else []
    first = next(map(workspace.files.name_of, served), untitled)
    given = workspace.given
    return Json(
        {
            "name": workspace.shown(workspace.catalog().project.id),
            "serving": workspace.hub is not None,
            "untitled": untitled,
            "pipeline": workspace.shown(workspace.opening.pipeline or first),
            "sample": given
            and {
                "label": workspace.shown(os.path.basename(given.path) or given.path),
                "source": {"kind": "upload", "id": given.id},
            },
            "upload_bytes": UPLOAD_BYTES,
            "kept_hours": KEPT_HOURS,
        }
    )


@router.get("/files")
def files(workspace: TheWorkspace) -> Json:
    found = workspace.files.listing()
    yaml = [
        name
        for name, _ in found
        if name.endswith(YAML_SUFFIXES) and not name.startswith(_GENERATION)
    ]
    data = [{"path": name, "size": size} for name, size in found if format_of(name)]
    return Json({"pipelines": yaml, "data": data})


@router.get("/pipeline")
def read_pipeline(workspace: TheWorkspace, path: str) -> Json:
    return Json(workspace.files.read(path))


@router.put("/pipeline")
def save_pipeline(workspace: TheWorkspace, saving: Saving) -> Json:
    return Json(workspace.files.save(saving.path, saving.text, saving.revision))


@router.get("/served")
def served(workspace: TheWorkspace, path: str) -> Served:
    """What the server has made of a pipeline's file, as that now is on disk."""
    file = workspace.files.name_of(workspace.files.pipeline(path))
    if workspace.hub is None:
        return Served(state="idle", reason="rowlift design runs no pipelines")
    if (status := workspace.hub.outcome_of(file)) is None:
        return Served(state="loading")
    if status.error:
        return Served(state="refused", reason=workspace.shown(status.error), earlier=status.running)
    if status.running:
        return Served(state="running")
    return Served(state="idle", reason=status.note or "it is a schema")
