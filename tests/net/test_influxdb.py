import json
import random

import pytest

from rowlift.model.delivery import Outage
from rowlift.model.errors import PipelineError
from rowlift.model.messages import Message
from tests.net.influx import Database
from tests.net.stub import answer, writer
from tests.support import row_step


def points(*payloads, device="d1"):
    texts = (it if isinstance(it, str) else json.dumps(it) for it in payloads)
    return [Message(it.encode(), device=device, project="p1", time=n) for n, it in enumerate(texts)]


def version_2(stub, **more):
    return writer("influxdb", **{"url": stub.url, "bucket": "b", "measurement": "m"} | more)


def version_1(database, **more):
    more = {"bucket": database.name, "measurement": "m"} | more
    return writer("influxdb", url=database.url, api="v1", **more)


def test_a_request_to_version_2(stub):
    opened = version_2(stub, token="t0k==", bucket="a&b", org="o 1", tags=["at.site", "z"])
    payload = {"rpm": 9, "motor": {"v": [3.5, None, True]}, "at": {"site": "a b"}, "no": {}}
    assert opened.send(points(payload)) == []
    (request,) = stub.requests
    assert request.path == "/api/v2/write?bucket=a%26b&org=o+1&precision=ns"
    assert request.headers["Authorization"] == "Token t0k=="
    assert request.body == (
        b"m,at.site=a\\ b,device_id=d1,project_id=p1 rpm=9,motor.v.0=3.5,motor.v.2=true 0\n"
    )


def test_a_request_to_version_1(stub):
    version_2(stub, api="v1", token="me:pw", bucket="db/week").send(points({"a": 1}))
    (request,) = stub.requests
    assert request.path == "/write?db=db&rp=week"
    assert request.headers["Authorization"] == "Basic bWU6cHc="


@pytest.mark.parametrize(
    ("payload", "code"),
    [
        ("[1]", "not_a_record"),
        ("{", "malformed"),
        ({"a": None}, "no_fields"),
        ({"a": 2**53 + 1}, "lossy"),
        ({"a": 10**400}, "lossy"),
        ('{"a": 1e999}', "lossy"),
        ({"a.b": 1, "a": {"b": 2}}, "repeated_key"),
        ({"a": "x\ny"}, "unwritable"),
        ({"a": "é" * 40_000}, "too_large"),
        ({"k" * 70_000: 1}, "too_large"),
        ({"time": 1, "a": 2}, "unwritable"),
        ({"_a": 1}, "unwritable"),
        ({"a\\": 1}, "unwritable"),
        ({"k" * 50_000: [0] * 50_000}, "too_large"),
    ],
    ids=lambda it: str(it)[:20],
)
def test_what_a_point_cannot_hold(stub, payload, code):
    (refusal,) = version_2(stub).send(points(payload, {"ok": 1}))
    assert (refusal.position, refusal.problem.code, refusal.retry) == (0, code, False)
    assert stub.bodies == [b"m,device_id=d1,project_id=p1 ok=1 1\n"]


def test_a_point_does_not_overwrite_its_neighbour(stub):
    together = [points(it)[0] for it in ({"a": 1}, {"b": 2}, {"a": 1}, {"b": 3})]
    (refusal,) = version_2(stub).send(together)
    assert (refusal.position, refusal.problem.code) == (3, "same_point")


def test_a_point_does_not_overwrite_one_of_an_earlier_request(stub):
    opened, text = version_2(stub), 'x", y=1 \\'
    first = [points(it, device="a b")[0] for it in ({"s": text, "a=b": 1}, {"c": 1})]
    assert opened.send(first) == opened.send(first) == []
    assert opened.send(points(*[{"n": 1}] * 9_000, device="other")) == []
    later = [points(it, device="a b")[0] for it in ({"a=b": 2}, {"y": 2}, {"s": "x"}, {"c": 2})]
    refusals = [(it.problem.code, it.problem.field) for it in opened.send(later)]
    assert refusals == [("same_point", name) for name in ("a=b", "s", "c")]
    assert stub.bodies[-1] == b"m,device_id=a\\ b,project_id=p1 y=2 0\n"


def test_a_mended_point_takes_the_place_of_a_refused_one(stub):
    stub.script(answer(400), answer(204))
    opened = version_2(stub)
    assert len(opened.send(points({"v": "1"}))) == 1
    assert opened.send(points({"v": 1})) == []


def test_records_that_share_a_time_across_requests_are_rejects(stub, folder):
    parameters = {"url": stub.url, "bucket": "b", "measurement": "m"}
    folder.pipeline(
        row_step("transformer", "return [row, {'n': -1}] if row['n'] == 4999 else row"),
        {"destination": {"type": "influxdb", "parameters": parameters}},
    )
    folder.write("in.jsonl", [{"n": n} for n in range(5001)] + [{"n": "a\nb"}])
    folder.run("in.jsonl")
    assert sum(body.count(b"\n") for body in stub.bodies) == 5001
    rejects = [(it["line"], it["errors"][0]["code"]) for it in folder.records("rejects.jsonl")]
    assert rejects == [(5000, "same_point"), (5002, "unwritable")]


@pytest.mark.parametrize("status", [400, 413, 422])
def test_a_refused_batch_is_halved(stub, status):
    stub.respond = lambda request: answer(status if b"n=37 " in request.body else 204)
    (refusal,) = version_2(stub).send(points(*({"n": n} for n in range(64))))
    assert (refusal.position, refusal.retry, len(stub.requests)) == (37, False, 13)
    assert sum(body.count(b"\n") for body in stub.bodies if b"n=37 " not in body) == 63


def test_an_outage_while_halving(stub):
    stub.script(answer(400), answer(204), answer(503, Retry_After=5))
    refusals = version_2(stub).send(points(*({"n": n} for n in range(4))))
    assert [(it.position, it.retry, it.after) for it in refusals] == [(2, True, 5), (3, True, 5)]


@pytest.mark.parametrize("status", [401, 404, 429, 500, 503])
def test_outages(stub, status):
    stub.script(answer(status, Retry_After=5))
    with pytest.raises(Outage) as caught:
        version_2(stub).send(points({"a": 1}, "not JSON"))
    assert (caught.value.after, caught.value.denied) == (5, status == 401)


@pytest.mark.parametrize(
    "parameters",
    [{"measurement": "#m"}, {"measurement": "a\nb"}, {"tags": ["device_id"]}, {"token": "a\nb"}],
)
def test_bad_parameters(stub, parameters):
    with pytest.raises(PipelineError, match=f'cannot use this "{next(iter(parameters))}"'):
        version_2(stub, **parameters)


def test_a_clash_of_types_on_a_real_server(influxdb):
    database = Database(influxdb)
    opened = version_1(database)
    assert opened.send(points({"v": 1}, device="d0")) == []
    (refusal,) = opened.send(points({"v": 2}, {"v": "three"}, {"v": 4.5}))
    assert refusal.position == 1 and "field type conflict" in refusal.problem.message
    assert [point["v"] for point in database.points()] == [1, 2, 4.5]


def test_a_missing_database_on_a_real_server(influxdb):
    with pytest.raises(Outage, match="database not found"):
        version_1(Database(influxdb), bucket="absent").send(points({"v": 1}))


def test_any_text_comes_back_from_a_real_server_or_is_refused(influxdb):
    generator = random.Random(1)

    def text():
        return "".join(generator.choices("ab ,=\"\\#é'\r", [9, 9, *[3] * 8, 1], k=4))

    cases = [(text(), text(), text()) for _ in range(400)]
    messages = [
        Message(json.dumps({name: value}).encode(), device=device, time=n)
        for n, (device, name, value) in enumerate(cases)
    ]
    database = Database(influxdb)
    refusals = version_1(database, measurement='a b,c="d').send(messages)
    assert {it.problem.code for it in refusals} == {"unwritable"} and len(refusals) < 250
    refused = {it.position for it in refusals}
    assert sorted(database.points(), key=lambda it: it["time"]) == [
        {"measurement": 'a b,c="d', "tags": {"device_id": device}, "time": n, name: value}
        for n, (device, name, value) in enumerate(cases)
        if n not in refused
    ]
