"""A function's state is saved with the batch that changed it."""

from tests.io.net.stub import answer
from tests.server.hub.support import STREAM, webhook
from tests.server.hub.test_sharing import FATAL
from tests.support import row_step

COUNT = """
def transform(row, state):
    row["count"] = state["count"] = state.get("count", 0) + 1
    return row
"""


def counter(**more):
    return {"name": "count", "transformer": {"key": "message.device", "code": COUNT} | more}


def counts(site, device=None):
    site.settle()
    return [it["count"] for it in site.stored(device)]


def test_state_outlasts_a_restart_and_an_edit_of_the_code(site):
    site.pipeline("p", counter(), STREAM)
    site.send({}, {}, device="a")
    site.send({}, device="b")
    site.settle()
    site.start()
    site.send({}, device="a")
    site.reloaded("p", lambda: site.pipeline("p", counter(code=COUNT + "# edited\n"), STREAM))
    site.send({}, device="a")
    assert (counts(site, "a"), counts(site, "b")) == ([1, 2, 3, 4], [1])
    site.reloaded("p", lambda: site.pipeline("p", counter(key="message.path"), STREAM))
    site.send({}, device="b")
    assert counts(site, "b") == [1, 1]


def test_a_batch_that_fails_leaves_no_count_behind(site):
    site.pipeline("p", counter(), FATAL, STREAM)
    site.send({}, {}, {"fatal": 1}, {})
    assert counts(site) == [1, 2, 3]


def test_an_idle_key_is_forgotten_and_in_time_deleted(site):
    def send(device, hour):
        site.send({"ts": (400_000 + hour) * 3600}, device=device)
        site.settle()

    site.pipeline("p", {"transformer": {"type": "extract-timestamp"}}, counter(ttl="2h"), STREAM)
    for hour in 0, 1, 3, 6, 7:
        send("a", hour)
    assert counts(site, "a") == [1, 2, 3, 1, 2]
    send("b", 100)
    send("b", 101)
    assert site.query("SELECT count(*) FROM step_state") == [(1,)]


def test_a_replay_counts_a_record_once_wherever_it_had_failed(site):
    def checks(before, after):
        tests = (row_step("filter", f"return 1 / row.get({it!r}, 1)") for it in (before, after))
        site.pipeline("p", next(tests), counter(), next(tests), STREAM)

    checks("early", "late")
    site.send({"early": 0}, {"late": 0}, {})
    assert counts(site) == [2]
    site.reloaded("p", lambda: checks("none", "none"))
    assert site.hub.replay() == 2
    site.send({})
    assert counts(site)[-1] == 4


def test_a_replay_to_a_destination_that_refused_changes_no_state(site, stub):
    stub.script(answer(400))
    site.pipeline("p", counter(), STREAM, webhook(stub.url))
    site.send({})
    site.wait_for(site.rejects)
    stub.script(answer())
    assert site.hub.replay() == 1
    site.send({})
    assert counts(site) == [1, 2]
