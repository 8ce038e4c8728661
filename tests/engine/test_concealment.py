"""The value of a field that a later step conceals is shown only in the rejects."""

import json

import pytest

from rowlift.model.errors import RunError
from rowlift.runtime.summary import summary
from tests.engine.test_named_fields import entry, on, schema
from tests.support import field_step, row_step

CARD = "4111-1111-x"
ROW = {"card": CARD, "n": "1", "who": {"cards": [{"no": CARD}]}}
LONG = schema({"card": "long"})
MASK = on("card", "mask")


def told(folder, *steps, row=ROW, **keys):
    """All that a run says outside its rejects, which must hold the whole message."""
    folder.write("in.jsonl", [row])
    folder.write("p.yaml", json.dumps({"steps": steps, **keys}, indent=1))
    report = folder.run("in.jsonl")
    (reject,) = folder.records("rejects.jsonl")
    assert "4111" in reject["errors"][0]["message"]
    return summary(report) + json.dumps(report.as_dict()).replace(report.run, "").replace(
        str(report.seconds), ""
    )


@pytest.mark.parametrize(
    "later",
    [
        [MASK],
        [on("card", "hash")],
        [on("card", "hmac", key="k")],
        [on("card", "drop-field")],
        [on("card", "replace-constant", value="")],
        [on("card", "rename-field", newFieldName="pan"), on("pan", "mask")],
        [entry("transformer", "select", fields=["n"])],
        [schema({"n": "int"}, extra_fields="drop")],
        [row_step("transformer", "del row['card']; return row")],
        [field_step("card", "return '****'", conceals=True)],
    ],
)
@pytest.mark.parametrize(
    "failing",
    [
        LONG,
        schema({"card": {"pattern": "[0-9]+"}}),
        field_step("card", "return int(value.upper())"),
        field_step("n", "return int(row['card'])"),
        row_step("filter", "return int(str(row))"),
        row_step(
            "filter", "import rowlift; raise rowlift.Invalid.because('bad', row['card']); return 1"
        ),
        schema({}, rules=[{"code": "def filter(row): return int(row['card'])"}]),
    ],
)
def test_no_message_shows_it(folder, failing, later):
    assert "4111" not in told(folder, failing, *later)


@pytest.mark.parametrize(
    "steps",
    [
        [schema({"who.cards[].no": "long"}), on("who", "drop-field")],
        [field_step("who", "raise KeyError(value); return 1"), on("who.cards[].no", "mask")],
        [schema({"who.cards[].no": "long"}), entry("transformer", "select", fields=["who.id"])],
        [
            schema({"who": {"fields": {"cards": {"array": True, "fields": {"no": "long"}}}}}),
            entry("transformer", "flatten", separator="_"),
            on("who_cards[].no", "mask"),
        ],
        [
            field_step("card", "return int(value)"),
            row_step("transformer", "return {'n': row['n']}"),
        ],
    ],
)
def test_nested_and_moved_values(folder, steps):
    assert "4111" not in told(folder, *steps)


def test_a_plugin_declares_that_it_conceals(folder, monkeypatch):
    folder.write("plugins/blot/spec.yml", "key: blot\nconceals: true\n")
    folder.write("plugins/blot/transform.py", "def transform(value, row): return '#'\n")
    monkeypatch.setenv("ROWLIFT_PLUGINS", str(folder.path / "plugins"))
    assert "4111" not in told(folder, LONG, on("card", "blot"))


def test_the_reason_is_still_told(folder):
    assert "step 1, card: card is not a number\n" in told(folder, LONG, MASK).replace("{", "\n")
    said = told(folder, field_step("card", "return int(value)"), MASK)
    assert "card: ValueError (" in said and "p.yaml:" in said and "only in the reject" in said


@pytest.mark.parametrize("failing", [LONG, field_step("card", "return int(value)")])
@pytest.mark.parametrize(
    "later", [on("n", "mask"), entry("transformer", "select", fields=["card"])]
)
def test_other_fields_values_are_shown(folder, failing, later):
    assert CARD in told(folder, failing, later)


def test_the_command_and_an_encrypted_output(folder, monkeypatch):
    monkeypatch.setenv("ROWLIFT_ENCRYPTION_KEY", "ab" * 32)
    block = {"className": "EncryptFields", "options": {"fields": "card"}}
    output = {"path": "out.csv", "transformation": block}
    folder.write("p.yaml", json.dumps({"steps": [LONG], "output": output}))
    folder.write("in.csv", f"card\n1\n{CARD}\n")
    done = folder.command("run p.yaml -i in.csv --report report.json --rejects rejects.jsonl")
    assert done.returncode == 3 and "card is not a number" in done.stderr
    assert CARD not in done.stderr + folder.read("report.json")
    assert CARD in folder.read("rejects.jsonl")


@pytest.mark.parametrize(
    ("failing", "cause"),
    [
        (schema({"born": "date"}), 'in the field "born", a value has two readings'),
        (
            field_step("born", "import rowlift; raise rowlift.RunError(value); return 1"),
            "raised RunError",
        ),
    ],
)
def test_an_error_that_ends_the_run(folder, failing, cause):
    folder.write("in.csv", "born\n03/04/1987\n")
    folder.pipeline(failing, on("born", "drop-field"))
    with pytest.raises(RunError, match=f"in.csv:2: .*{cause}") as caught:
        folder.run("in.csv")
    assert "1987" not in str(caught.value)


@pytest.mark.parametrize(
    "failing",
    [
        schema({"card": {"aliases": ["n"]}}),
        {"aggregate": {"by": "card", "window": {"time": "card", "size": "1m"}}},
    ],
)
def test_a_value_in_the_middle_of_a_message(folder, failing):
    folder.write("in.jsonl", [ROW])
    folder.write("p.yaml", json.dumps({"steps": [failing, MASK]}))
    done = folder.command("run p.yaml -i in.jsonl --rejects rejects.jsonl")
    assert "1 step 1, card: " in done.stderr
    assert CARD not in done.stderr and CARD in folder.read("rejects.jsonl")


CAST = "select card::int as card from input"


@pytest.mark.parametrize("failing", [{"sql": CAST}, {"expect": [{"sql": CAST}]}])
def test_a_query_that_fails_on_a_value(folder, failing):
    folder.write("in.jsonl", [ROW])
    folder.write("p.yaml", json.dumps({"steps": [failing, MASK]}))
    with pytest.raises(RunError, match="may quote a concealed value") as caught:
        folder.run("in.jsonl")
    assert CARD not in str(caught.value)
    assert CARD in folder.command("preview p.yaml -i in.jsonl").stderr
