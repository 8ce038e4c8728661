"""Starting, following and cancelling a run, and downloading what it wrote."""

from __future__ import annotations

import re
from typing import Any, Literal

from fastapi import APIRouter
from pydantic import Field
from starlette.responses import FileResponse, Response

from rowlift.engine.plan import OUTPUT
from rowlift.io.store.times import time_text
from rowlift.model.errors import PipelineError
from rowlift.model.specs import MIB
from rowlift.server.designer.requests import Draft
from rowlift.server.designer.runs import DOWNLOADS, Asked, Run
from rowlift.server.designer.workspace import TheWorkspace, Workspace
from rowlift.server.errors import ApiError
from rowlift.server.replies import Json

router = APIRouter(prefix="/runs")

_MOST_REASONS = 5
_LONGEST_NAME = 100


class Starting(Draft):
    format: Literal[*DOWNLOADS] = "jsonl"  # type: ignore[valid-type]
    label: str = Field("", max_length=1000, description="What the page calls the sample.")
    deliver: bool = False
    """Whether the steps' destinations get the records. The output never does."""


@router.post("")
def start(workspace: TheWorkspace, asked: Starting) -> Json:
    if not asked.sample:
        raise PipelineError("there is nothing to run on", "choose a sample")
    spec, catalog = asked.spec(workspace), workspace.catalog()
    sample = asked.sample.model_dump()
    about = Asked(asked.path, asked.yaml, sample, asked.label, asked.format, asked.deliver)
    return Json(_account(workspace, workspace.runs.start(spec, catalog, about)))


@router.get("")
def runs(workspace: TheWorkspace) -> Json:
    """Those that are going or kept, newest first, each with what it is a run of."""
    return Json(
        [
            _account(workspace, run) | {"asked": run.asked, "input_changed": run.input_changed}
            for run in workspace.runs.all()
        ]
    )


@router.get("/{id}")
def follow(workspace: TheWorkspace, id: str) -> Json:
    return Json(_account(workspace, workspace.runs.find(id)))


@router.delete("/{id}", status_code=204)
def cancel(workspace: TheWorkspace, id: str) -> None:
    workspace.runs.find(id).cancel()


@router.delete("/{id}/files", status_code=204)
def remove(workspace: TheWorkspace, id: str) -> None:
    """Removes the run, with its output and its rejects."""
    workspace.runs.remove(workspace.runs.find(id))


class _Download(FileResponse):
    chunk_size = MIB
    """Each block is read on a thread, which for the usual 64 KiB costs more than the reading."""


@router.get("/{id}/{part}")
def download(workspace: TheWorkspace, id: str, part: Literal["output", "rejects"]) -> Response:
    run = workspace.runs.find(id)
    if run.state == "running" or not run.files[part].is_file():
        raise ApiError(404, "not_found", f"the run has no {part}", "see its account")
    stem = re.sub(r"[^\w.-]+", "-", run.name)[:_LONGEST_NAME].lstrip(".") or "output"
    name = stem + (".rejects" if part == "rejects" else "") + "".join(run.files[part].suffixes)
    return _Download(run.files[part], media_type="application/octet-stream", filename=name)


def _account(workspace: Workspace, run: Run) -> dict[str, Any]:
    state, shown = run.state, workspace.shown
    report, size, error = run.job.report, run.job.inputs.size, run.error
    ended = state != "running"
    place = f"{error.place}: " if error and error.place else ""
    tallies = {name: report.destinations[name] for name in report.published if name != OUTPUT}
    return {
        "id": run.id,
        "started": time_text(run.started),
        "state": state,
        "share": min(report.bytes_read / size, 1) if size else None,
        "seconds": report.seconds,
        "read": report.read,
        "written": report.written,
        "filtered": report.filtered,
        "rejected": report.rejected,
        "merged": report.merged,
        "added": report.destinations[OUTPUT].added if OUTPUT in report.destinations else 0,
        "checks": [sum(it.passed for it in report.checks), len(report.checks)],
        "delivered": [[name, tally.written] for name, tally in tallies.items()],
        "waiting": run.waiting and shown(run.waiting),
        "reasons": [
            {key: shown(it) if isinstance(it, str) else it for key, it in reason.items()}
            for reason in (report.commonest(_MOST_REASONS) if ended else ())
        ],
        "files": [
            {"part": part, "size": path.stat().st_size}
            for part, path in run.files.items()
            if ended and path.is_file()
        ],
        "error": error and {"message": shown(place + error.cause), "fix": shown(error.fix)},
    }
