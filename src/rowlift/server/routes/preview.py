"""`POST /api/preview`: what each step of a pipeline does to some records or messages."""

from __future__ import annotations

import os
import tempfile
from typing import Any

import msgspec
from fastapi import APIRouter, Request
from msgspec import Raw, Struct
from msgspec.structs import replace

from rowlift.catalog.document import YAML_SUFFIXES, quoted
from rowlift.config import load_pipeline, load_pipeline_text
from rowlift.io.formats.json.codec import FAILURES
from rowlift.io.store.times import time_text
from rowlift.model.errors import RowliftError
from rowlift.model.specs import PipelineSpec
from rowlift.runtime.dry_runs.preview import Body, Change, StepPreview
from rowlift.runtime.endpoints import redirected
from rowlift.server.designer.preview_workers import PreviewWorker
from rowlift.server.designer.previews import Preview, changed_fields, in_a_worker, previewed
from rowlift.server.designer.requests import confined, require_safe_joins
from rowlift.server.designer.values import as_json, as_name, safe_text
from rowlift.server.designer.workspace import TheWorkspace, Workspace
from rowlift.server.errors import ApiError
from rowlift.server.preview_shapes import PreviewAnswer, PreviewRequest
from rowlift.server.replies import Json

router = APIRouter(tags=["preview"])

_UNSAVED = os.path.join("pipelines", "preview.yaml")
_OWN_INPUT_RECORDS = 100


class _Verbatim(Struct):
    """The request parsed again as raw JSON, since the first parse rounded its fractions."""

    pipeline: Raw = Raw()
    records: list[Raw] | None = None
    messages: list[Raw] | None = None


class _Envelope(Struct, forbid_unknown_fields=True):
    value: Raw
    key: Raw = Raw()
    metadata: Raw = Raw()


@router.post("/api/preview", response_model=PreviewAnswer)
async def preview(workspace: TheWorkspace, asked: PreviewRequest, request: Request) -> Json:
    """Show what each step does. Nothing is delivered or stored, and each call has 10 seconds."""
    body = await request.body()

    def work(worker: PreviewWorker) -> Json:
        try:
            done = _previewed(workspace, asked, body, worker)
        except RowliftError as error:
            place = error.place and replace(error.place, file=workspace.shown(error.place.file))
            error.place, error.cause = place, workspace.shown(error.cause)
            raise
        steps = [_step(workspace, it) for it in done.steps]
        output = done.output and _step(workspace, done.output)
        return Json({"steps": steps, "output": output, "stopped": done.stopped})

    return await in_a_worker(request, workspace.turns, workspace.previews, work)


def _previewed(
    workspace: Workspace, asked: PreviewRequest, body: bytes, worker: PreviewWorker
) -> Preview:
    try:
        exact = msgspec.json.decode(body, type=_Verbatim)
    except FAILURES as error:
        raise ApiError(422, "invalid_request", f"the body is not valid JSON: {error}") from None
    spec, last = _pipeline(workspace, asked, exact), asked.step
    # A request is sent whole, so none of its urls is half typed.
    require_safe_joins(workspace, spec, lambda: spec)
    count = len({step.name for step in spec.steps})
    if asked.previewStep is not None and 0 <= asked.previewStep < count:
        last = asked.previewStep + 1
    given = exact.messages if exact.records is None else exact.records
    if given is None:
        spec = replace(spec, input=confined(workspace, spec.input))
        return previewed(spec, workspace.catalog(), worker, _OWN_INPUT_RECORDS, last)
    if exact.records and isinstance(asked.pipeline, dict) and "spec" in asked.pipeline:
        given = [_unwrapped(record) for record in given]
    format = "messages" if exact.records is None else "jsonl"
    with tempfile.TemporaryDirectory(dir=workspace.uploads.kept.folder) as folder:
        path = os.path.join(folder, "messages" if exact.records is None else "records")
        with open(path, "wb") as file:
            # In JSON, a line break can only be space between values.
            file.writelines(bytes(it).translate(None, b"\r\n") + b"\n" for it in given)
        spec = replace(spec, input=redirected(None, [path], format))
        return previewed(spec, workspace.catalog(), worker, len(given) or 1, last)


def _pipeline(workspace: Workspace, asked: PreviewRequest, exact: _Verbatim) -> PipelineSpec:
    if not isinstance(name := asked.pipeline, str):
        text = bytes(exact.pipeline).decode() if asked.yaml is None else asked.yaml
        return load_pipeline_text(text, workspace.files.root / _UNSAVED)
    for suffix in YAML_SUFFIXES:
        if os.path.isfile(path := workspace.files.inside(f"pipelines/{name}{suffix}")):
            return load_pipeline(path)
    if workspace.hub and (spec := workspace.hub.specs().get(name)):
        return spec
    fix = "name a file of pipelines/ without its ending, or send the text as yaml"
    raise ApiError(404, "not_found", f"there is no pipeline {quoted(name)}", fix)


def _unwrapped(record: Raw) -> Raw:
    """Take a record out of the envelope in which DataCater sends it, if it has one."""
    try:
        return msgspec.json.decode(record, type=_Envelope).value
    except FAILURES:
        return record


def _step(workspace: Workspace, step: StepPreview) -> dict[str, Any]:
    delivered = [_message(it) if isinstance(it, Body) else as_json(it) for it in step.delivered]
    return {
        "number": step.number,
        "name": step.name,
        "records": [_record(workspace, change) for change in step.changes],
        "delivered": delivered if step.delivers else None,
        "absent": step.absent,
        "not_called": step.not_called,
        "notes": [workspace.shown(it) for it in step.notes],
    }


def _record(workspace: Workspace, change: Change) -> dict[str, Any]:
    body = change.after_message or change.before_message
    return {
        "line": change.line,
        "source": change.source and workspace.shown(change.source),
        "outcome": change.outcome,
        "record": as_json(change.before if change.after is None else change.after),
        "message": body and _message(body),
        "changed": [as_name(name) for name in changed_fields(change)],
        "errors": [
            {
                "field": problem.field and safe_text(problem.field),
                "code": safe_text(problem.code),
                "message": workspace.shown(problem.message),
                "line": change.place and change.place.line,
            }
            for problem in change.problems
        ],
    }


def _message(body: Body) -> dict[str, Any]:
    return {
        "content_type": safe_text(body.content_type),
        "device": body.device and safe_text(body.device),
        "path": safe_text(body.path),
        "time": time_text(body.time),
        "text": body.text,
        "base64": body.base64,
    }
