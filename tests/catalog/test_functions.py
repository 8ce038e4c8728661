"""Inline, named and pickled functions."""

import linecache
import sys
from contextlib import suppress

import cloudpickle
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rowlift.engine.loading import load
from rowlift.model.errors import PipelineError, Place
from rowlift.model.functions import Code, Function, Named, Pickled
from rowlift.runtime.built_ins import StandardCatalog


def inline(source, **more):
    return Function(Code(source, "p.yaml", 10), **more)


def loaded(function, role="field", folders=()):
    catalog = StandardCatalog(folders)
    resolved = catalog.resolve(function, role)
    assert catalog.resolve(resolved, role) == resolved
    return load(resolved, role)


@pytest.mark.parametrize(
    ("source", "line", "cause"),
    [
        ("x = 1\ndef transform(v, r)\n  return v", 11, "SyntaxError: expected ':'"),
        ("def transform(v, r):\nreturn v", 11, "IndentationError"),
        ("return value", 10, "'return' outside function"),
        ("def transfrom(v, r): return v", 10, 'defines no function "transform"'),
        ("class A:\n  def transform(v, r): return v", 10, "defines no function"),
        ("\ndef transform(v): return v", 11, "takes (v), but here it is called with (value, row)"),
        ("transform = lambda a, b, c, d: a", 10, "takes (a, b, c, d)"),
        ("def transform(v, r, *, config): return v", 10, "takes (v, r, *, config)"),
        ("def transform(v, r):\n  v.strip()", 10, "has no return"),
        ("def transform(v, r):\n  def inner(): return v\n  return", 10, "has no return"),
        ("def transform(v, r):\n  yield v", 10, "yields"),
        ("async def transform(v, r):\n  yield v", 10, "yields"),
        ("def transform(v, r): return v\ndef transform(v): return v", 11, "takes (v)"),
        ("x = '\0'", 10, "null bytes"),
        ("x = " + "-" * 100_000 + "1", 10, "cannot compile"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_faults_found_without_running(source, line, cause):
    with pytest.raises(PipelineError) as raised:
        StandardCatalog().resolve(inline(source), "field")
    assert cause in raised.value.cause
    assert str(raised.value.place) == f"p.yaml:{line}"


def test_the_wording_of_a_syntax_error():
    with pytest.raises(PipelineError) as raised:
        StandardCatalog().resolve(inline("def filter(row):\n    return row['a'] = 1\n"), "filter")
    assert str(raised.value) == (
        "p.yaml:11: SyntaxError: invalid syntax\n"
        "  11 |     return row['a'] = 1\n"
        "     |                     ^\n"
        "  fix: correct the Python code"
    )


WORDS = [*"(,):=*@\n\t\rvr", "def", "transform", "lambda", "return", "def transform(v, r):"]


@pytest.mark.filterwarnings("ignore")
@given(st.lists(st.sampled_from(WORDS)))
def test_any_text_resolves_or_is_a_pipeline_error(words):
    function = inline(" ".join(words))
    with suppress(PipelineError):
        assert StandardCatalog().resolve(function, "field") == function
        assert "transform" in function.origin.source


@pytest.mark.parametrize(
    "source",
    [
        "transform = lambda v, r: v",
        "def transform(v, r, /, seen=set()): return v",
        "def transform(*arguments): return arguments[0]",
        "try:\n  import nowhere\nexcept ImportError:\n  def transform(v, r): return v",
        "def wrap(f): return lambda v, r: f(v)\n@wrap\ndef transform(v): return v",
        "from operator import or_ as transform",
        "from dataclasses import dataclass\n@dataclass\nclass A:\n  n: 'int'\n"
        "def transform(v, r): return A(v).n",
    ],
)
def test_ways_to_define_a_function(source):
    function = loaded(inline(source))
    assert (function.call(5, 0), function.extra) == (5, ())


def test_resolving_runs_nothing(tmp_path, write):
    source = "open('ran', 'w')\ndef transform(v, r): return v"
    write("quiet/__init__.py", source)
    write("quiet/inner.py", source)
    StandardCatalog().resolve(inline(source), "field")
    StandardCatalog(["."]).resolve(Function(Named("quiet.inner", "transform")), "field")
    assert not (tmp_path / "ran").exists()


def test_config_has_the_parameters_with_their_secrets(monkeypatch):
    monkeypatch.setenv("SALT", "pepper-and-salt")
    source = "def transform(v, r, config): return v"
    assert loaded(inline(source, parameters={"a": "$SALT"})).extra == ({"a": "pepper-and-salt"},)
    assert loaded(inline(source)).extra == ({},)
    with pytest.raises(PipelineError, match=r"make it transform\(value, row, config\)"):
        StandardCatalog().resolve(
            inline("def transform(v, r): return v", parameters={"a": 1}), "field"
        )


def test_top_level_code_runs_once_for_each_step():
    source = "seen = []\ndef filter(row): return seen"
    first, second = (inline(source, place=Place("p.yaml", line)) for line in (1, 2))
    assert load(first, "filter").call is load(first, "filter").call
    assert load(first, "filter").call({}) is not load(second, "filter").call({})


def test_line_numbers_are_those_of_the_pipeline_file():
    call = loaded(inline("\ndef transform(v, r): return v")).call
    assert (call.__code__.co_filename, call.__code__.co_firstlineno) == ("p.yaml", 11)
    assert call.__globals__["__rowlift_source__"].split("\n")[10].startswith("def transform")


@pytest.mark.parametrize(
    ("top", "message"),
    [
        ("def f():\n  1 / 0\nf()", "p.yaml:11: loading the code raised ZeroDivisionError"),
        ("import json\njson.loads('')", "p.yaml:11: loading the code raised JSONDecodeError"),
        ("raise SystemExit(3)", "p.yaml:10: loading the code raised SystemExit: 3"),
        ("import nowhere", 'p.yaml:10: there is no module "nowhere"'),
        ("from langdetect import detect", "pip install '.[langdetect]'"),
    ],
)
def test_a_failure_while_loading_names_the_users_line(top, message, monkeypatch):
    monkeypatch.setitem(sys.modules, "langdetect", None)
    with pytest.raises(PipelineError) as raised:
        loaded(inline(f"{top}\ndef transform(v, r): return v"))
    assert message in str(raised.value)


def test_what_only_running_shows_is_found_at_load():
    with pytest.raises(PipelineError, match=r"takes \(obj\)"):
        loaded(inline("transform = len"))
    with pytest.raises(PipelineError, match="defines no function"):
        loaded(inline("transform = 5"))


def test_datacaters_record_is_made_around_the_row():
    source = "def transform(record): return {**record, 'value': {'was': record['value']}}"
    assert loaded(inline(source, envelope=True), "record").call({"a": 1}) == {"was": {"a": 1}}
    forgetful = inline("def transform(record): return None", envelope=True)
    assert loaded(forgetful, "record").call({"a": 1}) is None


def test_a_module_is_found_beside_the_pipeline_or_among_plugins(write):
    write("flows/tidy_steps.py", "from tidy_words import MARK\ndef mark(v, r): return v + MARK")
    write("plugins/tidy_words.py", "MARK = '!'")
    function = Function(Named("tidy_steps", "mark", ("flows",)))
    assert loaded(function, folders=["plugins"]).call("a", {}) == "a!"


def test_a_users_module_and_a_loaded_one_of_the_same_name_do_not_mix(write):
    import string

    for folder in "one", "two":
        write(f"{folder}/string.py", f"def name(v, r): return {folder!r}")
        assert loaded(Function(Named("string", "name", (folder,)))).call(1, {}) == folder
    assert sys.modules["string"] is string


def test_a_folder_of_data_does_not_hide_an_installed_module(write):
    write("operator/data.csv", "")
    assert loaded(Function(Named("operator", "getitem", (".",)))).call([7], 0) == 7


@pytest.mark.parametrize(
    ("module", "name", "message"),
    [
        ("privcy", "mask", 'p.yaml:3: there is no module "privcy"\n  fix: use "privacy"'),
        ("privacy", "masc", 'the code defines "mask"'),
        ("privacy", "mask", "privacy.py:2: mask takes (value)"),
        ("privacy.more", "mask", 'there is no module "privacy.more"'),
        ("importer", "mask", "typo.py:1: SyntaxError"),
        ("", "mask", "does not name a function"),
    ],
)
def test_faults_of_a_named_function(write, module, name, message):
    write("privacy.py", "\ndef mask(value): return value")
    write("importer.py", "from typo import mask")
    write("typo.py", "def mask(:")
    with pytest.raises(PipelineError) as raised:
        loaded(Function(Named(module, name, (".",)), place=Place("p.yaml", 3)))
    assert message in str(raised.value)


def test_a_pickled_function_brings_its_source_and_path(tmp_path):
    text, scope = "double = lambda v, r: v * 2\n", {}
    exec(compile(text, "<cell 1>", "exec"), scope)
    origin = Pickled(cloudpickle.dumps(scope["double"]), (("<cell 1>", text),), (str(tmp_path),))
    assert loaded(Function(origin)).call(2, {}) == 4
    linecache.checkcache()
    assert linecache.getline("<cell 1>", 1) == text
    assert str(tmp_path) in sys.path
