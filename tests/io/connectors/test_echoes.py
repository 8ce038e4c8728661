"""A failing destination cannot echo into a run's messages a value that a later step conceals."""

import json

import pytest

from rowlift.model.errors import RunError
from tests.io.net.stub import Stub, answer

MASK = {"fields": {"card": {"type": "mask"}}}


@pytest.mark.parametrize("status", [401, 429, 500])
@pytest.mark.parametrize("masked", [True, False])
def test_a_web_servers_answer_is_shown_unless_a_mask_follows(folder, status, masked):
    folder.write("in.jsonl", [{"card": "4111-x"}])
    with Stub(lambda request: answer(status, request.body)) as stub:
        hook = {"destination": {"type": "webhook", "parameters": {"url": stub.url}}}
        folder.write("p.yaml", json.dumps({"steps": [hook, MASK] if masked else [hook]}))
        done = folder.command("run p.yaml -i in.jsonl -o o.jsonl --retry-for 0.1 --report r.json")
    assert done.returncode == 1 and f"answered {status}" in done.stderr
    assert ("4111-x" in done.stderr + folder.read("r.json")) is not masked


@pytest.mark.parametrize("state", ["40001", "28000"])
def test_a_triggers_text_is_left_out(pg, state):
    pg.sql("CREATE TABLE t (card text)")
    body = f"BEGIN RAISE 'no %', NEW.card USING ERRCODE = '{state}'; END"
    pg.sql(f"CREATE FUNCTION f() RETURNS trigger LANGUAGE plpgsql AS $$ {body} $$")
    pg.sql("CREATE TRIGGER g BEFORE INSERT ON t FOR EACH ROW EXECUTE FUNCTION f()")
    pg.folder.write("in.jsonl", [{"card": "4111-x"}])
    steps = [{"destination": pg.endpoint()}, MASK]
    with pytest.raises(RunError, match=f"trigger raised {state}") as raised:
        pg.run({"input": "in.jsonl", "steps": steps, "output": "o.jsonl"}, retry_for=0.1)
    assert "4111-x" not in str(raised.value)
