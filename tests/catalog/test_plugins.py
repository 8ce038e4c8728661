import os
import sys

import pytest

from rowlift.catalog import describe
from rowlift.engine.loading import load
from rowlift.model.errors import PipelineError
from rowlift.model.functions import Entry, Function
from rowlift.runtime.built_ins import StandardCatalog


def run(key, *arguments, version=None, role="field", folders=("plugins",), **parameters):
    function = StandardCatalog(folders).resolve(Function(Entry(key, version), parameters), role)
    loaded = load(function, role)
    return loaded.call(*(arguments or ("a", {})), *loaded.extra)


def test_datacaters_documented_plugin_runs_as_printed(shared, plugin):
    page = (shared / "originals" / "datacater-custom-transforms.txt").read_text()
    code = page[page.index("def transform(value") : page.index("\nspec.yml\n")]
    plugin("plugins/any", page[page.index("---\n") : page.index("Last modified")], code)
    assert run("tokenize", "a-b", {}, token="-") == ["a", "b"]
    assert "Code: plugins/any/transform.py" in describe.page(
        StandardCatalog(["plugins"]), "tokenize"
    )


@pytest.mark.parametrize(
    ("version", "expected"),
    [(None, "10.0.0"), ("v1", "1.10.0"), ("1", "1.10.0"), ("v1.9", "1.9.11"), ("v1.9.2", "1.9.2")],
)
def test_versions_resolve_by_number(plugin, version, expected):
    for each in "1.9.2", "1.9.11", "1.10.0", "2.0.0", "10.0.0":
        plugin(f"plugins/deep/{each}", f"key: x\nversion: {each}")
    assert run("x", version=version) == f"plugins/deep/{expected}"
    with pytest.raises(PipelineError, match=r"v1\.9\.2, v1\.9\.11, v1\.10\.0, v2\.0\.0, v10\.0\.0"):
        run("x", version="v1.8")


def test_the_order_of_places(plugin, write, monkeypatch):
    write("site/acme-1.dist-info/METADATA", "Name: acme\nVersion: 1")
    write("site/acme-1.dist-info/entry_points.txt", "[rowlift.plugins]\nacme = acme.plugins")
    write("site/acme/__init__.py", "raise RuntimeError('imported')")
    for folder in "site/acme/plugins", "datacater", "variable", "given":
        plugin(f"{folder}/x", "key: uppercase")
    assert run("uppercase", folders=()) == "A"
    sys.path.append("site")
    assert run("uppercase", folders=()) == "site/acme/plugins/x"
    monkeypatch.setenv("DATACATER_TRANSFORMS_PATH", "datacater")
    assert run("uppercase", folders=()) == "datacater/x"
    monkeypatch.setenv("ROWLIFT_PLUGINS", os.pathsep.join(["variable", "given"]))
    assert run("uppercase", folders=()) == "variable/x"
    assert run("uppercase", folders=["given"]) == "given/x"


def test_a_newer_plugin_leaves_the_built_in_reachable(plugin):
    plugin("plugins/x", "key: uppercase\nversion: 2")
    assert (run("uppercase"), run("uppercase", version="v1")) == ("plugins/x", "A")


def test_transforms_and_filters_have_their_own_keys(plugin):
    plugin(
        "plugins/f", "key: uppercase", "def filter(v, r, config): return v.isupper()", "filter.py"
    )
    assert (run("uppercase"), run("uppercase", role="condition")) == ("A", False)
    assert run("uppercase", {"n": "A"}, role="filter", field="n") is True


@pytest.mark.parametrize(("kind", "row"), [("Record", "record['value']"), ("Row", "record")])
def test_plugins_for_whole_records(plugin, kind, row):
    spec = f"kind: {kind}\nkey: x"
    plugin(
        "plugins/t", spec, f"def transform(record, config):\n {row}.update(config)\n return record"
    )
    plugin(
        "plugins/f", spec, f"def filter(record, config): return {row}[config['field']]", "filter.py"
    )
    assert run("x", {"a": 1}, role="record", b=2) == {"a": 1, "b": 2}
    assert run("x", {"a": 1}, role="filter", field="a") == 1


def test_declared_parameters(plugin):
    spec = """
        key: x
        config:
          - {name: token, label: Token, type: text}
          - {name: size, type: integer, default: 3}
          - {name: rate, type: number, required: true}
          - {name: side, type: text, options: [left, right]}
    """
    plugin("plugins/x", spec, "def transform(value, row, config): return config")
    assert run("x", rate="0.5", token=7) == {"rate": 0.5, "token": 7, "size": 3}
    for parameters, message in [
        ({}, 'needs the parameter "rate"'),
        ({"rate": 1, "tokn": ""}, 'rename it to "token"'),
        ({"rate": 1, "side": "up"}, 'must be one of "left", "right"'),
    ]:
        with pytest.raises(PipelineError, match=message):
            run("x", **parameters)


def test_versions_side_by_side_keep_their_own_helpers(plugin, write):
    for version in 1, 2:
        code = "from .helper import N\ndef transform(value, row): return N"
        plugin(f"plugins/{version}", f"key: x\nversion: {version}", code)
        write(f"plugins/{version}/helper.py", f"N = {version}")
    assert [run("x", version="v1"), run("x", version="v2")] == [1, 2]


@pytest.mark.parametrize(
    ("spec", "code", "place"),
    [
        ("key: trim\nname: a: b", None, "plugins/bad/spec.yml:2"),
        ("key: trim\nversion: one", None, "plugins/bad/spec.yml:2"),
        ("key: trim\nkind: Table", None, "plugins/bad/spec.yml:2"),
        ("key: trim\nconfg: []", None, "plugins/bad/spec.yml:2"),
        (
            "key: trim\nconfig:\n- {name: n, type: integer, default: x}",
            None,
            "plugins/bad/spec.yml:3",
        ),
        ("key: trim", "\ndef transform(:", "plugins/bad/transform.py:2"),
        ("key: trim", "def transform(v, r, c): pass", "plugins/bad/transform.py:1"),
    ],
)
def test_a_broken_plugin_stops_only_those_who_use_it(plugin, spec, code, place):
    plugin("plugins/bad", spec, code)
    assert run("uppercase") == "A"
    with pytest.raises(PipelineError) as raised:
        run("trim")
    assert str(raised.value.place) == place
    assert f"Plugins that cannot be used:\n  {place}: " in describe.listing(
        StandardCatalog(["plugins"])
    )


def test_a_broken_new_version_leaves_a_pinned_one_alone(plugin):
    plugin("plugins/old", "key: x")
    plugin("plugins/new", "key: x\nversion: 2.0.0\nkind: Table")
    assert run("x", version="v1") == "plugins/old"
    with pytest.raises(PipelineError, match="Table"):
        run("x")


def test_two_plugins_of_one_key_and_version_in_one_place_are_an_error(plugin):
    plugin("plugins/a", "key: x")
    plugin("plugins/b", "key: x")
    with pytest.raises(PipelineError, match=r"also defined by plugins/a/transform\.py"):
        run("x")


def test_a_plugin_found_twice_is_one_plugin(plugin):
    plugin("plugins/a", "key: x")
    os.symlink("..", "plugins/a/loop")
    assert run("x", folders=["plugins/a", "plugins"]) == "plugins/a"


def test_what_did_not_load_is_named_when_a_key_is_unknown(write):
    write("plugins/x/spec.yaml", "key: lonely")
    with pytest.raises(PipelineError, match=r"no transform\.py or filter\.py"):
        run("lonely")
    with pytest.raises(PipelineError, match="plugns: there is no such plugin folder"):
        run("lonely", folders=["plugns"])


def test_the_listing_runs_no_plugin(plugin, tmp_path):
    plugin("plugins/x", "key: x\ndescription: Marks it", "open('ran', 'w')\ntransform = max")
    lines = [line.split() for line in describe.listing(StandardCatalog(["plugins"])).splitlines()]
    assert ["x", "v1.0.0", "(plugin)", "Marks", "it"] in lines
    assert not (tmp_path / "ran").exists()
