"""The schema for editors agrees with the loader."""

import re
import textwrap
from pathlib import Path

import pytest
from jsonschema import Draft7Validator

from rowlift.catalog import document
from rowlift.config import load_pipeline
from rowlift.config.json_schema import pipeline_schema
from rowlift.engine.lower import lower
from rowlift.model.errors import RowliftError
from rowlift.runtime.built_ins import StandardCatalog

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="module")
def validator():
    schema = pipeline_schema(StandardCatalog())
    Draft7Validator.check_schema(schema)
    return Draft7Validator(schema)


def _loads(file):
    try:
        return bool(lower(load_pipeline(file), StandardCatalog()))
    except RowliftError:
        return False


def test_every_pipeline_in_the_docs_examples_and_cases_passes(validator, folder):
    files = [*ROOT.glob("examples/**/*.yaml"), *ROOT.glob("tests/cases/**/*.yaml")]
    # The entries that the page on extending uses exist only once its examples are installed.
    for page in sorted(set(ROOT.glob("docs/*.md")) - {ROOT / "docs/extending.md"}):
        for text in re.findall(r"```yaml.*\n((?s:.*?)) *```", page.read_text()):
            files.append(folder.write(f"{page.stem}-{len(files)}.yaml", textwrap.dedent(text)))
    loaded = {file: document.read(file).value() for file in files if _loads(file)}
    native = {file: it for file, it in loaded.items() if "spec" not in it}
    assert len(native) > 30
    faults = {
        file.name: [it.message for it in validator.iter_errors(native[file])] for file in native
    }
    assert {name: found for name, found in faults.items() if found} == {}


@pytest.mark.parametrize(
    "text",
    [
        "step: []",
        "steps: [{feilds: {}}]",
        "steps: [{fields: {a: {type: trimm}}}]",
        "steps: [{fields: {a: {type: trim, code: x}}}]",
        "steps: [{fields: {a: {type: trim, nulls: drop}}}]",
        "steps: [{schema: {fields: {a: {type: integer}}}}]",
        "steps: [{schema: {fields: {a: {requird: true}}}}]",
        "steps: [{transformer: {type: embed-in-json}}]",
        "steps: [{destination: {type: webhook, parameters: {url: 'http://a', hedders: {}}}}]",
        "input: {path: a.csv, short_rows: fill}",
    ],
)
def test_a_slip_that_stops_the_load_is_marked(validator, folder, text):
    file = folder.write("p.yaml", text)
    assert not _loads(file)
    assert not validator.is_valid(document.read(file).value())
