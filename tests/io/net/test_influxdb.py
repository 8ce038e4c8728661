import json
import random

import pytest

from rowlift.model.delivery import Outage
from rowlift.model.errors import PipelineError
from rowlift.model.messages import Message
from tests.io.net.influx import Database
from tests.io.net.stub import answer, writer
from tests.support import row_step


def points(*payloads, device="d1"):
    texts = (it if isinstance(it, str) else json.dumps(it) for it in payloads)
    return [Message(it.encode(), device=device, project="p1", time=n) for n, it in enumerate(texts)]


@pytest.fixture
def database(influxdb):
    return Database(influxdb)


def version_2(stub, **more):
    """The stub holds no points to look up."""
    more = {"overwrite": True} | more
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


def test_a_point_does_not_overwrite_its_neighbour(database):
    together = [points(it)[0] for it in ({"a": 1}, {"b": 2}, {"a": 1}, {"b": 3})]
    (refusal,) = version_1(database).send(together)
    assert (refusal.position, refusal.problem.code) == (3, "same_point")
    assert [(it["a"], it["b"]) for it in database.points()] == [(1, 2)]


@pytest.mark.parametrize(("beside", "stored"), [(0, 0), (100, 100), (100, 12_000)])
def test_a_point_does_not_overwrite_one_from_before_a_restart(database, beside, stored):
    """The three sizes are looked up one by one, as a range, and one by one as the range is full."""

    def send(*payloads, others=()):
        opened = version_1(database, measurement='a b,"c', tags=["t,='\"x"])
        tagged = [points(it | {"t,='\"x": "' OR \\y"}, device="a b")[0] for it in payloads]
        return [(it.problem.code, it.problem.field) for it in opened.send([*tagged, *others])]

    others = points(*[{"n": 1}] * stored, device="other")
    first = {"s": 'x", y=1 \\\té', "a=b": 1, "big": 1.2345678901234567e20}, {"c": 1}
    assert send(*first, others=others) == []
    others = others[:beside] + others[-1:]
    assert send(*first, others=others) == []
    later = {"a=b": 2}, {"y": 2}, {"s": "x"}, {"c": True}
    assert send(*later, others=others) == [("same_point", name) for name in ("a=b", "s", "c")]
    (point,) = [it for it in database.points() if it["tags"]["device_id"] == "a b"]
    assert [point[it] for it in ("a=b", "y", "s", "c")] == [1, 2, first[0]["s"], 1]


def test_a_point_with_fewer_tags_is_another_point(database):
    opened = version_1(database, tags=["site"])
    assert opened.send(points({"v": 1, "site": "a"})) == opened.send(points({"v": 2})) == []
    assert len(database.points()) == 2


def test_a_retention_policy_has_its_own_points(database):
    database.query(f"CREATE RETENTION POLICY own ON {database.name} DURATION INF REPLICATION 1")
    own = version_1(database, bucket=f"{database.name}/own")
    assert version_1(database).send(points({"v": 1})) == own.send(points({"v": 2})) == []
    assert len(own.send(points({"v": 1}))) == 1


def test_overwriting_can_be_asked_for(database):
    for value in 1, 2:
        assert version_1(database, overwrite=True).send(points({"v": value})) == []
    assert [it["v"] for it in database.points()] == [2]


def test_a_mended_point_takes_the_place_of_a_refused_one(database):
    opened = version_1(database)
    assert opened.send(points({"v": 0}, device="d0")) == []
    assert len(opened.send(points({"v": "1"}))) == 1
    assert opened.send(points({"v": 1})) == []


def test_records_that_share_a_time_across_requests_are_rejects(database, folder):
    parameters = {"url": database.url, "api": "v1", "bucket": database.name, "measurement": "m"}
    folder.pipeline(
        row_step("transformer", "return [row, {'n': -1}] if row['n'] == 4999 else row"),
        {"destination": {"type": "influxdb", "parameters": parameters}},
    )
    folder.write("in.jsonl", [{"n": n} for n in range(5001)] + [{"n": "a\nb"}])
    folder.run("in.jsonl")
    assert [it["n"] for it in database.points()] == list(range(5001))
    rejects = [(it["line"], it["errors"][0]["code"]) for it in folder.records("rejects.jsonl")]
    assert rejects == [(5000, "same_point"), (5002, "unwritable")]


@pytest.mark.parametrize(
    "reply",
    [
        answer(403),
        answer(404),
        answer(200, b'{"results": [{"statement_id": 0, "error": "database not found: b"}]}'),
        answer(200, b'{"results": []}'),
        answer(200, b"<html>"),
    ],
)
def test_nothing_is_written_unless_the_stored_points_can_be_read(stub, reply):
    stub.script(reply)
    with pytest.raises(Outage, match="overwrite: true") as caught:
        version_2(stub, token="t", overwrite=False).send(points({"a": 1}))
    assert caught.value.denied == (reply[0] == 403)
    (request,) = stub.requests
    assert (request.path, request.headers["Authorization"]) == ("/query?db=b&epoch=ns", "Token t")


def test_a_missing_org_rejects_nothing(stub):
    stub.script(answer(400, b'{"code":"invalid","message":"Please provide either orgID or org"}'))
    with pytest.raises(Outage, match=r"either orgID or org.*check url, org"):
        version_2(stub).send(points(*({"n": n} for n in range(1000))))
    assert len(stub.requests) == 2


def test_a_bad_point_is_not_taken_for_a_bad_request(stub):
    empty = answer(400, b'{"code":"invalid","message":"writing requires points"}')
    bad = answer(400, b'{"code":"invalid","message":"unable to parse"}')
    stub.respond = lambda request: bad if request.body else empty
    assert [it.retry for it in version_2(stub).send(points({"a": 1}, {"a": 2}))] == [False] * 2


def test_no_name_is_both_a_tag_and_a_field(stub):
    payloads = [{"v": 1, "device_id": it, "project_id": "p1"} for it in ("7", 7, None, "8")]
    messages = [*points(*payloads, device="7"), *points(payloads[3], device=None)]
    (refusal,) = version_2(stub).send(messages)
    assert (refusal.position, refusal.problem.field) == (3, "device_id")
    assert stub.bodies[0].decode().splitlines() == [
        *(f"m,device_id=7,project_id=p1 v=1 {time}" for time in range(3)),
        "m,device_id=8,project_id=p1 v=1 0",
    ]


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


def test_a_clash_of_types_on_a_real_server(database):
    opened = version_1(database)
    assert opened.send(points({"v": 1}, device="d0")) == []
    (refusal,) = opened.send(points({"v": 2}, {"v": "three"}, {"v": 4.5}))
    assert refusal.position == 1 and "field type conflict" in refusal.problem.message
    assert [point["v"] for point in database.points()] == [1, 2, 4.5]


@pytest.mark.parametrize("overwrite", [False, True])
def test_a_missing_database_on_a_real_server(database, overwrite):
    with pytest.raises(Outage, match="database not found"):
        version_1(database, bucket="absent", overwrite=overwrite).send(points({"v": 1}))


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
