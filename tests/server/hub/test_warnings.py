"""What the hub says of a pipeline that runs, but may not do what was meant."""

import pytest

from rowlift.server.hub import router
from tests.io.net.stub import answer
from tests.server.hub.support import STREAM, webhook
from tests.support import field_step


def test_a_field_that_no_message_has_had_is_shown_until_one_does(site, caplog):
    site.pipeline("p", field_step("nmae", "return '*'"), STREAM)
    for _ in range(2):
        site.send({"name": "a@b"})
        site.settle()
    (warning,) = site.status("p").warnings
    assert 'has had the field "nmae" (fix: did you mean "name"?' in warning
    assert [it.warning for it in caplog.records if it.msg == "field never seen"] == [warning]
    assert site.hub.status().healthy

    for payload in {"nmae": "a@b"}, {}:
        site.send(payload)
        site.settle()
        assert site.status("p").warnings == []


def test_a_misspelt_mask_delivers_nothing_until_it_is_mended(site):
    site.pipeline("p", {"fields": {"emial": {"type": "mask"}}}, STREAM)
    site.send({"email": "a@b"}, {"mail_address": "c@d"})
    site.settle()
    assert site.stored() == []
    assert [it.errors[0].code for it in site.rejects()] == ["missing_field"] * 2

    site.reloaded("p", lambda: site.pipeline("p", {"fields": {"email": {"type": "mask"}}}, STREAM))
    for payload in {"email": "a@b"}, {"n": 1}:
        site.send(payload)
        site.settle()
    assert site.stored() == [{"email": "***"}, {"n": 1}]


def test_a_concealed_value_is_in_the_reject_and_not_in_the_log_or_status(site, caplog):
    steps = {"schema": {"fields": {"card": "long"}}}, {"fields": {"card": {"type": "drop-field"}}}
    site.pipeline("p", *steps, STREAM)
    site.send({"card": "4111-x"})
    site.settle()
    site.wait_for(lambda: any(it.msg == "messages rejected" for it in caplog.records))
    assert "4111-x" in site.rejects()[0].errors[0].message
    assert "card is not a number" in [getattr(it, "error", None) for it in caplog.records]
    assert "4111-x" not in str([vars(it) for it in caplog.records]) + str(site.hub.status())


def test_unmatched_messages_are_logged_but_not_each_one(site, caplog, monkeypatch):
    site.pipeline("p", STREAM, filter={"path": "/known"})
    for path in "/known", "/a", "/b":
        site.send({}, path=path)
    site.settle()
    monkeypatch.setattr(router, "_SECONDS_BETWEEN_WARNINGS", 0)
    for path in "/known", "/c":
        site.send({}, path=path)
    site.settle()
    told = [it for it in caplog.records if it.msg == "no pipeline takes a message"]
    assert [(it.path, it.unmatched) for it in told] == [("/a", 1), ("/c", 3)]


def test_a_destinations_answer_is_in_the_reject_and_not_in_the_log(site, stub, caplog):
    stub.respond = lambda request: (400, request.body, {})
    site.pipeline("p", webhook(stub.url), {"fields": {"card": {"type": "mask"}}}, STREAM)
    site.send({"card": "4111-x"})
    site.wait_for(lambda: any(it.msg == "messages rejected" for it in caplog.records))
    assert "4111-x" in site.rejects()[0].errors[0].message
    assert "4111-x" not in str([vars(it) for it in caplog.records]) + str(site.hub.status())


@pytest.mark.parametrize("status", [401, 429, 500])
def test_an_echo_of_a_value_that_is_later_masked_is_not_in_the_log_or_status(
    site, stub, caplog, status
):
    stub.respond = lambda request: answer(status, request.body)
    site.pipeline("p", webhook(stub.url), {"fields": {"card": {"type": "mask"}}}, STREAM)
    site.send({"card": "4111-x"})
    site.wait_for(lambda: site.destination().error)
    assert f"answered {status}" in site.destination().error
    assert "4111-x" not in str([vars(it) for it in caplog.records]) + str(site.hub.status())
