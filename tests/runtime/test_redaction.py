"""What a failing destination says reaches no summary or log with a secret or concealed value."""

import pytest

from rowlift.io.connectors.aws import SqsWriter
from rowlift.model.delivery import Outage
from rowlift.model.errors import RunError
from rowlift.model.flow import MessageSink
from rowlift.runtime.delivery.redaction import without_answer
from tests.io.net.stub import Stub, answer

CARD = "4111-1111"
MASK = {"fields": {"card": {"type": "mask"}}}


def failure(folder, *steps):
    folder.write("in.jsonl", [{"card": CARD}])
    folder.pipeline(*steps)
    with pytest.raises(RunError) as raised:
        folder.run("in.jsonl", "out.jsonl")
    return str(raised.value)


@pytest.mark.parametrize("error", [Outage(f"{CARD} is bad", denied=True), KeyError(CARD)])
def test_a_plugins_failure_quotes_no_concealed_value(folder, monkeypatch, error):
    class Plugin(MessageSink):
        def __init__(self, *_):
            pass

        def send(self, messages):
            raise error

    from rowlift.catalog import Catalog

    opened = Catalog.open_sink

    def open_sink(self, endpoint, *rest, **named):
        return Plugin() if endpoint.type == "webhook" else opened(self, endpoint, *rest, **named)

    monkeypatch.setattr(Catalog, "open_sink", open_sink)
    hook = {"destination": {"type": "webhook", "parameters": {"url": "http://127.0.0.1:9"}}}
    said = failure(folder, hook, MASK)
    assert CARD not in said and "left out" in said


@pytest.mark.parametrize(
    ("cause", "kept"),
    [
        (f"cannot write to q: InvalidMessageContents: {CARD}", "to q: InvalidMessageContents ("),
        (f"cannot send to Event Hubs: bad body {CARD}", "cannot send to Event Hubs ("),
        ("cannot connect to the server: Connection refused", "server: Connection refused"),
    ],
)
def test_of_a_services_answer_only_its_code_is_kept(cause, kept):
    said = without_answer(cause, SqsWriter.__new__(SqsWriter))
    assert CARD not in said and kept in said


def test_credentials_that_are_no_named_secret_are_hidden_too(folder, monkeypatch):
    monkeypatch.setenv("AWS_SESSION_TOKEN", "from-the-environment")
    with Stub() as stub:
        stub.respond = lambda request: answer(401, b"spelt-out, from-the-environment")
        parameters = {"url": stub.url, "headers": {"X-Api-Key": "spelt-out"}}
        said = failure(folder, {"destination": {"type": "webhook", "parameters": parameters}})
    assert "401: ***, ***" in said
