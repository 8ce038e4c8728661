"""Whatever is done to a good file, loading gives a pipeline or a PipelineError with a place."""

import copy
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rowlift.catalog.document import keys_of, parse
from rowlift.config import load_pipeline
from rowlift.model.entity import Entity, FieldDef
from rowlift.model.errors import PipelineError
from rowlift.model.specs import Limits, PipelineSpec, ReadOptions, WriteOptions

NATIVE = """\
name: a
input: {path: [a.csv], encoding: utf-8, widths: {a: 1}, sheet: 1}
output: {type: file, parameters: {delimiter: ";", date_pattern: yyyy}}
limits: {record_bytes: 1MiB}
steps:
  - schema:
      fields:
        a: &a {type: int, min: 1, allowed: [1, 2], default: 1}
        b: {fields: {c: date, d: {<<: *a, required: true}}}
        e: {entity: E}
      rules: [{name: r, function: "a:b"}]
      entities: {E: {fields: {f: {pattern: a+}}}}
  - fields:
      a:
        code: |
          def transform(value, row):
              return value
        when: {type: a, version: v1, parameters: {a: b}}
  - {transformer: {type: a}, destination: b.csv}
"""
DATACATER = """\
spec:
  steps:
    - {kind: Field, fields: {a: {filter: {key: a, config: {a: 1}}, transform: {key: drop-field}}}}
    - kind: Record
      filter: {key: user-defined-record-filter, config: {code: a}}
      transform: {key: user-defined-record-transformation, config: {code: a}}
"""
WORDS = sorted(
    {key for it in (FieldDef, Entity, Limits, ReadOptions, WriteOptions) for key in keys_of(it)}
    | {"steps", "schema", "filter", "code", "function", "spec", "kind", "key", "config", "path"}
    | {"int", "date", "record", "decimal", "E", "a", "", "1", "-1", "(", "\0", "1e999999999"}
)
TEXTS = st.sampled_from([NATIVE, DATACATER])
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.sampled_from(WORDS),
    lambda inner: (
        st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(WORDS), inner, max_size=2)
    ),
    max_leaves=3,
)
MANY = settings(max_examples=max(settings().max_examples, 300))


@pytest.fixture(scope="module")
def check(tmp_path_factory):
    path = tmp_path_factory.mktemp("fuzz") / "p.yaml"

    def check(data, overrides=()):
        path.write_bytes(data)
        try:
            assert isinstance(load_pipeline(path, overrides), PipelineSpec)
        except PipelineError as error:
            assert error.place

    return check


def slots(data, above=()):
    for key in data if isinstance(data, dict) else range(len(data)):
        yield data, key, (*above, str(key + 1) if isinstance(key, int) else key)
        if isinstance(data[key], dict | list):
            yield from slots(data[key], (*above, str(key + 1) if isinstance(key, int) else key))


TREES = [parse(text, "").value() for text in (NATIVE, DATACATER)]


@pytest.mark.parametrize("text", [NATIVE, DATACATER], ids=["native", "datacater"])
def test_the_seeds_are_good(load, text):
    assert len(load(text).steps) >= 2


@MANY
@given(
    TEXTS,
    st.integers(0, len(NATIVE)),
    st.integers(0, 9),
    st.binary(max_size=2) | st.sampled_from([b"\n", b" ", b":", b"- ", b"\t"]),
)
def test_damaged_text(check, text, start, length, patch):
    start %= len(text)
    check(text[:start].encode() + patch + text[start + length :].encode())


@MANY
@given(st.sampled_from(TREES), st.data(), VALUES, st.none() | st.sampled_from(WORDS))
def test_wrong_values(check, tree, data, value, new_key):
    tree = copy.deepcopy(tree)
    parent, key, _ = data.draw(st.sampled_from(list(slots(tree))))
    parent[new_key if new_key and isinstance(parent, dict) else key] = value
    check(json.dumps(tree).encode())


@MANY
@given(
    TEXTS,
    st.data(),
    st.lists(st.sampled_from(WORDS), max_size=2),
    VALUES.map(json.dumps) | st.text(max_size=4),
)
def test_any_override(check, text, data, more, value):
    path = data.draw(st.sampled_from([path for tree in TREES for _, _, path in slots(tree)]))
    check(text.encode(), [f"{'.'.join((*path, *more))}={value}"])
