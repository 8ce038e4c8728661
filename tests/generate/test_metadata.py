"""Fields from descriptions of data. The judges are jsonschema and the pipeline's own run."""

import json

import jsonschema
import polars as pl
import pytest

import rowlift
from rowlift import generate
from rowlift.config.tasks import load_plan
from rowlift.generate.metadata.direct import plan_from
from rowlift.model.errors import PipelineError
from tests.generate.support import field, frames, plan, step

SCHEMA = """
input: {path: in.csv, delimiter: ";"}
steps:
  - schema:
      fields:
        id: {required: true, pattern: "[A-Z]{2}[0-9]+", min_length: 12}
        email: {max_length: 60}
        country: {max_length: 2, allow_blank: false}
        grade: {type: char, required: true}
        small: {type: byte, max: -100}
        count: {type: long, precision: 2, required: true, default: 1}
        ratio: {type: double, min: 0.001, max: 0.002}
        single: {type: float, precision: 3}
        amount: {type: decimal, precision: 6, scale: 4, min: -20}
        cost: {type: decimal, pattern: "$#,##0.00;($#,##0.00)", min: -5, max: 5}
        weight: {type: decimal, decimal: ",", max: "9,5"}
        state: {allowed: ["a->1", "b->2"]}
        level: {type: int, allowed: [1, 2, 30], max: 5}
        paid: {type: boolean, true_values: [ja], false_values: [nein]}
        open: boolean
        day: {type: date, pattern: dd.MM.yyyy, min: 01.02.2024, max: 05.02.2024}
        born: {type: date, max: 1950-01-01}
        at: {type: datetime, min: "2030-01-01T00:00:00+02:00"}
        local: {type: datetime, pattern: "yyyy-MM-dd HH:mm", timezone: Europe/Oslo}
        positive: {type: decimal, above: 0, below: 0.05, scale: 2}
        between: {type: int, above: -2, below: 1, min: -5}
        share: {type: double, above: 0.5, below: 0.501}
        eve: {type: date, above: 2024-01-01, below: 2024-01-04}
        noon: {type: time, above: "12:00", below: "12:03", pattern: "HH:mm"}
        spring: {type: datetime, pattern: "yyyy-MM-dd HH:mm", timezone: Europe/Oslo,
                 min: "2024-03-30T04:30:30", max: "2024-04-01T00:00:00Z"}
        west: {type: datetime, pattern: "yyyy-MM-dd HH:mm", timezone: America/Lima,
               above: "2024-01-01T10:00:00", max: "2024-01-01T11:00:00"}
        stamp: {type: datetime, epoch: millis}
        lunch: {type: time, min: "11:30", max: "13:00"}
        blob: {type: bytes, min_length: 3, max_length: 5}
        tags: {type: int, min: 3, min_elements: 2, max_elements: 3}
        user.age: {type: int, min: 18, required: true}
        user.name: string
        lines: {entity: Line, min_elements: 1}
        any: record
      entities:
        Line:
          extra_fields: reject
          fields:
            qty: {type: int, min: 1, required: true}
            parts: {entity: Line, array: true}
"""
JSON_SCHEMA = {
    "$schema": "https://json-schema.org/draft/2020-12/schema",
    "$ref": "#/$defs/node",
    "$defs": {
        "a/b": {"type": "integer", "exclusiveMinimum": 3, "exclusiveMaximum": 6},
        "node": {
            "required": ["open", "free", "kids", "nothing", "either"],
            "properties": {
                "open": {"$ref": "#/$defs/a~1b"},
                "fives": {"type": "integer", "multipleOf": 5, "minimum": -12, "maximum": 12},
                "quarters": {"type": "number", "multipleOf": 0.25, "exclusiveMaximum": -1},
                "tiny": {"exclusiveMinimum": 0, "maximum": 0.0001},
                "both": {"allOf": [{"type": "number", "minimum": 1}, {"type": "integer"}]},
                "either": {"anyOf": [{"type": "null"}, {"type": "string", "maxLength": 1}]},
                "kind": {"oneOf": [{"const": "1"}, {"const": "true"}]},
                "yes": {"const": True},
                "nothing": {"type": ["integer", "null"]},
                "code": {"pattern": "^x[0-9]*", "minLength": 9},
                "when": {"type": "string", "format": "date"},
                "ip": {"format": "ipv4"},
                "set": {"items": {"enum": [1, 2, 3]}, "uniqueItems": True, "minItems": 2},
                "grid": {"items": {"items": {"type": "boolean"}, "minItems": 2}, "maxItems": 3},
                "scores": {"additionalProperties": {"type": "integer", "maximum": 3}},
                "empty": {"type": "object", "additionalProperties": False},
                "never": False,
                "pay": {
                    "properties": {"card": {}, "iban": {}},
                    "oneOf": [{"required": ["card"]}, {"required": ["iban"]}],
                },
                "named": {
                    "properties": {"x1": {"type": "integer"}},
                    "patternProperties": {"^x": {"maximum": 5}},
                },
                "kids": {"type": "array", "items": {"$ref": "#/$defs/node"}},
                "next": {"$ref": "#/$defs/node"},
                "other": {"$ref": "other.json"},
            },
        },
    },
}


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def made(file, output="out.jsonl", records=300, flaws=None):
    generate.run(plan_from(str(file), output, records, flaws), seed=1, workers=1)
    return output


def lines(path):
    with open(path) as file:
        return list(map(json.loads, file))


@pytest.mark.parametrize("output", ["in.csv", "in.jsonl", "in.parquet"])
def test_a_pipeline_rejects_exactly_the_flawed_records(folder, output):
    folder.write("p.yaml", SCHEMA if output == "in.csv" else SCHEMA.split("\n", 2)[2])
    for flaws, rejected in (None, 0), ("40%", 400):
        made("p.yaml", output, 1000, flaws)
        report = rowlift.load("p.yaml").run(output, "clean.jsonl", workers=1)
        assert (report.read, report.rejected) == (1000, rejected)
    codes = {error["code"] for it in lines("clean.jsonl.rejects.jsonl") for error in it["errors"]}
    assert codes >= {"required", "type", "min", "max", "pattern", "allowed", "max_length"}


RULES = """
        rules:
          - {name: in order, code: "def filter(row): return row['count'] %s row['level']"}
"""


def test_records_that_break_a_rule_are_drawn_again(folder):
    rules = RULES.replace("\n  ", "\n") % ">"
    dozens = "          rules: [{code: \"def filter(row): return row['qty'] % 12 > 0\"}]\n"
    folder.write("p.yaml", SCHEMA + dozens + rules)
    for flaws, rejected in (None, 0), ("10%", 10):
        made("p.yaml", "in.csv", 100, flaws)
        report = rowlift.load("p.yaml").run("in.csv", "clean.jsonl", workers=1)
        assert (report.read, report.rejected) == (100, rejected)


def test_a_rule_that_chance_does_not_meet_needs_the_steps_help(folder):
    fields = "{count: {type: long, required: true}, level: {type: long, required: true}}"
    folder.write("s.yaml", f"        fields: {fields}" + RULES % "==")
    with pytest.raises(PipelineError, match=r"too few drawn records pass.*in order"):
        made("s.yaml")
    source = {"metadataSourceType": "rowlift", "schemaLocation": "s.yaml"}
    (frame,) = frames(step("s", 5, field("level", sql="count"), **source))
    assert frame["level"].to_list() == frame["count"].to_list()


def test_a_rule_sees_a_record_as_its_step_writes_it(folder):
    rule = "def filter(row): return row['to'] is None or row['to'] > 9"
    folder.write("s.yaml", f'fields: {{to: int}}\nrules: [{{code: "{rule}"}}]')
    source = {"metadataSourceType": "rowlift", "schemaLocation": "s.yaml"}
    steps = [step(it, 100, format=it, **source) for it in ("json", "jsonl")]
    assert [it["to"].has_nulls() for it in frames(*steps)] == [False, True]


def test_a_rule_that_ends_its_process_stops_the_search(folder):
    rule = "def filter(row): return __import__('os')._exit(1)"
    folder.write("s.yaml", f'fields: {{to: int}}\nrules: [{{code: "{rule}"}}]')
    with pytest.raises(PipelineError, match="a rule gave no answer"):
        made("s.yaml")


def test_fields_go_to_their_positions(folder):
    folder.write("s.yaml", "fields: {b: {position: 2, allowed: [x]}, a: {position: 0}}")
    assert pl.read_csv(made("s.yaml", "out.csv")).columns == ["a", "column_1", "b"]


def test_records_meet_a_json_schema_unless_flawed(folder):
    from referencing import Registry, Resource

    other = {"$schema": JSON_SCHEMA["$schema"], "type": "integer", "minimum": 7, "maximum": 7}
    folder.write("other.json", json.dumps(other))
    folder.write("s.json", json.dumps(JSON_SCHEMA, indent="\t"))
    judge = jsonschema.Draft202012Validator(
        JSON_SCHEMA,
        format_checker=jsonschema.FormatChecker(),
        registry=Registry().with_resource("other.json", Resource.from_contents(other)),
    )
    records = lines(made("s.json"))
    for record in records:
        judge.validate(record)
    assert {it["open"] for it in records} == {4, 5}
    assert {it["fives"] for it in records} == {-10, -5, 0, 5, 10}
    assert {it["kind"] for it in records} == {"1", "true"}
    assert sum(not judge.is_valid(it) for it in lines(made("s.json", flaws="0.5"))) == 150


def test_the_example_of_a_json_schema(shared):
    file = shared / "conformance/data-caterer/mount/json-schema/complex-user-schema.json"
    options = {"metadataSourceType": "jsonSchema", "jsonSchemaFile": str(file), "path": "o.json"}
    profile = field("profile", "struct", field("age", max=3), field("nick", static="x"))
    generate.run(plan(step("users", 200, profile, **options)), seed=1)
    judge = jsonschema.Draft202012Validator(json.loads(file.read_text()))
    records = lines("o.json")
    assert all(map(judge.is_valid, records))
    assert {it["profile"].get("age") for it in records} == {None, 0, 1, 2, 3}
    assert records[0]["profile"]["nick"] == "x" and "@" in records[0]["profile"]["email"]


@pytest.mark.parametrize("name", ["full-example", "full-example-v3"])
def test_the_examples_of_a_contract(shared, name):
    file = shared / f"conformance/data-caterer/mount/odcs/{name}.odcs.yaml"
    frame = pl.read_parquet(made(file, "out.parquet"))
    assert frame.schema == {
        "txn_ref_dt": pl.Date,
        "rcvr_id": pl.String,
        "rcvr_cntry_code": pl.String,
    }
    assert frame["rcvr_cntry_code"].str.len_chars().max() == 2
    assert frame["rcvr_id"].has_nulls() == (name == "full-example-v3")


def test_a_contract_with_options_and_several_tables(folder):
    folder.write(
        "c.yaml",
        """
        kind: DataContract
        schema:
          - {name: other, properties: [{name: a}]}
          - name: orders
            properties:
              - {name: id, logicalType: integer, primaryKey: true,
                 logicalTypeOptions: {minimum: 1, maximum: 300}}
              - {name: sum, logicalType: number, physicalType: "decimal(4,1)", required: true}
              - {name: day, logicalType: date, required: true,
                 logicalTypeOptions: {format: yyyy/MM}}
              - {name: state, logicalType: string, required: true,
                 quality: [{validValues: [a, 1]}]}
              - {name: to, logicalType: array,
                 items: {logicalType: object, properties: [{name: n}]}}
        """,
    )
    frame = pl.read_parquet(made("c.yaml#orders", "out.parquet"))
    assert sorted(frame["id"]) == list(range(1, 301)) and set(frame["state"]) == {"a", "1"}
    assert (
        frame["sum"].dtype == pl.Decimal(4, 1) and frame["day"].str.contains(r"^\d{4}/\d\d$").all()
    )
    assert frame["to"].dtype == pl.List(pl.Struct({"n": pl.String}))
    with pytest.raises(PipelineError, match=r"several schemas: other, orders"):
        made("c.yaml")


def test_every_component_of_an_api(shared):
    file = shared / "conformance/data-caterer/mount/http/petstore-full.json"
    api = json.loads(file.read_text())
    for name in api["definitions"]:
        judge = jsonschema.Draft4Validator(api | {"$ref": f"#/definitions/{name}"})
        assert all(map(judge.is_valid, lines(made(f"{file}#{name}", records=20))))
    with pytest.raises(PipelineError, match=r"several schemas: .*Pet.*\n.*petstore-full.json#"):
        made(file)


def test_a_request_lacks_what_only_the_server_gives(folder):
    pet = {"properties": {"id": {"readOnly": True}, "name": {}}, "required": ["id", "name"]}
    post = {"requestBody": {"content": {"application/json": {"schema": pet}}}}
    folder.write("api.json", json.dumps({"openapi": "3.0.0", "paths": {"/pets": {"post": post}}}))
    source = {"metadataSourceType": "openApi", "schemaLocation": "api.json"}
    (frame,) = frames(step("s", 1, format="http", **source))
    assert frame["body"].struct.fields == ["name"]


def test_a_narrow_field_still_gets_the_values_that_its_name_suggests(folder):
    sizes = {"email": 30, "country_code": 2}
    fields = {name: {"max_length": it, "required": True} for name, it in sizes.items()}
    folder.write("s.yaml", json.dumps({"fields": fields}))
    for row in lines(made("s.yaml", records=50)):
        assert "@example." in row["email"] and len(row["email"]) <= 30
        assert row["country_code"].isalpha() and row["country_code"].isupper()


def test_the_length_of_a_varchar_holds_for_random_text(folder):
    folder.write("t.yaml", "steps: [{name: s, fields: [{name: v, type: varchar(3)}]}]")
    assert set(frames(*load_plan("t.yaml").tasks[0].steps)[0]["v"].str.len_chars()) == {1, 2, 3}


@pytest.mark.parametrize(
    ("schema", "cause"),
    [
        ({"not": {"const": 1}}, 's.json:1: field "v": "not" is not supported'),
        ({"type": "text"}, 'there is no type "text"'),
        ({"minimum": "x"}, "has the wrong type"),
        ({"items": [{}]}, "no mapping is not supported"),
        ({"pattern": "(?=a)"}, "has a lookaround"),
    ],
)
def test_what_cannot_be_met_is_an_error_until_the_step_gives_values(folder, schema, cause):
    folder.write("s.json", json.dumps({"properties": {"v": schema}, "required": ["v"]}))
    options = {"metadataSourceType": "json_schema", "schemaLocation": "s.json"}
    with pytest.raises(PipelineError, match=cause):
        frames(step("s", 1, **options))
    assert frames(step("s", 1, field("v", static="x"), **options))[0].to_dicts() == [{"v": "x"}]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{"$ref": "#/nowhere"}', 'there is nothing at "#/nowhere"'),
        ('{"$ref": "https://schemas.invalid/a.json"}', "is not fetched"),
        ('{"$ref": "#"}', "describes no record"),
        ('{"properties": {"a": {"$ref": "#"}}, "required": ["a"]}', "describes no record"),
        ("{kind: DataContract, schema: [1]}", "does not have the form"),
        ("steps: []", "has no schema"),
    ],
)
def test_a_bad_description(folder, text, cause):
    folder.write("s.yaml", text)
    with pytest.raises(PipelineError, match=cause):
        made("s.yaml")


def test_an_address_is_no_description_and_is_not_shown():
    with pytest.raises(PipelineError, match="takes a file") as caught:
        made("postgresql://me:hidden@db.invalid/shop")
    assert "hidden" not in str(caught.value)


def test_a_counter_keeps_a_type_that_is_written(folder):
    fields = (
        "{name: a, type: string, options: {incremental: 1}}, {name: b, options: {incremental: 1}}"
    )
    step = f"{{name: s, options: {{path: o.json}}, count: {{records: 1}}, fields: [{fields}]}}"
    folder.write("t.yaml", f"steps: [{step}]")
    generate.run(load_plan("t.yaml"), seed=1)
    assert lines("o.json") == [{"a": "1", "b": 1}]


def test_flaws_of_your_own():
    fields = field("n", "int", static=1, flawValues=["-1", "n/a", None]), field("m", sql="n")
    generate.run(plan(step("o.json", 1000, *fields, flaws="12.5%")), seed=1)
    records = lines("o.json")
    assert sum(it.get("n") != 1 for it in records) == 125
    assert {it.get("n") for it in records} == {1, -1, "n/a", None}
    assert {it["m"] for it in records} == {"1"}
    with pytest.raises(PipelineError, match="no field can have a flaw"):
        frames(step("s", 1, field("n"), flaws=0.1))


def test_a_frame_has_the_flaws_that_its_types_hold(folder):
    folder.write("p.yaml", SCHEMA)
    source = {"metadataSourceType": "rowlift", "schemaLocation": "p.yaml"}
    (sound,), (flawed,) = (frames(step("s", 500, flaws=it, **source)) for it in (0, 0.2))
    assert sound.schema == flawed.schema
    assert sum(a != b for a, b in zip(sound.rows(), flawed.rows(), strict=True)) == 100
