import json

from rowlift.server.hub import inbox_consumer
from tests.server.hub.support import STREAM, message, numbered
from tests.support import row_step

HANGS = row_step(
    "transformer",
    """
    import os, time
    while "until" in row and not os.path.exists(row["until"]):
        time.sleep(0.02)
    return {"n": row["n"]}
    """,
)


def test_a_message_that_kills_its_worker_costs_only_itself(site):
    site.pipeline(
        "p",
        row_step("transformer", "row['n'] == 2 and __import__('os')._exit(9)\nreturn row"),
        STREAM,
    )
    site.send(*numbered(5))
    site.settle()
    site.send({"n": 5})
    site.settle()
    assert [it["n"] for it in site.stored()] == [0, 1, 3, 4, 5]
    assert [it.errors[0].code for it in site.rejects()] == ["crash"]


def test_a_hanging_function_leaves_other_pipelines_flowing_and_an_edit_frees_it(site):
    site.pipeline("stuck", HANGS, STREAM, path="/stuck")
    site.pipeline("free", STREAM, path="/free")
    site.start(timeout=3600)
    site.send({"n": 0, "until": "never"}, path="/stuck")
    site.send(*numbered(3, 1), path="/free")
    site.wait_for(lambda: site.stored() == numbered(3, 1))
    assert site.status("stuck").backlog == 1

    site.pipeline("stuck", STREAM, path="/stuck")
    site.settle()
    assert (len(site.stored()), site.rejects()) == (4, [])


def test_a_device_whose_messages_all_hang_does_not_hold_back_the_others(site, monkeypatch):
    """Taking each timeout in turn would need five minutes, and the test waits for one."""
    monkeypatch.setattr(inbox_consumer, "_SECONDS_TO_START", 0.5)
    site.pipeline("p", HANGS, STREAM)
    site.start(timeout=0.3)
    release = str(site.folder.path / "release")
    site.offer(
        [
            each
            for it in numbered(1000)
            for each in (message(it, device="good"), message(it | {"until": release}, device="bad"))
        ]
    )
    site.wait_for(lambda: site.stored("good") == numbered(1000))

    site.start()
    site.send({"n": 1000}, device="bad")
    site.write("release", "")
    site.settle()
    late = [json.loads(it.message.payload)["n"] for it in site.rejects()]
    assert late + [it["n"] for it in site.stored("bad")] == list(range(1001))
    assert {it.errors[0].code for it in site.rejects()} == {"timeout"}


def test_state_lasts_from_batch_to_batch_and_through_a_change_to_another_file(site):
    code = "seen = []\ndef transform(row):\n    seen.append(1)\n    return {'n': len(seen) - 1}"
    site.pipeline("p", {"transformer": {"code": code}}, STREAM, path="/")
    site.send({}, {})
    site.settle()
    site.reloaded("q", lambda: site.pipeline("q", STREAM, path="/q"))
    site.send({})
    site.settle()
    assert site.stored() == numbered(3)


def test_many_pipelines_cost_no_process_until_they_have_messages(site):
    import psutil

    before = len(psutil.Process().children())
    for number in range(20):
        step = row_step("transformer", f"return {{'n': {number}}}")
        site.pipeline(f"p{number}", step, STREAM, path=f"/{number}")
    site.pipeline(
        "bad", {"transformer": {"code": "1 / 0\ndef transform(row): return row"}}, STREAM, path="/x"
    )
    assert "ZeroDivisionError" in site.status("bad").error
    site.send({}, path="/7")
    site.settle()
    assert site.stored() == [{"n": 7}]
    site.wait_for(lambda: len(psutil.Process().children()) == before + 1)
    site.stop()
    assert len(psutil.Process().children()) == before
