"""What the object stores document and no emulator does, on stubs that answer as they say."""

import gzip
import json
import os
import re
from base64 import b64encode
from contextlib import closing
from hashlib import sha256
from urllib.parse import parse_qs

import pytest

import rowlift
from rowlift.io.files import objects
from rowlift.model.delivery import Outage
from rowlift.model.messages import Message
from tests.io.net.stub import Stub, answer, writer
from tests.services.cloud_clients import AWS_KEYS
from tests.services.servers import AZURE_ACCOUNT, AZURE_KEY

ABOUT = {"ETag": '"1"', "Last_Modified": "Mon, 01 Jan 2024 00:00:00 GMT"}


@pytest.fixture
def stub(monkeypatch):
    """One that takes every method, and says which in `request.headers`."""

    def handle(self):
        self.headers["Method"] = self.command
        if "Content-Length" not in self.headers:
            self.headers["Content-Length"] = "0"
        post(self)

    with Stub() as started:
        post = started.RequestHandlerClass.do_POST
        for method in "GET", "PUT", "POST":
            monkeypatch.setattr(started.RequestHandlerClass, f"do_{method}", handle, raising=False)
        yield started


def error(status, code):
    return answer(status, f"<Error><Code>{code}</Code><Message>No.</Message></Error>".encode())


def send(key, **parameters):
    with closing(writer(key, **parameters)) as opened:
        return opened.send([Message(b"{}", device="d1", id="e1")])


def to_azure(stub):
    account = f"AccountName={AZURE_ACCOUNT};AccountKey={AZURE_KEY};BlobEndpoint={stub.url}/a"
    return send("azure-blob-storage", container="c", conn_str=account)


def conflicts(code):
    """For an account that may write but not read."""
    denied = error(403, "AuthorizationPermissionMismatch")
    return lambda request: error(409, code) if request.headers["Method"] == "PUT" else denied


@pytest.mark.parametrize("code", ["ContainerBeingDeleted", "ContainerDisabled"])
def test_a_container_that_is_going_is_an_outage(stub, code):
    stub.respond = conflicts(code)
    with pytest.raises(Outage, match=code):
        to_azure(stub)


def test_only_a_conflict_over_the_name_says_that_an_object_is_stored(stub):
    stub.respond = conflicts("BlobAlreadyExists")
    assert to_azure(stub) == []
    stub.respond = conflicts("OperationNotAllowedInCurrentState")
    assert [it.retry for it in to_azure(stub)] == [True]
    stub.respond = conflicts("ConditionalRequestConflict")
    assert [it.retry for it in send("aws-s3", name="b", endpoint=stub.url, **AWS_KEYS)] == [True]


def with_object_lock(request):
    """A bucket with a default retention, which refuses data that comes without a checksum."""
    method = request.headers["Method"]
    if method == "GET":
        return error(404, "NoSuchKey")
    if method == "POST":
        return answer(200, b'<Result><UploadId>1</UploadId><ETag>"1"</ETag></Result>')
    digest = b64encode(sha256(request.body).digest()).decode()
    if request.headers["x-amz-checksum-sha256"] != digest:
        return error(400, "InvalidRequest")
    return answer(ETag='"1"', x_amz_checksum_sha256=digest)


def test_a_bucket_with_object_lock_takes_messages_and_outputs(stub, folder, monkeypatch):
    stub.respond = with_object_lock
    assert send("aws-s3", name="b", endpoint=stub.url, **AWS_KEYS) == []
    monkeypatch.setenv("AWS_ENDPOINT_URL", stub.url)
    folder.pipeline()
    folder.write("in.csv", "n\n1\n")
    done = folder.command("run p.yaml -i in.csv -o s3://b/out.csv")
    assert done.returncode == 0, done.stderr
    assert stub.bodies[-2] == b"n\n1\n"
    assert b"<ChecksumSHA256>" in stub.bodies[-1]


def test_the_checksum_can_be_left_out_for_a_store_that_lacks_it(stub, monkeypatch):
    monkeypatch.setenv("AWS_REQUEST_CHECKSUM_CALCULATION", "when_required")
    stub.script(answer(ETag='"1"'))
    assert send("aws-s3", name="b", endpoint=stub.url, **AWS_KEYS) == []
    assert "x-amz-checksum-sha256" not in stub.requests[0].headers


@pytest.fixture
def external_account(stub, folder):
    """Workload identity federation, with the stub as the service that exchanges tokens."""

    def respond(request):
        if request.path != "/token":
            authorized = request.headers["Authorization"] == "Bearer granted"
            return answer(ETag='"1"') if authorized else error(401, "AuthenticationRequired")
        if parse_qs(request.body.decode())["subject_token"] != ["hunter2"]:
            return answer(400, b'{"error": "invalid_grant", "error_description": "hunter3"}')
        return answer(200, b'{"access_token": "granted", "expires_in": 3600}')

    stub.respond = respond
    return json.dumps(
        {
            "type": "external_account",
            "audience": "pool",
            "subject_token_type": "urn:ietf:params:oauth:token-type:jwt",
            "token_url": f"{stub.url}/token",
            "credential_source": {"file": str(folder.write("subject", "hunter2"))},
        }
    )


def test_an_external_account_file_is_exchanged_for_a_token(
    stub, folder, external_account, monkeypatch
):
    where = {"name": "b", "endpoint": stub.url}
    assert send("gcp-cloud-storage", service_account=external_account, **where) == []
    file = folder.write("account.json", external_account)
    monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", str(file))
    assert send("gcp-cloud-storage", **where) == []
    assert [it.headers["Method"] for it in stub.requests] == ["POST", "PUT"] * 2


def test_a_refused_exchange_is_an_outage_that_quotes_nothing(stub, folder, external_account):
    folder.write("subject", "hunter3")
    with pytest.raises(Outage, match="credentials") as caught:
        send("gcp-cloud-storage", name="b", endpoint=stub.url, service_account=external_account)
    assert caught.value.denied
    assert "hunter" not in str(caught.value)


def transcoding(stored):
    """Cloud Storage unpacks such an object and ignores the range, unless gzip is accepted."""

    def respond(request):
        if "gzip" not in request.headers.get("Accept-Encoding", ""):
            return answer(200, gzip.decompress(stored), **ABOUT)
        start, last = map(int, re.findall(r"\d+", request.headers["Range"]))
        part = stored[start : last + 1]
        span = f"bytes {start}-{start + len(part) - 1}/{len(stored)}"
        return answer(206, part, Content_Range=span, Content_Encoding="gzip", **ABOUT)

    return respond


@pytest.mark.parametrize("name", ["in.csv", "in.csv.gz"])
def test_an_object_with_a_gzip_content_encoding_is_read(stub, folder, monkeypatch, name):
    values = [os.urandom(20).hex() for _ in range(100)]
    stub.respond = transcoding(gzip.compress("\n".join(["n", *values]).encode()))
    monkeypatch.setenv("STORAGE_EMULATOR_HOST", stub.url)
    monkeypatch.setattr(objects, "PART_BYTES", 1000)
    folder.pipeline()
    rowlift.load(folder.path / "p.yaml").run(f"gs://b/{name}", folder.path / "out.jsonl")
    assert [it["n"] for it in folder.records("out.jsonl")] == values
