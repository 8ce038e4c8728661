"""pydantic models, dataclasses and TypedDicts as schemas. pydantic itself is the reference."""

import enum
import re
import uuid
from dataclasses import dataclass, field
from datetime import date
from decimal import Decimal
from typing import Annotated, Any, Literal, NotRequired, TypedDict

import polars as pl
import pydantic
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    Field,
    SecretStr,
    field_validator,
    model_validator,
)

import rowlift


class Status(enum.Enum):
    NEW = "new"
    PAID = "paid"


class Line(BaseModel):
    sku: str = Field(pattern=r"^[a-z]\d$")
    qty: pydantic.PositiveInt = 1


class Order(BaseModel):
    id: int = Field(alias="Order ID", ge=1)
    price: Decimal = Field(gt=0, lt=100, max_digits=4, decimal_places=2)
    day: date
    status: Status = Status.NEW
    note: Annotated[str, Field(max_length=3)] | None = None


class Checked(Order):
    email: str
    lines: list[Line] = Field(default_factory=list, max_length=2)

    @field_validator("email")
    @classmethod
    def has_a_sign(cls, value):
        if "@" not in value:
            raise ValueError("it has no @")
        return value.lower()

    @field_validator("note")
    @classmethod
    def shouted(cls, value):
        return value and value.upper()

    @model_validator(mode="after")
    def paid_has_lines(self):
        if self.status is Status.PAID and not self.lines:
            raise rowlift.Invalid.because("empty", "a paid order needs lines")
        return self


GOOD = {"Order ID": "7", "price": "9.50", "day": "2024-01-31"}


def applied(cls, rows):
    """The records, and each reject's fields with their codes."""
    result = rowlift.Pipeline().schema(cls).apply(rows, workers=1)
    errors = [{it["field"]: it["code"] for it in reject["errors"]} for reject in result.rejects]
    return result.data, errors


def is_only_a_schema(cls):
    return len(rowlift.Pipeline().schema(cls).spec.steps) == 1


def test_a_model_converts_and_names_each_bad_field():
    bad = {"Order ID": 0, "price": 0, "day": "never", "status": "old", "note": "long"}
    rows, errors = applied(Order, [GOOD | {"other": 1}, bad])
    whole = {"id": 7, "price": Decimal("9.50"), "day": date(2024, 1, 31), "other": 1}
    assert rows == [whole | {"status": "new", "note": None}]
    assert errors == [
        {"id": "min", "price": "min", "day": "type", "status": "allowed", "note": "max_length"}
    ]
    assert is_only_a_schema(Order)


def test_validators_run_change_values_and_add_to_the_other_errors():
    good = GOOD | {"email": "A@B", "lines": [{"sku": "a1", "more": 2}], "other": 1}
    rows, errors = applied(
        Checked,
        [
            good | {"day": "31/01/2024", "status": None},
            good | {"price": "x", "email": "a", "lines": [{"sku": "a1"}, {"sku": "1"}]},
            good | {"email": "a"},
            good | {"status": "paid", "lines": []},
        ],
    )
    lines = [{"sku": "a1", "qty": 1, "more": 2}]
    whole = {"id": 7, "price": Decimal("9.50"), "day": date(2024, 1, 31), "email": "a@b"}
    assert rows == [whole | {"lines": lines, "other": 1, "status": "new", "note": None}]
    assert errors == [
        {"price": "type", "lines[1].sku": "pattern", "email": "rule"},
        {"email": "rule"},
        {None: "empty"},
    ]


@pytest.mark.parametrize("validators", [False, True])
def test_what_is_declared_is_lifted(validators):
    class Flat(BaseModel):
        n: int = Field(gt=0)
        price: float = Field(lt=3999)

        if validators:

            @field_validator("n")
            @classmethod
            def halved(cls, value):
                return value // 2

    texts = [str(it) for it in range(4000)]
    frame, pipeline = pl.DataFrame({"n": texts, "price": texts}), rowlift.Pipeline().schema(Flat)
    lifted, plain = (pipeline.apply(frame, lift=it, workers=1) for it in (True, False))
    assert lifted.data.equals(plain.data)
    assert lifted.data["n"][-1] == (1999 if validators else 3998)
    assert [it["position"] for it in lifted.rejects] == [0, 3999]
    assert re.search("schema +lifted", repr(pipeline.explain(frame)))


class Odd(BaseModel, extra="forbid"):
    key: uuid.UUID
    tags: Annotated[list[int], BeforeValidator(lambda it: it.split(";"))]
    even: Annotated[int, Field(multiple_of=2)] = 0
    short: Annotated[str, AfterValidator(str.strip), Field(max_length=1)] = ""
    word: str = Field("a", pattern="^a|b$")
    kept: int | None = 5
    password: SecretStr = Field(SecretStr(""), exclude=True)
    anything: Any = None


def test_what_a_schema_cannot_say_is_left_to_pydantic():
    key = str(uuid.UUID(int=1))
    good = {"key": key, "tags": "1;2", "short": " a ", "word": "ax", "kept": None, "password": "p"}
    bad = {"key": "x", "tags": "1;x", "even": 1, "word": "x", "other": 1}
    rows, errors = applied(Odd, [good, bad])
    assert rows == [good | {"tags": [1, 2], "short": "a", "even": 0, "anything": None}]
    assert [sorted(it) for it in errors] == [["even", "key", "other", "tags[1]", "word"]]


def test_a_model_that_reshapes_its_input_sees_it_untouched():
    class Name(BaseModel, str_strip_whitespace=True):
        first: str

        @model_validator(mode="before")
        @classmethod
        def split(cls, row):
            return {"first": row["name"].split(",")[1]}

    assert applied(Name, [{"name": "L, Ada"}, {}]) == ([{"first": "Ada"}], [{None: "exception"}])


@dataclass
class Point:
    x: Annotated[float, rowlift.field(decimal=",")]
    label: Literal["a", "b"] = "a"
    near: list["Point"] = field(default_factory=list)


@pytest.mark.parametrize("slots", [False, True])
def test_dataclasses(slots):
    rows, errors = applied(
        Point, [{"x": "1,5", "near": [{"x": 2}]}, {"label": "c", "near": [None]}]
    )
    assert rows == [{"x": 1.5, "label": "a", "near": [{"x": 2.0, "label": "a", "near": []}]}]
    assert errors == [{"x": "required", "label": "allowed", "near[0]": "required"}]
    assert is_only_a_schema(Point)

    @dataclass(slots=slots)
    class Span:
        start: int
        stop: int
        length: int = field(init=False, default=0)

        def __post_init__(self):
            assert self.start < self.stop, "it runs backwards"
            self.length = self.stop - self.start

    rows, errors = applied(Span, [{"start": "1", "stop": 3, "z": 0}, {"start": 3, "stop": 1}])
    assert (rows, errors) == ([{"start": 1, "stop": 3, "z": 0, "length": 2}], [{None: "rule"}])


def test_typed_dicts():
    class Place(TypedDict, total=False):
        code: Annotated[int, Field(le=9)]

    class Visit(TypedDict):
        day: date
        place: Place
        note: "NotRequired[str]"

    rows, errors = applied(Visit, [{"day": "2024-01-31", "place": {}}, {"place": {"code": 10}}])
    assert rows == [{"day": date(2024, 1, 31), "place": {}}]
    assert errors == [{"day": "required", "place.code": "max"}]


def test_a_validator_that_remembers_sees_every_record_in_order():
    seen = set()

    class Once(BaseModel):
        n: int

        @field_validator("n")
        @classmethod
        def is_new(cls, value):
            assert value not in seen
            seen.add(value)
            return value

    pipeline = rowlift.Pipeline().limits(chunk_bytes=5000).schema(Once)
    result = pipeline.apply([{"n": it % 100} for it in range(2500)], workers=2)
    assert [it["n"] for it in result.data] == list(range(100))
    assert all(it.stateful for it in result.report.functions)
    others = rowlift.Pipeline().schema(Checked).apply([], workers=1).report.functions
    assert [it.stateful for it in others] == [False, False]


class Team(BaseModel):
    lead: "Person | None" = None


class Person(BaseModel):
    age: Annotated[int, AfterValidator(abs)]
    teams: list[Team] = []


def test_models_that_refer_to_each_other():
    rows, _ = applied(Team, [{"lead": {"age": "-1", "teams": [{"lead": {"age": -2}}]}}])
    assert rows == [{"lead": {"age": 1, "teams": [{"lead": {"age": 2, "teams": []}}]}}]


def test_mistakes():
    @dataclass
    class Misplaced:
        n: int = rowlift.field(min=1)

    @dataclass
    class Undefined:
        n: "Nowhere"  # noqa: F821

    @dataclass
    class Unknown:
        n: re.Match

    for cls, told in (Misplaced, "Annotated"), (Undefined, "Nowhere"), (Unknown, 'field "n"'):
        with pytest.raises(rowlift.PipelineError, match=told):
            rowlift.Pipeline().schema(cls)


LINES = st.fixed_dictionaries(
    {}, optional={"sku": st.sampled_from(["a1", "a1\n", "xa1"]), "qty": st.integers(0, 1)}
)
ORDERS = st.fixed_dictionaries(
    {
        "Order ID": st.integers(0, 9),
        "price": st.sampled_from(["0", "0.01", "1.5", "9.990", "99.99", "100", "1.001", None]),
        "day": st.dates(),
        "email": st.sampled_from(["A@b", "c@d", "e"]),
    },
    optional={
        "status": st.sampled_from(["new", "paid", "old"]),
        "note": st.sampled_from([None, "", "abc", "abcd"]),
        "lines": st.lists(LINES | st.none(), max_size=3),
    },
)


@pytest.mark.parametrize("cls", [Order, Checked])
@settings(max_examples=8, phases=[Phase.generate])
@given(rows=st.lists(ORDERS, min_size=20, max_size=20))
def test_the_same_records_pass_as_in_pydantic_and_the_same_fields_fail(cls, rows):
    passed, failed = [], []
    for row in rows:
        try:
            made = cls.model_validate(row)
            passed.append(made.model_dump() | {"status": made.status.value})
        except pydantic.ValidationError as error:
            names = {"".join(it["loc"][:1]).replace("Order ID", "id") for it in error.errors()}
            failed.append(names)
    data, errors = applied(cls, rows)
    assert [{name: it[name] for name in cls.model_fields} for it in data] == passed
    assert [{(name or "").partition("[")[0] for name in it} for it in errors] == failed
