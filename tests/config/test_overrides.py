import pytest

from rowlift.model.specs import MIB

PIPELINE = """\
input: orders.csv
steps:
  - schema: {fields: {age: int}}
  - name: clean
    fields:
      name: &trim {type: trim}
      customer.email: *trim
  - destination: {type: webhook}
"""


def test_options_join_a_bare_path(load):
    spec = load(PIPELINE, "input.encoding=cp1252", "input.header=false", "input.skip=2")
    expected = {"path": "orders.csv", "encoding": "cp1252", "header": False, "skip": 2}
    assert spec.input.parameters == expected


@pytest.mark.parametrize("sign", [*";,|#:-~*&! '[=", "\t"])
def test_signs_need_no_quotes(load, sign):
    assert load(PIPELINE, f"output.delimiter={sign}").output.parameters == {"delimiter": sign}


def test_brackets_and_quotes_are_yaml(load):
    spec = load(PIPELINE, "input.path=[a.csv, b.csv]", "input.sheet='2'", "input.widths={a: 1}")
    assert spec.input.parameters == {"path": ["a.csv", "b.csv"], "sheet": "2", "widths": {"a": 1}}


def test_the_last_one_wins(load):
    spec = load(PIPELINE, "limits.record_bytes=1", "limits.record_bytes=128MiB")
    assert spec.limits.record_bytes == 128 * MIB


@pytest.mark.parametrize("step", ["clean", "2"])
@pytest.mark.parametrize("field", ["customer.email", '"customer.email"'])
def test_a_field_changes_alone_though_it_shares_an_anchor(load, step, field):
    rules = load(PIPELINE, f"steps.{step}.fields.{field}.nulls=skip").steps[1].rules
    assert [rule.skip_nulls for rule in rules] == [False, True]


def test_constraints_join_a_bare_type(load):
    (age,) = load(PIPELINE, "steps.1.schema.fields.age.min=18").steps[0].schema.root.fields
    assert (age.type, age.min) == ("int", 18)


def test_options_of_an_entry_are_its_parameters(load):
    spec = load(PIPELINE, "steps.3.destination.url=$URL", "steps.3.destination.parameters.n=2")
    assert spec.steps[2].destination.parameters == {"url": "$URL", "n": 2}


def test_an_entry_is_blamed_where_its_parameter_was_set(load):
    text = "steps.clean.fields.name.parameters.sid=left"
    changed, other = load(PIPELINE, text).steps[1].rules
    assert (str(changed.function.place), str(other.function.place)) == (f"--set {text}", "p.yaml:6")


def test_the_size_limit_applies_to_the_file_itself(refusal):
    assert refusal(PIPELINE, "limits.pipeline_bytes=20").startswith(
        "p.yaml: the file is larger than the limit of 20 bytes\n"
    )


@pytest.mark.parametrize(
    ("text", "cause", "fix"),
    [
        ("input.encoding", "expected KEY=VALUE", "write it like input.encoding=cp1252"),
        ("input..skip=1", "expected KEY=VALUE", "write it like input.encoding=cp1252"),
        ("input.encodng=x", 'unknown key "encodng"', 'rename it to "encoding"'),
        ("inptu.skip=1", 'unknown key "inptu"', 'rename it to "input"'),
        ("input={skp: 1}", 'unknown key "skp"', 'rename it to "skip"'),
        ("input.path=[a", "this bracket is never closed", "add the closing bracket"),
        ("steps.claen.name=a", '"steps" has no item "claen"', 'rename it to "clean"'),
        (
            "steps[0].name=x",
            "an item of a list is picked with a point, not brackets",
            "write steps.1.name; an item goes by its name, or by its number from 1",
        ),
        ("steps.0.name=a", '"steps" has no item "0"', "use one of clean, 1, 2, 3"),
        (
            "steps.clean.fields.name.nulls=skp",
            'step "clean": "nulls" cannot be "skp"',
            'use "skip"',
        ),
        (
            "steps.2.name.first=a",
            '"name" is "clean", which has no keys to set',
            "set steps.2.name as a whole",
        ),
        ("a." * 300 + "a=1", "the nesting is deeper than the limit of 200 levels", "flatten it"),
    ],
)
def test_errors_name_the_option(refusal, text, cause, fix):
    assert refusal(PIPELINE, text) == f"--set {text}: {cause}\n  fix: {fix}"


def test_a_shared_name_picks_no_step(refusal):
    assert refusal("steps: [{name: a}, {name: a}]", "steps.a.name=b") == (
        '--set steps.a.name=b: "steps" has more than one item called "a"\n'
        "  fix: use its number, from 1"
    )
