"""DataCater files, run by the command."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest


@pytest.fixture
def run(tmp_path):
    def run(steps, rows, *options):
        (tmp_path / "p.yaml").write_text(json.dumps({"spec": {"steps": steps}}))
        (tmp_path / "in.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
        command = [Path(sys.executable).with_name("rowlift"), "run", "p.yaml", "-i", "in.jsonl"]
        done = subprocess.run(
            [*command, "--to", "jsonl", *options], cwd=tmp_path, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr
        return [json.loads(line) for line in done.stdout.splitlines()]

    return run


def entry(key, **config):
    return {"key": key, "config": config}


def field_step(**transforms):
    return {"kind": "Field", "fields": {name: {"transform": it} for name, it in transforms.items()}}


def inline(code):
    return entry("user-defined-transformation", code=code)


def test_a_record_filter_beside_a_transform_is_a_condition_with_its_own_names(run):
    condition = "N = 1\ndef filter(record): return record['value']['a'] == N"
    change = "N = 7\ndef transform(record): return {'value': {**record['value'], 'b': N}}"
    step = {
        "kind": "Record",
        "filter": entry("user-defined-record-filter", code=condition),
        "transform": entry("user-defined-record-transformation", code=change),
    }
    assert run([step], [{"a": 1}, {"a": 2}]) == [{"a": 1, "b": 7}, {"a": 2}]


def test_absent_fields(run):
    step = field_step(
        a=entry("uppercase"),
        gone=entry("drop-field"),
        **{"x.y": inline("def transform(value, row): return value is None")},
    )
    step["fields"]["z"] = {"filter": entry("empty")}
    rows = [{"a": "a"}, {"x": {"y": 1}}, {"z": 1}]
    assert run([step], rows) == [{"a": "A", "x.y": True}, {"x": {"y": 1}, "x.y": True}]


def listing(page, first, after):
    """The lines of a published page from one that starts with `first` up to `after`."""
    return re.search(rf"^{re.escape(first)}.*?(?=^{after})", page, re.DOTALL | re.MULTILINE)[0]


def test_the_published_inline_examples(run, shared):
    pytest.importorskip("langdetect")
    page = (shared / "originals/datacater-code-transformations.txt").read_text(encoding="utf-8")
    step = field_step(
        same=inline(listing(page, "def transform", "While one")),
        greeting=inline(listing(page, "# value is a string", "Python version")),
        language=inline(listing(page, "from langdetect", "Timeouts")),
        name=inline(listing(page, "import os", "Limitations")),
    )
    text = "Dies ist ein ganz gewöhnlicher deutscher Satz über das Wetter."
    row = {"same": 1.5, "greeting": "Hi ###name###", "language": text, "name": "Ada"}
    assert run([step], [row]) == [{**row, "greeting": "Hi Ada", "language": "de"}]


def test_the_published_plugin(run, shared, tmp_path):
    page = (shared / "originals/datacater-custom-transforms.txt").read_text(encoding="utf-8")
    folder = tmp_path / "plugins/tokenize"
    folder.mkdir(parents=True)
    (folder / "transform.py").write_text(listing(page, "def transform", "spec.yml"))
    (folder / "spec.yml").write_text(listing(page, "---", "Last modified"), encoding="utf-8")
    step = field_step(a=entry("tokenize"), b=entry("tokenize", token="-"))
    assert run([step], [{"a": "x y-z", "b": "x y-z"}]) == [{"a": ["x", "y-z"], "b": ["x y", "z"]}]
