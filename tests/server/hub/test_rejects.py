import json

from rowlift.io.store import embedded
from tests.io.net.stub import answer
from tests.server.hub.support import STREAM, numbered, received, webhook
from tests.support import row_step

BATCH = {"name": "split", "destination": {"type": "batch"}}
EVEN_ONLY = {"name": "check"} | row_step("transformer", "assert row['n'] % 2 == 0\nreturn row")


def test_a_reject_tells_where_and_why_and_keeps_the_original(site):
    site.pipeline("p", row_step("transformer", "return {'n': row['was']}"), EVEN_ONLY, STREAM)
    _, event, _ = site.send({"was": 0}, b'{ "was" : 1 }', b"not json", path="/a", device="d7")
    site.settle()

    odd, garbled = site.rejects()
    assert (odd.pipeline, odd.step, odd.errors[0].code) == ("p", "check", "exception")
    assert (odd.message.device, odd.message.path, odd.message.id) == ("d7", "/a", event)
    assert (odd.message.payload, garbled.message.payload) == (b'{ "was" : 1 }', b"not json")
    assert odd.time >= odd.message.time > 0
    assert (site.stored(), site.status("p").rejected) == ([{"n": 0}], 2)


def test_pages_and_filters(site):
    site.pipeline("p", EVEN_ONLY, STREAM, path="/p")
    site.send(*numbered(5), path="/nowhere")
    site.send({"n": 5}, path="/p", device="d2")
    site.settle()

    first = site.hub.rejects(None, 3)
    second = site.hub.rejects(first.next, 3)
    assert [json.loads(it.message.payload) for it in first.items + second.items] == numbered(6)
    assert second.next is None
    assert site.rejects(pipeline="p") == site.rejects(device="d2") == second.items[-1:]


def test_an_unmatched_message_is_a_reject_until_a_pipeline_takes_it(site):
    site.send({"n": 0}, path="/new")
    (reject,) = site.rejects()
    assert (reject.pipeline, reject.errors[0].code) == (None, "unmatched")
    assert site.hub.status().unmatched == 1
    assert (site.hub.replay(), site.rejects()) == (0, [reject])

    site.reloaded("p", lambda: site.pipeline("p", STREAM, path="/new"))
    assert site.hub.replay() == 1
    site.settle()
    assert (site.stored(), site.rejects()) == (numbered(1), [])
    assert site.query("SELECT * FROM originals") == []


def test_a_replay_repeats_no_delivery_that_succeeded(site, stub):
    site.pipeline("p", webhook(stub.url), EVEN_ONLY, STREAM)
    site.send(*numbered(4))
    site.settle()
    assert site.hub.replay() == 2
    site.settle()
    assert len(site.rejects()) == 2

    site.reloaded("p", lambda: site.pipeline("p", webhook(stub.url), STREAM))
    assert site.hub.replay(pipeline="other") == site.hub.replay(ids=[]) == 0
    assert site.hub.replay(ids=[site.rejects()[1].id]) == site.hub.replay(pipeline="p") == 1
    site.settle()
    assert received(stub) == [0, 1, 2, 3]
    assert [it["n"] for it in site.stored()] == [0, 2, 3, 1]


def test_a_refused_child_is_replayed_alone_and_under_the_same_key(site, stub):
    stub.respond = lambda request: answer(400 if json.loads(request.body)["n"] == 1 else 200)
    fan_out = row_step("transformer", "return [{'n': n} for n in range(row['count'])]")
    site.pipeline("p", fan_out, STREAM, webhook(stub.url))
    site.send({"count": 3})
    site.settle()
    (reject,) = site.rejects()
    assert (reject.step, reject.message.payload) == ("hook", b'{"count": 3}')

    stub.script(answer())
    assert site.hub.replay() == 1
    site.settle()
    assert (received(stub), site.stored()) == ([0, 1, 2, 1], numbered(3))
    keys = [it.headers["Idempotency-Key"] for it in stub.requests]
    assert keys[1] == keys[3] != keys[0]


def test_a_reject_whose_step_is_gone_is_not_replayed_into_nothing(site, stub):
    stub.script(answer(400))
    site.pipeline("p", STREAM, webhook(stub.url))
    site.send({"n": 0})
    site.settle()
    site.reloaded("p", lambda: site.pipeline("p", STREAM))
    assert (site.hub.replay(), len(site.rejects())) == (0, 1)


def test_what_an_embedded_store_refuses_is_a_reject_for_that_store_alone(site):
    site.pipeline("p", STREAM, {"name": "place", "destination": {"type": "location"}})
    site.send({"n": 0})
    site.settle()
    site.hub.replay()
    site.settle()
    (reject,) = site.rejects()
    assert (reject.step, reject.destinations, site.stored()) == ("place", ("place",), numbered(1))
    assert site.destination("place").rejected == 2


def test_batch_elements_reach_each_pipeline_once_or_become_rejects(site):
    decode = {"transformer": {"type": "cbor-to-json"}}
    site.pipeline("cbor", decode, BATCH, filter={"content_type": "application/cbor"})
    site.pipeline("json", BATCH, STREAM, filter={"path": "/a", "content_type": "application/json"})
    array = bytes.fromhex("82 a1616e00 a1616e01")
    site.send(array, path="/a", content_type="application/cbor")
    site.send(array, path="/b", content_type="application/cbor")
    site.settle()
    site.send(numbered(2, 2), path="/a")
    site.settle()

    assert site.stored() == numbered(4)
    lost = [(it.pipeline, it.step, json.loads(it.message.payload)) for it in site.rejects()]
    assert lost == [("cbor", "split", it) for it in numbered(2)]


def test_elements_that_are_only_ever_split_wait_for_a_pipeline_that_keeps_them(site):
    decode = {"transformer": {"type": "cbor-to-json"}}
    site.pipeline("cbor", decode, BATCH, filter={"content_type": "application/cbor"})
    site.pipeline("json", BATCH, filter={"content_type": "application/json"})
    site.send([{"n": 0}, [{"n": 1}]])
    site.send(bytes.fromhex("81 a1616e02"), content_type="application/cbor")
    site.settle()
    lost = [(it.errors[0].code, json.loads(it.message.payload)) for it in site.rejects()]
    assert sorted(lost, key=str) == [("unmatched", it) for it in numbered(3)]

    objects = row_step("filter", "return True")
    route = {"content_type": "application/json"}
    site.reloaded("keep", lambda: site.pipeline("keep", objects, STREAM, filter=route))
    assert site.hub.replay() == 3
    site.send(numbered(1, 3))
    site.settle()
    assert sorted(it["n"] for it in site.stored()) == [0, 1, 2, 3]
    assert site.rejects(pipeline="json") == []


def test_the_rejects_of_one_array_share_its_original(site):
    site.pipeline("p", BATCH, EVEN_ONLY, STREAM)
    site.send(numbered(200))
    site.settle()
    assert (len(site.rejects()), site.query("SELECT count(*) FROM originals")) == (100, [(1,)])
    site.reloaded("p", lambda: site.pipeline("p", BATCH, STREAM))
    assert site.hub.replay() == 100
    site.settle()
    assert sorted(it["n"] for it in site.stored()) == list(range(200))


def test_a_message_that_breaks_the_write_costs_only_itself(site, monkeypatch):
    def append(connection, config, messages, store=embedded.STORES["lightdb-stream"]):
        refusals = store(connection, config, messages)
        if any(it.payload == b'{"n": 2}' for it in messages):
            raise OverflowError("too far")
        return refusals

    monkeypatch.setitem(embedded.STORES, "lightdb-stream", append)
    site.pipeline("p", STREAM)
    site.send(*numbered(5))
    site.settle()
    assert [it["n"] for it in site.stored()] == [0, 1, 3, 4]
    assert [it.errors[0].message for it in site.rejects()] == ["OverflowError: too far"]


def test_only_a_retention_deletes_and_never_what_waits(site, stub):
    stub.script(answer(503))
    site.pipeline("p", EVEN_ONLY, STREAM, webhook(stub.url))
    site.send(*numbered(4))
    site.wait_for(lambda: site.destination().retried > 10)
    site.start(retention=3600)
    site.wait_for(lambda: site.destination().retried > 10)
    assert (len(site.stored()), len(site.rejects())) == (2, 2)

    site.start(retention=0.001)
    site.wait_for(lambda: not site.stored() and not site.rejects())
    stub.script(answer())
    site.settle()
    assert received(stub)[-2:] == [0, 2]
    assert site.query("SELECT * FROM originals") == []


def test_a_replay_finds_its_destination_when_unnamed_steps_have_moved(site, stub):
    stub.respond = lambda request: answer(400 if request.path == "/b" else 200)
    first, second = ({"destination": webhook(stub.url + it)["destination"]} for it in ("/a", "/b"))
    site.pipeline("p", first, second)
    site.send({"n": 0})
    site.settle()
    stub.script(answer())
    site.reloaded("p", lambda: site.pipeline("p", EVEN_ONLY, first, second))
    assert site.hub.replay() == 1
    site.settle()
    assert sorted(it.path for it in stub.requests) == ["/a", "/b", "/b"]
