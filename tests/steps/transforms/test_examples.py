"""Every example that the catalogue shows, run in Python and lifted."""

from copy import deepcopy

import pytest

from rowlift.catalog.declaration import Rejected, entries_in
from rowlift.engine.analysis import analyse
from rowlift.engine.lift import NotLiftable, lift_field, lift_filter, lift_record
from rowlift.model.columns import Table, column_of
from rowlift.model.errors import Invalid
from rowlift.steps import transforms

ENTRIES = entries_in(transforms)
EXAMPLES = [
    pytest.param(declared, example, id=f"{declared.key}: {example.title}")
    for declared in ENTRIES
    for example in declared.examples
]
ON_RECORDS = [it for it in ENTRIES if it.use != "payload"]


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
    if isinstance(given, dict) or declared.use == "payload":
        return loaded.call(given, *loaded.extra)
    for row in given if loaded.observe else ():
        loaded.observe(row, *loaded.extra)
    return [row for row in given if loaded.call(row, *loaded.extra)]


@pytest.mark.parametrize(
    ("declared", "example"), [it for it in EXAMPLES if not it.values[0].calls_out]
)
def test_interpreted(declared, example, loaded):
    try:
        result = interpret(declared, loaded, example)
    except Invalid as error:
        result = Rejected(error.problems[0].code)
    # Unlike equality, repr tells 1 from 1.0 and from True, and sees key order.
    assert repr(result) == repr(example.gives)


@pytest.mark.parametrize("declared", ENTRIES, ids=lambda declared: declared.key)
def test_every_entry_is_described(declared):
    assert declared.description.endswith(".")
    # An example of one that uses the network could not be run.
    assert declared.examples or declared.calls_out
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


MAY_NOT_LIFT = {
    "hash": "Polars has no cryptographic hashes",
    "hmac": "Polars has no cryptographic hashes",
    "rename-key-json-structure": "it parses JSON of any shape",
    "flatten": "nested records have no column form",
    "explode": "it gives several records for one",
    "dedupe": "it keeps state between records",
}


def lift(declared, loaded, example):
    """The example's result, or None if its row is left to Python."""
    on_value = declared.use in ("field", "condition") and not loaded.edits
    given = example.given[0] if declared.key == "dedupe" else example.given
    row = {"a": given, **example.row} if on_value else given
    table = Table({name: column_of([value]) for name, value in row.items()}, 1)
    if declared.use == "field":
        kernel = lift_field(loaded, "a", table)
    elif declared.use == "record":
        kernel = lift_record(loaded, table)
    else:
        kernel = lift_filter(loaded, table, field="a" if on_value else None)
    outcome = kernel.run(table)
    if refusal := outcome.notes.chief_refusal():
        raise refusal
    if outcome.doubtful is not None and outcome.doubtful.any():
        return None
    if declared.use in ("condition", "filter"):
        return repr(outcome.keep.item())
    (after,) = outcome.table.rows()
    return repr(after["a"] if on_value else after)


@pytest.mark.parametrize(
    ("declared", "example"), [it for it in EXAMPLES if it.values[0] in ON_RECORDS]
)
def test_lifted(declared, example, loaded):
    try:
        result = lift(declared, loaded, example)
    except NotLiftable:
        if declared.key not in MAY_NOT_LIFT and not isinstance(example.gives, Rejected):
            raise
    else:
        assert result == (None if isinstance(example.gives, Rejected) else repr(example.gives))


@pytest.mark.parametrize("declared", ON_RECORDS, ids=lambda declared: declared.key)
def test_only_dedupe_keeps_state(declared, entry, tmp_path):
    example = declared.examples[0]
    for name, text in example.files.items():
        (tmp_path / name).write_text(text)
    loaded = entry(declared.key, declared.use, **example.parameters)
    (behaviour,) = analyse([(loaded, declared.use)])
    assert (behaviour.kind == "stateful") is (declared.key == "dedupe"), behaviour.reason


def test_a_condition_on_a_field_names_only_that_field(entry):
    (behaviour,) = analyse([(entry("equal", "filter", field="country", value=1), "filter")])
    assert behaviour.names == behaviour.row_reads == ("country",)


@pytest.mark.parametrize(
    ("key", "role", "parameters", "kind"),
    [
        ("cast-data-type", "field", {"toDataType": "int"}, "pure"),
        ("parse-date", "field", {"pattern": "dd/MM/yyyy"}, "pure"),
        ("dedupe", "filter", {}, "stateful"),
        ("dedupe", "filter", {"fields": ["a"], "keep": "last"}, "stateful"),
    ],
)
def test_these_are_seen_to_leave_the_row_alone(entry, key, role, parameters, kind):
    (behaviour,) = analyse([(entry(key, role, **parameters), role)])
    assert (behaviour.kind, behaviour.changes_row) == (kind, False)
