"""Where samples come from."""

from __future__ import annotations

from typing import Annotated

from fastapi import APIRouter, Body, Request
from starlette.concurrency import run_in_threadpool

from rowlift.model.messages import BINARY
from rowlift.server.designer.samples import Recipe, take
from rowlift.server.designer.uploads import UPLOAD_BYTES
from rowlift.server.designer.workspace import TheWorkspace
from rowlift.server.replies import Json

router = APIRouter()

_FILE = {"content": {BINARY: {"schema": {"type": "string", "format": "binary"}}}}


@router.post("/uploads", max_body_size=UPLOAD_BYTES, openapi_extra={"requestBody": _FILE})
async def upload(workspace: TheWorkspace, name: str, request: Request) -> Json:
    """The body is the file."""
    with workspace.uploads.adding(name) as added, open(added.path, "wb") as file:
        async for piece in request.stream():
            await run_in_threadpool(file.write, piece)
    return Json({"kind": "upload", "id": added.id})


@router.delete("/uploads/{id}", status_code=204)
def remove_upload(workspace: TheWorkspace, id: str) -> None:
    """Removes the server's copy of a sample. A file that `rowlift design -i` named stays."""
    workspace.uploads.kept.remove(id)
    workspace.previews.forget_samples()


@router.post("/samples")
def take_sample(workspace: TheWorkspace, recipe: Annotated[Recipe, Body()]) -> Json:
    """Gives what other requests take as their `sample`."""
    return Json(take(workspace, recipe).model_dump())


@router.get("/tasks")
def task_steps(workspace: TheWorkspace) -> Json:
    names = ((task.name, step.name) for _, task in workspace.tasks.tasks() for step in task.steps)
    return Json([{"task": task, "step": step} for task, step in dict.fromkeys(names)])
