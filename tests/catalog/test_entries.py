"""Looking entries up, and their parameters."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

from rowlift.catalog import describe
from rowlift.catalog.declaration import KINDS, declared_in, entries_in, unindexed
from rowlift.config import load_pipeline
from rowlift.engine.loading import load
from rowlift.model.errors import PipelineError
from rowlift.model.functions import Entry, Function
from rowlift.runtime.built_ins import StandardCatalog


def resolve(key, role="field", /, **parameters):
    return StandardCatalog().resolve(Function(Entry(key), parameters), role)


def test_resolving_makes_the_version_exact_and_then_changes_nothing():
    function = resolve("mask", keep="4")
    assert function.origin == Entry("mask", "v1.0.0", "rowlift.steps.transforms.privacy")
    assert StandardCatalog().resolve(function, "field") == function


@pytest.mark.parametrize(
    ("key", "role", "fix"),
    [
        ("upercase", "field", 'use "uppercase"'),
        ("zzz", "field", "run: rowlift describe"),
        ("select", "field", "select is a record transform, so write it under transformer"),
        ("trim", "record", "trim is a field transform, so write it under fields"),
        ("dedupe", "record", "dedupe is a record filter, so write it under filter"),
        ("dedupe", "condition", "write it under filter"),
        ("user-defined-filter", "filter", "write it under when"),
        ("not-empty", "filter", "set field to a field name"),
    ],
)
def test_a_wrong_key_or_role(key, role, fix):
    with pytest.raises(PipelineError) as raised:
        resolve(key, role)
    assert fix in raised.value.fix


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        (
            "parameters:\n          kepe: 4",
            'p.yaml:6: mask@v1.0.0 has no parameter "kepe"\n'
            "  6 |           kepe: 4\n"
            "    |           ^^^^\n"
            '  fix: rename it to "keep". To see every parameter, run: rowlift describe mask',
        ),
        (
            "version: v2",
            "p.yaml:5: mask has no version v2\n"
            "  5 |         version: v2\n"
            "    |         ^^^^^^^\n"
            "  fix: use one of v1.0.0",
        ),
    ],
)
def test_the_error_points_at_what_is_wrong(write, lines, message):
    write("p.yaml", f"steps:\n  - fields:\n      phone:\n        type: mask\n        {lines}\n")
    with pytest.raises(PipelineError) as raised:
        StandardCatalog().resolve(load_pipeline("p.yaml").steps[0].rules[0].function, "field")
    assert str(raised.value) == message


def test_a_secret_is_checked_once_resolved_and_never_shown(monkeypatch):
    function = resolve("regex-extract", pattern="(a)", group="$GROUP")
    assert function.parameters["group"] == "$GROUP"
    with pytest.raises(PipelineError, match="the secret GROUP is not set"):
        load(function, "field")
    monkeypatch.setenv("GROUP", "hunter-two")
    with pytest.raises(PipelineError, match=r'has no group "\*\*\*"'):
        load(function, "field")


def test_parameters_beside_a_secret_are_still_checked():
    with pytest.raises(PipelineError, match="must be one of"):
        resolve("hmac", key="$KEY", algorithm="md5")


def test_inline_code_in_an_entry_has_no_secrets():
    function = resolve("user-defined-transformation", code="transform = lambda v, r: '${A}$$'")
    assert load(function, "field").call(1, {}) == "${A}$$"


def test_an_inline_entry_needs_its_code():
    with pytest.raises(PipelineError, match='needs the parameter "code"'):
        resolve("user-defined-transformation")


@pytest.mark.parametrize(
    ("field", "row", "expected"),
    [
        ("a", {"a": 2}, True),
        ("a", {}, False),
        ("a.b", {"a": {"b": 2}, "a.b": 0}, False),
    ],
)
def test_a_condition_filters_records_by_a_field(field, row, expected):
    loaded = load(resolve("greater-than", "filter", field=field, value=1), "filter")
    assert loaded.call(row, *loaded.extra) is expected


@pytest.mark.parametrize(
    ("key", "role", "parameters", "names"),
    [
        ("equal", "filter", {"field": "a", "value": "b"}, ("a",)),
        ("dedupe", "filter", {"fields": "a, b"}, ("a", "b")),
        ("add-field", "field", {"fieldName": "$NAME"}, ()),
    ],
)
def test_the_fields_that_an_entry_reads(key, role, parameters, names):
    assert StandardCatalog().fields_read(resolve(key, role, **parameters), role) == names


def test_a_condition_under_when_takes_no_field():
    with pytest.raises(PipelineError, match='has no parameter "field"'):
        resolve("empty", "condition", field="a")


@pytest.mark.parametrize(
    ("origin", "unwanted"),
    [
        ("Code('transform = lambda v, r: v', 'p.yaml')", "rowlift.steps.transforms"),
        ("Entry('trim')", "rowlift.steps.transforms.lookup"),
    ],
)
def test_start_up_imports_little(origin, unwanted):
    script = f"""
import sys
from rowlift.engine import loading
from rowlift.runtime.built_ins import StandardCatalog
from rowlift.model.functions import *
loading.load(StandardCatalog().resolve(Function({origin}), "field"), "field")
print(*sys.modules)
"""
    imported = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    heavy = {"polars", "pyarrow", "sqlite3", "hashlib", "importlib.metadata", "ruamel.yaml"}
    assert not {*heavy, unwanted} & set(imported)


@pytest.mark.parametrize("space", ["transform", "source", "format", "transformation"])
def test_each_index_is_true_and_no_key_repeats(space):
    package = StandardCatalog().built_ins(space)

    def keys(module):
        return {entry.key for entry in declared_in(f"{package.__name__}.{module}")}

    assert {it: keys(it) for it in package.INDEX} == {
        module: set(listed.split()) for module, listed in package.INDEX.items()
    }
    folder = Path(package.__path__[0])
    for helper in package.HELPERS.split():
        path = folder.joinpath(*helper.split("."))
        for file in path.rglob("*.py") if path.is_dir() else [path.with_suffix(".py")]:
            assert not re.search(r"^ENTRIES\b", file.read_text(), re.M), file
    assert [it for it in unindexed(package) if not keys(it)] == [], "add these to HELPERS"
    entries = entries_in(package)
    assert all(it in entries_in(package, it.key, KINDS[it.use].space) for it in entries)
    assert len({(KINDS[it.use].space, it.label) for it in entries}) == len(entries)


def test_the_reference_page_is_current():
    page = Path(__file__).parents[2] / "docs" / "catalog.md"
    assert page.read_text(encoding="utf-8") == describe.reference(StandardCatalog()), (
        "run: python -m rowlift.cli.describe > docs/catalog.md"
    )


def test_an_entrys_page():
    assert describe.page(StandardCatalog(), "mask@v1") == (
        "mask@v1.0.0: a field transform, written under fields\n\n"
        "Hide all but the last characters.\n\n"
        "Parameters:\n"
        "  keep: a whole number (default 0)\n"
        "      How many trailing characters stay readable.\n"
        '  character: text (default "*")\n'
        "      What stands for each hidden character.\n\n"
        "Examples:\n"
        "  Show the end of a phone number\n"
        "      parameters: {keep: 4}\n"
        '      "5550104477" -> "******4477"\n'
        "  Hide a short value entirely\n"
        "      parameters: {keep: 4}\n"
        '      "907" -> "***"\n\n'
        "Versions: v1.0.0"
    )


def test_a_key_in_two_spaces_has_both_pages():
    page = describe.page(StandardCatalog(), "file")
    assert "a source, written under input" in page and "a destination" in page


@pytest.mark.parametrize(
    ("name", "message"),
    [("masc", 'use "mask"'), ("mask@2", "no version 2"), ("mask@", "not a version")],
)
def test_describing_what_does_not_exist(name, message):
    with pytest.raises(PipelineError, match=message):
        describe.page(StandardCatalog(), name)
