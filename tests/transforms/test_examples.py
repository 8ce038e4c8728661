"""Every example that the catalogue shows, run in Python and lifted."""

from copy import deepcopy

import pytest

from rowlift.catalog.declaration import Rejected, built_in
from rowlift.model.errors import Invalid

ENTRIES = built_in("rowlift.transforms")
EXAMPLES = [
    pytest.param(declared, example, id=f"{declared.key}: {example.title}")
    for declared in ENTRIES
    for example in declared.examples
]


@pytest.fixture
def loaded(entry, declared, example, tmp_path):
    for name, text in example.files.items():
        (tmp_path / name).write_text(text)
    return entry(declared.key, declared.use, **example.parameters)


def interpret(declared, loaded, example):
    given = deepcopy(example.given)
    if loaded.edits:
        loaded.call(given, "a", *loaded.extra)
        return given
    if declared.use in ("field", "condition"):
        return loaded.call(given, {"a": given, **example.row}, *loaded.extra)
    if isinstance(given, dict):
        return loaded.call(given, *loaded.extra)
    for row in given if loaded.observe else ():
        loaded.observe(row, *loaded.extra)
    return [row for row in given if loaded.call(row, *loaded.extra)]


@pytest.mark.parametrize(("declared", "example"), EXAMPLES)
def test_interpreted(declared, example, loaded):
    try:
        result = interpret(declared, loaded, example)
    except Invalid as error:
        result = Rejected(error.problems[0].code)
    # Unlike equality, repr tells 1 from 1.0 and from True, and sees key order.
    assert repr(result) == repr(example.gives)


@pytest.mark.parametrize("declared", ENTRIES, ids=lambda declared: declared.key)
def test_every_entry_is_described(declared):
    assert declared.description.endswith(".") and declared.examples
    assert all(parameter.description.endswith(".") for parameter in declared.parameters)


def test_all_of_datacaters_keys_exist():
    transforms = """add subtract multiply divide modulo add-field subtract-field multiply-field
        divide-field modulo-field ceil floor round append prepend-value append-field prepend-field
        capitalize lowercase uppercase trim remove-punctuation tokenize truncate-characters
        truncate-words hash rename-key-json-structure replace-constant replace-field cast-data-type
        new-field drop-field rename-field user-defined-transformation
        user-defined-record-transformation"""
    filters = """empty not-empty equal not-equal greater-than less-than contain start-with end-with
        reg-exp user-defined-filter user-defined-record-filter"""
    assert (len(transforms.split()), len(filters.split())) == (35, 12)
    assert {it.key for it in ENTRIES if it.use in ("field", "record")} >= set(transforms.split())
    assert {it.key for it in ENTRIES if it.use in ("condition", "filter")} >= set(filters.split())
