"""What is particular to each cloud destination. tests/io/delivery has what they share."""

import json
import re
import subprocess
import sys
from contextlib import closing
from uuid import uuid4

import cbor2
import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from rowlift.io.connectors.object_stores import object_name
from rowlift.model.delivery import Outage
from rowlift.model.errors import PipelineError
from rowlift.model.messages import BINARY, CBOR, Message
from tests.io.delivery.drivers import ingest, serving
from tests.io.delivery.targets import clouds
from tests.io.net.stub import Stub, answer, writer
from tests.services import cloud_clients as clients

ARN = "arn:aws:kinesis:us-east-1:123456789012:stream/s"
HUB = "Endpoint=sb://127.0.0.1:9/;SharedAccessKeyName=a;SharedAccessKey=hunter2"


def message(payload=b"{}", **more):
    return Message(payload, **{"device": "d1", "id": str(uuid4())} | more)


def sent(key, messages, **parameters):
    with closing(writer(key, **parameters)) as opened:
        refusals = opened.send(messages)
    return [(it.position, it.problem.code, it.retry, it.after) for it in refusals]


@pytest.mark.parametrize("example", [0, 1])
def test_the_examples_of_golioths_page_run_as_printed(shared, pubsub, server, example):
    page = (shared / "originals" / "golioth-transformers.txt").read_text()
    server.pipeline("p", re.findall(r"(?m)^steps:\n(?: .*\n?)+", page)[example])
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(clients, "PROJECT", project := f"project-{example}")
        topic = clients.PubSubTopic(pubsub, "cool-topic")
    key = json.dumps(json.loads(clients.service_account()) | {"project_id": project})
    server.start(env={"GCP_SERVICE_ACCOUNT": key, "PUBSUB_EMULATOR_HOST": pubsub.address})
    server.ingest(cbor2.dumps({"temp": 21}), "/sensor", content_type=CBOR).raise_for_status()
    with topic:
        [event] = server.wait_for(topic.events)
    assert (event["source"], event["type"]) == ("d1", "io.golioth.data.v1/.s/sensor")
    assert (event["data"]["data"], event["data"]["device_id"]) == ({"temp": 21}, "d1")
    [stored] = server.wait_for_items("/api/stream", 1)
    assert stored["data"] == (event["data"] if example else {"temp": 21})


def test_a_missing_topic_is_an_outage(pubsub):
    with pytest.raises(Outage, match="NotFound"):
        sent("gcp-pubsub", [message()], topic="projects/p/topics/none", endpoint=pubsub.url)


def test_sqs_tells_a_bad_entry_from_one_to_try_again():
    failed = [
        {"Id": "0", "Code": "InvalidMessageContents", "SenderFault": True},
        {"Id": "2", "Code": "InternalError", "SenderFault": False},
        {"Id": "3", "Code": "KMS.AccessDeniedException", "SenderFault": True},
    ]
    messages = [message('"\uffff"'.encode(), device=f"é {n}") for n in range(4)]
    with Stub(lambda _: answer(200, json.dumps({"Failed": failed}).encode())) as stub:
        where = {"url": f"{stub.url}/1/q.fifo", "endpoint": stub.url, **clients.AWS_KEYS}
        assert sent("aws-sqs", messages, **where) == [
            (0, "refused", False, None),
            (2, "refused", True, None),
            (3, "refused", True, 0),
        ]
    entries = json.loads(stub.bodies[0])["Entries"]
    assert [it["MessageDeduplicationId"] for it in entries] == [it.key for it in messages]
    assert len({re.fullmatch("[!-~]{1,128}", it["MessageGroupId"])[0] for it in entries}) == 4
    assert '"data":"\\uffff"' in entries[0]["MessageBody"]


def test_kinesis_sends_again_only_the_records_that_failed():
    results = [{}, {"ErrorCode": "ProvisionedThroughputExceededException"}]
    results += [{"ErrorCode": "InternalFailure"}]
    with Stub(lambda _: answer(200, json.dumps({"Records": results}).encode())) as stub:
        where = {"stream_arn": ARN, "endpoint": stub.url, **clients.AWS_KEYS}
        refusals = sent("aws-kinesis", [message(device=it) for it in "abc"], **where)
        assert refusals == [(1, "refused", True, 0), (2, "refused", True, None)]
        assert [it["PartitionKey"] for it in json.loads(stub.bodies[0])["Records"]] == list("abc")
        denial = {"__type": "InvalidSignatureException", "message": "No match.\ntoken:hunter2"}
        stub.script(answer(400, json.dumps(denial).encode()))
        with pytest.raises(Outage, match=r"No match\.$") as caught:
            sent("aws-kinesis", [message()], **where)
    assert (caught.value.denied, len(stub.requests)) == (True, 2)


def test_event_hubs_fills_batches_to_the_links_limit(folder):
    with clouds.EventHubs.opened(None, folder.path) as target:
        records = [{"n": n, "text": "x" * 100_000} for n in range(5)]
        target.go_down()
        with serving(target, target.gated_parameters()) as server:
            for record in records:
                ingest(server, record)
            server.wait_for(target.was_missed)
            target.come_back()
            server.wait_for(lambda: target.count() >= 5)
    assert target.received() == records
    assert len({it.path for it in target.batches}) == 1
    assert max(len(json.loads(it.body)) for it in target.batches) == 2


@pytest.mark.parametrize("kind", [clouds.S3, clouds.BlobStorage])
def test_two_payloads_of_one_event_are_both_kept_once(request, folder, kind):
    first = message(b"1", device="../a b", id="e", via="p/0")
    second = replace(first, payload=b"2", content_type=BINARY, via="p/1")
    with kind.opened(request.getfixturevalue(kind.server), folder.path) as target:
        for batch in [first], [second, first], [second]:
            assert sent(kind.type, batch, **target.gated_parameters()) == []
    plain, other = target.bucket.names()
    assert (plain, other.partition(".")[0]) == ("%2E%2E%2Fa b/e",) * 2
    for name, it in (plain, first), (other, second):
        stored = target.bucket.store.get(name)
        assert (stored.attributes["Content-Type"], stored.bytes()) == (it.content_type, it.payload)


def test_a_store_that_fails_one_object_takes_the_others():
    def respond(request):
        status = {b"500": 500, b"413": 413}.get(request.body, 200)
        return answer(status, ETag='"1"')

    with Stub(respond) as stub, pytest.MonkeyPatch.context() as patch:
        patch.setattr(handler := stub.RequestHandlerClass, "do_PUT", handler.do_POST, False)
        where = {"name": "b", "endpoint": stub.url, "service_account": clients.service_account()}
        messages = [message(b"1"), message(b"500"), message(b"413"), message(id="x" * 1000)]
        assert sorted(sent("gcp-cloud-storage", messages, **where)) == [
            (1, "refused", True, None),
            (2, "too_large", False, None),
            (3, "too_large", False, None),
        ]
    assert [it.headers["x-goog-if-generation-match"] for it in stub.requests] == ["0"] * 3


def test_given_keys_and_endpoint_win_over_the_environments(s3, monkeypatch):
    bucket = clients.Bucket("s3", s3, f"b{uuid4().hex}")
    monkeypatch.setenv("AWS_ENDPOINT_URL_S3", "http://127.0.0.1:9")
    monkeypatch.setenv("AWS_SESSION_TOKEN", "of-another-account")
    where = {"name": bucket.name, "endpoint": s3.url, **clients.AWS_KEYS}
    assert sent("aws-s3", [message(id="e")], **where) == []
    assert bucket.names() == ["d1/e"]
    with pytest.raises(Outage, match="403") as caught:
        sent("aws-s3", [message()], **where | {"access_secret": "wrong"})
    assert caught.value.denied


@given(*[st.text("./\\%a\0\n é", min_size=1)] * 2)
def test_a_name_has_two_harmless_parts_that_give_the_device_and_id_back(device, id):
    from urllib.parse import unquote

    name = object_name(message(device=device, id=id))
    assert [unquote(it) for it in name.split("/")] == [device, id]
    assert not re.search(r"\.\.|[\\\0\n]|(^|/)\.|\.(/|$)", name)


BROKEN_KEY = json.dumps({"private_key": "hunter2", "client_email": "a", "token_uri": "b"})
NOWHERE = "https://127.0.0.1:9"


@pytest.mark.parametrize(
    ("key", "parameters"),
    [
        ("gcp-pubsub", {"topic": "abc", "service_account": "hunter2"}),
        ("gcp-pubsub", {"topic": "abc", "service_account": BROKEN_KEY}),
        ("gcp-cloud-storage", {"name": "b", "service_account": BROKEN_KEY}),
        ("azure-blob-storage", {"container": "c", "conn_str": "hunter2"}),
        ("azure-blob-storage", {"container": "c", "conn_str": "AccountName=a;AccountKey=hunter2"}),
        (
            "azure-blob-storage",
            {"container": "c", "conn_str": "AccountName=a;SharedAccessSignature=sig=hunter2"},
        ),
        ("azure-event-hubs", {"topic": "t", "conn_str": "SharedAccessKey=hunter2"}),
        ("azure-event-hubs", {"topic": "t", "conn_str": HUB}),
        ("aws-sqs", {"url": NOWHERE, "access_secret": "hunter2"}),
    ],
)
def test_no_error_shows_a_key(key, parameters, caplog):
    with pytest.raises((Outage, PipelineError)) as caught:
        sent(key, [message()], endpoint=NOWHERE, **parameters)
    assert "hunter2" not in str(caught.value) + caplog.text


def test_check_needs_no_client_and_a_run_names_the_extra(folder):
    destinations = {
        "aws-kinesis": {"stream_arn": ARN},
        "aws-sqs": {"url": NOWHERE},
        "aws-s3": {"name": "b"},
        "gcp-pubsub": {"topic": "abc"},
        "gcp-cloud-storage": {"name": "b"},
        "azure-event-hubs": {"conn_str": HUB, "topic": "t"},
        "azure-blob-storage": {"container": "c"},
    }
    folder.pipeline(
        *({"destination": {"type": k, "parameters": v}} for k, v in destinations.items())
    )
    folder.write("in.jsonl", [{"a": 1}])
    code = "import sys; sys.modules |= dict.fromkeys(['boto3', 'obstore', 'google', 'azure'])"
    code += "; from rowlift.cli import main; main()"

    def without_clients(line):
        command = [sys.executable, "-c", code, *line.split()]
        return subprocess.run(command, cwd=folder.path, capture_output=True, text=True)

    assert without_clients("check p.yaml").returncode == 0
    assert "pip install '.[aws]'" in without_clients("run p.yaml -i in.jsonl").stderr
