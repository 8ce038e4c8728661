import json

import pytest

from rowlift.catalog.declaration import Rejected, entries_in
from rowlift.model.errors import PipelineError, RunError
from rowlift.model.messages import BINARY, JSON, TEXT, Message
from rowlift.steps import transforms
from tests.io.net.stub import HANG_UP, answer
from tests.steps.payloads.support import problem, transformer

QUESTION = Message(b'{"q":1.10}', device="d1", id="e1")
PLACE = answer(200, b'{"location":{"lat":59.91,"lng":10.75},"accuracy":39.2}')
CELL = {"type": "nbiot", "mcc": 242, "mnc": 1, "id": 17}


@pytest.fixture(autouse=True)
def no_waiting(monkeypatch):
    monkeypatch.setattr("rowlift.model.backoff.FIRST_WAIT", 0.001)


@pytest.fixture
def post(folder, stub):
    """Runs records through webhook steps, and gives the output and the rejects' codes."""

    def run(records, *paths, overrides=(), embed=False, **keys):
        each = ({"url": stub.url + path, "embed": embed} for path in paths or ["/"])
        folder.pipeline(
            *({"transformer": {"type": "webhook", "parameters": it, **keys}} for it in each)
        )
        folder.write("in.jsonl", records)
        folder.run("in.jsonl", "out.jsonl", *overrides, retry_for=0.05)
        codes = [it["errors"][0]["code"] for it in folder.records("rejects.jsonl")]
        return folder.records("out.jsonl"), codes

    return run


def scan(**entries):
    return Message(json.dumps(entries).encode())


@pytest.mark.parametrize(
    ("key", "example"),
    [(it.key, one) for it in entries_in(transforms) if it.calls_out for one in it.examples],
    ids=lambda it: it if isinstance(it, str) else it.title,
)
def test_the_examples(stub, key, example):
    def capitals(request):
        return answer(200, request.body.upper(), Content_Type=request.headers["Content-Type"])

    stub.respond = capitals if key == "webhook" else lambda request: PLACE
    transform = transformer(key, **example.parameters | {"url": stub.url})
    if isinstance(example.gives, Rejected):
        assert problem(transform, example.given).code == example.gives.code
    else:
        assert transform(example.given) == example.gives


@pytest.mark.parametrize(
    ("headers", "embed", "payload", "kind"),
    [
        ({"Content_Type": "Application/JSON; charset=utf-8"}, False, b"2.50", JSON),
        ({"Content_Type": JSON}, True, b'{"input":{"q":1.10},"output":2.50}', JSON),
        ({"Content_Type": TEXT}, True, b"2.50", TEXT),
        ({}, False, b"2.50", BINARY),
    ],
)
def test_the_answer_takes_the_payloads_place(stub, headers, embed, payload, kind):
    stub.script(answer(200, b"2.50", **headers))
    result = transformer("webhook", url=stub.url, embed=embed, headers={"A": "b"})(QUESTION)
    assert result == Message(payload, kind, "d1", id="e1")
    (request,) = stub.requests
    assert request.body == QUESTION.payload
    assert (request.headers["Ce-Source"], request.headers["A"]) == ("d1", "b")


def test_retries_share_a_key_that_another_step_does_not(stub, post):
    stub.script(HANG_UP, answer(429, Retry_After=0), answer(200, b'{"q":1}', Content_Type=JSON))
    assert post([{"q": 1}], "/a", "/b") == ([{"q": 1}], [])
    *tries, other = (it.headers["Idempotency-Key"] for it in stub.requests)
    assert len(tries) == 3 and len(set(tries)) == 1 and other not in tries


@pytest.mark.parametrize(
    ("reply", "code", "tries"),
    [
        (answer(500), "http_500", 3),
        (HANG_UP, "unavailable", 3),
        (answer(200, b"cut", Content_Length=9, Connection="close"), "unavailable", 3),
        (answer(429, Retry_After=3600), "unavailable", 1),
        (answer(401), "denied", 1),
        (answer(400), "http_400", 1),
        (answer(302, Location="/other"), "http_302", 1),
        (answer(204), "empty_answer", 1),
        (answer(200, b'1,"input":2', Content_Type=JSON), "bad_answer", 1),
        (answer(200, bytes(1001)), "too_large", 1),
    ],
)
def test_rejects(stub, post, reply, code, tries):
    stub.script(reply)
    assert post([{"q": 1}], overrides=["limits.message_bytes=1000"], embed=True) == ([], [code])
    assert len(stub.requests) == tries


def test_a_batch_is_one_array_each_way(stub, post):
    def inverses(request):
        asked = [it["q"] for it in json.loads(request.body)]
        given = [{"a": 4 / it} for it in asked if it]
        return answer(200, json.dumps(given).encode(), Content_Type=JSON)

    stub.respond = inverses
    out, codes = post([{"q": it} for it in (1, 2, 4, 0)], batch=2, embed=True)
    assert out == [{"input": {"q": it}, "output": {"a": 4 / it}} for it in (1, 2, 4)]
    assert codes == ["bad_answer"]
    assert [len(json.loads(it.body)) for it in stub.requests] == [2, 2, 1, 1]
    assert len({it.headers["Idempotency-Key"] for it in stub.requests}) == 4


def test_with_retries_a_server_that_is_down_fails_the_run(stub, post):
    stub.script(answer(503))
    assert post([{"q": 1}], retries=0) == ([], ["http_503"])
    assert len(stub.requests) == 1
    with pytest.raises(RunError, match="every call of step"):
        post([{"q": 1}], retries=1)


@pytest.mark.parametrize(("embed", "requests"), [(False, 2), (True, 6)])
def test_answers_are_cached_by_fields_of_the_payload(stub, post, embed, requests):
    def doubled(request):
        return answer(200, b'{"a":%d}' % (2 * json.loads(request.body)["q"]), Content_Type=JSON)

    stub.respond = doubled
    records = [{"id": it, "q": it % 2} for it in range(6)]
    answers = [{"a": 2 * it["q"]} for it in records]
    embedded = [{"input": a, "output": b} for a, b in zip(records, answers, strict=True)]
    for _ in range(2):
        out, _ = post(records, embed=embed, cache=["q"], concurrency=4)
        assert (out, len(stub.requests)) == (embedded if embed else answers, requests)


TOKEN = "k9/Zq+7w-long-token"


@pytest.mark.parametrize(
    ("secret", "more", "echo"),
    [
        (TOKEN, {"headers": {"X": "Bearer ${S}"}}, lambda it: json.dumps(dict(it.headers))),
        (TOKEN, {"headers": {"X": "$S"}}, lambda it: it.headers["X"].replace("/", "\\/")),
        ("Bearer hunter-two", {"headers": {"X": "$S"}}, lambda it: it.headers["X"].split()[1]),
        ("http://HOST/in/a1b2c3d4e5f6g7?x=1", {"url": "$S"}, lambda it: it.path.split("?")[0]),
        ("http://ann:hunter2@HOST/", {"url": "$S"}, lambda it: it.headers["Authorization"]),
    ],
)
def test_an_answer_that_echoes_a_secret_goes_no_further(stub, monkeypatch, secret, more, echo):
    monkeypatch.setenv("S", secret.replace("HOST", f"127.0.0.1:{stub.port}"))
    transform = transformer("webhook", **{"url": stub.url} | more)
    stub.respond = lambda request: answer(200, echo(request).encode())
    assert problem(transform, QUESTION).code == "secret_in_answer"
    harmless = f"Bearer of {stub.url}/in for ann, with a long-token".encode()
    stub.script(answer(200, harmless))
    assert transform(QUESTION).payload == harmless


def test_a_service_that_needs_the_area_code(stub):
    """Ichnaea leaves out a cell that has none, and then knows no place."""

    def ichnaea(request):
        cells = json.loads(request.body)["cellTowers"]
        return PLACE if any(it.get("locationAreaCode") == 5 for it in cells) else answer(404)

    stub.respond = ichnaea
    transform = transformer("location", url=stub.url)
    found = problem(transform, scan(cell=[CELL | {"lac": 6}, CELL]))
    assert (found.field, found.code) == ("cell[1].lac", "required")
    assert problem(transform, scan(cell=[CELL | {"lac": 6}])).code == "http_404"
    assert b"59.91" in transform(scan(cell=[CELL, CELL | {"lac": 5}])).payload


def test_a_question_of_place(stub, monkeypatch):
    monkeypatch.setenv("ROWLIFT_GEOLOCATION_URL", stub.url + "/v1/geolocate?key=k3y-of-mine")
    stub.script(PLACE, answer(404, b"nothing for k3y-of-mine"))
    wifi = {"mac": "0A-1b-2C-3d-4E-5f", "rssi": -70, "ssid": "home", "channel": 6}
    message = scan(cell=[CELL | {"lac": 3, "strength": -90}], wifi=[wifi])
    locate = transformer("location")
    assert locate(message).payload == b'{"latitude":59.91,"longitude":10.75,"accuracy":40}'
    assert stub.requests[0].path == "/v1/geolocate?key=k3y-of-mine"
    tower = {"radioType": "lte", "mobileCountryCode": 242, "mobileNetworkCode": 1, "cellId": 17}
    assert json.loads(stub.bodies[0]) == {
        "considerIp": False,
        "radioType": "lte",
        "cellTowers": [tower | {"locationAreaCode": 3, "signalStrength": -90}],
        "wifiAccessPoints": [
            {"macAddress": "0a:1b:2c:3d:4e:5f", "channel": 6, "signalStrength": -70}
        ],
    }
    assert problem(locate, message).message == "the server answered 404: nothing for ***"


@pytest.mark.parametrize(
    ("message", "field", "code"),
    [
        (Message(b"[]"), None, "no_networks"),
        (scan(cell=CELL), "cell", "type"),
        (scan(cell=[CELL | {"type": "gsm"}]), "cell[0].type", "type"),
        (scan(cell=[CELL, CELL | {"id": None}]), "cell[1].id", "required"),
        (scan(cell=[CELL | {"mcc": "242"}]), "cell[0].mcc", "type"),
        (scan(wifi=[{"mac": "home"}]), "wifi[0].mac", "type"),
    ],
)
def test_a_bad_scan_is_not_sent(stub, message, field, code):
    found = problem(transformer("location", url=stub.url), message)
    assert (found.field, found.code, stub.requests) == (field, code, [])


@pytest.mark.parametrize("body", [b"<p>", b"[]", b'{"location":{"lat":"1","lng":2},"accuracy":3}'])
def test_an_answer_without_a_place(stub, body):
    stub.script(answer(200, body))
    assert problem(transformer("location", url=stub.url), scan(cell=[CELL])).code == "bad_answer"


def test_there_is_no_default_service(monkeypatch):
    monkeypatch.delenv("ROWLIFT_GEOLOCATION_URL", raising=False)
    with pytest.raises(PipelineError, match="set url, or the environment variable"):
        transformer("location")
