"""What the hub says of a pipeline that runs, but may not do what was meant."""

from rowlift.hub import router
from tests.hub.support import STREAM
from tests.support import field_step


def test_a_field_that_no_message_has_had_is_shown_until_one_does(site, caplog):
    site.pipeline("p", field_step("emial", "return '*'"), STREAM)
    for _ in range(2):
        site.send({"email": "a@b"})
        site.settle()
    (warning,) = site.status("p").warnings
    assert 'has had the field "emial" (fix: did you mean "email"?' in warning
    assert [it.warning for it in caplog.records if it.msg == "field never seen"] == [warning]
    assert site.hub.status().healthy

    for payload in {"emial": "a@b"}, {}:
        site.send(payload)
        site.settle()
        assert site.status("p").warnings == []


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
