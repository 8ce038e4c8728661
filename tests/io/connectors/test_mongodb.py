import json
import uuid
from contextlib import closing
from datetime import datetime
from decimal import Decimal

import pytest

from rowlift.model.delivery import Outage
from rowlift.model.errors import PipelineError
from rowlift.model.messages import CBOR, Message
from tests.io.connectors.brokers import writer_of
from tests.services import servers

pymongo = pytest.importorskip("pymongo")
SERIES = {"time_field": "at", "meta_field": "from"}
BOTH_KINDS = pytest.mark.parametrize("kind", [{}, SERIES], ids=["plain", "series"])


@pytest.fixture
def collection(mongodb):
    with pymongo.MongoClient(mongodb.url) as client:
        yield client["test"][uuid.uuid4().hex]


@pytest.fixture
def send(folder, mongodb, collection):
    """Gives the code of each refusal, by position."""

    def send(*messages, **more):
        place = {"conn_str": mongodb.url, "database": "test", "collection": collection.name}
        messages = [
            Message(it.encode(), id=str(n)) if isinstance(it, str) else it
            for n, it in enumerate(messages)
        ]
        with closing(writer_of(folder, "mongodb", **place, **more)) as writer:
            refusals = writer.send(messages)
        assert not any(it.retry for it in refusals), refusals
        return {it.position: it.problem.code for it in refusals}

    return send


def stored(collection, kind):
    return [it["data"] if kind else it for it in collection.find({}, {"_id": False})]


def test_a_time_series_has_the_document_of_golioth(send, collection):
    message = Message(b"[1]", device="d1", time=1_700_000_000_123_999_999, id="e", project="p1")
    assert send(message, **SERIES) == {}
    assert collection.find_one() == {
        "_id": message.key,
        "data": [1],
        "at": datetime(2023, 11, 14, 22, 13, 20, 123000),
        "from": {"device_id": "d1", "project_id": "p1"},
    }
    assert collection.options()["timeseries"]["metaField"] == "from"
    assert send("2", **SERIES) == {}
    assert collection.count_documents({}) == 2


def test_a_repeat_is_stored_once_and_a_clash_is_a_reject(send, collection):
    collection.create_index("u", unique=True)
    first = '{"u": 1}', '{"u": 2, "_id": 7}'
    assert send(*first) == send(*first) == {}
    clashes = '{"u": 3, "_id": 7}', '{"u": 1}', '{"_id": [1]}'
    assert send(*first, *clashes, '{"u": 4}') == {2: "duplicate", 3: "duplicate", 4: "refused"}
    assert stored(collection, {}) == [{"u": 1}, {"u": 2}, {"u": 4}]
    assert collection.find_one(7)["u"] == 2


@BOTH_KINDS
def test_operators_and_dots_stay_data(send, collection, kind):
    record = {"$set": {"$ne": 1}, "a.b": {"$date": 0, "$oid": "x"}, "": {"$ref": "c", "$id": 1}}
    assert send(json.dumps(record), **kind) == {}
    (found,) = stored(collection, kind)
    assert found | {"": found[""].as_doc()} == record


@BOTH_KINDS
@pytest.mark.parametrize(
    ("text", "type"),
    [
        ("9223372036854775807", "long"),
        ("-9223372036854775809", "decimal"),
        ("1.10", "double"),
        ("0.30000000000000004", "double"),
        ("0.12345678901234567890123", "decimal"),
        ("1E+400", "decimal"),
        ("1.5e-400", "decimal"),
    ],
)
def test_a_number_keeps_its_value(send, collection, kind, text, type):
    assert send(f'{{"a": [{text}]}}', **kind) == {}
    assert Decimal(str(stored(collection, kind)[0]["a"][0])) == Decimal(text)
    assert collection.count_documents({"data.a" if kind else "a": {"$type": type}}) == 1


@BOTH_KINDS
def test_what_bson_cannot_hold_is_one_reject(send, collection, kind):
    bad = {
        '{"a\\u0000": 1}': "unwritable",
        '{"a": %s}' % ("1" * 35): "unwritable",
        '{"a": 1e99999999999999999999}': "unwritable",
        '{"a":' * 150 + "1" + "}" * 150: "nesting",
        '{"a": 1, "a": 2}': "repeated_key",
        "{": "malformed",
        Message(b"\xa0", CBOR): "content_type",
    }
    assert send(*bad, '{"a": 1}', **kind) == dict(enumerate(bad.values()))
    assert stored(collection, kind) == [{"a": 1}]


def test_a_wrong_password_is_tried_once(folder, mongodb, collection):
    def failures():
        log = collection.database.client.admin.command("getLog", "global")["log"]
        lines = [it for it in log if "Failed to authenticate" in it and '"once"' in it]
        return len({json.loads(it)["ctx"] for it in lines})

    place = {"conn_str": f"mongodb://once:x@{mongodb.address}", "database": "d", "collection": "c"}
    writer = writer_of(folder, "mongodb", **place, **SERIES)
    with closing(writer), pytest.raises(Outage, match="Authentication failed") as caught:
        writer.send([Message(b"{}", id="e")])
    assert (caught.value.denied, failures()) == (True, 1)


def test_a_wrong_password_is_not_shown(folder, mongodb, monkeypatch):
    monkeypatch.setenv("MONGO", f"mongodb://ann:p%40ss-word@{mongodb.address}")
    place = {"conn_str": "$MONGO", "database": "d", "collection": "c"}
    folder.pipeline({"destination": {"type": "mongodb", "parameters": place}})
    folder.write("in.jsonl", [{"a": 1}])
    done = folder.command("run p.yaml -i in.jsonl --retry-for 0.1")
    assert done.returncode == 1
    assert "Authentication failed" in done.stderr
    assert "ss-word" not in done.stderr


@pytest.mark.parametrize(
    ("more", "cause"),
    [
        ({"conn_str": "localhost"}, "start with mongodb://"),
        ({"conn_str": "mongodb://127.0.0.1/?w=0"}, "w=0"),
        ({"conn_str": "mongodb://127.0.0.1:port"}, "conn_str that is malformed"),
        ({"conn_str": "mongodb://ann:p@ss@127.0.0.1"}, "conn_str that is malformed"),
        ({"conn_str": "mongodb://"}, "conn_str that is malformed"),
        ({"database": "a.b"}, "database's name"),
        ({"meta_field": "m"}, 'needs "time_field"'),
        ({"time_field": "data"}, 'this "time_field"'),
        ({"time_field": "t", "meta_field": "t"}, 'this "meta_field"'),
    ],
)
def test_bad_parameters_are_named(folder, more, cause):
    place = {"conn_str": "mongodb://127.0.0.1", "database": "d", "collection": "c"}
    with pytest.raises(PipelineError, match=cause):
        writer_of(folder, "mongodb", **place | more)


@pytest.fixture(scope="module")
def insert_only():
    """A collection as its owner sees it, and the address of an account that may only insert."""
    with servers.mongodb("--auth") as service:
        with pymongo.MongoClient(service.url) as first:
            first.admin.command("createUser", "owner", pwd="x", roles=["root"])
        with pymongo.MongoClient(f"mongodb://owner:x@{service.address}") as owner:
            rights = [{"resource": {"db": "d", "collection": ""}, "actions": ["insert"]}]
            owner.admin.command("createRole", "feeder", privileges=rights, roles=[])
            owner.admin.command("createUser", "feed", pwd="x", roles=["feeder"])
            yield owner["d"], f"mongodb://feed:x@{service.address}"


def test_a_duplicate_does_not_stop_an_account_that_may_only_insert(folder, insert_only):
    database, address = insert_only
    database["c"].create_index("u", unique=True)
    payloads = b'{"u": 1}', b'{"u": 1}', b'{"u": 2, "_id": 7}', b'{"u": 3, "_id": 7}'
    messages = [Message(it, id=str(n)) for n, it in enumerate(payloads)]
    place = {"conn_str": address, "database": "d", "collection": "c"}
    with closing(writer_of(folder, "mongodb", **place)) as writer:
        assert [(it.position, it.retry) for it in writer.send(messages)] == [(1, False), (3, False)]
        assert [it.problem.code for it in writer.send(messages[:2])] == ["duplicate"]
    assert stored(database["c"], {}) == [{"u": 1}, {"u": 2}]


def test_an_account_that_may_only_insert_writes_a_time_series(folder, insert_only):
    database, address = insert_only
    database.create_collection("s", timeseries={"timeField": "at", "metaField": "from"})
    place = {"conn_str": address, "database": "d", "collection": "s"}
    with closing(writer_of(folder, "mongodb", **place, **SERIES)) as writer:
        assert writer.send([Message(b"1", id="e")]) == []
    assert stored(database["s"], SERIES) == [1]


def test_a_time_series_stores_a_repeat_after_a_restart_once(send, collection):
    assert send("1", "2", **SERIES) == send("1", "2", "3", **SERIES) == {}
    assert sorted(stored(collection, SERIES)) == [1, 2, 3]


def test_a_time_series_stores_a_retry_once(folder, mongodb, collection, monkeypatch):
    insert = pymongo.collection.Collection.insert_many

    def unanswered(*arguments, **options):
        insert(*arguments, **options)
        raise pymongo.errors.AutoReconnect("connection closed")

    messages = [Message(b"%d" % n, time=n * 10**9, id=str(n)) for n in range(4)]
    place = {"conn_str": mongodb.url, "database": "test", "collection": collection.name}
    with closing(writer_of(folder, "mongodb", **place, **SERIES)) as writer:
        assert writer.send(messages[:1]) == []
        with monkeypatch.context() as patch, pytest.raises(Outage):
            patch.setattr(pymongo.collection.Collection, "insert_many", unanswered)
            writer.send(messages[1:3])
        assert writer.send(messages[1:]) == []
    assert sorted(stored(collection, SERIES)) == [0, 1, 2, 3]
