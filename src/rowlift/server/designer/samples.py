"""Takes a sample of pasted, arrived or generated data once, so that it holds still during edits."""

from __future__ import annotations

import binascii
import os
import re
import time
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
from pydantic import Field

from rowlift.catalog.document import quoted
from rowlift.io.store.times import time_text
from rowlift.model.errors import PipelineError
from rowlift.model.messages import JSON, Message
from rowlift.model.specs import PipelineSpec
from rowlift.runtime.endpoints import output_path, rejects_beside
from rowlift.server.designer import arrived
from rowlift.server.designer.requests import (
    MOST_RECORDS,
    REJECTS,
    Draft,
    ProjectFile,
    Strict,
    Uploaded,
)
from rowlift.server.designer.workspace import Workspace


class Pasted(Strict):
    kind: Literal["pasted"]
    payloads: list[str] = Field(min_length=1, max_length=MOST_RECORDS)
    encoding: Literal["text", "hex", "base64"] = "text"
    content_type: str = JSON
    device: str | None = None
    path: str = "/"


class Arrived(Strict):
    """The newest messages that the pipeline would take, or has rejected."""

    kind: Literal["recent", "rejects"]
    pipeline: Draft
    device: str | None = None
    limit: int = Field(100, ge=1, le=MOST_RECORDS)


class Generated(Strict):
    kind: Literal["task"]
    task: str
    step: str


Recipe = Annotated[Pasted | Arrived | Generated, Field(discriminator="kind")]


def take(workspace: Workspace, recipe: Recipe) -> Uploaded | ProjectFile:
    if isinstance(recipe, Generated):
        return _generated(workspace, recipe)
    if isinstance(recipe, Pasted):
        return _kept(workspace, _pasted(recipe))
    spec, device = recipe.pipeline.written(workspace), recipe.device or None
    whose = f" of {quoted(device)}" if device else ""
    if recipe.kind == "recent":
        if messages := arrived.recent(workspace, spec, device, recipe.limit):
            return _kept(workspace, map(_line, messages))
        fix = "send one, or paste some" if workspace.hub else "open the designer of rowlift serve"
        raise PipelineError(f"no message{whose} that this pipeline takes has come lately", fix)
    if messages := arrived.rejected(workspace, spec.name, device, recipe.limit):
        return _kept(workspace, map(_line, messages))
    if not device and (file := _rejects_file(workspace, spec)):
        return file
    fix = f"if a run wrote them elsewhere, choose that {REJECTS} file as a project file"
    raise PipelineError(f"the pipeline {quoted(spec.name)} has no rejects{whose}", fix)


def _kept(workspace: Workspace, messages: Iterable[dict[str, Any]]) -> Uploaded:
    with workspace.uploads.adding("sample.jsonl", "messages") as upload:
        Path(upload.path).write_bytes(msgspec.json.Encoder().encode_lines(messages))
    return Uploaded(kind="upload", id=upload.id)


def _line(message: Message) -> dict[str, Any]:
    return {
        "data_base64": message.payload,
        "content_type": message.content_type,
        "device": message.device,
        "path": message.path,
        "time": time_text(message.time),
        "id": message.id,
    }


def _rejects_file(workspace: Workspace, spec: PipelineSpec) -> ProjectFile | None:
    """The rejects file that `rowlift run` would leave, if started in the project's folder."""
    output = output_path(spec.output) if spec.output and spec.output.type == "file" else None
    places = rejects_beside(output), workspace.files.root / f"{spec.name}{REJECTS}"
    for path in filter(os.path.isfile, (os.path.abspath(it) for it in places if it)):
        return ProjectFile(kind="file", path=workspace.files.name_of(workspace.files.inside(path)))
    return None


def _pasted(pasted: Pasted) -> list[dict[str, Any]]:
    shared = {
        "content_type": pasted.content_type,
        "device": pasted.device,
        "time": time_text(time.time_ns() // 10**9 * 10**9),
        "path": "/" + pasted.path.removeprefix("/"),
    }
    return [
        shared | {"data_base64": _payload(text, pasted.encoding, number)}
        for number, text in enumerate(pasted.payloads, 1)
    ]


def _payload(text: str, encoding: str, number: int) -> bytes:
    try:
        if encoding == "hex":
            return bytes.fromhex(re.sub(r"0[xX]|[\s,:]", "", text))
        if encoding == "base64":
            return binascii.a2b_base64(text.strip(), strict_mode=True)
    except ValueError:
        cause = f"message {number} is not {encoding}: {quoted(text)}"
        raise PipelineError(cause, "correct it, or say how it is written") from None
    return text.encode()


def _generated(workspace: Workspace, wanted: Generated) -> Uploaded:
    from rowlift.generate import open_dataset

    plan, step = workspace.tasks.step(wanted.step, workspace.tasks.task(wanted.task))
    with open_dataset(plan) as dataset:
        for index, (_, candidate) in enumerate(dataset.steps):
            if (candidate.name, candidate.place) == (step.name, step.place):
                rows = dataset.rows(index, 0, min(dataset.records(index).count, MOST_RECORDS))
                with workspace.uploads.adding("sample.parquet", "parquet") as upload:
                    rows.write_parquet(upload.path)
                return Uploaded(kind="upload", id=upload.id)
    cause = f"step {quoted(step.name)} generates no records"
    raise PipelineError(cause, "enable it and its task, or choose another", step.place)
