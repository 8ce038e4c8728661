"""A pipeline file names a class, which only workers import."""

import sys

import pytest

import rowlift

SHOP = """
from datetime import date
from pydantic import BaseModel, Field, field_validator

class Plain(BaseModel):
    id: int = Field(gt=0)
    day: date
    email: str

class Checked(Plain):
    @field_validator("email")
    @classmethod
    def has_a_sign(cls, value):
        if "@" not in value:
            raise ValueError("it has no @")
        return value.lower()
"""
MASK = {"fields": {"card": {"type": "mask"}}}


def shop(folder, name):
    folder.write("named_shop.py", SHOP)
    folder.write(
        "in.csv", "id,day,email,card\n1,31/01/2024,A@B,12\n0,01/02/2024,x,3\n3,01/02/2024,x,4\n"
    )
    return folder.pipeline({"schema": {"model": f"named_shop:{name}"}}, MASK)


@pytest.mark.parametrize(
    ("name", "emails", "faults"),
    [("Plain", ["A@B", "x"], [["id"]]), ("Checked", ["a@b"], [["id", "email"], ["email"]])],
)
def test_the_class_converts_and_validates(folder, name, emails, faults):
    shop(folder, name)
    done = folder.command("run p.yaml -i in.csv -o out.jsonl --rejects r.jsonl")
    written = folder.records("out.jsonl")
    assert written[0] == {"id": 1, "day": "2024-01-31", "email": emails[0], "card": "**"}
    assert [it["email"] for it in written] == emails
    assert [[it["field"] for it in each["errors"]] for each in folder.records("r.jsonl")] == faults
    assert "keep state" not in done.stderr + done.stdout


def test_an_edit_is_noticed_and_the_caller_imports_nothing(folder):
    pipeline = rowlift.load(shop(folder, "Plain"))
    rows = [{"id": "1", "day": "2024-01-31", "email": "x", "card": "1"}]
    assert pipeline.apply(rows).report.written == 1
    folder.write("named_shop.py", SHOP.replace("gt=0", "gt=10"))
    assert pipeline.apply(rows).report.rejected == 1
    assert "named_shop" not in sys.modules


@pytest.mark.parametrize(
    ("name", "told"), [("Plan", 'defines no class "Plan"'), ("date", "has no pydantic model")]
)
def test_a_wrong_name_is_told(folder, name, told):
    shop(folder, name)
    done = folder.command("run p.yaml -i in.csv")
    assert done.returncode == 2 and told in done.stderr
