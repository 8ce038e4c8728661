"""The stores' routes, on one real server. Each test has devices of its own."""

import json
from contextlib import closing

import pytest

from rowlift.io.store.database import Database
from tests.io.store.filling import SECOND, message, put
from tests.server.support import Server

ROUTES = {"s": "lightdb-stream", "d": "lightdb-state", "logs": "logs", "where": "location"}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("stores")) as server:
        for path, store in ROUTES.items():
            steps = [{"destination": {"type": store}}]
            server.pipeline(path, {"filter": {"path": f"/{path}*"}, "steps": steps})
        yield server.start()


@pytest.fixture
def database(server):
    with closing(Database(server.folder.path)) as opened:
        yield opened


def query(server, **body):
    answer = server.post("/api/stream/query", json=body)
    assert answer.status_code == 200, answer.text
    return answer.json()


def test_a_message_comes_back_with_every_digit(server):
    text = '{"z":1.10,"a":123456789012345678901234567890}'
    assert server.ingest(text.encode(), "/s", "exact").status_code == 202
    (item,) = server.wait_for_items("/api/stream", 1, device="exact", window="1h")
    assert server.get("/api/stream?device=exact&cursor=&since=").text == (
        f'{{"items":[{{"time":"{item["time"]}","device_id":"exact","data":{text}}}],"next":null}}'
    )
    assert server.get("/api/stream/latest?device=exact&path=z").text.endswith('"data":1.10}')
    assert query(server, devices=["exact"], fields=[{"path": "z"}])["items"] == [{"z": 1.1}]


def test_the_stream_by_device_time_and_order(server, database):
    put(database, *(message(n, f"page{n % 2}", (9 - n) * SECOND) for n in range(10)))

    def found(**query):
        return [it["data"] for it in server.items("/api/stream", limit=2, **query)]

    assert found(device="page1") == [9, 7, 5, 3, 1]
    assert found(device=["page0", "page1"], order="desc") == list(range(10))
    until = "1970-01-01T00:00:06Z"
    assert found(device="page1", since="1970-01-01T01:00:02+01:00", until=until) == [7, 5]
    assert found(device="page1", window="2s", until=until) == [5]
    assert found(device="page1", window="1d") == []


@pytest.mark.parametrize("spelling", ["timeBucket", "time_bucket"])
def test_a_query_with_buckets(server, database, spelling):
    readings = enumerate([1, "3", 100, 5, 7])
    put(database, *(message({"env": {"t": t}}, spelling, n * 300 * SECOND) for n, t in readings))
    either = [{"path": "env.t", "op": "<", "value": 6}, {"path": "env.t", "op": "=", "value": [7]}]
    body = {
        "devices": [spelling],
        "fields": [
            {"path": "time"},
            {"path": "env.t", "agg": "avg", "type": "float", "alias": "t"},
        ],
        "filters": [{"op": "or", "filters": either}],
        spelling: "15m",
    }
    assert query(server, **body, since="1970-01-01")["items"] == [
        {"time": "1970-01-01T00:00:00+00:00", "t": 2.0},
        {"time": "1970-01-01T00:15:00+00:00", "t": 6.0},
    ]
    assert query(server, **body) == {"items": [], "next": None}


def test_a_query_has_pages(server, database):
    put(database, *(message(n, "queried") for n in range(3)))
    body = {"devices": ["queried"], "since": "1970-01-01", "fields": [{"path": "*"}], "limit": 2}
    first = query(server, **body)
    assert first["items"] == [{"data": 0}, {"data": 1}]
    assert query(server, **body, cursor=first["next"]) == {"items": [{"data": 2}], "next": None}


def test_state_is_set_by_devices_and_by_people(server):
    server.ingest({"on": True}, "/d/lamp", "lit")
    server.wait_for(lambda: server.get("/api/state/lit/d/lamp/on").text == "true")
    assert server.put("/api/state/lit/d/lamp", content='{"watts": 7.50}').text == (
        '{"on":true,"watts":7.50}'
    )
    assert server.put("/api/state/lit", json={"name": "hall"}).status_code == 200
    for _ in range(2):
        assert server.delete("/api/state/lit/d/lamp").status_code == 204
    assert server.get("/api/state/lit/d/lamp").status_code == 404
    assert server.get("/api/state/lit/").json() == {"d": {}, "name": "hall"}
    server.delete("/api/state/lit")
    assert server.get("/api/state/lit").json() == {}


def test_logs_are_searched(server):
    entries = [
        {"level": "error", "module": "net", "msg": "Link down"},
        {"level": "warn", "module": "net", "msg": "100% busy", "peer": "uplink"},
        {"module": "app", "msg": "up"},
    ]
    for entry in entries:
        server.ingest(entry, "/logs", "talker")
    server.wait_for_items("/api/logs", 3, device="talker")

    def found(**query):
        return [it["level"] for it in server.items("/api/logs", device="talker", **query)]

    assert found(level=["error", "info"], order="desc", limit=1) == ["info", "error"]
    assert found(module="net", window="1h") == found(text="LINK") == ["error", "warn"]
    assert found(text="%") == ["warn"]
    assert found(until="2000-01-01") == []


def test_locations_and_the_devices_seen(server):
    names = ["at1", "at2", "at3"]
    for number, name in enumerate(names):
        server.ingest({"latitude": number, "longitude": 2.5}, "/where", name)
    found = server.wait_for_items("/api/locations", 3, device=names, limit=2)
    assert [(it["device_id"], it["latitude"]) for it in found] == [
        (it, int(it[2]) - 1) for it in names
    ]
    assert server.items("/api/locations", device="at2") == [found[1]]
    assert [it["device_id"] for it in server.items("/api/seen-devices", limit=2)][:3] == names


def test_what_a_store_refuses_becomes_a_reject(server):
    server.ingest({"latitude": 100, "longitude": 0}, "/where", "lost")
    (reject,) = server.wait_for_items("/api/rejects", 1, device="lost")
    assert reject["errors"][0]["field"] == "latitude"


def test_a_run_writes_to_the_store_of_a_running_server(server, folder):
    folder.pipeline({"destination": {"type": "lightdb-stream"}})
    folder.write("in.csv", "run\n1\n2\n")
    done = folder.command(f"run p.yaml -i in.csv --project {server.folder.path}")
    assert done.returncode == 0, done.stderr
    rows = [it["data"] for it in server.items("/api/stream") if it["device_id"] is None]
    assert rows == [{"run": "1"}, {"run": "2"}]
    assert ".rowlift" not in folder.names()


def nested(depth):
    return '{"filters":[' + '{"op":"or","filters":[' * depth + "]}" * depth + "]}"


@pytest.mark.parametrize(
    ("request_line", "body", "status", "code"),
    [
        ("GET stream?limit=10001", None, 422, "invalid_request"),
        ("GET stream?cursor=x", None, 400, "bad_cursor"),
        ("GET stream?since=soon", None, 400, "bad_query"),
        ("GET stream/latest?device=%00%ff", None, 404, "not_found"),
        ("GET stream/latest?device=d&path=a..b", None, 400, "bad_query"),
        ("GET logs?level=loud", None, 422, "invalid_request"),
        ("GET locations?cursor=ff", None, 400, "bad_cursor"),
        (f"GET live/stream?after={10**30}", None, 400, "bad_query"),
        ("GET state/nobody", None, 404, "not_found"),
        ("PUT state/bad", "5", 400, "not_a_record"),
        ("PUT state/bad/a", "{", 400, "malformed"),
        ("PUT state/%00/a", "1", 400, "bad_device_id"),
        pytest.param("PUT state/bad/a", json.dumps("x" * 2**20), 413, "too_large", id="large"),
        ("POST stream/query", '{"feilds": []}', 422, "invalid_request"),
        ("POST stream/query", '{"devices": ["\\ud800"]}', 422, "invalid_request"),
        ("POST stream/query", '{"since": "\\ud800"}', 400, "bad_query"),
        ("POST stream/query", '{"cursor": "\\ud800"}', 400, "bad_cursor"),
        ("POST stream/query", '{"timeBucket": "0s"}', 400, "bad_query"),
        (
            "POST stream/query",
            '{"filters":[{"op":"=","path":"a","value":1e999}]}',
            400,
            "bad_query",
        ),
        pytest.param("POST stream/query", nested(200), 400, "bad_query", id="deep"),
        pytest.param("POST stream/query", nested(400), 422, "invalid_request", id="deeper"),
        pytest.param("POST stream/query", nested(99_999), 400, "bad_request", id="deepest"),
    ],
)
def test_bad_requests(server, request_line, body, status, code):
    method, path = request_line.split()
    headers = {"Content-Type": "application/json"}
    answer = server.client.request(method, f"/api/{path}", content=body, headers=headers)
    assert (answer.status_code, answer.json()["code"]) == (status, code), answer.text


def test_the_description_matches_the_answers(server, database):
    import jsonschema

    for store in ROUTES.values():
        put(database, message({"latitude": 1, "longitude": 2}, "described"), to=store)
    described = server.get("/openapi.json").json()
    for path in "stream", "stream/latest", "logs", "locations", "seen-devices":
        content = described["paths"][f"/api/{path}"]["get"]["responses"]["200"]["content"]
        schema = content["application/json"]["schema"] | {"components": described["components"]}
        asked = {} if path == "seen-devices" else {"device": "described"}
        jsonschema.validate(server.get(f"/api/{path}", params=asked).json(), schema)
        with pytest.raises(jsonschema.ValidationError):
            jsonschema.validate({"items": [{}], "next": None}, schema)
    live = described["paths"]["/api/live/logs"]["get"]["responses"]["200"]
    assert list(live["content"]) == ["text/event-stream"]


@pytest.mark.parametrize(
    ("method", "address", "fix"),
    [
        ("get", "/api/stream?device_id=d1", 'rename it to "device"'),
        ("get", "/api/live/logs?levels=error", 'rename it to "level"'),
        ("get", "/api/rejects?step=a", "use pipeline, device, limit, cursor"),
        ("post", "/api/rejects/replay?pipeline=s", "it takes none"),
        ("delete", "/api/state/d1?path=a", "it takes none"),
    ],
)
def test_an_unknown_parameter_does_not_widen_a_request(server, method, address, fix):
    answer = getattr(server, method)(address)
    assert answer.status_code == 422
    assert answer.json()["fix"].startswith(fix)


def test_a_body_that_is_not_marked_as_json_is_told_so(server):
    form = {"Content-Type": "application/x-www-form-urlencoded"}
    answer = server.post("/api/stream/query", content=b"{}", headers=form)
    assert (answer.status_code, answer.json()["message"]) == (422, "the body is not marked as JSON")


def test_a_stores_reject_names_its_field(server):
    server.ingest(b'{"lat": 1}', "/where", "nowhere")
    (reject,) = server.wait_for_items("/api/rejects", 1, device="nowhere")
    assert reject["reason"].startswith("latitude is missing")
