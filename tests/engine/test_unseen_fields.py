"""A misspelt field fails an input that ends. One that does not end rejects what might leak."""

import json

import pytest

from rowlift.model.errors import RunError
from tests.engine.messages import HOOK, codes, payload_step, sent, values
from tests.engine.test_named_fields import entry, on, schema
from tests.runtime.test_endless import run
from tests.support import field_step, row_step


def test_a_field_is_looked_for_where_its_step_stands(flow):
    unique = {"filter": {"type": "dedupe", "parameters": {"fields": ["a", "phone"]}}}
    steps = field_step("a.email", "return 0"), field_step("email", "return 0"), unique
    routed = flow(payload_step("inject-path"), *steps, HOOK).run(
        [sent({"n": 1}, path="/a"), sent({"email": "x"}, path="/a")]
    )
    assert {it.name for it in routed.found} == {"a.email", "a"}
    missed = {need.name: others for need, others in routed.missed.items()}
    assert missed == {"email": {"a", "a.n"}, "phone": {"a", "a.n"}}


def test_an_optional_field_is_not_awaited(flow):
    routed = flow(on("email", "mask", optional=True), HOOK).run([sent({"n": 1})])
    assert (values(routed), routed.missed) == ([{"n": 1}], {})


@pytest.mark.parametrize("key", ["mask", "hash", "drop-field"])
def test_a_step_that_conceals_rejects_until_it_has_seen_its_field(flow, key):
    messages = [sent(it) for it in ({"n": 1}, {"n": 2}, {"a": {"b": "x"}}, {"n": 3})]
    routed = flow(on("a.b", key), HOOK).run(messages)
    assert codes(routed) == [(0, "missing_field"), (1, "missing_field")]
    assert values(routed)[1] == {"n": 3}


@pytest.mark.parametrize(
    "step",
    [
        on("user.email", "mask", optional=True),
        on("user.email", "trim"),
        entry("filter", "not-equal", field="user.email", value=""),
        schema({"user": {"fields": {"email": "string"}}}),
    ],
)
def test_a_nearly_equal_key_is_always_rejected(flow, step):
    users = [{"email": "x"}, {"n": 1}, {"n": 1}, {"e_mail": "x"}, {"emial": "x"}, {"n": 1}]
    routed = flow(step, HOOK).run([sent({"user": it}) for it in users])
    assert codes(routed) == [(3, "missing_field"), (4, "missing_field")]


def test_a_run_on_a_broker_remembers_the_field_from_chunk_to_chunk(folder, caplog):
    chunks = [[{"n": 1}], [{"n": 2}, {"email": "ab"}], [{"n": 3}]]
    report, _ = run(folder, chunks, on("email", "mask"))
    assert folder.records("out.jsonl") == [{"email": "**"}, {"n": 3}]
    assert (report.rejected, report.lacking) == (2, {"step 1": {"email": 3}})
    (warning,) = caplog.messages
    assert 'no message so far has had the field "email"' in warning


def test_a_file_of_messages_fails(folder):
    folder.write("p.yaml", json.dumps({"steps": [on("emial", "mask")]}))
    folder.write("in.messages", '{"data": {"email": "a@b"}}\n{"data": {"mail_to": "a@b"}}\n')
    for output in "-", "out.jsonl":
        done = folder.command(f"run p.yaml -i in.messages -o {output} --to jsonl --quiet")
        assert 'has the field "emial"' in done.stderr and 'did you mean "email"?' in done.stderr
        assert (done.returncode, done.stdout, folder.records("out.jsonl")) == (1, "", [])


def test_a_message_that_an_earlier_step_removed_shows_that_the_name_is_right(folder):
    folder.write("in.messages", '{"data": {"email": "a@b"}}\n{"data": {"n": 1}}\n')
    folder.pipeline(row_step("filter", "return 'n' in row"), on("email", "mask"))
    assert folder.run("in.messages").written == 1
    folder.pipeline(on("phone", "trim"))
    with pytest.raises(RunError, match='has the field "phone"'):
        folder.run("in.messages")
