"""`POST /api/preview`, and the routes behind the page, on one real server."""

import json
from base64 import b64encode
from http.client import HTTPConnection

import httpx2
import psutil
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rowlift.runtime.dry_runs.preview import differs
from tests.server.support import Server
from tests.support import field_step, row_step

SECRET = "correct-horse-battery"
ORDERS = "id,name\n1,=1+1\n2,\n3,c\n"
SHOUT = field_step("name", "return value.upper()")
TASK = """
name: people
steps:
  - name: staff
    type: csv
    count: {records: 7}
    options: {path: never.csv}
    fields: [{name: age, type: integer, options: {min: 30, max: 30}}]
"""


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("project")) as server:
        server.pipeline("store")
        server.folder.write("orders.csv", ORDERS)
        server.folder.write("tasks/people.yaml", TASK)
        yield server.start(env={"KEY": SECRET})


def previewed(server, *steps, **body):
    answer = server.post("/api/preview", json={"pipeline": {"steps": steps}} | body)
    assert answer.status_code == 200, answer.text
    return answer.json()["steps"]


def asked(*steps, sample=None, **more):
    sample = sample or {"kind": "file", "path": "orders.csv"}
    return {"path": "p.yaml", "yaml": json.dumps({"steps": steps}), "sample": sample} | more


def call(server, route, body):
    answer = server.post(f"/api/designer/{route}", json=body)
    assert answer.status_code == 200, answer.text
    return answer.json()


def cells(view, step=-1):
    records = (
        view["records"][row["after"]] for row in view["steps"][step]["rows"] if "after" in row
    )
    return [record["fields"] for record in records]


@pytest.mark.parametrize("destination", [{"path": "never.csv"}, {"type": "lightdb-stream"}])
def test_a_last_destination_passes_its_records_on(served, destination):
    last = previewed(served, SHOUT, {"destination": destination}, records=[{"name": "a"}])[-1]
    assert [(it["outcome"], it["record"]) for it in last["records"]] == [("kept", {"name": "A"})]
    assert len(last["delivered"]) == 1


def test_what_cannot_be_read_is_shown_as_it_stands_without_secrets(served):
    served.folder.write("torn.jsonl", b'{"a": 1}\n{"a": \xff ' + SECRET.encode() + b"\n")
    keyed = {"fields": {"a": {"type": "hmac", "parameters": {"key": "$KEY"}}}}
    view = call(served, "view", asked(keyed, sample={"kind": "file", "path": "torn.jsonl"}))
    torn = view["records"][view["steps"][0]["rows"][1]["before"]]
    assert torn == {"fields": [], "payload": {"text": '{"a": \\xff ***'}}


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [("N", "N + 0", False), ("N", "N + 1", True), ("[N]", "(N,)", True), ("[N]", "[N, N]", True)]
    + [("{'a': [N, 1]}", f"{{'a': [N + 0, {it}]}}", it != "1") for it in ("1", "1.0")],
)
def test_integers_too_long_to_print_are_compared(old, new, expected):
    assert differs(*(eval(it, {"N": 10**5000}) for it in (old, new))) is expected


def test_an_object_of_the_users_own_class_is_shown_and_passed_on(served):
    code = (
        "class Money:\n"
        "    def __init__(self, cents): self.cents = cents\n"
        "    def __repr__(self): return f'Money({self.cents})'\n"
        "def transform(row): return {'m': Money(int(row['id']))}"
    )
    steps = {"transformer": {"code": code}}, {"destination": {"path": "never.csv"}}
    view = call(
        served, "view", asked(*steps, row_step("transformer", "return {'m': row['m'].cents}"))
    )
    assert cells(view, 1)[0] == [["m", "Money", "Money(1)"]]
    assert cells(view)[0] == [["m", "int", "1"]]


def test_a_preview_accounts_for_every_record_at_every_step(served):
    yaml = """\
steps:
  - filter: {type: greater-than, parameters: {field: n, value: 0}}
  - fields:
      n:
        code: |
          def transform(value, row):
              return 10 // (value - 1)
"""
    body = {"yaml": yaml, "records": [{"n": 0}, {"n": 1}, {"n": 3, "m": 1}, 7]}
    read, kept, divided = served.post("/api/preview", json=body).json()["steps"]
    assert [it["outcome"] for it in read["records"]] == ["kept"] * 3 + ["rejected"]
    assert [it["outcome"] for it in kept["records"]] == ["filtered", "kept", "kept"]
    failed, changed = divided["records"]
    assert (failed["line"], failed["record"], failed["errors"][0]["line"]) == (2, {"n": 1}, 7)
    assert failed["errors"][0]["message"].endswith("by zero (pipelines/preview.yaml:7)")
    assert (changed["record"], changed["changed"]) == ({"n": 5, "m": 1}, ["n"])
    assert len(served.post("/api/preview", json=body | {"step": 1}).json()["steps"]) == 2


def test_no_given_record_is_left_out_whatever_the_size_of_a_chunk(served):
    body = {"yaml": "limits: {chunk_bytes: 64}", "records": [{"a": "x" * 2000}] * 9}
    assert len(served.post("/api/preview", json=body).json()["steps"][0]["records"]) == 9


def test_every_digit_comes_back(served):
    record = '{"big":123456789012345678901234567890,\n"fine":0.1000000000000000000000010}'
    body = f'{{"yaml": "steps: []", "records": [{record}]}}'
    answer = served.post("/api/preview", content=body, headers={"Content-Type": "application/json"})
    assert record.replace("\n", "") in answer.text


def test_a_named_pipeline_shows_its_deliveries_and_makes_none(served):
    message = {"data": {"t": 1}, "device": "only-previewed"}
    answer = served.post("/api/preview", json={"pipeline": "store", "messages": [message]})
    (delivered,) = answer.json()["steps"][1]["delivered"]
    assert (json.loads(delivered["text"]), delivered["device"]) == ({"t": 1}, "only-previewed")
    target = {"destination": {"path": "never.jsonl"}}
    assert previewed(served, target, records=[{"a": 1}])[1]["delivered"] == [{"a": 1}]
    assert not list(served.folder.path.rglob("never*"))
    assert served.items("/api/stream", device="only-previewed") == []


def test_binary_messages_are_previewed(served):
    message = {"data_base64": b64encode(b"\xa1aa\x01").decode(), "content_type": "application/cbor"}
    steps = previewed(served, {"transformer": {"type": "cbor-to-json"}}, messages=[message])
    assert [it["records"][0]["message"]["text"] for it in steps] == [None, '{"a":1}']


def test_datacaters_request_is_understood(served):
    step = {"kind": "Field", "fields": {"a": {"transform": {"key": "trim"}}}}
    body = {
        "pipeline": {"spec": {"steps": [step, step]}},
        "records": [{"key": {}, "value": {"a": " x "}, "metadata": {}}],
        "previewStep": 0,
    }
    steps = served.post("/api/preview", json=body).json()["steps"]
    assert [it["records"][0]["record"] for it in steps] == [{"a": " x "}, {"a": "x"}]


def test_no_secret_is_shown(served):
    code = "def transform(row, c): return {c['k']: [c['k']], 'n': int(row['name'] or c['k'], 36)}"
    steps = [{"transformer": {"code": code, "parameters": {"k": "$KEY"}}}]
    records = [{"name": "a"}, {"name": None}]
    for shown in previewed(served, *steps, records=records), call(served, "view", asked(*steps)):
        assert "***" in json.dumps(shown) and "horse" not in json.dumps(shown)


def test_values_that_json_cannot_hold_are_still_shown(served):
    body = """
        huge = 10**5000
        return {'nan': float('nan'), 'set': {1}, 'half': '\\ud800', 'huge': huge, huge: b'x'}
    """
    step = row_step("transformer", body)
    assert previewed(served, step, records=[{}])[1]["records"][0]["record"]["nan"] == "nan"
    nan, listed, half, huge, numbered = cells(call(served, "view", asked(step)))[0]
    assert (nan, listed) == (["nan", "float", "nan"], ["set", "set", "{1}"])
    assert (half[2], huge[1], numbered[1:]) == ("\\ud800", "int", ["bytes", "eA=="])


@pytest.mark.parametrize(
    ("body", "status", "words"),
    [
        ({}, 422, "either pipeline or yaml"),
        ({"pipeline": "nowhere", "records": []}, 404, "no pipeline"),
        ({"pipeline": "../../x", "records": []}, 403, "outside the project"),
        ({"yaml": "steps:\n  - nope: 1", "records": []}, 400, "pipelines/preview.yaml:2"),
        ({"yaml": "steps: []", "records": [{}], "step": 1}, 400, "no step 1"),
        ({"yaml": "steps: []", "records": [{}] * 1001}, 422, "1000"),
        ({"yaml": "input: {path: ../.rowlift/token, format: csv}"}, 403, "store"),
        ({"yaml": "input: {path: '-', format: csv}"}, 400, "not a file"),
    ],
)
def test_a_bad_preview_says_why(served, body, status, words):
    answer = served.post("/api/preview", json=body)
    assert (answer.status_code, words in answer.json()["message"]) == (status, True), answer.text


def test_a_dropped_request_ends_its_hung_worker(served):
    sign = served.folder.path / "pid"
    # No call outlasts its timeout, so only the asker's leaving can end the first.
    body = f"""
        import os, pathlib, time
        pathlib.Path({str(sign)!r}).write_text(str(os.getpid()))
        time.sleep(9)
        pathlib.Path({str(sign)!r} + "-finished").touch()
        return 1
    """
    headers = {"Authorization": f"Bearer {served.token}"}
    while not sign.exists():
        with pytest.raises(httpx2.ReadTimeout):
            url, hung = f"{served.url}/api/designer/view", asked(field_step("id", body))
            httpx2.post(url, json=hung, headers=headers, timeout=1.5, trust_env=False)
    worker = int(served.wait_for(sign.read_text))
    served.wait_for(lambda: not psutil.pid_exists(worker))
    assert "pid-finished" not in served.folder.names()


def test_an_error_leaves_the_steps_above_it_in_view(served):
    yaml = "steps:\n  - fields: {id: {type: trim}}\n  - fields: {nmae: {type: trim}}\n"
    view = call(served, "view", asked(yaml=yaml))
    assert [step["name"] for step in view["steps"]] == ["input", "step 1"]
    assert view["error"]["line"] == 3 and '"name"' in view["error"]["fix"]


def test_badges_name_the_line_that_keeps_a_function_in_python(served):
    yaml = """\
steps:
  - fields:
      id: {code: "def transform(value, row): return value + '!'"}
      name:
        code: |
          def transform(value, row):
              print(value)
              return value
"""
    lifted, not_lifted = call(served, "lifting", asked(yaml=yaml))["functions"]
    assert (lifted["lifted"], not_lifted["lifted"], not_lifted["line"]) == (True, False, 7)


def test_a_draft_fits_the_records_that_reach_it(served):
    assert "id: {type: int, required: true}" in call(served, "draft", asked())["block"]
    steps = row_step("transformer", "return {'a': row['id'] == '1'}"), {"nonsense": 1}
    later = call(served, "draft", asked(*steps, after=1))
    assert later["block"] == "schema:\n  fields:\n    a: {type: boolean, required: true}"


def sampled(server, recipe):
    sample = {"kind": "upload", "id": call(server, "samples", recipe)["id"]}
    return call(server, "view", asked(sample=sample))


def test_samples_come_from_a_task_and_pasted_bytes(served):
    generated = sampled(served, {"kind": "task", "task": "people", "step": "staff"})
    assert cells(generated) == [[["age", "int", "30"]]] * 7
    pasted = {"kind": "pasted", "payloads": ["0x01 FF"], "encoding": "hex", "content_type": "a/b"}
    assert sampled(served, pasted)["records"][0]["payload"] == {"hex": "01ff"}
    refusal = served.post("/api/designer/samples", json=pasted | {"payloads": ["00", "zz"]})
    assert "message 2 is not hex" in refusal.json()["message"]


def test_an_upload_may_be_larger_than_other_bodies_but_has_a_limit(served):
    pieces = (b"a" * 1023 + b"\n" for _ in range(17 * 1024))
    answer = served.post("/api/designer/uploads?name=big.csv", content=pieces)
    view = call(served, "view", asked(sample={"kind": "upload", "id": answer.json()["id"]}))
    assert len(cells(view)) == 100
    assert served.post("/api/designer/uploads?name=../x.csv", content=b"a").status_code == 400
    connection = HTTPConnection("127.0.0.1", served.port, timeout=60)
    headers = {"Authorization": f"Bearer {served.token}", "Content-Length": str(2**31)}
    connection.request("POST", "/api/designer/uploads?name=a.csv", headers=headers)
    assert connection.getresponse().status == 413
    connection.close()


def finished(server, run):
    url = f"/api/designer/runs/{run['id']}"
    return server.wait_for(lambda: (now := server.get(url).json())["state"] != "running" and now)


@pytest.mark.parametrize("deliver", [False, True])
def test_a_run_gives_downloads_and_delivers_only_if_asked(served, deliver):
    steps = [SHOUT, {"destination": {"path": f"copy-{deliver}.jsonl"}}]
    yaml = json.dumps({"output": {"path": "real.csv", "delimiter": ";"}, "steps": steps})
    run = finished(served, call(served, "runs", asked(yaml=yaml, format="csv", deliver=deliver)))
    assert (run["state"], run["read"], run["written"], run["rejected"]) == ("done", 3, 2, 1)
    output, rejects = (
        served.get(f"/api/designer/runs/{run['id']}/{it['part']}") for it in run["files"]
    )
    assert output.text.lstrip("\ufeff") == "id;name\n1;=1+1\n3;C\n"
    assert output.headers["Content-Disposition"] == 'attachment; filename="p.csv"'
    assert rejects.json()["record"] == {"id": "2", "name": None}
    assert run["delivered"] == ([["step 2", 2]] if deliver else [])
    assert len(served.folder.records(f"copy-{deliver}.jsonl")) == 2 * deliver
    assert not list(served.folder.path.glob("real*"))


def test_a_run_can_be_cancelled(served):
    sign = served.folder.path / "running"
    body = f"open({str(sign)!r}, 'w')\nwhile value: pass\nreturn 1"
    run = call(served, "runs", asked(field_step("id", body)))
    served.wait_for(sign.exists)
    assert served.delete(f"/api/designer/runs/{run['id']}").status_code == 204
    assert (finished(served, run)["state"], finished(served, run)["files"]) == ("cancelled", [])
    assert served.get(f"/api/designer/runs/{run['id']}/output").status_code == 404


def test_only_the_pages_own_files_are_open(served):
    page = served.stranger.get("/")
    assert "script-src 'self'" in page.headers["Content-Security-Policy"]
    assert served.stranger.get("/static/main.js").headers["Content-Type"].startswith("text/javas")
    assert served.stranger.get("/static/..%2Fproject.py").status_code == 404
    for route in (
        "project",
        "files",
        "catalog",
        "pipeline?path=pipelines/store.yaml",
        "runs/a/output",
    ):
        assert served.stranger.get(f"/api/designer/{route}").status_code == 401


ODD = st.sampled_from(
    ["", "\0", "\ud800", "..", "a.yaml", "orders.csv", "[", "steps: []", "é" * 300]
)
SAMPLES = st.fixed_dictionaries({"kind": st.sampled_from(["input", "file", "upload"])}) | st.builds(
    lambda kind, text: {"kind": kind, "id" if kind == "upload" else "path": text},
    st.sampled_from(["file", "upload"]),
    ODD,
)


@settings(max_examples=40)
@given(
    st.sampled_from(["view", "lifting", "draft", "edit", "runs"]),
    st.just("p.yaml") | ODD,
    st.sampled_from(["steps: []", "input: orders.csv", "input: nowhere.csv", "[]"]) | ODD,
    st.none() | SAMPLES,
)
def test_odd_input_is_never_a_fault(served, route, path, yaml, sample):
    body = json.dumps({"path": path, "yaml": yaml, "sample": sample})
    headers = {"Content-Type": "application/json"}
    assert served.post(f"/api/designer/{route}", content=body, headers=headers).status_code < 500
    assert "Traceback" not in served.log
