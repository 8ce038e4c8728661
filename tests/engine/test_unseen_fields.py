"""Messages owe no field, so a typo in a field's name is reported instead of failing the run."""

import json

from tests.engine.messages import HOOK, payload_step, sent
from tests.support import field_step


def sighted(routed):
    return {need.name: others for need, others in routed.sightings.items()}


def test_a_field_is_looked_for_where_its_step_stands(flow):
    unique = {"filter": {"type": "dedupe", "parameters": {"fields": ["a", "phone"]}}}
    steps = field_step("a.email", "return 0"), field_step("email", "return 0"), unique
    routed = flow(payload_step("inject-path"), *steps, HOOK).run(
        [sent({"n": 1}, path="/a"), sent({"email": "x"}, path="/a")]
    )
    others = {"a", "a.n"}
    assert sighted(routed) == {"a.email": None, "email": others, "a": None, "phone": others}


def test_an_optional_field_is_not_watched(flow):
    routed = flow(field_step("email", "return 0", optional=True), HOOK).run([sent({})])
    assert sighted(routed) == {}


def test_a_run_warns_once_even_if_quiet(folder):
    folder.write("p.yaml", json.dumps({"steps": [field_step("emial", "return 0")]}))
    folder.write("in.messages", '{"data": {"email": "a@b"}}\n' * 3)
    done = folder.command("run p.yaml -i in.messages -o out.jsonl --quiet")
    (warning,) = done.stderr.splitlines()
    assert 'no message so far has had the field "emial" (fix: did you mean "email"?' in warning
    assert done.returncode == 0
