import pytest

from rowlift.model.errors import PipelineError
from rowlift.model.messages import BINARY, Message
from tests.io.net.stub import answer, writer


def chunk(device, data=b"\x08\x02"):
    return Message(data, BINARY, device)


def memfault(stub, **more):
    return writer("memfault", project_key="key", endpoint=stub.url, **more)


def test_chunks_go_unchanged_and_none_overtakes(stub):
    stub.script(answer(202), answer(500), answer(202))
    refusals = memfault(stub).send([chunk("d/1?", bytes([n, 255])) for n in range(3)])
    assert [(it.position, it.retry) for it in refusals] == [(1, True), (2, True)]
    assert stub.bodies == [b"\0\xff", b"\1\xff"]
    first = stub.requests[0]
    assert first.path == "/api/v0/chunks/d%2F1%3F"
    assert (first.headers["Memfault-Project-Key"], first.headers["Content-Type"]) == ("key", BINARY)


def test_what_is_no_chunk_of_a_device(stub):
    refusals = memfault(stub).send([Message(b"{}", device="d1"), chunk(None), chunk("..")])
    codes = [it.problem.code for it in refusals if not it.retry]
    assert (codes, stub.requests) == (["content_type", "no_device", "no_serial"], [])


def test_an_alternate_id(stub):
    devices = {"d1": {"certificate_id": "C-9"}, "d2": {"primary_hardware_id": "H-9"}}
    opened = memfault(stub, alternate_id="certificate_id", devices=devices)
    refusals = opened.send([chunk("d1"), chunk("d2"), chunk("d3")])
    assert [(it.position, it.problem.code) for it in refusals] == [
        (1, "no_serial"),
        (2, "no_serial"),
    ]
    assert [it.path for it in stub.requests] == ["/api/v0/chunks/C-9"]
    with pytest.raises(PipelineError, match="set alternate_id too"):
        memfault(stub, devices=devices)
