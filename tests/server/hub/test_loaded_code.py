"""What a served pipeline's inline code imports and makes at its top level."""

import pytest

from tests.server.hub.support import STREAM, numbered


def transformer(top, body):
    return {"transformer": {"code": f"{top}\ndef transform(row):\n    {body}"}}


def test_inline_code_finds_and_follows_a_module_beside_it(site):
    site.write("pipelines/helper.py", "TAG = 'first'")
    site.pipeline("p", transformer("import helper", "return {'tag': helper.TAG}"), STREAM)
    site.send({})
    site.settle()
    site.reloaded("p", lambda: site.write("pipelines/helper.py", "TAG = 'second'"))
    site.send({})
    site.settle()
    assert site.stored() == [{"tag": "first"}, {"tag": "second"}]


@pytest.mark.parametrize("parameters", [None, {"key": "$HUB_KEY"}], ids=["scouted", "own worker"])
def test_a_drawn_value_stays_the_same_after_a_device_has_timed_out(site, parameters, monkeypatch):
    monkeypatch.setenv("HUB_KEY", "zq8vw3xk7yj")
    code = "import os, time\nSALT = os.urandom(8).hex()\ndef transform(row, config=None):\n"
    code += "    time.sleep(row.get('wait', 0))\n    return {'salt': SALT}"
    site.pipeline("p", {"transformer": {"code": code, "parameters": parameters}}, STREAM)
    site.start(timeout=0.5)
    for payloads in numbered(2), [{"wait": 60}], numbered(2):
        site.send(*payloads)
        site.settle()
    assert site.stored() == site.stored()[:1] * 4
    assert [it.errors[0].code for it in site.rejects()] == ["timeout"]
