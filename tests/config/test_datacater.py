import pytest

from rowlift.model.functions import Code, Entry
from rowlift.model.specs import FieldsStep, FilterStep, RecordStep


@pytest.fixture
def steps(load):
    return lambda *texts: load("spec:\n  steps:\n" + "".join(f"  - {it}\n" for it in texts)).steps


def test_an_exported_pipeline_takes_options(load):
    spec = load(
        """\
        uuid: 0b0e
        name: tidy-orders
        createdAt: 2023-01-31T10:00:00Z
        metadata: {stream-in: a, stream-out: b}
        spec:
          steps:
            - {kind: Field, name: up, fields: {qty: {transform: {key: add, config: {value: 1}}}}}
        """,
        "input.encoding=cp1252",
        "steps.up.fields.qty.transform.config.value=2",
    )
    assert (spec.name, spec.input.parameters) == ("tidy-orders", {"encoding": "cp1252"})
    assert spec.steps[0].rules[0].function.parameters == {"value": 2}


def test_two_passes_each_in_written_order(load):
    steps = load(
        """\
        spec:
          steps:
            - kind: Field
              fields:
                a: {transform: {key: rename-field}, filter: {key: not-empty}}
                b: {transform: {key: trim}}
                c: {filter: {key: not-empty}}
                d: {transform: {key: drop-field}}
                e: {transform: {key: uppercase}}
                f: {transform: {key: cast-data-type}}
                g: {transform: {key: new-field}}
        """
    ).steps
    assert [type(step) for step in steps] == [FieldsStep, FilterStep, FieldsStep]
    assert {step.name for step in steps} == {"step 1"}
    assert [rule.name for rule in steps[0].rules] == ["b"]
    assert (steps[1].field, steps[1].function.origin) == ("c", Entry("not-empty", may_idle=True))
    assert [rule.name for rule in steps[2].rules] == ["e", "a", "d", "f", "g"]
    assert steps[2].rules[1].when.origin == Entry("not-empty", may_idle=True)


@pytest.mark.parametrize(
    ("transform", "new", "optional"),
    [
        ("{key: trim}", False, False),
        ("{key: rename-field}", False, False),
        ("{key: drop-field}", False, True),
        ("{key: new-field}", True, False),
        ("{key: replace-constant}", True, False),
        ("{key: replace-field}", True, False),
        ("{key: user-defined-transformation, config: {code: x}}", True, False),
    ],
)
def test_rule(steps, transform, new, optional):
    (rule,) = steps(f"{{kind: Field, fields: {{a.b: {{transform: {transform}}}}}}}")[0].rules
    assert (rule.new, rule.optional, rule.literal, rule.returns) == (new, optional, True, "any")
    assert not rule.function.envelope


def test_config_is_passed_on_as_written(steps):
    (step,) = steps("{kind: Field, fields: {a: {filter: {key: x, config: {a: '1', b: 1, c: }}}}}")
    assert step.function.parameters == {"a": "1", "b": 1, "c": None}


def test_record_steps_get_the_envelope(steps):
    keep, change = steps(
        "{kind: Record, filter: {key: user-defined-record-filter, config: {code: x}}}",
        "{kind: Record, transform: {key: user-defined-record-transformation, config: {code: y}}}",
    )
    assert (type(keep), keep.field, type(change)) == (FilterStep, None, RecordStep)
    assert (keep.function.origin, keep.function.envelope) == (Code("x", "p.yaml", 3), True)
    assert (change.transformer.origin, change.transformer.envelope) == (
        Code("y", "p.yaml", 4),
        True,
    )


@pytest.mark.parametrize(
    "text",
    [
        "{kind: Record}",
        "{kind: Record, filter: {}, transform: null, fields: {}}",
        "{kind: Record, filter: {key: x}, transform: {key: user-defined-record-transformation}}",
        "{kind: Field, fields: {a: {}, b: null, c: {filter: {key: user-defined-filter}}}}",
        "{kind: Field, fields: {a: {filter: {key: x}, "
        "transform: {key: user-defined-transformation}}}}",
    ],
)
def test_a_step_with_nothing_to_do_removes_no_record(steps, text):
    assert steps(text) == (FieldsStep("step 1", ()),)
