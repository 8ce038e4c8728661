"""Editing steps and seeing their effect.

A pipeline is wrong for much of the time that it is being written, so these answer 200 with an
`error` that says where.
"""

from __future__ import annotations

from fastapi import APIRouter, Request
from pydantic import Field

from rowlift.model.errors import RowliftError
from rowlift.server.designer.catalogue import catalogue
from rowlift.server.designer.drafting import drafted_step
from rowlift.server.designer.editing import Edit, edited, first_steps, outline
from rowlift.server.designer.preview_workers import PreviewWorker
from rowlift.server.designer.previews import in_a_worker, liftings
from rowlift.server.designer.requests import MOST_RECORDS, Draft, Source
from rowlift.server.designer.view import Viewer
from rowlift.server.designer.workspace import TheWorkspace
from rowlift.server.replies import Json

router = APIRouter()


class Editing(Draft):
    edits: list[Edit] = Field([], max_length=256)


class Viewing(Draft):
    limit: int = Field(100, ge=1, le=MOST_RECORDS)


class Drafting(Draft):
    sample: Source
    after: int = Field(0, ge=0)
    """How many steps are to stand above the schema."""


@router.get("/catalog")
def entries(workspace: TheWorkspace) -> Json:
    return Json(catalogue(workspace.catalog()))


@router.post("/edit")
def edit(workspace: TheWorkspace, asked: Editing) -> Json:
    """With no edits, it only gives the outline."""
    file = str(workspace.files.pipeline(asked.path))
    try:
        text, root = edited(asked.yaml, file, asked.edits)
    except RowliftError as error:
        return Json({"error": Viewer(workspace, asked).error(error)})
    return Json({"text": text, "tree": outline(root), "error": None})


@router.post("/view")
async def view(workspace: TheWorkspace, asked: Viewing, request: Request) -> Json:
    def work(worker: PreviewWorker) -> Json:
        return Json(Viewer(workspace, asked).view(worker, asked.limit))

    return await in_a_worker(request, workspace.turns, workspace.previews, work)


@router.post("/lifting")
async def lifting(workspace: TheWorkspace, asked: Draft, request: Request) -> Json:
    def work(worker: PreviewWorker) -> Json:
        viewer = Viewer(workspace, asked)
        try:
            found = liftings(asked.spec(workspace), workspace.catalog(), worker)
        except RowliftError as error:
            return Json({"functions": [], "error": viewer.error(error)})
        return Json({"functions": [viewer.badge(it) for it in found]})

    return await in_a_worker(request, workspace.turns, workspace.liftings, work)


@router.post("/draft")
async def draft(workspace: TheWorkspace, asked: Drafting, request: Request) -> Json:
    def work(worker: PreviewWorker) -> Json:
        try:
            spec = asked.spec(workspace, first_steps(asked.yaml, asked.after))
            return Json({"block": drafted_step(spec, workspace.catalog(), worker)})
        except RowliftError as error:
            return Json({"error": Viewer(workspace, asked).error(error)})

    return await in_a_worker(request, workspace.turns, workspace.previews, work)
