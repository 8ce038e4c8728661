"""What the hub says of a pipeline that runs, but may not do what was meant."""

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
