import ast
import enum
import pickle
import subprocess
import sys
from datetime import date
from decimal import Decimal
from pathlib import Path
from typing import Annotated, Literal

import jsonschema
import msgspec
import pytest

import rowlift
from rowlift import Pipeline, Schema, field, rule, use
from tests.support import ROWLIFT

EXAMPLE = Path(__file__).parents[2] / "examples/datapipeline"
COMMANDS = [[sys.executable, "transform.py"], [ROWLIFT, "run", "pipeline.yaml", "--quiet"]]


@pytest.fixture(scope="module", params=COMMANDS, ids=["python", "yaml"])
def printed(request):
    return subprocess.check_output(request.param, cwd=EXAMPLE).decode()


def test_the_example_prints_what_datapipeline_published(printed, shared):
    page = (shared / "originals/datapipeline-schema-transform.txt").read_text()
    assert printed == page.partition("Console Output\n\n")[2].rstrip("\n") + "\n"


def test_the_example_prints_typed_records(printed):
    lines = printed.splitlines()
    assert lines[:2] == ["-" * 47, "0 - Record (MODIFIED) {"]
    assert lines[3] == "    1:[age]:INT=[72]:Integer"
    assert lines[13] == "    2:[balance]:BIG_DECIMAL=[null]"
    assert lines[18:] == ["-" * 47, "2 records"]


def test_importing_is_lazy_and_every_name_is_typed():
    code = "import sys, rowlift; print([it for it in sys.modules if it.startswith('rowlift')])"
    assert subprocess.check_output([sys.executable, "-c", code]) == b"['rowlift']\n"
    stub = ast.parse(Path(rowlift.__file__).with_suffix(".pyi").read_text())
    typed = {it.names[0].name: it.module for it in stub.body}
    assert typed == {name: getattr(rowlift, name).__module__ for name in rowlift.__all__}
    assert set(typed) <= set(dir(rowlift))


def test_lists_need_no_polars():
    code = "import sys, rowlift; rowlift.Pipeline().apply([{}]); print('polars' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code]) == b"False\n"


def placeless(value):
    if isinstance(value, dict):
        return {key: placeless(it) for key, it in value.items() if key not in ("place", "folder")}
    return list(map(placeless, value)) if isinstance(value, list | tuple) else value


def test_the_builder_gives_the_spec_that_yaml_does(folder):
    text = """
        name: tidy
        input: {path: in.csv, encoding: cp1252, skip: 1}
        output: {path: out.csv, delimiter: ";"}
        limits: {record_bytes: 1MiB, nesting: 9}
        steps:
          - filter: {type: not-empty, parameters: {field: a}, parallel: false}
          - name: clean
            fields:
              a: {type: tokenize, version: v1, parameters: {token: ","}, when: {type: not-empty},
                  nulls: skip, optional: true, returns: array}
          - name: clean
            transformer: {type: flatten}
            destination: {path: copy.csv, header: false}
    """
    built = (
        Pipeline("tidy")
        .input("in.csv", encoding="cp1252", skip=1)
        .output(Path("out.csv"), delimiter=";")
        .limits(record_bytes="1MiB")
        .limits(nesting=9)
        .filter(use("not-empty", field="a"), parallel=False)
        .field(
            "a",
            use("tokenize", "v1", token=","),
            when="not-empty",
            nulls="skip",
            optional=True,
            returns=list,
            name="clean",
        )
        .destination("copy.csv", transformer="flatten", header=False, name="clean")
    )
    loaded = rowlift.load(folder.write("p.yaml", text))
    specs = [it.spec for it in (pickle.loads(pickle.dumps(built)), loaded)]
    assert placeless(msgspec.to_builtins(specs[0])) == placeless(msgspec.to_builtins(specs[1]))


def test_a_step_leaves_the_earlier_pipeline_as_it_was():
    start = Pipeline().field("a", use(lambda value, row, config: config["to"], to=5))
    assert start.filter(lambda row: False).apply([{"a": 1}]).data == []
    assert start.apply([{"a": 1}]).data == [{"a": 5}]


def forgetful(value, row):
    value.strip()


MISTAKES = {
    'use "trim"': lambda: Pipeline().field("a", "trmi"),
    'rename it to "optional"': lambda: Pipeline().field("a", "trim", optinal=True),
    'use "skip"': lambda: Pipeline().field("a", "trim", nulls="skp"),
    "make it lambda(value, row)": lambda: Pipeline().field("a", lambda value: value),
    "has no return": lambda: Pipeline().field("a", forgetful),
    "has no version v9": lambda: Pipeline().field("a", use("trim", "v9")),
    "int is not a function": lambda: Pipeline().filter(3),
    "unknown encoding": lambda: Pipeline().input("a.csv", encoding="ansi2"),
    "must be a size": lambda: Pipeline().limits(record_bytes="big"),
    "this is not a schema": lambda: Pipeline().schema({"a": int}),
    'rename it to "max_length"': lambda: field(max_lenght=1),
    "for a file, call run": lambda: Pipeline().apply("a.csv"),
    "workers must be": lambda: Pipeline().apply([], workers=0),
}


@pytest.mark.parametrize("words", MISTAKES)
def test_a_mistake_points_at_the_callers_line(words):
    with pytest.raises(rowlift.PipelineError) as caught:
        MISTAKES[words]()
    assert words in str(caught.value)
    assert caught.value.place.file.endswith("test_builder.py") and caught.value.place.text


class Colour(enum.Enum):
    RED = "red"


class Line(Schema):
    qty: Annotated[int, field(min=1)]
    colour: Colour | None
    parts: "list[Line] | None"

    @rule
    def is_small(row):
        return row["qty"] < 100


class Document(Schema, extra_fields="drop"):
    issued: date = field(name="Issued On", min=date(2020, 1, 1))
    status: Literal["new", "paid"] = "new"


class Invoice(Document):
    """A bill."""

    total: Decimal = field(min=Decimal("0.01"))
    lines: list[Line] = field(min_elements=1)

    @rule
    def is_cheap(row):
        return row["total"] < 10


def test_schema_classes_nest_inherit_and_have_rules():
    good = {"Issued On": "2024-01-31", "total": "1.50", "lines": [{"qty": "2"}], "other": 1}
    lines = [{"qty": 1, "parts": [{"qty": 0}]}, {"qty": 100}, {"qty": 1, "colour": "blue"}]
    result = Pipeline().schema(Invoice).apply([good, {"total": "11", "lines": lines}])
    converted = {"Issued On": date(2024, 1, 31), "total": Decimal("1.50"), "lines": [{"qty": 2}]}
    assert result.data == [converted | {"status": "new"}]
    fields = [it["field"] for it in result.rejects[0]["errors"]]
    assert fields == ["Issued On", "lines[0].parts[0].qty", "lines[1]", "lines[2].colour", None]

    exported = Invoice.to_json_schema()
    assert exported["description"] == "A bill."
    valid = jsonschema.Draft202012Validator(exported).is_valid
    record = {"Issued On": "2024-01-31", "total": 1.5, "status": "new", "lines": [{"qty": 2}]}
    assert valid(record) and not valid(record | {"lines": [{"qty": 0}]})


def test_a_schema_file_can_be_extended(folder):
    path = folder.write("s.yaml", "fields: {a: {entity: A}}\nentities: {A: {fields: {n: int}}}")

    class More(Schema.load(path)):
        b: bool

    record = {"a": {"n": "1"}, "b": "yes"}
    assert Pipeline().schema(More).apply([record]).data == [{"a": {"n": 1}, "b": True}]
    assert Pipeline().schema(path).apply([record]).data == [{"a": {"n": 1}, "b": "yes"}]


def test_a_bad_schema_class_is_refused_where_it_is_defined():
    with pytest.raises(rowlift.PipelineError, match=r"(?s)does not apply.*name: str = field"):

        class Bounded(Schema):
            name: str = field(min=1)

    with pytest.raises(rowlift.PipelineError, match=r"no type for int \| str"):

        class Either(Schema):
            name: int | str


def test_a_run_gives_its_report_and_a_failure_holds_it(folder):
    source, target = folder.write("in.csv", "qty\n1\n0\n"), folder.path / "out.csv"
    pipeline = Pipeline().schema(Line)
    with pytest.raises(rowlift.RunFailed) as caught:
        pipeline.run(source, target, max_rejects=0)
    assert (caught.value.report.rejected, target.exists()) == (1, False)
    report = pipeline.run([source], target)
    assert (report.read, report.written, folder.read("out.csv")) == (2, 1, "qty\n1\n")
    assert report.rejects_file == f"{target}.rejects.jsonl"


def test_data_is_escaped_wherever_it_is_shown():
    pipeline = Pipeline("<i>").schema(Line, name="<i>")
    result = pipeline.apply([{"qty": "<i>\x1b[2J"}] * 12)
    for shown in result, result.report, result.rejects, pipeline.explain([{"qty": 1}]):
        assert "<i>" in repr(shown) and "\x1b" not in repr(shown)
        assert "&lt;i&gt;" in shown._repr_html_() and "<i>" not in shown._repr_html_()
    assert repr(result.rejects).endswith("and 2 more")


def test_a_function_may_declare_that_it_conceals(folder):
    folder.write("in.jsonl", [{"Email": "ada"}])
    pipeline = Pipeline().field("email", lambda value, row: "*", conceals=True)
    pipeline.run(folder.path / "in.jsonl", folder.path / "out.jsonl")
    assert folder.records("out.jsonl") == [{"Email": "*"}]
