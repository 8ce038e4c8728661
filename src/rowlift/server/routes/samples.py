"""Data Caterer's sample endpoints."""

from __future__ import annotations

import os
import re
import threading
import time
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Annotated, Any

import msgspec
from fastapi import APIRouter, Depends, Query, Request
from starlette.concurrency import run_in_threadpool
from starlette.responses import Response

from rowlift.io.formats.registry import FORMATS
from rowlift.model.errors import PipelineError, RunError
from rowlift.model.tasks import PlanSpec, StepSpec, TaskSpec
from rowlift.server.context import TheHub
from rowlift.server.errors import ApiError
from rowlift.server.hub import Hub
from rowlift.server.replies import Json
from rowlift.server.tasks import sample_step_of, task_files

if TYPE_CHECKING:
    from rowlift.generate.samples import StepSample

router = APIRouter(prefix="/sample", tags=["samples"])

_Chosen = tuple[PlanSpec, Sequence[StepSpec]]
_RAW: dict[int | str, dict[str, Any]] = {
    200: {"content": {it.media_type: {} for it in FORMATS.values() if it.write}}
}
_at_once = threading.BoundedSemaphore(2)
"""Limits concurrent samples: each may start two processes, and needs no token on loopback."""
_SECONDS_IN_LINE = 20


class _Schema(msgspec.Struct, frozen=True, rename="camel"):
    fields: msgspec.Raw
    format: str = "json"
    sample_size: int = 10


_PROPERTIES = {
    "fields": {"type": "array", "items": {"type": "object"}},
    "format": {"type": "string", "default": "json"},
    "sampleSize": {"type": "integer", "default": 10},
}
_SCHEMA = {"type": "object", "properties": _PROPERTIES, "required": ["fields"]}
_SCHEMA_BODY = {
    "requestBody": {"required": True, "content": {"application/json": {"schema": _SCHEMA}}}
}


class _Asked(msgspec.Struct, frozen=True):
    size: int | None
    fast: bool
    related: bool


async def _asked(
    size: Annotated[
        str | None, Query(alias="sampleSize", description="Records for each step, from 1 to 100.")
    ] = None,
    fast: Annotated[str, Query(alias="fastMode", description="Changes nothing.")] = "true",
    related: Annotated[
        str, Query(alias="enableRelationships", description="Whether foreign keys hold.")
    ] = "false",
) -> _Asked:
    # Validate here, since Data Caterer's clients expect 400 where FastAPI would answer 422.
    if size is not None and not re.fullmatch("-?[0-9]{1,18}", size):
        raise ApiError(400, "invalid_request", "sampleSize is no whole number", "use 1 to 100")
    for name, flag in ("fastMode", fast), ("enableRelationships", related):
        if flag.lower() not in ("true", "false"):
            raise ApiError(400, "invalid_request", f"{name} is no flag", "use true or false")
    return _Asked(int(size) if size else None, fast.lower() == "true", related.lower() == "true")


Asked = Annotated[_Asked, Depends(_asked)]


@router.get("/plans/{plan}")
def sample_plan(hub: TheHub, plan: str, asked: Asked) -> Response:
    """Records of every step of a plan."""

    def choose() -> _Chosen:
        found = task_files(hub).plan(plan)
        return found, [step for task in found.tasks for step in task.steps]

    return _envelope(hub, "GENERATION_ERROR", choose, asked, f"{plan}/")


@router.get("/plans/{plan}/tasks/{task}")
def sample_plan_task(hub: TheHub, plan: str, task: str, asked: Asked) -> Response:
    """Records of every step of one of a plan's tasks."""

    def choose() -> _Chosen:
        found, within = task_files(hub).task(task, task_files(hub).plan(plan))
        return found, within.steps

    return _envelope(hub, "GENERATION_ERROR", choose, asked, f"{plan}/")


@router.get("/plans/{plan}/tasks/{task}/steps/{step}", responses=_RAW)
def sample_plan_step(hub: TheHub, plan: str, task: str, step: str, asked: Asked) -> Response:
    """The file that one of a plan's steps would write."""

    def choose() -> _Chosen:
        files = task_files(hub)
        found, one = files.step(step, files.task(task, files.plan(plan)))
        return found, [one]

    return _raw(hub, "GENERATION_ERROR", choose, asked)


@router.get("/tasks/{task}")
def sample_task(hub: TheHub, task: str, asked: Asked) -> Response:
    """Records of every step of a task."""

    def choose() -> _Chosen:
        found, within = task_files(hub).task(task)
        return found, within.steps

    return _envelope(hub, "TASK_SAMPLE_ERROR", choose, asked, "")


@router.get("/steps/{step}", responses=_RAW)
def sample_step(hub: TheHub, step: str, asked: Asked) -> Response:
    """The file that the first step of this name would write."""

    def choose() -> _Chosen:
        found, one = task_files(hub).step(step)
        return found, [one]

    return _raw(hub, "STEP_SAMPLE_ERROR", choose, asked)


@router.post("/schema", responses=_RAW, openapi_extra=_SCHEMA_BODY)
async def sample_schema(hub: TheHub, request: Request) -> Response:
    """A file of records with the fields that the request lists."""
    body = await request.body()
    return await run_in_threadpool(_of_schema, hub, body)


def _of_schema(hub: Hub, body: bytes) -> Response:
    try:
        given = msgspec.json.decode(body, type=_Schema)
    except (msgspec.MsgspecError, RecursionError) as error:
        fix = 'send {"fields": [{"name": "id", "type": "int"}]}'
        raise ApiError(400, "INVALID_SCHEMA", f"the request is not valid: {error}", fix) from None

    def choose() -> _Chosen:
        step = sample_step_of(bytes(given.fields).decode(errors="replace"), given.format)
        return PlanSpec(name=step.name, tasks=(TaskSpec(name=step.name, steps=(step,)),)), [step]

    return _raw(hub, "INVALID_SCHEMA", choose, _Asked(given.sample_size, True, False))


def _samples(
    hub: Hub, code: str, choose: Callable[[], _Chosen], asked: _Asked, *, as_json: bool
) -> list[StepSample]:
    if not _at_once.acquire(timeout=_SECONDS_IN_LINE):
        raise ApiError(429, code, "other samples are being made", "ask again", {"Retry-After": "5"})
    try:
        plan, steps = choose()
        from rowlift.generate.samples import sample

        made = sample(
            plan, steps, hub.catalog, size=asked.size, related=asked.related, as_json=as_json
        )
        if not made:
            raise PipelineError("no step here generates records", "give one some fields")
        return made
    except (PipelineError, RunError) as error:
        cause = f"{error.place}: {error.cause}" if error.place else error.cause
        # An error that appears only at run time comes from the project's own code, so it is a 500.
        raise ApiError(400 if error.status == 2 else 500, code, cause, error.fix) from None
    finally:
        _at_once.release()


def _raw(hub: Hub, code: str, choose: Callable[[], _Chosen], asked: _Asked) -> Response:
    (made,) = _samples(hub, code, choose, asked, as_json=False)
    media_type = FORMATS[made.format].media_type
    if media_type.startswith("text/"):
        media_type += f"; charset={made.encoding.upper()}"
    headers = {"X-Rejected-Records": str(made.rejected)}
    return Response(made.data, headers=headers, media_type=media_type)


def _envelope(
    hub: Hub, code: str, choose: Callable[[], _Chosen], asked: _Asked, prefix: str
) -> Response:
    started = time.perf_counter()
    made = _samples(hub, code, choose, asked, as_json=True)
    samples: dict[str, msgspec.Raw] = {}
    for one in made:
        key = f"{prefix}{one.step}"
        while key in samples:
            key += f" ({one.task})"
        samples[key] = msgspec.Raw(one.data)
    metadata = {
        "sampleSize": 10 if asked.size is None else asked.size,
        "actualRecords": sum(it.records for it in made),
        "rejectedRecords": sum(it.rejected for it in made),
        "generatedInMs": round((time.perf_counter() - started) * 1000),
        "fastModeEnabled": asked.fast,
        "relationshipsEnabled": asked.related,
    }
    identity = os.urandom(4).hex()
    return Json(
        {"success": True, "executionId": identity, "samples": samples, "metadata": metadata}
    )
