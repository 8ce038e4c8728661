import subprocess
import sys
from pathlib import Path

import pytest

from rowlift.config import load_pipeline
from rowlift.model.functions import Code, Entry, Named
from rowlift.model.specs import MIB, Limits, PipelineSpec
from tests.catalog.document.error_cases import error_cases

STEPS = """\
steps:
  - filter:
      code: |

        def filter(row):
            return row["country"] != "XX"
  - name: clean
    fields:
      customer.email: {function: "privacy:mask_email", nulls: skip, parallel: false}
      tags: {type: tokenize, version: 1.10, parameters: {token: ","}, when: {type: not-empty}}
      2024: {code: "def transform(value, row): return 1", new: yes, optional: true, returns: int}
  - transformer: {type: inject-metadata, version: v1}
    destination: {type: webhook, parameters: {url: $HOOK_URL, retries: 3, zip: 01234}}
"""


@pytest.mark.parametrize(("text", "error"), error_cases(Path(__file__).with_name("errors.txt")))
def test_error(refusal, text, error):
    assert refusal(text) == error


@pytest.mark.parametrize("text", ["steps: []", "steps:", "{description: Copy., version: 2}"])
def test_defaults(load, text):
    assert load(text) == PipelineSpec("p")


def test_code_knows_its_lines(load):
    first, second, _ = load(STEPS).steps
    source = '\ndef filter(row):\n    return row["country"] != "XX"\n'
    assert first.function.origin == Code(source, "p.yaml", 4)
    assert second.rules[2].function.origin.first_line == 11


def test_fields(load, tmp_path):
    email, tags, year = load(STEPS).steps[1].rules
    assert email.function.origin == Named("privacy", "mask_email", (str(tmp_path),))
    assert (email.name, email.skip_nulls, email.function.parallel) == (
        "customer.email",
        True,
        False,
    )
    assert (email.new, email.optional, email.literal, email.returns) == (False, False, False, None)
    assert tags.function.origin == Entry("tokenize", "1.10")
    assert (tags.function.parameters, tags.when.origin) == ({"token": ","}, Entry("not-empty"))
    assert (year.name, year.new, year.optional, year.returns) == ("2024", True, True, "int")


def test_places_point_at_the_field_and_at_the_function(load):
    tags = load(STEPS).steps[1].rules[1]
    places = tags.place, tags.function.place, tags.when.place
    assert [it.text[it.column - 1 :][: it.width] for it in places] == [
        "tags",
        "tokenize",
        "not-empty",
    ]
    assert {it.line for it in places} == {10}


def test_record_step(load):
    step = load(STEPS).steps[2]
    assert step.transformer.origin == Entry("inject-metadata", "v1")
    assert step.destination.type == "webhook"
    assert step.destination.parameters == {"url": "$HOOK_URL", "retries": 3, "zip": "01234"}


def test_no_two_steps_share_a_name(load):
    names = "a", "a", "null", "step 3", "output"
    steps = load(
        "steps:\n" + "".join(f"- {{name: {name}, fields: {{}}}}\n" for name in names)
    ).steps
    expected = ["a", "a (step 2)", "step 3", "step 3 (step 4)", "output (step 5)"]
    assert [step.name for step in steps] == expected


@pytest.mark.parametrize(
    ("text", "parameters"),
    [
        ("2024.10", {"path": "2024.10"}),
        ("[a.csv, '*.tsv']", {"path": ["a.csv", "*.tsv"]}),
        ("{encoding: cp1252, header: no}", {"encoding": "cp1252", "header": False}),
        ("{delimiter: tab, skip: '2'}", {"delimiter": "\t", "skip": 2}),
        ("{delimiter: '\\t', skip: null}", {"delimiter": "\t", "skip": None}),
        ("{delimiter: ~, compression: none}", {"delimiter": "~", "compression": "none"}),
        ("{sheet: 2, widths: {id: 4}}", {"sheet": 2, "widths": {"id": 4}}),
        ("{sheet: '2', records: 1.10}", {"sheet": "2", "records": "1.10"}),
        ("{sheet: 01}", {"sheet": "01"}),
        ("{type: file, parameters: {path: a, delimiter: TAB}}", {"path": "a", "delimiter": "\t"}),
    ],
)
def test_input(load, text, parameters):
    source = load(f"input: {text}").input
    assert (source.type, source.parameters) == ("file", parameters)


def test_paths_start_at_the_pipelines_folder(tmp_path):
    path = tmp_path / "tidy.orders.yml"
    path.write_text("input: a\noutput: b\nsteps: [{transformer: {type: c}, destination: d}]")
    spec = load_pipeline(path)
    parts = spec.input, spec.output, spec.steps[0].transformer, spec.steps[0].destination
    assert [part.folder for part in parts] == [str(tmp_path)] * 4
    assert spec.name == "tidy.orders"


def test_limits(load):
    text = "limits: {record_bytes: 1.5 GiB, chunk_bytes: 2kb, pipeline_bytes: 500, nesting: 9}"
    assert load(text).limits == Limits(
        record_bytes=1536 * MIB, chunk_bytes=2000, pipeline_bytes=500, nesting=9
    )


def test_loading_imports_nothing_heavy(tmp_path):
    path = tmp_path / "p.yaml"
    path.write_text(STEPS + "  - schema: {fields: {a: date}}\ninput: {format: csv}")
    script = "import sys, rowlift.config as c; c.load_pipeline(sys.argv[1]); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", script, path], text=True).split()
    assert not {"polars", "pyarrow", "numpy"} & set(modules)
