"""What `POST /api/preview` takes and gives, as OpenAPI describes it."""

from __future__ import annotations

from typing import Any, Literal, Self

from pydantic import BaseModel, Field, model_validator

from rowlift.server.designer.requests import MOST_RECORDS, Strict


class GivenMessage(Strict):
    """It has either `data` or `data_base64`."""

    data: Any = None
    data_base64: str | None = None
    content_type: str | None = None
    device: str | None = None
    path: str = "/"
    time: str | None = None
    id: str | None = None


class PreviewRequest(Strict):
    """It has either `pipeline` or `yaml`. With no records or messages, the input file is read."""

    pipeline: str | dict[str, Any] | None = Field(
        None, description="The name of one in pipelines/, or a pipeline written as JSON."
    )
    yaml: str | None = Field(None, description="A pipeline's text.")
    records: list[Any] | None = Field(None, max_length=MOST_RECORDS)
    messages: list[GivenMessage] | None = Field(None, max_length=MOST_RECORDS)
    step: int | None = Field(None, ge=0, description="The last step to run, from 1.")
    previewStep: int | None = Field(None, description="As in DataCater: likewise, but from 0.")

    @model_validator(mode="after")
    def _one_of_each(self) -> Self:
        if (self.pipeline is None) == (self.yaml is None):
            raise ValueError("give either pipeline or yaml")
        if self.records is not None and self.messages is not None:
            raise ValueError("give either records or messages")
        return self


class ShownMessage(BaseModel):
    content_type: str
    device: str | None
    path: str
    time: str
    text: str | None
    base64: str | None


class ShownError(BaseModel):
    field: str | None
    code: str
    message: str
    line: int | None = Field(description="Of the code that failed.")


class ShownRecord(BaseModel):
    line: int = Field(description="Its position among those given, from 1, or its line in a file.")
    source: str | None = Field(description="Its file, if the records are from several.")
    outcome: Literal["kept", "filtered", "rejected", "split", "merged"]
    record: Any = Field(description="As it left the step or, if it did not, as it entered.")
    message: ShownMessage | None
    changed: list[str]
    errors: list[ShownError]


class ShownStep(BaseModel):
    number: int = Field(description="From 1. The input is 0.")
    name: str
    records: list[ShownRecord]
    delivered: list[Any] | None = Field(description="What its destination would receive.")
    absent: list[str] = Field(description="Its fields that no record has.")
    not_called: bool = Field(description="Its transformer uses the network, and was left out.")
    notes: list[str] = Field(description="For a step over many records, what these few show.")


class PreviewAnswer(BaseModel):
    steps: list[ShownStep]
    output: ShownStep | None = Field(description="Only if the output would reject a record.")
    stopped: str | None = Field(description="Why the later records were not tried.")
